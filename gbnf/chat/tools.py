"""Reads the `tools` and `tool_choice` arguments."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gbnf.chat.outputs import Shape
from gbnf.constraint import schema_constraint
from gbnf.errors import SchemaError
from gbnf.schema.python.functions import function_schema
from gbnf.schema.python.types import UnsupportedType, type_schema

# Where OpenAI, MCP and Anthropic keep a tool's schema.
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema")
_HARMLESS_KEYWORDS = {"type", "title", "description", "$schema"}
_STRUCTURE = {"properties", "$ref", "anyOf", "oneOf", "allOf", "if"}
_SCHEMA_VALUED = {"additionalProperties", "unevaluatedProperties", "propertyNames", "not", "const", "default"}


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: Shape


@dataclass(frozen=True)
class Toolbox:
    """`offered` are shown to the model, and `required` tells that it must call one of them."""

    offered: tuple[Tool, ...]
    required: bool = False
    withheld: tuple[Tool, ...] = ()


def read_tools(tools: Any, tool_choice: Any) -> Toolbox | None:
    if tools is not None and (isinstance(tools, str | bytes) or not isinstance(tools, Sequence)):
        raise TypeError(f"tools must be a list, not {type(tools).__name__}: write tools=[...]")
    by_name: dict[str, Tool] = {}
    for index, given in enumerate(tools or ()):
        tool = _read_tool(given, f"tools[{index}]")
        if tool.name in by_name:
            raise ValueError(f"tools[{index}]: there is already a tool named {tool.name!r}")
        by_name[tool.name] = tool
    match tool_choice:
        case "auto" | None:
            return Toolbox(tuple(by_name.values())) if by_name else None
        case "none":
            return Toolbox((), withheld=tuple(by_name.values())) if by_name else None
        case "required" if by_name:
            return Toolbox(tuple(by_name.values()), required=True)
        case str(name) | {"function": {"name": str(name)}} | {"name": str(name)}:
            if not by_name:
                raise ValueError(f"tool_choice is {name!r}, but no tools were given")
            if name not in by_name:
                raise ValueError(
                    f"tool_choice is {name!r}; it must be 'auto', 'required', 'none' or a tool's name: "
                    + ", ".join(map(repr, by_name))
                )
            return Toolbox((by_name[name],), required=True)
    raise TypeError(
        f"tool_choice must be 'auto', 'required', 'none' or a tool's name, not {tool_choice!r:.80}"
    )


def _read_tool(tool: Any, where: str) -> Tool:
    if isinstance(tool, Mapping):
        return _of_dict(tool, where)
    try:
        if isinstance(tool, type) and _has_fields(tool):
            return _of_class(tool)
        if callable(tool):
            typed = function_schema(tool)
            return _tool(typed.name, typed.description, typed.schema, typed.convert)
    except UnsupportedType as error:
        raise UnsupportedType(f"tool {error.reason}") from None
    if hasattr(tool, "name") and hasattr(tool, "inputSchema"):
        return _of_dict(
            {key: getattr(tool, key, None) for key in ("name", "description", "inputSchema")}, where
        )
    raise TypeError(f"{where} must be a function, a Pydantic model or a tool dict, not {type(tool).__name__}")


def _has_fields(tool: type) -> bool:
    return hasattr(tool, "model_fields") or dataclasses.is_dataclass(tool) or issubclass(tool, dict)


def _of_class(tool: type) -> Tool:
    typed = type_schema(tool)
    schema = {key: value for key, value in typed.schema.items() if key not in ("title", "description")}
    return _tool(typed.name, " ".join(typed.description.split()), schema, _Checked(typed.convert))


@dataclass(frozen=True)
class _Checked:
    """Runs a class's validators, and keeps the plain dict from which the caller can build it."""

    convert: Callable[[str], Any]

    def __call__(self, text: str) -> Any:
        self.convert(text)
        return json.loads(text)


def _of_dict(tool: Mapping[str, Any], where: str) -> Tool:
    inner = tool.get("function", tool)
    name = inner.get("name") if isinstance(inner, Mapping) else None
    if not isinstance(name, str) or not name:
        raise ValueError(
            f'{where} has no name. A tool dict is {{"name": ..., "description": ..., "parameters": schema}}, '
            'bare or under "function"'
        )
    description = inner.get("description") or ""
    if not isinstance(description, str):
        raise TypeError(f"tool {name!r}: description must be a string, not {type(description).__name__}")
    key = next((key for key in _SCHEMA_KEYS if inner.get(key) is not None), None)
    if key is None:
        for stray, value in inner.items():
            if stray == "properties" or (
                isinstance(value, Mapping) and "properties" in value and not str(stray).startswith("output")
            ):
                raise ValueError(f'tool {name!r}: its schema must be under "parameters", not {stray!r}')
        return _tool(name, description, {})
    if not isinstance(inner[key], Mapping):
        raise TypeError(f"tool {name!r}: {key} must be a JSON Schema dict, not {type(inner[key]).__name__}")
    if fields := _bare_fields(inner[key]):
        raise ValueError(
            f"tool {name!r}: {key} must be a JSON Schema, with {', '.join(map(repr, fields))} inside "
            '{"type": "object", "properties": {...}}'
        )
    return _tool(name, description, inner[key])


def _bare_fields(schema: Mapping[str, Any]) -> list[str]:
    """Parameters that stand where keywords should, and that JSON Schema would ignore."""
    if schema.keys() & _STRUCTURE:
        return []
    return [
        key
        for key, value in schema.items()
        if isinstance(value, Mapping)
        and isinstance(value.get("type"), str)
        and key not in _SCHEMA_VALUED
        and not str(key).startswith("x-")
    ]


def _tool(
    name: str, description: str, schema: Mapping[str, Any], convert: Callable[[str], Any] | None = None
) -> Tool:
    kind = schema.get("type", "object")
    if kind != "object" and not (isinstance(kind, list) and "object" in kind):
        raise SchemaError(
            f"tool {name!r}: the arguments must be an object, not {kind!r}", pointer="/type", keyword="type"
        )
    arguments = {"type": "object", **{key: value for key, value in schema.items() if key != "type"}}
    if all(key in _HARMLESS_KEYWORDS or value in ({}, []) for key, value in arguments.items()):
        arguments = {"properties": {}, "additionalProperties": False, **arguments}
    try:
        return Tool(name, description, Shape(schema_constraint(arguments), convert))
    except SchemaError as error:
        raise SchemaError(
            f"tool {name!r}: {error.reason}", pointer=error.pointer, keyword=error.keyword
        ) from None
