"""The words that tell a model about its tools and their results.

They are short because every token costs prompt time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gbnf.chat.formats.calls import CallFormat
from gbnf.chat.tools import Tool
from gbnf.schema.outline import sketch
from gbnf.schema.python.types import FORMAT_NAME

BESIDE_TOOLS = "When no function call is needed:"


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
