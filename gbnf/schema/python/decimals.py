"""`Decimal`, which the model may write as a number or, as pydantic does, as a string."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from gbnf.schema.python import bounds
from gbnf.schema.python.bounds import FRACTION, NATURAL
from gbnf.schema.python.keywords import Schema, both, narrowed, spelled_out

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
    for name, sign in bounds.SIGNS.items():
        if name in limits:
            schema = narrowed(schema, bounds.signed(sign, Decimal(str(limits[name])), bounds.numerals))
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
