"""Schemas for the dates, times and durations that Python can read, and for their bounds."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import pydantic

from gbnf.schema.parse.reader import CHECKED_LATER
from gbnf.schema.python import bounds
from gbnf.schema.python.keywords import FORMAT_NAME, Schema, narrowed, spelled_out

# JSON Schema's formats allow year 0 and leap seconds, which Python does not, and they demand a
# time zone, which Python does not either.
_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_DATE = (
    f"(?:{_YEAR}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    f"|(?:[0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
)
_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](?:\.[0-9]{{1,6}})?"
_ZONE = f"(?:Z|[+-]{_CLOCK})"
_ZONES = {"aware": _ZONE, "naive": "", None: f"{_ZONE}?"}
_COUNT = "[0-9]{1,6}"
_DURATION = (
    f"(?!-[^1-9]*$)-?P(?!$)(?:{_COUNT}Y)?(?:{_COUNT}[WD])?"
    rf"(?:T(?!$)(?:{_COUNT}H)?(?:{_COUNT}M)?(?:{_COUNT}(?:\.{_COUNT})?S)?)?"
)
_SECONDS_IN = {"Y": 365 * 86_400, "W": 7 * 86_400, "D": 86_400, "H": 3_600, "M": 60, "S": 1}
_UNITS_BELOW = {"Y": 1_000_000, "D": 365, "H": 24, "M": 60, "S": 60}  # As pydantic writes a duration.

_KINDS: dict[str, type] = {"date": date, "time": time, "date-time": datetime, "duration": timedelta}


def schema_of(core_schema: Mapping[str, Any]) -> Schema:
    """Without its bounds, which `bounded` adds."""
    kind = next(name for name, each in _KINDS.items() if each.__name__ == core_schema["type"])
    wanted = core_schema.get("tz_constraint")
    clock = _TIME + (_ZONE if isinstance(wanted, int) else _ZONES[wanted])
    patterns = {"date": _DATE, "time": clock, "date-time": f"{_DATE}T{clock}", "duration": _DURATION}
    schema = spelled_out(kind, f"^{patterns[kind]}$")
    if kind == "date":
        schema["format"] = kind
    if when := core_schema.get("now_op"):
        schema[CHECKED_LATER] = f"whether a date is in the {when} depends on the clock"
    return schema


def bounded(schema: Schema, limits: Mapping[str, Any]) -> Schema:
    """`limits` has pydantic's names for its keys. Each becomes a pattern, named so that prompts show it."""
    notes: Schema = {key: schema[key] for key in ("description", "default") if key in schema}
    parts = schema.get("allOf") or [{key: value for key, value in schema.items() if key not in notes}]
    kind = parts[0][FORMAT_NAME]
    adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(_KINDS[kind])
    for name, given in limits.items():
        sign, limit = bounds.SIGNS[name], adapter.validate_python(given)
        if kind == "duration":
            seconds = Decimal(limit // timedelta(microseconds=1)).scaleb(-6)
            words = f"{sign} {adapter.dump_python(limit, mode='json')}"
            within = narrowed(spelled_out(words, "^"), bounds.signed(sign, seconds, _durations))
        else:
            within = spelled_out(f"{sign} {limit.isoformat()}", f"^{_moments(sign, limit)}")
        parts = [*parts, within]
    return {"type": "string", "allOf": parts, **notes}


def kind_of(schema: Schema) -> str | None:
    kind = (schema.get("allOf") or [schema])[0].get(FORMAT_NAME)
    return kind if kind in _KINDS else None


def needs_zone(schema: Schema) -> bool:
    """JSON Schema's formats always need a time zone, and Python's types only where they say so."""
    if FORMAT_NAME in schema:
        return str(schema.get("pattern")).endswith(f"{_ZONE}$")
    return schema.get("format") in ("time", "date-time")


def _moments(sign: str, limit: Any) -> str:
    """The starts of the ISO 8601 texts within a bound. Such texts sort as their values do.

    Time zones are left to the validation that follows.
    """
    if not hasattr(limit, "microsecond"):
        text = limit.isoformat()
        starts = [start for _, start in bounds.first_differences(text, sign)]
        return bounds.any_of(starts + [text] * ("=" in sign))
    start, seconds = (text := limit.replace(tzinfo=None).isoformat(timespec="microseconds"))[:-8], text[-8:]
    last = f"{start}{bounds.numerals(sign, Decimal(seconds))}(?:[Z+-]|$)"
    return bounds.any_of([*(differing for _, differing in bounds.first_differences(start, sign)), last])


def _durations(sign: str, seconds: Decimal) -> str:
    """The unsigned durations within a bound: in one unit, or with each unit below the next, as 1H30M is."""
    found = [f"T?{bounds.numerals(sign, seconds / size)}{unit}" for unit, size in _SECONDS_IN.items()]
    counts = {}
    for unit in _UNITS_BELOW:
        counts[unit], seconds = (seconds, seconds) if unit == "S" else divmod(seconds, _SECONDS_IN[unit])

    def part(unit: str, sign: str) -> str:
        count = bounds.numerals(sign or "<", counts[unit] if sign else Decimal(_UNITS_BELOW[unit]))
        may_be_absent = not sign or ("<" if counts[unit] else "=") in sign
        return f"(?:T?{count}{unit})" + "?" * may_be_absent

    for index in range(len(counts)):
        deciding = sign if index == len(counts) - 1 else sign[0]
        signs = ["="] * index + [deciding] + [""] * len(counts)
        found.append("".join(map(part, counts, signs)))
    return f"P(?!(?:.*[A-Z])?0[0-9]){bounds.any_of(found)}"
