"""Derives how tool calls and their arguments are written, from sample calls that a template lays out."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gbnf.chat.formats.arguments import read_arguments
from gbnf.chat.formats.description import ID, NAME, NUMBER, CallFormat, ReplyFormat
from gbnf.chat.formats.markup import TAG, common_start, leading_space
from gbnf.chat.formats.parser import partial_json
from gbnf.chat.formats.samples import ANSWER, IDS, KEY_1, KEY_2, OTHER_TOOL, TOOL, Samples
from gbnf.json.scanner import end_of_value
from gbnf.schema.emit.notation import KEY, LITERALS, PYTHON, Brackets, Labels, Nested, Notation, Quoting

_CALL_NUMBER = re.compile(r"(?<![\w.])\d(?![\w.])")
TEXT, DIGITS, OTHER_DIGITS = "SampleText", "71717", "82828"  # The values of the sample arguments.
_ONE = {KEY_1: int(DIGITS)}
_TWO = {KEY_1: int(DIGITS), KEY_2: int(OTHER_DIGITS)}


class Underivable(Exception):
    """The template lays out no calls, or does so in a way that no `CallFormat` describes."""


def _split(text: str, *words: str) -> list[str]:
    """The texts before, between and after the words."""
    parts = []
    for word in words:
        before, found, text = text.partition(word)
        if not found:
            raise Underivable
        parts.append(before)
    return [*parts, text]


def derive_calls(samples: Samples, reply: ReplyFormat) -> CallFormat:
    """How the template writes calls. `reply` has the format of its thoughts and answers."""

    def laid_out(*calls: dict[str, Any], content: str = "") -> str:
        text = samples.reply(content, calls)
        for call_id in IDS:
            text = text.replace(call_id, ID)
        return _CALL_NUMBER.sub(NUMBER, text)

    one, two = laid_out(_TWO), laid_out(_TWO, _TWO)
    before_name, call = _split(one, TOOL)
    start = before_name[len(common_start(before_name, reply.turn_start)) :]
    if reply.thinking and reply.thinking.end in start:
        start = start.rpartition(reply.thinking.end)[2]

    in_json = _json_arguments(call)
    last_word = in_json or OTHER_DIGITS
    head, end = _split(call, last_word)
    between = _split(two, last_word, OTHER_TOOL)[1] if OTHER_TOOL in two else None
    wraps_answer = bool(reply.answer.starts[0])
    last_ends = [end] if between is None else [end, two.rpartition(last_word)[2]]
    ends = [_without_end_of_turn(end, between or "", samples, wraps_answer) for end in last_ends]

    notation = None
    if not in_json:
        # The notation takes in all from the tool's name to the end of the call.
        close = ends[0] if between is None else common_start(*ends, between)
        rest = len(_split(call, last_word)[1]) - len(close)
        head = head[: max((found.end() for found in re.finditer(f"{TOOL}|{ID}|{NUMBER}", head)), default=0)]

        def written(arguments: dict[str, Any]) -> str:
            text = _split(laid_out(arguments), TOOL + head)[1]
            return text[: len(text) - rest]

        notation = _notation(written)
        ends = [end[len(close) :] for end in ends]
        between = None if between is None else between[len(close) :]

    after_text: tuple[str, ...] = (start.lstrip(),)
    if wraps_answer:
        mixed = laid_out(_TWO, content=ANSWER).partition(ANSWER)[2]
        after_text = (mixed.partition(TOOL)[0],) if TOOL in mixed else ()
    elif not start.strip():
        raise Underivable
    whitespace = "flexible" if "\n" in in_json else "compact" if in_json and " " not in in_json else "spaced"
    return CallFormat(
        starts=(start,),
        heads=(NAME + head.replace(TOOL, NAME),),
        ends=tuple(dict.fromkeys(ends)),
        betweens=() if between is None else (between,),
        after_text=after_text,
        notation=notation,
        whitespace=whitespace,
    )


def _json_arguments(call: str) -> str:
    """The text of the sample's arguments if they are JSON, or else nothing."""
    start = call.rfind("{", 0, call.find(KEY_1))
    text = call[start : end_of_value(call, start)] if start >= 0 else ""
    return text if partial_json(text) == _TWO else ""


def _without_end_of_turn(end: str, between: str, samples: Samples, wraps_answer: bool) -> str:
    """The `end` of calls less the end of the turn, which is the usual one or a tag in its place."""
    usual = samples.reply(ANSWER).partition(ANSWER)[2].strip()
    tags = [tag for tag in TAG.findall(usual or samples.after_answer()) if tag not in between]
    if usual and usual in end and not wraps_answer:
        return end.partition(usual)[0].rstrip()
    own = [tag for tag in TAG.finditer(end) if tag[0] not in between]
    if own and (own[-1][0] in tags or (tags and usual)) and not end[own[-1].end() :].strip():
        return end[: own[-1].start()].rstrip()
    return end.rstrip()


def _notation(written: Callable[[dict[str, Any]], str]) -> Notation:
    """The notation in which `written` lays out arguments. Numbers, never quoted, show its structure."""
    opening, before_number, close = _split(written(_ONE), KEY_1, DIGITS)
    separator = _split(written(_TWO), DIGITS, KEY_2)[1]
    after_value = ""
    if KEY_1 in close:
        closing_tag, close = _split(close, KEY_1)
        after_value, separator = closing_tag + KEY, _split(separator, KEY_1)[1]
    after_number = after_value.replace(KEY, KEY_1) + close

    def value_text(value: Any) -> str:
        return written({KEY_1: value}).partition(KEY_1)[2].removesuffix(after_number)

    before_text, closing_quote = _split(value_text(TEXT), TEXT)
    colon = common_start(before_number, before_text)
    labelled = before_number != colon

    def label(value: Any, spelled: str) -> str:
        return re.split(spelled, value_text(value)[len(colon) :])[0] if labelled else ""

    labels = Labels(
        number=before_number[len(colon) :],
        boolean=label(True, "[tT]rue$"),
        null=label(None, "(null|None)$"),
        array=label([], r"\[\]$"),
        object=label({}, r"\{\}$"),
    )
    nested_object = value_text(_TWO)[len(colon + labels.object) :]
    nested_array = value_text([int(DIGITS), int(OTHER_DIGITS)])[len(colon + labels.array) :]

    followers = [after_value.partition(KEY)[0]] if after_value else _distinct_starts(separator, close)
    quote = Quoting(
        before_text[len(colon) :], closing_quote, tuple(closing_quote + each for each in followers)
    )
    strings: tuple[Quoting, ...] = (quote,)
    if quote.open in ("'", '"'):
        strings = tuple(replace(q, terminators=tuple(q.close + each for each in followers)) for q in LITERALS)
    elif not quote.close:
        strings = _raw_strings(quote, value_text(f"{TEXT}<&\n")[len(colon) :])

    array_open, array_separator, array_close = _split(nested_array, DIGITS, OTHER_DIGITS)
    notation = Notation(
        Brackets(opening, separator, close, written({})),
        Brackets(array_open, array_separator, array_close, value_text([])[len(colon + labels.array) :]),
        _bare_key(colon, separator, close),
        colon,
        strings,
        after_value,
        labels,
    )
    notation = _with_nesting(notation, nested_object, value_text({})[len(colon + labels.object) :])
    # A notation that cannot read back a further sample has missed something, such as escapes.
    sample = {KEY_1: [{KEY_1: TEXT, KEY_2: True}], KEY_2: f"{TEXT} & <{TEXT}>"}
    read = read_arguments(notation, text := written(sample), 0)
    if (read.json(lambda _: True), read.end) != (json.dumps(sample), len(text)):
        raise Underivable
    return notation


def _distinct_starts(separator: str, close: str) -> list[str]:
    """What must follow a string for it to have ended.

    That is a closing tag and the first character after it, so that a string may hold the tag alone.
    """
    shared = os.path.commonprefix([separator, close])  # noqa: RUF071
    if shared.strip() and not shared.rstrip().endswith(">"):
        return [shared]
    rests = (text[len(shared) :] for text in (separator, close))
    return list(dict.fromkeys(shared + rest[: len(leading_space(rest)) + 1] for rest in rests))


def _raw_strings(plain: Quoting, with_markup: str) -> tuple[Quoting, ...]:
    """Strings without quotes. `with_markup` shows whether the template wraps some, as in CDATA."""
    # A model that breaks the line after the closing tag means the string to end there.
    tags = (end[:-1] for end in plain.terminators if end[:-1].endswith(">"))
    plain = replace(plain, reserved=tuple(f"{tag}\n" for tag in tags))
    before, after = _split(with_markup, f"{TEXT}<&\n")
    if before == plain.open:
        return (plain,)
    wrapped = Quoting(before, after, tuple(after + end for end in plain.terminators))
    return (wrapped, replace(plain, reserved=(*plain.reserved, before)))


def _bare_key(colon: str, separator: str, close: str) -> Quoting:
    return Quoting(terminators=(colon[:1],), reserved=tuple({separator[:1], close[:1]} - {"", " "}))


def _with_nesting(outer: Notation, sample: str, empty: str) -> Notation:
    """Adds what is shown by an object inside the arguments: the `sample`, and an `empty` one."""
    as_json: tuple[Nested, ...] = ("json", PYTHON) if outer.strings[0].escapes else ("json",)
    if sample == json.dumps(_TWO):
        return replace(outer, nested=as_json)
    if sample == repr(_TWO):
        return replace(outer, nested=(PYTHON, "json"))
    opening, colon, separator, _, close = _split(sample, KEY_1, DIGITS, KEY_2, OTHER_DIGITS)
    quote = outer.strings[0]
    if outer.after_value:
        separator, close = _split(separator, KEY_1)[1], _split(close, KEY_2)[1]
        key = replace(outer.key, reserved=("/",))
        outer = replace(outer, strings=(replace(quote, reserved=(opening,)),), key=key)
        return replace(outer, nested=(replace(outer, object=Brackets(opening, separator, close, empty)),))
    if not quote.close:
        raise Underivable
    ends = (separator, close, outer.array.separator, outer.array.close)
    terminators = tuple(dict.fromkeys(quote.close + end.strip()[:1] for end in ends))
    brackets = Brackets(opening, separator, close, empty)
    key = _bare_key(colon, separator, close)
    inner = Notation(brackets, outer.array, key, colon, (replace(quote, terminators=terminators),))
    return replace(outer, nested=(inner,))
