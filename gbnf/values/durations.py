"""Converts durations to ISO 8601: "20 minutes", "1h30", "1:30:00"."""

import re
from collections.abc import Iterator
from decimal import Decimal

from gbnf.values.numbers import IN_WORDS, number_in
from gbnf.values.spelling import folded

# Months have no fixed length, so a duration is a number of months and a number of seconds.
Duration = tuple[Decimal, Decimal]

_UNITS: dict[str, tuple[int, int | Decimal]] = {
    "y|yrs?|years?": (12, 0),
    "mos?|months?": (1, 0),
    "w|wks?|weeks?": (0, 604_800),
    "d|days?": (0, 86_400),
    "h|hrs?|hours?": (0, 3_600),
    "m|mins?|minutes?": (0, 60),
    "s|secs?|seconds?": (0, 1),
    "ms|milliseconds?": (0, Decimal("0.001")),
}
_TERM = rf"((?<![\d.,])\d{{1,9}}(?:[.,]\d{{1,6}})?|{IN_WORDS})[ -]?({'|'.join(_UNITS)})(?![a-z])"
_PHRASE = re.compile(rf"{_TERM}(?:,? ?(?:and )?{_TERM})*")
_AS_TERMS = {
    r"\bhalf an? ": "0.5 ",
    r"\ban? (?=hour|day|week|month|year|minute)": "1 ",
    r"(\b\d+|\b[a-z]+) (?:and a half ([a-z]+)|([a-z]+) and a half)": r"\1 \2\3 0.5 \2\3",
    r"(?<=\d)h ?([0-5]\d)(?![\w.]| [ms])": r"h\1m",
    r"^(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$": r"\1h\2m\3s",
    r"^p(?=t?\d)((?:[\d.]+[ywd])*)t?(?!(?<!t)\d+m(?:$|\d+[dw]|t))": r"\1",  # In "P20M", M may be months.
}


def durations_in(text: str) -> Iterator[tuple[Decimal | None, Duration]]:
    """Each duration that a text states, with the first number of it."""
    for phrase in _PHRASE.finditer(_as_terms(text)):
        terms = [(number_in(count), _size(unit)) for count, unit in re.findall(_TERM, phrase[0])]
        months, seconds = (Decimal(sum((count or 0) * size[i] for count, size in terms)) for i in (0, 1))
        yield terms[0][0], (months, seconds)


def duration_of(text: str, said: str) -> Duration | None:
    """What a bare 90 or "1:30" means is looked up in the conversation: "90 minutes", "1 hour 30 minutes"."""
    count = re.sub(r"(?i)^PT?(\d+)M?$", r"\1", text)
    clock = re.fullmatch(r"(\d+):([0-5]\d)", text)
    found = set()
    if (number := int(clock[1]) * 60 + int(clock[2]) if clock else number_in(count)) is not None:
        found = {
            (months, seconds)
            for first, (months, seconds) in durations_in(said)
            if number == first or (seconds and seconds in (number, number * 60))
        }
    if not found and not re.search(rf"\d|{IN_WORDS}|half|quarter|^-", _PHRASE.sub("", _as_terms(text), 1)):
        found = {duration for _, duration in durations_in(text)}
    return found.pop() if len(found) == 1 else None


def iso_duration(months: Decimal, seconds: Decimal) -> str:
    """With no unit skipped between two others, as RFC 3339 demands."""

    def written(counts: list[Decimal], units: str) -> str:
        terms = "".join(f"{count.normalize():f}{unit} " for count, unit in zip(counts, units, strict=True))
        return re.sub(r"^(?:0. )+|(?: 0.)+ $| ", "", terms)

    clock = written([seconds // 3_600 % 24, seconds // 60 % 60, seconds % 60], "HMS")
    days = written([months // 12, months % 12, seconds // 86_400], "YMD")
    return f"P{days}T{clock or '0S'}" if clock or not days else f"P{days}"


def _as_terms(text: str) -> str:
    text = folded(text)
    for pattern, replacement in _AS_TERMS.items():
        text = re.sub(pattern, replacement, text)
    return text


def _size(unit: str) -> tuple[int, int | Decimal]:
    return next(size for names, size in _UNITS.items() if re.fullmatch(names, unit))
