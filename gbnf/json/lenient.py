"""Reads one scalar as a model writes it when no grammar holds it: nearly JSON, but not quite.

It may be a bare word such as `00731` or `1,200`, stand in single quotes, or hold a quotation mark or a
backslash that was copied from the conversation and not escaped.
"""

from __future__ import annotations

import json
import re
from typing import NamedTuple

_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\(.?)", re.DOTALL)
_ESCAPED = dict(zip("\\'\"/nrtbf", "\\'\"/\n\r\t\b\f", strict=True))
_BACKSLASH_AND_WORD = re.compile(r"\\.\w*", re.DOTALL)
_CLOSES = re.compile(r"\s*[,\]})<]|[ \t]*\n")
# How much of a string's end is looked for in the conversation.
_RECENT = 24


class Scalar(NamedTuple):
    """`text` is a string's characters, or a bare word. `rest` is what follows it, or None if it may go on."""

    text: str
    is_string: bool
    rest: str | None = None
    is_cut_short: bool = False  # More text would not be read.


def read_scalar(written: str, said: str, *, is_last: bool, enders: str = ",]}\n") -> Scalar:
    """The scalar that the text starts with. `is_last` tells that the model has ended its turn after it.

    `said` is the text of the conversation. A bare word ends at one of the `enders`.
    """
    written = written.lstrip()
    if written[:1] in ('"', "'"):
        return _string(written[0], written[1:], said, is_last)
    for mark in re.finditer(f"[{re.escape(enders)}]", written):
        word, rest = written[: mark.start()].rstrip(), written[mark.start() :]
        if not _is_comma_in_number(word, rest, said):
            return Scalar(word, False, written[len(word) :])
    return Scalar(written.rstrip(", "), False, "" if is_last else None)


def _is_comma_in_number(word: str, rest: str, said: str) -> bool:
    if not (word[-1:].isdigit() and rest.startswith(",") and (rest[1:2] or "0").isdigit()):
        return False
    return (
        re.search(rf"(?<![\d,]){re.escape(word + rest[:2])}{'' if rest[1:] else '[0-9]'}", said) is not None
    )


def _string(quote: str, body: str, said: str, is_last: bool) -> Scalar:
    """A quotation mark that was copied from the conversation does not end it, but is the last that is read:
    the model goes on best once it sees that mark escaped.
    """
    for mark in re.finditer(rf"\\.|{quote}", body, re.DOTALL):
        if mark[0] != quote:
            continue
        text, rest = _characters(body[: mark.start()], said), body[mark.end() :]
        if not rest.strip() and not is_last:
            return Scalar(text, True)
        is_copied = bool(text and rest) and (text + quote)[-_RECENT:] + rest[0] in said
        if is_copied and (text.count(quote) % 2 or not _CLOSES.match(rest)):
            return Scalar(text + quote, True, is_cut_short=True)
        return Scalar(text, True, rest)
    if is_last:
        return Scalar(_characters(body.partition("\n")[0], said), True, "")
    return Scalar(_characters(re.sub(r"(?<!\\)\\(u\w{0,3})?\Z", "", body), said), True)


def _characters(body: str, said: str) -> str:
    """A backslash begins an escape, unless the conversation has it just so, or no such escape exists."""

    def character(escape: re.Match[str]) -> str:
        if escape[1] is None:
            return str(json.loads(f'"{escape[0]}"'))
        word = _BACKSLASH_AND_WORD.match(body, escape.start())
        is_copied = word and escape[1].isalpha() and len(word[0]) > 2 and word[0] in said
        return escape[0] if is_copied else _ESCAPED.get(escape[1], escape[0])

    if "\\" not in body:
        return body
    unescaped = _ESCAPE.sub(character, body)
    return body if body in said and unescaped not in said else unescaped
