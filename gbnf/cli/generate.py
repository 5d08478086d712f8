"""`gbnf generate`."""

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from gbnf.cli import inputs, model_options, terminal
from gbnf.cli.flags import dataclass_group, refuse
from gbnf.cli.terminal import print_warning
from gbnf.errors import GenerationError
from gbnf.results import Chunk, Result
from gbnf.support import files
from gbnf.support.result_html import result_page

_TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass_group("flags", inputs.ReplyFlags, without=["whitespace", "extra_keys"])
@model_options.with_model_flags()
def generate(
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The prompt, or - for standard input.")],
    tools: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="OpenAI or MCP tools, as JSON. The calls are printed."),
    ] = None,
    tool_choice: Annotated[
        str | None,
        typer.Option(
            metavar="CHOICE",
            help="auto, required, none or a tool's name. Without it: required, or auto beside a constraint.",
        ),
    ] = None,
    image: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="An image for the prompt. Repeatable."),
    ] = None,
    stop: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="End free text here. Repeatable.")
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The text that quotes come from, if not the whole prompt."),
    ] = None,
    html: terminal.HtmlOption = None,
    as_json: Annotated[
        bool,
        typer.Option("--json", help="Print the whole result as JSON: fields, spans, probabilities, usage."),
    ] = False,
    *,
    flags: inputs.ReplyFlags,
    options: dict[str, Any],
    loading: dict[str, Any],
) -> None:
    """Answer a prompt, in the shape of a grammar or schema if one is given."""
    is_constrained = flags.grammar is not None or flags.schema is not None
    refuse(
        {
            "--stop would cut a constrained result short": stop and is_constrained,
            "--tool-choice needs --tools": tool_choice is not None and tools is None,
        }
    )
    read = [flags.grammar, flags.schema, tools, source, flags.examples, *(image or ())]
    terminal.check_outputs([html], read)
    options.update(images=image or (), stop=stop, key_order=flags.key_order)
    if given := flags.read(prompt):
        options["output"] = given.output(flags)
    if tools is not None:
        tool_choice = tool_choice or ("auto" if is_constrained else "required")
        options.update(tools=inputs.read_tools(tools), tool_choice=tool_choice)
    if source is not None:
        options["source"] = files.read_text(source, error=GenerationError)
    if flags.examples is not None:
        from gbnf.jobs.readers.answers import read_examples

        grammar = given.grammar(flags) if given else None
        options["examples"] = read_examples(flags.examples, flags.encoding, grammar)
    request = _read_prompt(prompt)

    # These would be computed and never seen, if only the reply were printed.
    as_json = as_json or (html is None and (options["confidence"] or options["probabilities"]))
    with model_options.open_model(loading) as loaded:
        if sys.stdout.isatty() and tools is None and not as_json:
            result = _show(loaded.stream(request, **options))
        else:
            result = loaded.generate(request, **options)
            _print(result, as_json)
    if html is not None:
        terminal.write_output(html, result_page(result.to_dict()))
    if dropped := result.usage.truncated_tokens:
        print_warning(f"--truncate dropped the oldest {terminal.counted(dropped, 'token')} of content")
    if result.looped:
        print_warning("the model began to repeat itself, and was made to go on differently")
    if result.stop_reason == "out_of_tokens" and not is_constrained:
        print_warning("the reply was cut off at --max-tokens or the end of the context")


def _read_prompt(argument: str) -> str:
    if argument != "-":
        return argument
    text = files.decode_text(inputs.read_bytes("-"), file="standard input", error=GenerationError)
    if not text.strip():
        raise GenerationError("standard input is empty, so there is no prompt")
    return text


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


def _print(result: Result[Any], as_json: bool) -> None:
    if as_json:
        terminal.print_json(result.to_dict())
        return
    text = result.text
    if result.tool_calls:
        if text.strip():
            print(_harmless(text), file=sys.stderr)
        text = json.dumps(result.to_dict()["tool_calls"], ensure_ascii=False)
    print(_harmless(text) if sys.stdout.isatty() else text, end="" if text.endswith("\n") else "\n")


def _harmless(text: str) -> str:
    """The text with no character that a terminal would take as a command."""
    return _TERMINAL_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
