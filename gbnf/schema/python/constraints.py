"""Turns pydantic's constraints into keywords that hold them.

After a validator or on a union, pydantic writes `gt`, `max_digits` and the like into a schema under its own
names, and `maxLength` whatever the type. No JSON Schema validator would apply those.
"""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from gbnf.schema.python import datetimes, decimals
from gbnf.schema.python.bounds import SIGNS
from gbnf.schema.python.keywords import FORMAT_NAME, Schema, both

NUMERIC_KEYWORDS = {
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "multiple_of": "multipleOf",
}
_NAMES = (*NUMERIC_KEYWORDS, "max_digits", "decimal_places")
_LENGTHS = ("minLength", "maxLength")
_COUNTED = {"array": "Items", "object": "Properties"}


def limits_in(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {name: schema[name] for name in _NAMES if schema.get(name) is not None}


def with_keywords(schema: Schema, resolve: Callable[[Schema], Schema]) -> Schema:
    """`resolve` gives the schema that a reference names, and any other schema as it is."""
    limits = limits_in(schema)
    lengths = {name: schema[name] for name in _LENGTHS if name in schema}
    if lengths:
        kinds = {resolve(option).get("type") for option in resolve(schema).get("anyOf", [schema])}
        for kind in filter(kinds.__contains__, _COUNTED):
            schema = both(schema, {name[:3] + _COUNTED[kind]: count for name, count in lengths.items()})
    rest = {key: value for key, value in schema.items() if key not in limits}
    return (_limited(rest, limits, resolve) or schema) if limits else schema


def _limited(schema: Schema, limits: dict[str, Any], resolve: Callable[[Schema], Schema]) -> Schema | None:
    """None for an option of a union that cannot hold the limits, and that another option stands in for."""
    has_text = any(FORMAT_NAME in option for option in resolve(schema).get("anyOf", ()))
    if has_text or not all(isinstance(limit, int | float) for limit in limits.values()):
        schema = resolve(schema) | {key: value for key, value in schema.items() if key != "$ref"}
        if "anyOf" in schema and "type" not in schema:
            branches = (_limited(branch, limits, resolve) for branch in schema["anyOf"])
            return schema | {"anyOf": [branch for branch in branches if branch is not None]}
    if datetimes.kind_of(schema):
        return datetimes.bounded(schema, {name: limits[name] for name in SIGNS if name in limits})
    if schema.get(FORMAT_NAME) == decimals.FORMAT:
        return decimals.limited_text(schema, limits)
    if schema.get("type") in ("null", "string"):
        return schema
    schema = decimals.with_digits(schema, limits.get("max_digits"), limits.get("decimal_places"))
    for name, keyword in NUMERIC_KEYWORDS.items():
        if name in limits:
            schema = both(schema, {keyword: _number(limits[name])})
    return schema


def _number(limit: Any) -> int | float:
    if isinstance(limit, int | float):
        return limit
    exact = Decimal(str(limit))
    return int(exact) if exact == exact.to_integral_value() else float(exact)
