"""Converts dates and times to ISO 8601, where they have one reading."""

import re
from collections.abc import Iterator
from datetime import date, datetime
from functools import cache, lru_cache

from gbnf.values.spelling import folded

# What a text leaves out differs between its readings with these two.
_DEFAULTS = (datetime(2000, 1, 1, 0), datetime(2004, 3, 20, 1))
_ZONES = {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2, "JST": 9}
_ZONED_CLOCK = re.compile(
    r"(?<![\d:])(\d\d?(?::\d\d){0,2}(?: ?[apAP]\.?[mM]\.?)?) ?"
    rf"((?:UTC|GMT)(?:[-+][\d:]+)?|\+\d\d:?\d\d|(?:Z|{'|'.join(_ZONES)})\b)"
)
_LANGUAGES = ("en", "de", "es", "fr", "it", "nl", "pt", "ru")
_YEARS_AHEAD = 15  # A year of two digits that lies further ahead may as well be of the last century.
_SHORT_DATE = re.compile(
    r"(?<![\w./-])\d\d?(?:([-/.])\d\d?\1|[ -][^\W\d]{3,9}\.?[ -]'?)\d\d(?![\w:]|[./-]\d)"
)
_FOR_DATEUTIL = {
    r"(\d+) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日일]": r"\1-\2-\3 ",
    r"\b(?:utc|gmt)(?=[-+])|\b(?:de|the|le|um|uhr)\b|(?<=\d)er\b": "",  # It reads UTC+2 as -02:00.
    r"\b(?:12 )?noon\b": "12:00",
    r"(?<![\d.])(\d\d?)\.(\d\d) ?(?=[ap]\.?m)": r"\1:\2",
    r"\b([ap])\.m\.?|(?<=\d)([ap])\.m\.?": r"\1\2m",
}


@cache
def months() -> dict[str, int]:
    """The number of each month, by its folded names in several languages."""
    from babel.dates import get_month_names

    names = [get_month_names(width, locale=code) for code in _LANGUAGES for width in ("wide", "abbreviated")]
    return {folded(name).rstrip("."): number for each in names for number, name in each.items()}


def iso_moments(text: str, formats: set[str], said: str = "") -> Iterator[str]:
    """The text as a date, time or date-time. Only `formats` may take a part of it, or add midnight.

    A time with no zone is also given with the one that stands after it in the conversation.
    """
    readings = _readings(text)
    days = {moment.date() for moment in readings}
    has_clock = bool(re.search(r"(?i)\d(?::\d|h\d| ?[ap]\.?m|T\d)|noon", text))
    if not readings or has_clock != (len({moment.timetz() for moment in readings}) == 1):
        return
    moment = readings[0]
    has_day = len(days) == 1 and (str(moment.year) in text or moment.year <= date.today().year + _YEARS_AHEAD)
    if has_day and (has_clock or "date-time" in formats):
        yield moment.isoformat().replace("+00:00", "Z")
    if has_day and (not has_clock or "date" in formats):
        yield moment.date().isoformat()
    if has_clock and (days == {default.date() for default in _DEFAULTS} or "time" in formats):
        yield moment.timetz().isoformat().replace("+00:00", "Z")
        if not (moment.second or moment.microsecond):
            yield moment.timetz().isoformat("minutes")
    zoned = set(_ZONED_CLOCK.findall(said)) if has_clock and not moment.tzinfo else ()
    zones = {zone for clock, zone in zoned if moment.time() in (each.time() for each in _readings(clock))}
    if len(zones) == 1:
        yield from iso_moments(f"{text} {zones.pop()}", formats)


@lru_cache(maxsize=8)
def short_dates(said: str) -> set[date]:
    """Every reading of the dates that a text gives with a year of two digits."""
    texts = {found[0] for found in _SHORT_DATE.finditer(said)}
    return {moment.date() for text in texts for moment in _readings(text)}


def with_stated_year(moment: str, said: str) -> str | None:
    """An ISO date in the year that the text gives for that day: "2023-03-15" is "2027-03-15" by "03/15/27".

    None if the text has the date's own year, or no single other one.
    """
    years = {day.year for day in short_dates(said) if f"{day:-%m-%d}" == moment[4:10]}
    if len(years) != 1 or moment[:4] in said or f"{(year := years.pop()) % 100:02}" == moment[2:4]:
        return None
    return f"{year}{moment[4:]}" if year <= date.today().year + _YEARS_AHEAD else None


def _readings(text: str) -> list[datetime]:
    """The text as read with each order of day, month and year that it may have, and each default."""
    from dateutil.parser import parse

    text = re.sub(r"[^\W\d]{3,}", _in_english, folded(text))
    for pattern, replacement in _FOR_DATEUTIL.items():
        text = re.sub(pattern, replacement, text)
    if re.search(r"(?<![\d:t])(?<!-\d\d )\d\d?:\d\d ?(?:[ap]m ?)?- ?\d\d?\b", text):  # A range, not a zone.
        return []
    orders = [(False, False)] + [(True, False)] * (not re.match(r"\D*\d{4}", text))
    orders += [(False, True)] * bool(re.match(r"\d\d-\d\d-\d\d\b|\d{6}\b", text))
    try:
        return [
            parse(text.upper(), default=default, dayfirst=day_first, yearfirst=year_first, tzinfos=_offset)
            for day_first, year_first in orders
            for default in _DEFAULTS
        ]
    except (ValueError, ArithmeticError, LookupError):
        return []


def _in_english(word: re.Match[str]) -> str:
    number = months().get(word[0])
    return list(months())[number - 1] if number else word[0]


def _offset(name: str | None, seconds: int | None) -> int | None:
    if seconds is not None and abs(seconds) >= 86_400:
        raise ValueError("no such time zone")
    return seconds if seconds is not None or name is None else _ZONES[name] * 3_600
