"""Tools as the model is shown them, so that all of each schema reaches the prompt.

Many templates read only a few keywords. They get the plainest equal form, and what one of them still leaves
out is added to the tool's description.
"""

import json
import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from gbnf.chat.formats.description import GENERIC, CallFormat
from gbnf.chat.formats.history import write_calls
from gbnf.chat.message_forms import as_message, as_tool
from gbnf.chat.messages import Part
from gbnf.chat.template import ChatTemplate
from gbnf.chat.tools import Tool
from gbnf.constraints.constraint import Constraint
from gbnf.schema.compiler import CompiledSchema
from gbnf.schema.outline import sketch
from gbnf.schema.parse.dialects import HOLD_SCHEMAS, NAME_SCHEMAS
from gbnf.schema.python.display import for_prompt

Schema: TypeAlias = dict[str, Any]

_DEFINITIONS = ("$defs", "definitions")
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_GROWTH = 8  # Inlining references makes a schema at most so many times longer.
_FIRST_PROBE, _PROBE = 717_000_000, re.compile(r"717\d{6}")
_NULL = {"type": "null"}

_splits: WeakKeyDictionary[Constraint, dict[Hashable, tuple[Schema, Schema]]] = WeakKeyDictionary()


def shown_tool(tool: Tool, template: ChatTemplate, room: int) -> dict[str, Any]:
    """The tool in OpenAI's form, which chat templates expect."""
    schema = _plain_schema(tool.arguments.compiled, room)
    known = _splits.setdefault(tool.arguments.constraint, {})
    if (template, room) not in known:
        known[template, room] = _split_for(template, schema)
    parameters, hidden = known[template, room]
    more = f" More of its parameters, in JSON Schema: {json.dumps(hidden, ensure_ascii=False)}" * bool(hidden)
    return as_tool(tool.name, tool.description + more, parameters)


def describe_tools(tools: Sequence[Tool], calls: CallFormat, room: int) -> list[Part]:
    """Lists the tools in the system message, for a model whose template does not."""
    if calls == GENERIC:
        lines = ["Answer each request with only its function_call, if there is one."]
        for tool in tools:
            call = f"{calls.starts[0]}{calls.named(tool.name)[0]}{sketch(tool.arguments.compiled, room)})"
            lines.append(f"{tool.description}\n{call}".lstrip())
        return ["\n".join(lines)]
    functions = (as_tool(t.name, t.description, _plain_schema(t.arguments.compiled, room)) for t in tools)
    listed = [json.dumps(each["function"], ensure_ascii=False) for each in functions]
    sample = write_calls(calls, [("function_name", {"parameter": "value"})])
    return ["\n".join(["You can call these functions:", *listed, "To call one, write:\n"]), *sample]


def _plain_schema(compiled: CompiledSchema, room: int) -> Schema:
    """References are inlined, `allOf` is merged, `const` is `enum`, and a union with null is `nullable`."""
    spare = _GROWTH * len(repr(compiled.schema))
    keeps_references = False

    def inlined(schema: Schema, within: tuple[int, ...]) -> Schema:
        nonlocal spare, keeps_references
        own = {key: value for key, value in schema.items() if key not in _DEFINITIONS}
        own = _mapped(own, lambda part: inlined(part, within))
        if not isinstance(target := compiled.target(schema), dict):
            return own
        if spare < 0 or id(target) in within:
            keeps_references = True
            return own
        spare -= len(repr(target))
        own.pop("$ref", None)
        return own | {"allOf": [inlined(target, (*within, id(target))), *own.get("allOf", ())]}

    root = inlined(compiled.schema, (id(compiled.schema),))
    root |= {key: compiled.schema[key] for key in _DEFINITIONS if keeps_references and key in compiled.schema}
    plain = {"type": "object", **_simplified(for_prompt(root, room))}
    plain.setdefault("properties", {})
    return plain


def _mapped(schema: Schema, function: Callable[[Schema], Schema]) -> Schema:
    """The schema with the function applied to the schemas directly inside it."""

    def each(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(each, value)]
        return function(value) if isinstance(value, dict) else value

    mapped = {key: each(value) if key in HOLD_SCHEMAS else value for key, value in schema.items()}
    for key, named in schema.items():
        if key in NAME_SCHEMAS and isinstance(named, dict):
            mapped[key] = {name: each({} if part is True else part) for name, part in named.items()}
    return mapped


def _simplified(schema: Schema) -> Schema:
    schema = _mapped(schema, _simplified)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    for keyword, null in (("type", "null"), ("enum", None), ("anyOf", _NULL), ("oneOf", _NULL)):
        if isinstance(options := schema.get(keyword), list) and null in options and len(options) > 1:
            schema |= {keyword: [each for each in options if each != null], "nullable": True}
    if isinstance(schema.get("type"), list) and len(schema["type"]) == 1:
        schema["type"] = schema["type"][0]
    for keyword in ("allOf", "anyOf", "oneOf"):
        parts = schema.get(keyword)
        if isinstance(parts, list) and (keyword == "allOf" or len(parts) == 1):
            with suppress(ValueError):
                schema = _merged([{key: schema[key] for key in schema if key != keyword}, *parts])
    kinds = {_TYPES.get(type(value)) for value in schema.get("enum") or ()}
    if len(kinds) == 1 and None not in kinds:
        schema.setdefault("type", *kinds)
    if schema.get("nullable") and schema.get("default") is None:
        schema.pop("default", None)
    return schema


def _merged(parts: list[Any]) -> Schema:
    """One schema that says what all the parts do. Raises `ValueError` if two have the same keyword."""
    merged: Schema = {}
    for part in parts:
        for key, value in part.items() if isinstance(part, dict) else ():
            if merged.setdefault(key, value) == value or key in ("title", "default"):
                continue
            if key == "description":
                merged[key] = f"{merged[key]} {value}"
            elif key == "required" and isinstance(value, list) and isinstance(merged[key], list):
                merged[key] = [*dict.fromkeys(merged[key] + value)]
            elif key == "properties" and not merged[key].keys() & value.keys():
                merged[key] = merged[key] | value
            else:
                raise ValueError(key)
    return merged


def _split_for(template: ChatTemplate, schema: Schema) -> tuple[Schema, Schema]:
    """Returns the schema less what makes the template fail, and the parts that the prompt would lack."""

    def rendered(parameters: Schema) -> str:
        return template.try_render([as_message("user", "Hi")], [as_tool("f", "F.", parameters)])

    properties = schema["properties"]
    suspects = {} if rendered(schema) else properties
    lost = [name for name, part in suspects.items() if not rendered(schema | {"properties": {name: part}})]
    usable = schema | {"properties": properties | {name: {"type": "any"} for name in lost}}
    # Each name, choice and description gets a number, by which it can be found in the prompt.
    numbers = count(_FIRST_PROBE)

    def probed(part: Schema) -> Schema:
        part = _mapped(part, probed)
        if isinstance(part.get("properties"), dict):
            named = part["properties"].items()
            part["properties"] = {
                n: p | {"description": str(next(numbers))} for n, p in named if isinstance(p, dict)
            }
        if part.get("description"):
            part["description"] = str(next(numbers))
        if choices := part.get("enum"):
            part["enum"] = [*choices, str(next(numbers)) if isinstance(choices[0], str) else next(numbers)]
        return part

    probe = probed(usable)
    found = set(_PROBE.findall(rendered(probe)))

    def is_hidden(part: Any) -> bool:
        return not found.issuperset(_PROBE.findall(repr(part)))

    lost += [name for name, part in probe["properties"].items() if is_hidden(part)]
    hidden = {key: schema[key] for key in schema if key != "properties" and is_hidden(probe[key])}
    return usable, ({"properties": {name: properties[name] for name in lost}} if lost else {}) | hidden
