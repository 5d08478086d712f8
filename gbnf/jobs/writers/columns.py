"""The columns that a schema's values need in a table, which are known before any value is."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from gbnf.grammar import constraint_of
from gbnf.jobs.serializer import Serializer
from gbnf.jobs.worker import Work
from gbnf.json.values import of_type
from gbnf.schema.labels import types_of
from gbnf.support.graphs import objects_in

Keys = tuple[str, ...]
_Target = Callable[[Any], Any]  # From a part of a schema to what its `$ref` names, if it has one.

_MAX_COLUMNS = 500
_BRANCHES = ("allOf", "anyOf", "oneOf", "then", "else")
_ADDING_KEYS = (
    *("additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames"),
    *("minProperties", "dependentRequired", "dependencies", "enum", "const", "not"),
)


@dataclass
class Field:
    """A place in a value. The listed properties of an object are its `children`.

    It has a cell of its own if it may hold more than those: a scalar, an array, or keys that are not listed.
    `schemas` are all those that may describe it.
    """

    children: dict[str, Field] = field(default_factory=dict)
    has_cell: bool = True
    has_quote: bool = False
    schemas: list[dict[str, Any]] = field(default_factory=list)

    def columns(self, keys: Keys = ()) -> Iterator[Keys]:
        for key, child in self.children.items():
            yield from child.columns((*keys, key))
        if self.has_cell:
            yield keys

    def at(self, keys: Keys) -> Field:
        return self.children[keys[0]].at(keys[1:]) if keys else self

    def cells(self, value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
        """Every part of the value that is not null, by its place."""
        if isinstance(value, dict) and self.children:
            for key, child in self.children.items():
                yield from child.cells(value.get(key), (*keys, key))
            value = {key: item for key, item in value.items() if key not in self.children} or None
        if value is not None:
            yield keys, value


def column_name(keys: Keys) -> str:
    return ".".join(keys) or "value"


def fields_of(work: Work) -> Field:
    """The fields of a job's values. For a Python type, those that it serializes, computed ones included."""
    if work.grammar is None or (compiled := constraint_of(work.grammar).schema) is None:
        return Field()
    if work.type is not None:
        with suppress(Exception):  # It need not know; then what it reads will do.
            schema = Serializer(work.type).schema()
            definitions = {f"#/$defs/{name}": part for name, part in schema.get("$defs", {}).items()}
            return _fields(schema, lambda part: definitions.get(str(part.get("$ref"))), extra_keys=False)
    return _fields(compiled.schema, compiled.target, extra_keys=bool(work.schema_options.get("extra_keys")))


def _fields(schema: Any, target: _Target, *, extra_keys: bool) -> Field:
    """An object that contains itself, or would make the table too wide, stays whole in one cell."""
    root, count = Field(), 1
    pending: deque[tuple[Field, list[Any], set[int]]] = deque([(root, [schema], set())])
    while pending:
        place, schemas, outer = pending.popleft()
        parts = place.schemas = _parts(schemas, target)
        objects = {id(part) for part in parts if "properties" in part}
        listed: dict[str, list[Any]] = {}
        for part in parts:
            for key, inner in of_type(dict, part.get("properties")).items():
                listed.setdefault(key, []).append(inner)
        if not listed or objects & outer or count + len(listed) > _MAX_COLUMNS:
            within = objects_in(parts, lambda part: [*part.values(), target(part)])
            place.has_quote = any(part.get("x-quote") is True for part in within)
            continue
        count += len(listed)
        place.has_cell = extra_keys or _may_hold_more(parts, set(listed))
        for key, inner_schemas in listed.items():
            place.children[key] = Field()
            pending.append((place.children[key], inner_schemas, outer | objects))
    return root


def _parts(schemas: list[Any], target: _Target) -> list[dict[str, Any]]:
    """The schemas, and all that they refer or branch to for the same value, in the order written."""
    parts: dict[int, dict[str, Any]] = {}
    pending = schemas[::-1]
    while pending:
        schema = pending.pop()
        if schema is True:
            parts[id(schema)] = {}
        elif isinstance(schema, dict) and id(schema) not in parts:
            parts[id(schema)] = schema
            branches = [target(schema), *of_type(dict, schema.get("dependentSchemas")).values()]
            for keyword in _BRANCHES:
                branches += of_type(list, schema.get(keyword)) or [schema.get(keyword)]
            pending += reversed(branches)
    return list(parts.values())


def _may_hold_more(parts: list[dict[str, Any]], listed: set[str]) -> bool:
    """Whether a value may be more than the `listed` keys. A wrong yes costs only an empty column."""
    types = {kind for part in parts for kind in types_of(part)}
    return not {"object"} <= types <= {"object", "null"} or any(
        any(part.get(keyword, False) is not False for keyword in _ADDING_KEYS)
        or not listed.issuperset(of_type(list, part.get("required")))
        or (types_of(part) != ["null"] and part.keys().isdisjoint(("properties", "$ref", *_BRANCHES)))
        for part in parts
    )
