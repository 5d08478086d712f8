"""Widens a derived format by what real models write in its place, where that has only one meaning."""

import re
from dataclasses import replace

from gbnf.chat.formats.description import CallFormat, ReplyFormat
from gbnf.chat.formats.markup import TAG
from gbnf.schema.emit.notation import LITERALS, Notation, Quoting

_WRAPPED = re.compile(rf"\s*(?:{TAG.pattern})\s*(<[^\0]*\w[^\0]*)")
_AFTER_VALUE = re.compile(r"(\n?)(</[^<>]+>)(\s*)(<.+)", re.DOTALL)
_GAPS = ("\n", "", "\n\n", " ")


def widened(found: ReplyFormat) -> ReplyFormat:
    calls, answer = _without_wrapper(found.calls), found.answer
    if calls.notation:
        calls = replace(calls, notation=_loose(calls.notation))
    # Where text and calls are messages of their own, what leads from text to a call may lead to any message.
    between = calls.after_text[0].removesuffix(calls.starts[0]) if calls.after_text else ""
    if answer.starts[0] and TAG.search(between) and between != calls.after_text[0]:
        answer = replace(answer, between=between)
    return replace(found, calls=calls, answer=answer)


def _without_wrapper(calls: CallFormat) -> CallFormat:
    """A call's own tag, such as `<function=`, may come without the `<tool_call>` before it."""
    start = calls.starts[0].lstrip()
    if not (wrapped := _WRAPPED.fullmatch(start)) or start not in calls.after_text:
        return calls
    betweens = (between.replace(start, wrapped[1]) for between in calls.betweens)
    return replace(calls, unwrapped=wrapped[1], betweens=tuple(dict.fromkeys([*calls.betweens, *betweens])))


def _loose(notation: Notation) -> Notation:
    brackets, quote = notation.object, notation.strings[-1]
    if quote.close and not quote.escapes:
        # Beside strings with delimiters of their own, keys come in those or in JSON's, and after a space.
        keys = (Quoting(quote.open, quote.close, (quote.close,)), LITERALS[1])
        return replace(
            notation,
            object=replace(brackets, other_separators=(f"{brackets.separator} ",)),
            key=replace(notation.key, reserved=(*notation.key.reserved, *(key.open for key in keys))),
            other_keys=keys,
            nested=tuple(_loose(each) if isinstance(each, Notation) else each for each in notation.nested),
        )
    separator, close = (_AFTER_VALUE.fullmatch(text) for text in (brackets.separator, brackets.close))
    if not (separator and close):
        return notation
    separators, closes = (_after_value(*each.groups()) for each in (separator, close))
    ends = (*separators.values(), *closes.values())
    strings = tuple(
        replace(
            each,
            terminators=tuple(dict.fromkeys([*each.terminators, *(each.close + end for end in ends)])),
            reserved=tuple(word for word in each.reserved if word.strip() != separator[2]),
        )
        for each in notation.strings
    )
    del separators[brackets.separator], closes[brackets.close]
    brackets = replace(brackets, other_separators=tuple(separators), other_closes=tuple(closes))
    return replace(notation, object=brackets, strings=strings)


def _after_value(before: str, tag: str, gap: str, rest: str) -> dict[str, str]:
    """A value's closing tag with other white space around it, or left out, and the `rest` of the markup.

    Each spelling comes with its start by which a string is known to have ended.
    """
    tags = [space + tag + other for space in (before, "") for other in (gap, *_GAPS)]
    untagged = (before or gap) + rest
    return {each + rest: each + rest[0] for each in tags} | {untagged: untagged}
