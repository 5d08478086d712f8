"""`gbnf inspect`."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gbnf.cli import terminal
from gbnf.errors import ModelError

if TYPE_CHECKING:
    from gbnf.chat.formats.description import ReplyFormat
    from gbnf.llama.tokenizer import Tokenizer

_ARGUMENTS = {"city": "Oslo", "days": 2}
_TOOL = {
    "name": "get_weather",
    "description": "Get the forecast for a city.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
        "required": ["city"],
    },
}
_CONVERSATION = [
    {"role": "user", "content": "What is the weather in Oslo?"},
    {"role": "assistant", "tool_calls": [{"id": "1", "name": _TOOL["name"], "arguments": _ARGUMENTS}]},
    {"role": "tool", "tool_call_id": "1", "content": "Snow."},
]


def inspect(
    model: Annotated[
        str | None,
        typer.Argument(metavar="MODEL", help="A GGUF file, a name on the Hub, or a safetensors folder."),
    ] = None,
    as_json: terminal.JsonOption = False,
) -> None:
    """Show how a model calls tools and thinks, its kind of cache, its context length and a sample prompt."""
    report = _report(model)
    if as_json:
        terminal.print_json(report)
        return
    for key, value in report.items():
        label = key.replace("_", " ")
        if key.startswith("sample") and value:
            print("", terminal.paint(f"{label}:", bold=True), sep="\n")
            print(*map(terminal.paint, value.split("\n")), sep="\n")
        elif value is not None:
            print(terminal.paint(f"{label + ':':<16}", bold=True) + terminal.paint(str(value)))


def _report(model: str | None) -> dict[str, Any]:
    from gbnf.llama.header import read_header
    from gbnf.llama.tokenizer import Tokenizer
    from gbnf.llama.weights import Weights
    from gbnf.models.sources import resolve

    path = resolve(model).model
    header = read_header(path)
    architecture = header.values.get("general.architecture")
    cache = "unknown, as the file has no weights"
    if header.has_weights:
        weights = Weights(path, n_gpu_layers=0)
        cache, tokenizer = weights.cache_kind, weights.tokenizer
        weights.close()
    else:
        tokenizer = Tokenizer(header)
    report = {
        "model": str(path),
        "architecture": architecture,
        "context_length": header.values.get(f"{architecture}.context_length"),
        "cache": cache,
    }
    try:
        return report | _chat(tokenizer)
    except (ModelError, ValueError) as error:
        return report | {"chat_template": str(error)}


def _chat(tokenizer: Tokenizer) -> dict[str, str]:
    from gbnf.chat.formats.derive import format_of
    from gbnf.chat.formats.history import write_calls
    from gbnf.chat.messages import Markup
    from gbnf.chat.request import make_request
    from gbnf.chat.template import template_of
    from gbnf.options import checked

    reply = format_of(template_of(tokenizer, for_tools=True))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The report says so if the format is a generic one.
        asking, after_call = (
            make_request(messages, None, checked({"tools": [_TOOL]}), tokenizer)
            for messages in (_CONVERSATION[:1], _CONVERSATION)
        )
    reasoning = "none"
    if thinking := reply.thinking:
        default = asking.sections.thought
        state = (
            "off" if not (default and default.expected) else "on" if default.opened else "left to the model"
        )
        reasoning = f"between {thinking.start} and {thinking.end}; by default {state}"
    call = write_calls(reply.calls, [("get_weather", _ARGUMENTS)])
    return {
        "call_format": _origin(reply),
        "reasoning": reasoning,
        "sample_call": "".join(part.text if isinstance(part, Markup) else str(part) for part in call),
        "sample_prompt": tokenizer.detokenize(item for item in after_call.prompt if isinstance(item, int)),
    }


def _origin(reply: ReplyFormat) -> str:
    if reply.is_generic:
        return "generic, as " + (
            "its own could not be found" if reply.is_fallback else "it has none of its own"
        )
    notation = reply.calls.notation
    arguments = "JSON" if notation is None else "quoted" if notation.strings[-1].close else "tagged"
    return f"its own, with {arguments} arguments" + ("" if reply.calls.betweens else "; one call a reply")
