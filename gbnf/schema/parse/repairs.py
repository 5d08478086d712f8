"""Mends the mistakes in a tool's schema that have one plain meaning, since its user cannot edit it.

A valid schema stays as it is, and a mistake without a plain meaning stays for the reader to refuse.
"""

import json
import re
from contextlib import suppress
from copy import deepcopy

from gbnf.json.pointers import JsonPath, pointer_to, steps_of
from gbnf.schema.parse.dialects import DRAFT2020, UNDECLARED, dialect_of, walk
from gbnf.schema.parse.locations import Json, brief
from gbnf.schema.parse.shapes import SHAPES, TYPES

_TYPE_BY_NAME = {name: name for name in TYPES} | {
    **dict.fromkeys(("str", "text"), "string"),
    **dict.fromkeys(("int", "long", "int32", "int64"), "integer"),
    **dict.fromkeys(("float", "double", "decimal"), "number"),
    **dict.fromkeys(("dict", "map", "hashmap"), "object"),
    **dict.fromkeys(("list", "tuple", "arraylist"), "array"),
    **dict.fromkeys(("none", "nonetype"), "null"),
    "bool": "boolean",
}
_MAPS = ("properties", "patternProperties", "dependencies", "dependentSchemas", "dependentRequired")
_DEFINITION = re.compile(r"#/(\$defs|definitions)/[^/]+")
_MOST_NAMED = 8
_ABSENT = object()


def type_named(name: Json) -> str | None:
    """JSON Schema's name for a type that may be in capitals, or in a programming language's spelling."""
    return _TYPE_BY_NAME.get(name.strip().lower()) if isinstance(name, str) else None


def repaired(schema: dict[str, Json]) -> tuple[dict[str, Json], list[str]]:
    """A mended copy of the schema, and a few words on each repair."""
    try:
        root = deepcopy(schema)
    except TypeError:
        return schema, []
    repairs: list[str] = []
    parts = []
    is_2020 = dialect_of(root, UNDECLARED) is DRAFT2020
    for path, part in walk(root):
        repairs += [f"at #{pointer_to(path)}, {repair}" for repair in _repair(part, is_2020=is_2020)]
        parts.append((path, part))
    for _, part in parts:
        if isinstance(part.get("required"), bool):
            del part["required"]  # Its object has read it.
    repairs += _redirect_references(parts)
    if len(repairs) > _MOST_NAMED:
        repairs[_MOST_NAMED:] = [f"and {len(repairs) - _MOST_NAMED:,} more"]
    return root, repairs


def _repair(schema: dict[str, Json], *, is_2020: bool) -> list[str]:
    repairs = []
    if isinstance(schema.get("required"), bool):
        repairs.append(f"required: {brief(schema['required'])} is read as speaking of the property itself")
    for keyword, value in list(schema.items()):
        if keyword in SHAPES and not SHAPES[keyword][1](value):
            meant = _meant(keyword, value)
            if meant is _ABSENT:
                del schema[keyword]
                repairs.append(f"{keyword}: {brief(value)} is left out")
            elif SHAPES[keyword][1](meant):
                schema[keyword] = meant
                repairs.append(f"{keyword}: {brief(value)} is read as {brief(meant)}")
    if is_2020 and isinstance(schema.get("items"), list) and "prefixItems" not in schema:
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", True)
        repairs.append("the list under items is read as prefixItems")
    properties = schema.get("properties")
    for key, inner in properties.items() if isinstance(properties, dict) else ():
        if name := type_named(inner):
            schema["properties"][key] = {"type": name}
            repairs.append(f"{brief(key)}: {brief(inner)} is read as a type")
        elif isinstance(inner, dict) and inner.get("required") is True:
            required = schema.get("required")
            if not isinstance(required, list | dict | str):
                schema["required"] = [key]
            elif isinstance(required, list) and key not in required:
                required.append(key)
    return repairs


def _meant(keyword: str, value: Json) -> Json:
    """What a value of the wrong shape may stand for."""
    if value is None or (keyword == "type" and str(value).lower() == "any"):
        return _ABSENT
    if keyword == "type":
        return [type_named(str(name)) for name in value] if isinstance(value, list) else type_named(value)
    if (keyword in _MAPS and value == []) or (keyword == "required" and value == {}):
        return {} if keyword in _MAPS else []  # PHP and Lua write the two alike.
    if keyword == "required" and isinstance(value, str) and value.lower() not in ("true", "false"):
        return [value]
    if isinstance(value, str):  # Protocol buffers write numbers as strings.
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _redirect_references(parts: list[tuple[JsonPath, dict[str, Json]]]) -> list[str]:
    """A schema that was pasted into another one still names its definitions from its own top."""
    holders: dict[tuple[str, str], list[tuple[JsonPath, Json]]] = {}
    for path, part in parts:
        for folder in ("$defs", "definitions"):
            for name, definition in part[folder].items() if isinstance(part.get(folder), dict) else ():
                holders.setdefault((folder, name), []).append((path, definition))
    repairs = []
    for path, part in parts:
        reference = part.get("$ref")
        if not isinstance(reference, str) or not _DEFINITION.fullmatch(reference):
            continue
        folder, name = steps_of(reference)
        found = holders.get((folder, name), [])
        if not found or found[0][0] == ():
            continue
        around = [holder for holder, _ in found if path[: len(holder)] == holder]
        if around or all(definition == found[0][1] for _, definition in found):
            holder = max(around, key=len, default=found[0][0])
            if not any("$id" in each for place, each in parts if place and holder[: len(place)] == place):
                part["$ref"] = f"#{pointer_to(holder).replace('%', '%25')}{reference[1:]}"
                repairs.append(f"at #{pointer_to(path)}, {reference} is read as {part['$ref']}")
    return repairs
