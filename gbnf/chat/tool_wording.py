"""The words that tell a model about its tools and their results.

They are short because every token costs prompt time.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from gbnf.chat.formats.description import GENERIC, CallFormat
from gbnf.chat.formats.history import write_calls
from gbnf.chat.messages import Part
from gbnf.chat.tools import Tool
from gbnf.schema.outline import sketch
from gbnf.schema.python.display import for_prompt

BESIDE_TOOLS = "When no function call is needed:"


def describe_tools(tools: Sequence[Tool], calls: CallFormat, room: int) -> list[Part]:
    """For a model whose template lists no tools."""
    if calls == GENERIC:
        lines = ["Answer each request with only its function_call, if there is one."]
        for tool in tools:
            arguments = sketch(tool.arguments.compiled, room)
            lines.append(
                f"{tool.description}\n{calls.starts[0]}{calls.named(tool.name)[0]}{arguments})".lstrip()
            )
        return ["\n".join(lines)]
    listed = [json.dumps(tool_as_dict(tool, room)["function"], ensure_ascii=False) for tool in tools]
    sample = write_calls(calls, [("function_name", {"parameter": "value"})])
    return ["\n".join(["You can call these functions:", *listed, "To call one, write:\n"]), *sample]


def describe_result(name: str, result: str) -> str:
    return f"{name or 'The function'} returned: {result}"


def ask_for_answer(in_json: bool) -> str:
    """Without it a small model answers a tool's result by making the same call again."""
    return f"Now answer in {'JSON' if in_json else 'words'}, unless you need more."


def tool_as_dict(tool: Tool, room: int) -> dict[str, Any]:
    """The tool in OpenAI's form, which chat templates expect."""
    parameters = {"type": "object", **for_prompt(tool.arguments.compiled.schema, room)}
    parameters.setdefault("properties", {})
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": parameters},
    }
