"""Names the keyword that a value breaks, and says in plain words what it demands."""

import json
import operator
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

from gbnf.errors import GrammarError
from gbnf.regular.dialects import pattern_dialect
from gbnf.regular.regex import Regex, searching
from gbnf.schema.parse import formats
from gbnf.schema.python.keywords import FORMAT_NAME, Schema
from gbnf.values.numbers import number_in
from gbnf.values.spelling import plain

_LIMITS = {  # What must hold between the value, or its length, and the limit.
    "minimum": (operator.ge, "be at least {}"),
    "maximum": (operator.le, "be at most {}"),
    "exclusiveMinimum": (operator.gt, "be more than {}"),
    "exclusiveMaximum": (operator.lt, "be less than {}"),
    "multipleOf": (lambda number, step: not number % step, "be a multiple of {}"),
    "minLength": (operator.ge, "have at least {} characters"),
    "maxLength": (operator.le, "have at most {} characters"),
}
# The bounds of Python's dates and durations are patterns, with names such as ">= 2027-01-01".
_SIGNS = {">=": "minimum", "<=": "maximum", ">": "exclusiveMinimum", "<": "exclusiveMaximum"}
_TYPES = {str: "string", bool: "boolean", type(None): "null", list: "array", dict: "object"}
_MOST_LABELS = 12
_MOST_DIGITS = 1_000


def broken_keyword(value: Any, parts: Sequence[Schema]) -> tuple[str, str]:
    """Such as ("minimum", "it must be at least 21"). `parts` are the schemas that may apply to the value."""
    given, allowed = value, list(dict.fromkeys(kind for part in parts for kind in _types(part)))
    if isinstance(value, str) and {"integer", "number"} & set(allowed):
        value = value if (number := number_in(plain(value))) is None else number
    if type(value) not in _TYPES:
        exact = Decimal(str(value))
        value = Fraction(exact) if exact.is_finite() and abs(exact.adjusted()) < _MOST_DIGITS else str(value)
    kinds = {_TYPES.get(type(value), "number")}
    kinds |= {"integer"} if isinstance(value, Fraction) and value.denominator == 1 else set()
    if allowed and kinds.isdisjoint(allowed):
        if "string" in allowed and "number" in kinds:
            return broken_keyword(
                str(given), [p for p in parts if {"integer", "number"}.isdisjoint(_types(p))]
            )
        return "type", f"it must be of the type {' or '.join(allowed)}"
    applying = [part for part in parts if not _types(part) or kinds & set(_types(part))]
    faults = (fault for part in applying for fault in _faults(value, part))
    keyword, demand = next(faults, None) or _other_fault(value, applying)
    return keyword, f"it must {demand}"


def format_of(part: Schema) -> str:
    return str(part.get(FORMAT_NAME, part.get("format", "")))


def regex_of(part: Schema) -> Regex:
    """A part's pattern, or else that of its format."""
    if "pattern" not in part and format_of(part) in formats.NAMES:
        return formats.regex_of(format_of(part))
    return searching(part.get("pattern", ""), pattern_dialect(part))


def matches(part: Schema, text: str) -> bool:
    try:
        return regex_of(part).matches(text)
    except GrammarError:  # The pattern took too long.
        return False


def _types(part: Schema) -> list[str]:
    kinds = part.get("type", [])
    return [kinds] if isinstance(kinds, str) else list(kinds)


def _faults(value: Any, part: Schema) -> Iterator[tuple[str, str]]:
    is_text = isinstance(value, str)
    if is_text and not matches(part, value):
        sign, _, limit = (name := format_of(part)).partition(" ")
        if sign in _SIGNS:
            yield _SIGNS[sign], _LIMITS[_SIGNS[sign]][1].format(limit)
        elif FORMAT_NAME in part or "pattern" not in part:
            yield "format", f"be a valid {name}"
        else:
            yield "pattern", f"match {part['pattern']}"
    if is_text or isinstance(value, Fraction):
        size = len(value) if is_text else value
        for keyword, (holds, demand) in _LIMITS.items():
            if type(part.get(keyword)) in (int, float) and keyword.endswith("Length") == is_text:
                exclusive = f"exclusive{keyword.capitalize()}"  # In draft 4 it is a flag.
                holds, demand = _LIMITS[exclusive] if part.get(exclusive) is True else (holds, demand)
                if not holds(size, Fraction(str(part[keyword]))):
                    yield keyword, demand.format(part[keyword])


def _other_fault(value: Any, parts: Sequence[Schema]) -> tuple[str, str]:
    labels = [v for part in parts for v in ([part["const"]] if "const" in part else part.get("enum", ()))]
    if labels and value not in labels:
        shown = ", ".join(json.dumps(label, ensure_ascii=False) for label in labels[:_MOST_LABELS])
        if len(labels) == 1:
            return "const", f"be {shown}"
        listing = shown if len(labels) <= _MOST_LABELS else f"the {len(labels):,} listed values"
        return "enum", f"be one of {listing}"
    if any(part.get("x-quote") for part in parts):
        return "x-quote", "be copied from the text"
    keywords = (word for word in ("not", "oneOf", "if", "anyOf") if any(word in part for part in parts))
    return next(keywords, "schema"), "fit the schema"
