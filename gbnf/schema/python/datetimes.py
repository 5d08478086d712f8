"""Patterns for the dates and times that Python can read, and for their bounds."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, datetime, time
from typing import Any

import pydantic

# JSON Schema's formats allow year 0 and leap seconds, which Python does not, and they demand a
# time zone, which Python does not either.
_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
DATE = (
    f"(?:{_YEAR}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    f"|(?:[0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
)
_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
TIME = rf"{_CLOCK}:[0-5][0-9](?:\.[0-9]{{1,6}})?"
_ZONE = f"(?:Z|[+-]{_CLOCK})"
_ZONES = {"aware": _ZONE, "naive": "", None: f"{_ZONE}?"}
_NUMBER = "[0-9]{1,6}"
_HOURS_ON = (
    rf"T(?:{_NUMBER}H(?:{_NUMBER}M)?(?:{_NUMBER}S)?|{_NUMBER}M(?:{_NUMBER}S)?|{_NUMBER}(?:\.{_NUMBER})?S)"
)
DURATION = f"^-?P(?:{_NUMBER}[WD](?:{_HOURS_ON})?|{_HOURS_ON})$"

SIGNS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}
KINDS: dict[str, type] = {"date": date, "time": time, "date-time": datetime}


def zone(schema: Mapping[str, Any]) -> str:
    wanted = schema.get("tz_constraint")
    return _ZONE if isinstance(wanted, int) else _ZONES[wanted]


def bound(kind: str, relation: str, given: Any) -> tuple[str, str]:
    """Words for a bound, and a pattern for the start of the ISO 8601 texts within it.

    Such texts sort as their values do. Time zones are left to the validation that follows.
    """
    limit: Any = pydantic.TypeAdapter(KINDS[kind]).validate_python(given)
    words = f"{SIGNS[relation]} {limit.isoformat()}"
    text = limit.isoformat() if kind == "date" else limit.replace(microsecond=0, tzinfo=None).isoformat()
    is_lower = relation.startswith("g")
    options = []
    for index, digit in enumerate(text):
        if digit.isdigit() and digit != ("9" if is_lower else "0"):
            options.append(text[:index] + (f"[{int(digit) + 1}-9]" if is_lower else f"[0-{int(digit) - 1}]"))
    whole = not getattr(limit, "microsecond", 0)
    if is_lower and relation == "ge" and whole:
        options.append(text)
    elif not is_lower and (relation == "le" or not whole):
        options.append(f"{text}(?:[Z+-]|$)")
    return words, f"^(?:{'|'.join(options) or '[^0-9]'})"
