"""The words that tell the model about the output and the tools.

They are short because every token costs prompt time, and their wording is tuned on the default
model with benchmarks/tools.py and benchmarks/quality.py.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gbnf.schema.outline import listing, sketch
from gbnf.schema.python.types import FORMAT_NAME

if TYPE_CHECKING:
    from gbnf.chat.choices import Choices
    from gbnf.chat.formats.calls import CallFormat
    from gbnf.chat.tools import Tool

BESIDE_TOOLS = "When no function call is needed:"


def describe_output(schema: Any, choices: Choices | None) -> str:
    if choices:
        return "\n".join([*_descriptions(schema), _describe_choices(choices)])
    purpose = schema.get("description") if isinstance(schema, dict) else None
    return "\n".join([*([purpose] if isinstance(purpose, str) else []), f"Answer in JSON: {sketch(schema)}"])


def _describe_choices(choices: Choices) -> str:
    """Told to answer with "one of" a list, a small model picks by place in it, whatever the question."""
    return f"Words you know: {listing(sorted(choices.names), ', ')}. Answer in one word."


def describe_choices_about_images(schema: Any, choices: Choices) -> str:
    """Follows the question, in the words that vision models are trained on."""
    options = f"Options: {listing(sorted(choices.names), ', ')}"
    return "\n".join([*_descriptions(schema), options, "Answer the question using a single word or phrase."])


def _descriptions(schema: dict[str, Any]) -> list[str]:
    options = [*schema.get("anyOf", ()), *schema.get("$defs", {}).values()]
    described = (part for part in [schema, *options] if isinstance(part, dict) and part.get("description"))
    return [
        f"{part['const']}: {part['description']}" if "const" in part else str(part["description"])
        for part in described
    ]


def describe_tools(tools: Sequence[Tool], call_format: CallFormat) -> str:
    """For a model whose template knows no tools."""
    marker = call_format.markers[0].removesuffix(":")
    lines = [f"Answer each request with only its {marker}, if there is one."]
    for tool in tools:
        arguments = sketch(tool.arguments.compiled.schema)
        lines.append(
            f"{tool.description}\n{call_format.head(tool.name)}{arguments}{call_format.tail}".lstrip()
        )
    return "\n".join(lines)


def describe_result(name: str, result: str) -> str:
    return f"{name or 'The function'} returned: {result}"


def ask_for_answer(in_json: bool) -> str:
    """Without it a small model answers a tool's result by making the same call again."""
    return f"Now answer in {'JSON' if in_json else 'words'}, unless you need more."


def tool_as_dict(tool: Tool) -> dict[str, Any]:
    """The tool in OpenAI's form, which chat templates expect."""
    parameters = {"properties": {}, **_readable(tool.arguments.compiled.schema)}
    parameters = {"type": "object", **parameters}
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": parameters},
    }


def _readable(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_readable(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(schema.get(FORMAT_NAME), str):
        rest = {key: value for key, value in schema.items() if key not in (FORMAT_NAME, "pattern")}
        return {**rest, "format": schema[FORMAT_NAME]}
    return {key: _readable(value) for key, value in schema.items()}
