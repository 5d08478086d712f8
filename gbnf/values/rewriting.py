"""Other spellings and notations of a value that the model wanted to write and the grammar refused."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from gbnf.regular.dfa import TooLarge
from gbnf.schema.labels import named_values
from gbnf.schema.python.keywords import Schema
from gbnf.values.codes import codes_of
from gbnf.values.dates import iso_moments
from gbnf.values.durations import duration_of, iso_duration
from gbnf.values.keywords import format_of, matches, regex_of
from gbnf.values.numbers import number_in
from gbnf.values.punctuation import repunctuated
from gbnf.values.spelling import label_key, plain

_TRUTHS = {True: ("true", "yes", "y", "on"), False: ("false", "no", "n", "off")}
_NOTHING = ("null", "none", "nil", "n/a", "unknown", "")
_LONGEST_NOTATION = 100
_HOST_AND_PATH = re.compile(r"(?://)?((?:[\w-]+\.)+[^\W\d_]{2,}(?::\d+)?(?:[/?#]\S*)?)")
# One word after a number. A lone letter may be a factor or a part of a name, as in "5m" and "12B".
_UNIT = re.compile(r"(?<=\d)(?: ?(?:%|°[CF]?|g|(?!mi[lo]|bil|[ap]m)[a-z]{2,})| [a-z]+ old)$")


def rewritings(wanted: str, parts: Sequence[Schema], said: str) -> Iterator[Any]:
    """JSON values that mean the same as `wanted`, the plainest first. They need not fit the schema.

    `parts` are the schemas that may apply to the value, and `said` is the text of the conversation.
    A number is an int or a Decimal.
    """
    text = plain(wanted)
    yield from dict.fromkeys([wanted, wanted.strip()])
    yield from _labels(text, parts)
    yield from _numbers(text, parts, said)
    yield from _truths(text, parts)
    if len(text) <= _LONGEST_NOTATION:
        yield from _notations(text, parts, said)
    if text.islower() and re.search(rf"\d ?{re.escape(text)}\b", said):
        yield from _codes(text, parts)  # After a number "yen" is a name, and not the code "YEN".
    yield from _spellings(text, parts)
    yield from _urls(text, parts)
    yield from _codes(text, parts)
    if text.lower() in _NOTHING:
        yield None


def _labels(text: str, parts: Sequence[Schema]) -> list[Any]:
    """The one listed value that is spelled or named so."""
    key = label_key(text)
    listed = [label for part in parts for label in [part.get("const"), *part.get("enum", ())]]
    found = [label for label in listed if isinstance(label, str) and label_key(label) == key] or [
        value for part in parts for value, name in named_values(part) if name and label_key(name) == key
    ]
    return found[:1] if all(value == found[0] for value in found) else []


def _numbers(text: str, parts: Sequence[Schema], said: str) -> Iterator[Any]:
    bare = _UNIT.sub("", text) if (number := number_in(text, said)) is None else text
    if (number := number_in(bare, said)) is None:
        return
    forms: list[Decimal | int] = [number, int(number)] if number == int(number) else [number]
    yield from forms
    # As a string it keeps its unit and its leading zeros, since a postal code 02134 is not 2134.
    if bare == text and not re.match(r"\D*0\d", text) and any("pattern" in p or "enum" in p for p in parts):
        numerals = [*(f"{Decimal(form):f}" for form in forms), *(f"{number:.{n}f}" for n in range(1, 5))]
        yield from (numeral for numeral in numerals if Decimal(numeral) == number)


def _truths(text: str, parts: Sequence[Schema]) -> Iterator[Any]:
    is_numeric = any(kind in str(part.get("type")) for part in parts for kind in ("integer", "number"))
    for truth, words in _TRUTHS.items():
        if text.lower() in words or (text == str(int(truth)) and not is_numeric):
            yield truth
        if text.lower() in words:
            yield from (label for word in words for label in _labels(word, parts))


def _notations(text: str, parts: Sequence[Schema], said: str) -> Iterator[str]:
    formats = set(map(format_of, parts))
    if "duration" in formats and (duration := duration_of(text, said)):
        yield iso_duration(*duration)
    if formats & {"date", "time", "date-time"} or (_own_patterns(parts) and number_in(text) is None):
        yield from iso_moments(text, formats, said)


def _spellings(text: str, parts: Sequence[Schema]) -> Iterator[str | int]:
    cases = list(dict.fromkeys([text, text.upper(), text.lower(), text.capitalize(), text.title()]))
    yield from cases
    if re.fullmatch(r"\d+:\d\d(?::\d\d)?|\d+([-/.])\d+\1\d+", text) and _own_patterns(parts):
        yield re.sub(r"\b(\d)\b", r"0\1", text)  # "3/5/2027" is "03/05/2027".
    for part in _own_patterns(parts):
        with suppress(TooLarge):
            yield from filter(None, (repunctuated(case, regex_of(part).dfa()) for case in cases))
    if re.fullmatch(r"\+?[A-Z\d()]+(?:[ -][A-Z\d()]+){2,}", text) and len(re.findall(r"\d", text)) > 8:
        yield (compact := re.sub("[ ()-]", "", text))  # A card, phone or account number, under a maxLength.
        yield from [int(compact)] if re.fullmatch(r"[1-9]\d{,30}", compact) else []


def _own_patterns(parts: Sequence[Schema]) -> list[Schema]:
    """The parts whose pattern is not that of a format in which punctuation has a meaning."""
    formats = [(part, format_of(part)) for part in parts]
    return [p for p, name in formats if name == "uuid" or ("pattern" in p and name in ("", "card-number"))]


def _urls(text: str, parts: Sequence[Schema]) -> Iterator[str]:
    if any(format_of(part) in ("uri", "url", "iri") or "http" in part.get("pattern", "") for part in parts):
        bare = _HOST_AND_PATH.fullmatch(text)
        for url in [f"https://{bare[1]}", f"http://{bare[1]}"] if bare else re.findall(r"^\w+://\S+$", text):
            yield from (url, quote(url, safe="%/:?#@!$&'()*+,;=", errors="replace"))


def _codes(text: str, parts: Sequence[Schema]) -> list[str]:
    """The ISO codes for a name that fit the schema, unless several things of that name have one."""
    short = [
        part
        for part in parts
        if "enum" in part
        or isinstance(part.get("const"), str)
        or part.get("maxLength", 4) <= 3
        or ("pattern" in part and not format_of(part) and not any(matches(part, w) for w in ("ABCD", "abcd")))
    ]

    def fitting(codes: tuple[str, ...]) -> list[str]:
        spellings = (spelling for code in codes for spelling in (code, code.swapcase()))
        return [spelling for spelling in spellings if any(_allows(part, spelling) for part in short)]

    found = [codes for thing in (codes_of(text) if short else ()) if (codes := fitting(thing))]
    return found[0] if found and all(codes[0] == found[0][0] for codes in found) else []


def _allows(part: Schema, code: str) -> bool:
    is_listed = code in part.get("enum", [part.get("const", code)])
    has_length = part.get("minLength", 0) <= len(code) <= part.get("maxLength", 9)
    return is_listed and has_length and matches(part, code)
