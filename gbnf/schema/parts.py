"""Finds the parts of a schema that may describe one value, whichever branch of a union it takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from gbnf.schema.compiler import CompiledSchema
from gbnf.schema.labels import listed_values, types_of
from gbnf.support.graphs import objects_in
from gbnf.support.threads import cached_property

_COMBINERS = ("allOf", "anyOf", "oneOf", "then", "else")
_PART_OF_A_CONSTANT = {"const": ""}
_STRING_RULES = ("pattern", "format", "enum", "const", "x-quote", "not")


def parts_of(compiled: CompiledSchema) -> Iterator[dict[str, Any]]:
    """Each object in the schema and in what it refers to, once, in the order of reading."""

    def inside(part: dict[str, Any]) -> list[Any]:
        return [*(part[key] for key in part if key not in ("$defs", "definitions")), compiled.target(part)]

    return objects_in(compiled.schema, inside)


class ValueSchema:
    """What the schema may ask of one value. This is a guide to meaning; only the grammar says what fits."""

    def __init__(self, compiled: CompiledSchema, schemas: Sequence[Any]) -> None:
        self.parts = list(objects_in([*schemas], lambda s: [compiled.target(s), *map(s.get, _COMBINERS)]))
        self._compiled = compiled
        self._inside: dict[tuple[int, ...], ValueSchema] = {}

    def inside(self, step: str | int) -> ValueSchema:
        """That of the item with this index, or of the member with this key."""
        found = ([_PART_OF_A_CONSTANT] if listed_values(part) else held(part, step) for part in self.parts)
        schemas = [schema for each in found for schema in each]
        key = tuple(map(id, schemas))
        if key not in self._inside:
            self._inside[key] = ValueSchema(self._compiled, schemas)
        return self._inside[key]

    @cached_property
    def keys(self) -> ValueSchema:
        return ValueSchema(self._compiled, [part.get("propertyNames") for part in self.parts])

    def has(self, *keywords: str) -> bool:
        return any(part.get(keyword, False) is not False for part in self.parts for keyword in keywords)

    def most(self, keyword: str) -> int | None:
        """The largest value that a part gives to a limit such as `maxLength`."""
        return max((int(part[keyword]) for part in self.parts if keyword in part), default=None)

    def requires(self, key: str) -> bool:
        return any(isinstance(keys := part.get("required"), list) and key in keys for part in self.parts)

    @cached_property
    def types(self) -> set[str]:
        return {kind for part in self.parts for kind in types_of(part)}

    @cached_property
    def is_container(self) -> bool:
        return bool(self.types - {"null"}) and self.types <= {"array", "object", "null"}

    @cached_property
    def is_nullable(self) -> bool:
        return "null" in self.types or any(None in listed_values(part) for part in self.parts)

    @cached_property
    def is_choice(self) -> bool:
        """Whether its values are listed, apart from null."""
        ends = (part for part in self.parts if not any(map(part.get, (*_COMBINERS, "$ref"))))
        is_open = any({*types_of(part)} - {"null", "boolean"} and not listed_values(part) for part in ends)
        return not is_open and ("boolean" in self.types or self.has("enum", "const"))

    @cached_property
    def is_constant(self) -> bool:
        count = sum(len(listed_values(part)) for part in self.parts)
        return self.is_choice and not self.is_nullable and count == 1

    @cached_property
    def is_free_text(self) -> bool:
        """Whether it may be any string, of a fitting length."""
        return ("string" in self.types or not self.types) and not self.has(*_STRING_RULES)


def held(part: dict[str, Any], step: str | int) -> list[Any]:
    """The schemas that a part may have for the item with this index, or the member with this key."""
    if isinstance(step, str):
        listed, by_pattern = part.get("properties"), part.get("patternProperties")
        if isinstance(listed, dict) and step in listed:
            return [listed[step]]
        return [part.get("additionalProperties"), *(by_pattern.values() if by_pattern else ())]
    first, others = part.get("prefixItems"), part.get("items")
    if isinstance(others, list):  # As drafts before 2020-12 have it.
        first, others = others, part.get("additionalItems")
    return [first[step] if isinstance(first, list) and step < len(first) else others]
