"""Reads a call's arguments, whole or cut short, from a notation other than JSON into JSON text."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple
from typing import NamedTuple

from gbnf.chat.formats.markup import start_of_unfinished
from gbnf.json.cursor import Member
from gbnf.schema.emit.json_text import quoted
from gbnf.schema.emit.notation import CONSTANTS, KEY, LITERALS, PYTHON, Notation, Quoting
from gbnf.support.spans import Span

_SCALAR = re.compile(r"-?\d[\d.eE+-]*|[A-Za-z]+|-\Z")
_AS_JSON = {word: constant for constant, words in CONSTANTS.items() for word in words}
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\(?:x[0-9a-fA-F]{2}|U000[0-9a-fA-F]{5}|.)", re.DOTALL)
_ESCAPED = dict(zip("\\'\"/nrtbf", "\\'\"/\n\r\t\b\f", strict=True))
_UNFINISHED_ESCAPE = re.compile(r"(?:\\u[dD][89abAB]\w\w)?(?:\\(?:[uxU][0-9a-fA-F]{0,7})?)?\Z")
_MOST_GUESSES = 1000
_TELLING = 16  # How many of a value's characters are enough to tell its type.


class OpenValue(NamedTuple):
    """The value that the text stops in, or just after. Offsets count characters."""

    start: int
    member: Member | None
    notation: Notation


class Arguments(NamedTuple):
    """`end` is None if the text stops inside them. `spans` tells where each key's value was written."""

    pieces: Sequence[tuple[str, ...]]
    end: int | None
    spans: dict[str, Span]
    open_value: OpenValue | None = None

    def json(self, allows_start: Callable[[str], bool]) -> str:
        """The first choice of readings that the schema allows, by a depth-first search.

        `allows_start` tells whether a text can begin valid arguments, and so whether `12` is a string.
        """
        pieces = self.pieces
        pending = [(0, "")] if any(len(readings) > 1 for readings in pieces) else []
        for _ in range(_MOST_GUESSES + len(pieces)):
            if not pending:
                break
            index, text = pending.pop()
            while index < len(pieces) and len(pieces[index]) == 1:
                index, text = index + 1, text + pieces[index][0]
            if allows_start(text):
                if index == len(pieces):
                    return text
                pending += [(index + 1, text + reading) for reading in reversed(pieces[index])]
        return "".join(readings[0] for readings in pieces)

    def settled(self, allows_start: Callable[[str], bool]) -> str:
        """The JSON text up to the first value that may yet be read in two ways."""
        text = ""
        for readings in self.pieces:
            if len(readings) > 1:
                readings = tuple(each for each in readings if allows_start(text + each[:_TELLING]))
            if len(readings) != 1 or not readings[0]:
                break
            text += readings[0]
        return text


def read_arguments(notation: Notation, text: str, start: int, keys: Sequence[str] = ()) -> Arguments:
    """`keys` are known to be keys, even if they hold what would otherwise end one."""
    reader = _Reader(text, start, keys)
    end = None
    with suppress(_Unreadable, RecursionError):
        reader.container(notation, is_object=True)
        end = reader.at
    return Arguments(reader.pieces, end, reader.spans, reader.open_value)


class _Unreadable(Exception):
    """The text stops here, or is not in the notation."""


class _Reader:
    """Gathers `pieces` of JSON text. A piece has several readings where the notation does not show a type."""

    def __init__(self, text: str, at: int, keys: Sequence[str]) -> None:
        self.text, self.at, self.keys = text, at, keys
        self.pieces: list[tuple[str, ...]] = []
        self.spans: dict[str, Span] = {}
        self.member: Member | None = None
        self.open_value: OpenValue | None = None

    def container(self, notation: Notation, *, is_object: bool, follower: str = "") -> None:
        """`follower` is text that comes after it, where its own brackets do not tell that it has ended."""
        brackets = notation.object if is_object else notation.array
        self.pieces.append(("{" if is_object else "[",))
        outer, cut, index = self.member, self.at, 0
        goes_on = self._step([brackets.open], [brackets.empty], follower)
        while goes_on:
            close = (brackets.close if index else brackets.empty).encode()
            self.member = Member(outer, None if is_object else index, self.at, cut, close, is_first=not index)
            if is_object:
                self._member(notation, is_outermost=outer is None)
            else:
                self.value(notation)
            cut, index = self.at, index + 1
            if goes_on := self._step(brackets.separators, brackets.closes, follower):
                self.pieces.append((", ",))
        self.member = outer
        self.pieces.append(("}" if is_object else "]",))

    def value(self, notation: Notation) -> None:
        self.open_value = OpenValue(self.at, self.member, notation)
        quoting = next((q for q in notation.strings if self._sees(q.open)), None)
        labels = [label for label in astuple(notation.labels) if label]
        if quoting and (quoting.close or labels):
            text, is_whole = self._delimited(quoting)
            self.pieces.append((quoted(text) if is_whole else quoted(text)[:-1],))
            if not is_whole:
                raise _Unreadable
        elif quoting:
            self._untyped(notation, quoting)
        else:
            self.at += len(self._choose(*labels)) if labels else 0
            self._other_than_string(notation)

    def _member(self, notation: Notation, *, is_outermost: bool) -> None:
        key = self._key(notation, notation.colon)
        self.at += len(self._choose(notation.colon))
        self.pieces.append((f"{quoted(key)}: ",))
        self.member = self.member and self.member._replace(step=key)
        start = self.at
        self.value(notation)
        if is_outermost:
            self.spans[key] = Span(start, self.at)
        before, repeats, _ = notation.after_value.partition(KEY)
        self.at += len(self._choose(before))
        self.open_value = None if before else self.open_value
        if repeats:
            self._key(notation, notation.key.terminators[0])

    def _key(self, notation: Notation, follower: str) -> str:
        for key in sorted(self.keys, key=len, reverse=True) if not notation.key.open else ():
            if self._sees(key + follower):
                self.at += len(key)
                return key
        # The keys of a Python literal may be in either kind of quotes.
        for quoting in LITERALS if notation.key.escapes else (*notation.other_keys, notation.key):
            if self._sees(quoting.open):
                key, is_whole = self._delimited(quoting)
                if is_whole:
                    return key
                break
        raise _Unreadable

    def _other_than_string(self, notation: Notation) -> None:
        nested = notation.nested[0]
        inner = PYTHON if nested == "json" else notation if nested == "same" else nested
        if (is_array := self._sees(inner.array.open)) or self._sees(inner.object.open):
            self.container(inner, is_object=not is_array, follower=notation.after_value.partition(KEY)[0])
        elif (word := _SCALAR.match(self.text, self.at)) and (word[0] in _AS_JSON or not word[0].isalpha()):
            self.pieces.append((_AS_JSON.get(word[0], word[0]),))
            self.at = word.end()
        else:
            raise _Unreadable

    def _untyped(self, notation: Notation, quoting: Quoting) -> None:
        """A value that stands between the same tags whatever its type."""
        start, literal, end = self.at, _Reader(self.text, self.at, self.keys), None
        with suppress(_Unreadable):
            if not self.text.startswith(quoting.terminators, start):
                literal._other_than_string(notation)
                end = literal.at
        is_literal = end is not None and self.text.startswith(quoting.terminators, end)
        text, is_whole = self._delimited(quoting)
        as_literal = "".join(readings[0] for readings in literal.pieces)
        if (is_literal and end != self.at) or any(word in text for word in quoting.reserved):
            self.at = literal.at
            self.pieces += literal.pieces
            if not is_literal:
                raise _Unreadable
        elif not is_whole:
            # It may yet be a literal, unless one has ended and more has followed.
            others = [
                constant for word, constant in _AS_JSON.items() if word.startswith(text) and word != text
            ]
            others += [as_literal] if as_literal and (end is None or end >= start + len(text)) else []
            self.pieces.append((*others, quoted(text)[:-1], *[""] * (not text)))
            raise _Unreadable
        elif literal.at > self.at:  # The closing tag may be inside a literal that is cut short.
            self.pieces.append((quoted(text), ""))
        elif is_literal and _is_json(as_literal):
            self.pieces.append((as_literal, quoted(text)))
        elif not text and notation.after_value:
            self.pieces.append(('""', "[]", "{}", "null"))
        else:
            self.pieces.append((quoted(text),))

    def _delimited(self, quoting: Quoting) -> tuple[str, bool]:
        """A string's or key's characters, and whether they are all there."""
        start = self.at + len(quoting.open)
        ends = quoting.terminators or (quoting.close,)
        skipped = r"(?:\\.|[^\\])*?" if quoting.escapes else ".*?"
        pattern = re.compile(f"{skipped}(?={'|'.join(map(re.escape, ends))})", re.DOTALL)
        whole = pattern.match(self.text, start)
        end = whole.end() if whole else max(start, start_of_unfinished(self.text, ends))
        self.at = end + len(quoting.close) if whole else len(self.text)
        text = self.text[start:end]
        if quoting.escapes:
            text = _ESCAPE.sub(_unescaped, text if whole else _UNFINISHED_ESCAPE.sub("", text))
        return text, bool(whole)

    def _step(self, onward: Sequence[str], endings: Sequence[str], follower: str) -> bool:
        """Moves past one of the texts, and tells whether it is one that a member follows."""
        word = self._choose(*onward, *(ending + follower for ending in endings))
        self.at += len(word) if word in onward else len(word) - len(follower)
        self.open_value = None
        return word in onward

    def _choose(self, *words: str) -> str:
        """The longest of the words that stands here."""
        for word in sorted(words, key=len, reverse=True):
            if self._sees(word):
                return word
        raise _Unreadable

    def _sees(self, word: str) -> bool:
        """Raises if only more text can tell."""
        ahead = self.text[self.at : self.at + len(word)]
        if len(ahead) < len(word) and word.startswith(ahead):
            raise _Unreadable
        return ahead == word


def _is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=len, parse_float=len)
    except ValueError:
        return False
    return True


def _unescaped(escape: re.Match[str]) -> str:
    letter, digits = escape[0][1], escape[0][2:]
    if not digits:
        return _ESCAPED.get(letter, escape[0])
    return str(json.loads(f'"{escape[0]}"')) if letter == "u" else chr(int(digits, 16))
