"""Keeps a Decimal from passing through a float, as every JSON number with a point does in pydantic.

Pydantic reads a Decimal in quotes exactly, so such numbers are put in quotes first. In a union with `str`
that would make them strings; there the Decimal is looked up by its float.
"""

import json
from collections.abc import Callable
from contextvars import ContextVar
from decimal import Decimal
from typing import Any

from pydantic_core import PydanticKnownError
from pydantic_core import core_schema as core

from gbnf.schema.parts import held
from gbnf.schema.python import decimals
from gbnf.schema.python.keywords import FORMAT_NAME, Schema, options

_as_written: ContextVar[dict[float, Decimal]] = ContextVar("as_written")


def validator(validate: Callable[[str], Any], root: Schema) -> Callable[[str], Any]:
    """`validate`, made exact if the schema has a Decimal."""

    def validate_exactly(text: str) -> Any:
        value, unquoted = load(text, root)
        token = _as_written.set(unquoted)
        try:
            return validate(json.dumps(value, default=str))
        finally:
            _as_written.reset(token)

    has_decimals = f'"format": "{decimals.FORMAT}"' in json.dumps(root, default=str)
    return validate_exactly if has_decimals else validate


def union_choices(choices: list[Any]) -> list[Any]:
    """The core schemas of a union, led by one that looks up a Decimal if they include it and `str`."""
    by_kind = {choice["type"]: choice for choice in choices if isinstance(choice, dict)}
    if "decimal" not in by_kind or "str" not in by_kind or "float" in by_kind:
        return choices
    return [core.no_info_before_validator_function(_look_up, by_kind["decimal"]), *choices]


def _look_up(given: Any) -> Decimal:
    if not isinstance(given, float) or given not in _as_written.get({}):
        raise PydanticKnownError("decimal_type")
    return _as_written.get()[given]


def load(text: str, root: Schema) -> tuple[Any, dict[float, Decimal]]:
    """As `json.loads`, with a Decimal where only that can be meant; and what each float was written as."""

    unquoted: dict[float, Decimal] = {}

    def read(value: Any, schemas: list[Any]) -> Any:
        offered = (option for each in schemas if isinstance(each, dict) for option in options(each, root))
        fitting = [option for option in offered if _may_fit(value, option)]
        if isinstance(value, dict | list):
            steps: Any = value.items() if isinstance(value, dict) else enumerate(value)
            for step, item in steps:
                value[step] = read(item, [inner for option in fitting for inner in held(option, step)])
        if isinstance(value, Decimal) and not (
            any(map(decimals.is_number, fitting)) and all(map(_leaves_to_decimal, fitting))
        ):
            unquoted[float(value)] = value
            return float(value)
        return value

    return read(json.loads(text, parse_float=Decimal), [root]), unquoted


def _may_fit(value: Any, schema: Schema) -> bool:
    """Tells apart the records of a union by their keys and tags."""
    if not isinstance(value, dict):
        return True
    tags = {key: part["const"] for key, part in schema.get("properties", {}).items() if "const" in part}
    has_keys = all(key in value for key in schema.get("required", ()))
    return has_keys and all(value.get(key, tag) == tag for key, tag in tags.items())


def _leaves_to_decimal(schema: Schema) -> bool:
    """Whether this option of a union leaves a numeral, bare or in quotes, to a Decimal beside it."""
    if schema.get("type") == "string":
        return not schema.keys().isdisjoint((FORMAT_NAME, "enum", "const"))
    return decimals.is_number(schema) or schema.get("type", "number") != "number"
