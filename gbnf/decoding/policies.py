"""Decides about a value that the model wanted and could not write. Nothing here sees tokens or a grammar.

A policy lists what may be done, best first, and the decoder does the first thing that the grammar allows.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from gbnf.chat.request import Request
from gbnf.decoding.transcript import Outcome
from gbnf.json.lenient import Scalar
from gbnf.matching.filters.source import Source
from gbnf.schema.parts import ValueSchema
from gbnf.values.dates import with_stated_year
from gbnf.values.durations import durations_in, iso_duration
from gbnf.values.keywords import broken_keyword, format_of
from gbnf.values.provenance import is_prose, is_subject, is_taken, whole_words
from gbnf.values.rewriting import rewritings

_CONSTANTS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
# A number is worth reasoning about if the model is less sure of it than this. One that the conversation has
# is mostly copied, but a wild guess may hit it too.
_SURE, _SURE_OF_A_COPY = 0.7, 0.3
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


class Write(NamedTuple):
    """Go back to the start of the value, and write this one. A string that is not whole stays open."""

    value: Any
    outcome: Outcome = "respelled"
    is_whole: bool = True


class Skip(NamedTuple):
    """Leave out the list item, or the optional member, that holds the value."""


class ChooseAgain(NamedTuple):
    """Go back to the start of the value, and let the model write another under the constraint."""


class Fail(NamedTuple):
    """Raise a `MismatchError` that names the schema's keyword, and says what it demands."""

    keyword: str
    demand: str


Action: TypeAlias = Write | Skip | ChooseAgain | Fail


def actions(wanted: Scalar, schema: ValueSchema, request: Request, *, is_repeat: bool) -> Iterator[Action]:
    """`is_repeat` tells that the value is an item which its set has already.

    If none of the actions can be done, the grammar masks the model's tokens from here on.
    """
    text, value, is_whole = wanted.text, value_of(wanted), wanted.rest is not None
    is_bare_word = isinstance(value, str) and not wanted.is_string
    if is_bare_word and schema.is_free_text and not schema.has("x-quote") and not _is_stated(text, request):
        yield ChooseAgain()  # Such as the word `string`, which only echoes the schema.
        return
    if is_whole or wanted.is_string:
        yield Write(value, is_whole=is_whole)
    if is_repeat:
        yield from [Skip()] * _is_stated(text, request)
        yield ChooseAgain()
    elif schema.has("x-quote"):
        yield from _for_quote(wanted, schema, request.source)
    elif value is None:
        yield ChooseAgain()
    else:
        if is_whole:
            yield from map(Write, rewritings(text, schema.parts, request.said))
        yield from _for_misfit(wanted, schema, request)


def for_date(wanted: Scalar, confidence: float, request: Request) -> Write | None:
    """Restores the stated year: a small model may expand the "27" of "03/15/27" to a more familiar one."""
    stated = with_stated_year(wanted.text, request.said)
    return Write(stated) if stated and confidence < _SURE else None


def has_seen_enough(wanted: Scalar, schema: ValueSchema) -> bool:
    """Whether the rest of an unfinished value could not change what is done about it."""
    most = schema.most("maxLength")
    return most is not None and len(wanted.text) > most and schema.is_free_text and is_prose(wanted.text)


def may_need_reasoning(schema: ValueSchema) -> bool:
    """Whether the value is a number that could be worked out. A rating on a scale is only ever judged."""
    is_scale = schema.has("minimum", "exclusiveMinimum") and schema.has("maximum", "exclusiveMaximum")
    return bool(schema.types & {"integer", "number"}) and not (schema.is_choice or is_scale)


def is_unsure(number: str, confidence: float, request: Request) -> bool:
    return confidence < (_SURE_OF_A_COPY if _is_stated(number, request) else _SURE)


def value_of(wanted: Scalar) -> Any:
    """The JSON value that it spells. A bare word that spells none counts as a string."""
    if wanted.is_string:
        return wanted.text
    word = wanted.text
    return Decimal(word) if _NUMBER.fullmatch(word) else _CONSTANTS.get(word, word)


def _for_quote(wanted: Scalar, schema: ValueSchema, source: Source) -> Iterator[Action]:
    """The source's spelling, or nothing. The model is never led to some other span."""
    spans = [*source.find(wanted.text)] if value_of(wanted) is not None else []
    yield from map(Write, spans)
    yield Write(None, "made null")
    yield Skip()
    fault = broken_keyword(spans[0], schema.parts) if spans else ("x-quote", "the text does not say so")
    yield Fail(*fault)


def _for_misfit(wanted: Scalar, schema: ValueSchema, request: Request) -> Iterator[Action]:
    text, most = wanted.text, schema.most("maxLength")
    is_text = wanted.is_string and not schema.is_choice and ("string" in schema.types or not schema.types)
    is_running = is_text and is_prose(text) and not schema.has("format")
    is_data = not is_running and _is_stated(text, request) and not is_subject(text, request.said)
    if is_text and not is_data and most is not None and len(text) > most and (cut := whole_words(text, most)):
        yield Write(cut, "cut")
    if is_data:
        yield Write(None, "made null")
        if not schema.is_choice:
            yield Fail(*broken_keyword(value_of(wanted), schema.parts))
    if "duration" in map(format_of, schema.parts) and not any(durations_in(text)):
        # It wrote no duration at all, and under the mask it would take any unit for the one that is stated.
        stated = {duration for _, duration in durations_in(request.said)}
        yield from (Write(iso_duration(*duration), "chosen again") for duration in stated if len(stated) == 1)
    if not is_running:  # Running text that is too short, or has a forbidden character, simply goes on.
        yield ChooseAgain()


def _is_stated(text: str, request: Request) -> bool:
    """Whether the conversation has the value. With images, any number is assumed to be read from one."""
    may_be_in_image = request.has_images and not is_prose(text) and any(map(str.isdigit, text))
    return may_be_in_image or is_taken(text, request.said)
