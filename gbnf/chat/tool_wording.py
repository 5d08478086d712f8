"""The words that tell a model about its tools and their results.

They are short because every token costs prompt time.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

from gbnf.chat.formats.description import GENERIC, CallFormat
from gbnf.chat.formats.history import write_calls
from gbnf.chat.messages import Part
from gbnf.chat.tool_schemas import plain_schema
from gbnf.chat.tools import Tool
from gbnf.schema.outline import sketch

BESIDE_TOOLS = "When no function call is needed:"
NO_RESULT = "No result has come."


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
    functions = (
        {"name": t.name, "description": t.description, "parameters": plain_schema(t.arguments.compiled, room)}
        for t in tools
    )
    listed = [json.dumps(function, ensure_ascii=False) for function in functions]
    sample = write_calls(calls, [("function_name", {"parameter": "value"})])
    return ["\n".join(["You can call these functions:", *listed, "To call one, write:\n"]), *sample]


def describe_result(name: str, result: str) -> str:
    return f"{name or 'The function'} returned: {result}"


def ask_for_answer(in_json: bool) -> str:
    """Without it a small model answers a tool's result by making the same call again."""
    return f"Now answer in {'JSON' if in_json else 'words'}, unless you need more."
