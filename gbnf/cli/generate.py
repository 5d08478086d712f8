"""`gbnf generate`."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gbnf import files
from gbnf.cli import model_options
from gbnf.cli.inputs import load_grammar, read_bytes
from gbnf.cli.terminal import print_warning
from gbnf.errors import GenerationError

if TYPE_CHECKING:
    from gbnf.results import Chunk, Result

_TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@model_options.with_model_flags()
def generate(
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The prompt, or - for standard input.")],
    grammar: Annotated[
        str | None, typer.Option("--grammar", metavar="FILE|NAME", help="A GBNF grammar for the reply.")
    ] = None,
    schema: Annotated[
        str | None, typer.Option("--schema", metavar="FILE|NAME", help="A JSON Schema for the reply.")
    ] = None,
    tools: Annotated[
        Path | None,
        typer.Option("--tools", metavar="FILE", help="OpenAI or MCP tools, as JSON. The calls are printed."),
    ] = None,
    tool_choice: Annotated[
        str | None,
        typer.Option(
            "--tool-choice",
            metavar="CHOICE",
            help="auto, required, none or a tool's name. Without it: required, or auto beside a constraint.",
        ),
    ] = None,
    image: Annotated[
        list[Path] | None,
        typer.Option("--image", metavar="FILE", help="An image for the prompt. Repeatable."),
    ] = None,
    stop: Annotated[
        list[str] | None, typer.Option("--stop", metavar="TEXT", help="End free text here. Repeatable.")
    ] = None,
    *,
    options: dict[str, Any],
    loading: dict[str, Any],
) -> None:
    """Answer a prompt, in the shape of a grammar or schema if one is given."""
    is_constrained = grammar is not None or schema is not None
    tool_choice_or_default = tool_choice or ("auto" if is_constrained else "required")
    conflicts = {
        "give --grammar or --schema, not both": grammar is not None and schema is not None,
        "only one input can come from standard input": prompt == "-" and "-" in (grammar, schema),
        "--stop would cut a constrained result short": stop and is_constrained,
        "--tool-choice needs --tools": tool_choice is not None and tools is None,
    }
    for message, applies in conflicts.items():
        if applies:
            raise typer.BadParameter(message)

    options.update(images=image or (), stop=stop)
    if grammar is not None:
        options["output"] = load_grammar(grammar, kind="grammar")
    if schema is not None:
        options["output"] = load_grammar(schema, kind="schema")
    if tools is not None:
        options.update(tools=_read_tools(tools), tool_choice=tool_choice_or_default)
    request = _read_prompt(prompt)

    with model_options.open_model(loading) as loaded:
        if sys.stdout.isatty() and tools is None:
            result = _show(loaded.stream(request, **options))
        else:
            result = loaded.generate(request, **options)
            _print(result)
    if result.stop_reason == "out_of_tokens" and not is_constrained:
        print_warning("the reply was cut off at --max-tokens or the end of the context")


def _read_prompt(argument: str) -> str:
    if argument != "-":
        return argument
    text = files.decode_text(read_bytes("-"), file="standard input", error=GenerationError)
    if not text.strip():
        raise GenerationError("standard input is empty, so there is no prompt")
    return text


def _read_tools(path: Path) -> list[Any]:
    """A list of tools, one tool, or a request or MCP listing that holds `tools`."""
    found = files.parse_json(files.read_text(path), file=str(path))
    if isinstance(found, dict) and isinstance(found.get("tools"), list):
        found = found["tools"]
    return found if isinstance(found, list) else [found]


def _show(chunks: Iterable[Chunk[Any]]) -> Result[Any]:
    written = ""
    try:
        for chunk in chunks:
            if chunk.restarted:
                print(flush=True)
                print_warning("that reply is not valid; trying again")
            written = chunk.text or written
            print(_harmless(chunk.text), end="", flush=True)
    finally:
        if written and not written.endswith("\n"):
            print()
    assert chunk.result is not None
    return chunk.result


def _print(result: Result[Any]) -> None:
    text = result.text
    if result.tool_calls:
        if text.strip():
            print(_harmless(text), file=sys.stderr)
        calls = [{"call_id": c.call_id, "name": c.name, "arguments": c.arguments} for c in result.tool_calls]
        text = json.dumps(calls, ensure_ascii=False)
    print(_harmless(text) if sys.stdout.isatty() else text, end="" if text.endswith("\n") else "\n")


def _harmless(text: str) -> str:
    """The text with no character that a terminal would take as a command."""
    return _TERMINAL_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
