"""Tells which value is open at the end of JSON text that is still being written. Offsets count bytes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gbnf.json.pointers import JsonPath
from gbnf.json.scanner import key_of

_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_BLANKS = re.compile(rb"\s*")
_KEY = re.compile(rb"(%b)\s*:" % _STRING, re.DOTALL)
# A scalar stays open until the character after it shows that it has ended.
_SCALAR = re.compile(rb'(?:%b|[^\s",\]}][^,\]}]*?)(?=\s*[,\]}])' % _STRING, re.DOTALL)
_LONE_SCALAR = re.compile(rb"%b(?=.)|[-+\w]+(?:\.[-+\w]+)?(?=[^-+.\w]|\.\D)" % _STRING, re.DOTALL)


class Member(NamedTuple):
    """The latest item of an open array, or the latest member of an open object.

    `step` is its index or key, and None while the key is being written. It begins at `start`. To leave it
    out, cut the text at `cut`, which is before its separator, and write `close`.
    """

    outer: Member | None
    step: str | int | None
    start: int
    cut: int
    close: bytes
    is_first: bool

    def chain(self) -> Iterator[Member]:
        """This member, and each one around it."""
        member: Member | None = self
        while member:
            yield member
            member = member.outer

    @property
    def path(self) -> JsonPath:
        return tuple(each.step for each in self.chain() if each.step is not None)[::-1]


class Position(NamedTuple):
    """What is being written from `start` on: a key, a value, the separator after one, or nothing more."""

    expects: Literal["key", "value", "separator", "nothing"]
    start: int
    member: Member | None


class JsonCursor:
    """Follows the JSON value that begins at `start`, perhaps as that of the member `outer`.

    Each call scans only what is new in the text.
    """

    def __init__(self, start: int, outer: Member | None = None) -> None:
        self._text = b""
        self._passed = [Position("value", start, outer)]

    def at(self, text: bytes) -> Position:
        """The position at the end of the text, which may have grown, or been taken back in part."""
        passed, old = self._passed, self._text
        # Each step was decided by the text up to the next character that is not blank.
        while len(passed) > 1 and not text.startswith(old[: _past_blanks(passed[-1], old).start + 2]):
            passed.pop()
        self._text = text
        while following := _step(position := _past_blanks(passed[-1], text), text):
            passed.append(following)
        return position


def _past_blanks(position: Position, text: bytes) -> Position:
    expects, start, member = position
    blanks = _BLANKS.match(text, start)
    if not blanks or blanks.end() <= start:
        return position
    if member and member.start == start:
        member = member._replace(start=blanks.end())
    return Position(expects, blanks.end(), member)


def _step(position: Position, text: bytes) -> Position | None:
    """The position after the next whole key, scalar or punctuation mark, or None if there is none yet."""
    expects, at, member = position
    mark = text[at : at + 1]
    if expects == "nothing" or not mark:
        return None
    if member and mark == member.close:
        return Position("separator" if member.outer else "nothing", at + 1, member.outer)
    if member and expects == "separator":
        index = member.step + 1 if isinstance(member.step, int) else None
        following = Member(member.outer, index, at + 1, at, member.close, is_first=False)
        return Position("key" if index is None else "value", at + 1, following) if mark == b"," else None
    if member and expects == "key":
        if not (key := _KEY.match(text, at)):
            return None
        return Position("value", key.end(), member._replace(step=key_of(key[1].decode(errors="replace"))))
    if mark == b"[":
        return Position("value", at + 1, Member(member, 0, at + 1, at + 1, b"]", is_first=True))
    if mark == b"{":
        return Position("key", at + 1, Member(member, None, at + 1, at + 1, b"}", is_first=True))
    scalar = (_SCALAR if member else _LONE_SCALAR).match(text, at)
    return Position("separator" if member else "nothing", scalar.end(), member) if scalar else None
