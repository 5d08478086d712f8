"""`Decimal`, which the model may write as a number or, as pydantic does, as a string."""

from __future__ import annotations

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from gbnf.schema.python import bounds
from gbnf.schema.python.bounds import FRACTION, NATURAL
from gbnf.schema.python.keywords import FORMAT_NAME, Schema, both, narrowed, options, spelled_out

FORMAT = "decimal"
_MOST_LISTED_FRACTIONS = 200


def schema_of() -> Schema:
    text = f"^-?{NATURAL}{FRACTION}(?:[eE][-+]?[0-9]{{1,3}})?$"
    return {"anyOf": [{"type": "number", "format": FORMAT}, spelled_out(FORMAT, text)]}


def is_number(schema: Schema) -> bool:
    return schema.get("format") == FORMAT and schema.get("type") == "number"


def with_digits(schema: Schema, digits: int | None, places: int | None) -> Schema:
    """The number within pydantic's `max_digits` and `decimal_places`."""

    def below(wholes: int) -> Schema:
        return {"exclusiveMaximum": 10**wholes, "exclusiveMinimum": -(10**wholes)}

    def step(places: int) -> Schema:
        return {"multipleOf": float(f"1e-{places}")}

    if places is not None:
        return both(schema, step(places) | ({} if digits is None else below(max(digits - places, 0))))
    if digits is None:
        return schema
    # The more digits stand before the point, the fewer may follow it.
    sizes = [below(n) | step(digits - n) | ({"not": below(n - 1)} if n else {}) for n in range(digits + 1)]
    return both(schema, below(digits) | {"anyOf": sizes})


def limited_text(schema: Schema, limits: Mapping[str, Any]) -> Schema | None:
    """A numeral in a string within these limits, or None if no pattern holds its `multiple_of`."""
    for name in bounds.SIGNS:
        if name in limits:
            schema = narrowed(
                schema, bounds.signed(bounds.SIGNS[name], Decimal(str(limits[name])), bounds.numerals)
            )
    digits, places = limits.get("max_digits"), limits.get("decimal_places")
    if digits is not None:
        sizes = range(digits + 1 if places is None else max(digits - places, 0) + 1)
        wholes = [f"[1-9][0-9]{{{n - 1}}}" if n else "0" for n in sizes]
        schema = narrowed(schema, "-?" + bounds.any_of(w + _places(digits - n) for n, w in enumerate(wholes)))
    if places is not None:
        schema = narrowed(schema, f"-?[0-9]+{_places(places)}")
    if "multiple_of" in limits:
        fractions = _fractions(Decimal(str(limits["multiple_of"])).normalize())
        return None if fractions is None else narrowed(schema, f"-?[0-9]+{fractions}")
    return narrowed(schema, "[^eE]*")


def _places(count: int) -> str:
    return rf"(?:\.[0-9]{{0,{count}}}0*)?"


def _fractions(step: Decimal) -> str | None:
    """What may follow the whole part of a multiple, if the step divides 1."""
    if step <= 1 and step.as_tuple().digits == (1,):
        return _places(-step.adjusted())
    if step * _MOST_LISTED_FRACTIONS < 1 or 1 % step:
        return None
    listed = (f"{step * count:f}".partition(".")[2].rstrip("0") for count in range(int(1 / step)))
    return rf"(?:\.{bounds.any_of(listed)}0*)?"


def load_exactly(text: str, root: Schema) -> Any:
    """As `json.loads`, but a number that stands for a Decimal becomes one, and never a float."""

    def read(value: Any, schemas: list[Schema]) -> Any:
        fitting = [
            option for schema in schemas for option in options(schema, root) if _may_fit(value, option)
        ]
        if isinstance(value, dict):
            return {key: read(item, _members(fitting, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [read(item, _items(fitting, index)) for index, item in enumerate(value)]
        if isinstance(value, Decimal) and not (
            any(map(is_number, fitting)) and all(map(_leaves_to_decimal, fitting))
        ):
            return float(value)
        return value

    return read(json.loads(text, parse_float=Decimal), [root])


def _may_fit(value: Any, schema: Schema) -> bool:
    """Tells apart the records of a union by their keys and tags."""
    if not isinstance(value, dict):
        return True
    tags = {key: part["const"] for key, part in schema.get("properties", {}).items() if "const" in part}
    has_keys = all(key in value for key in schema.get("required", ()))
    return has_keys and all(value.get(key, tag) == tag for key, tag in tags.items())


def _members(schemas: list[Schema], key: str) -> list[Schema]:
    found = (schema.get("properties", {}).get(key, schema.get("additionalProperties")) for schema in schemas)
    return [member for member in found if isinstance(member, dict)]


def _items(schemas: list[Schema], index: int) -> list[Schema]:
    found = ([*schema.get("prefixItems", ())[index:], schema.get("items")][0] for schema in schemas)
    return [item for item in found if isinstance(item, dict)]


def _leaves_to_decimal(schema: Schema) -> bool:
    """Whether this option of a union leaves a numeral, bare or in quotes, to a Decimal beside it."""
    if schema.get("type") == "string":
        return not schema.keys().isdisjoint((FORMAT_NAME, "enum", "const"))
    return is_number(schema) or schema.get("type", "number") != "number"
