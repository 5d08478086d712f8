"""An expression for a JSON array without equal items, or a JSON object without equal keys."""

from __future__ import annotations

import json
from collections.abc import Hashable
from typing import NamedTuple

from gbnf.matching.expressions import EMPTY, NO_MATCH, Expr, Fed, Moves, Pool
from gbnf.syntax.json_values import identity

_QUOTE, _BACKSLASH, _COMMA, _OPEN_OBJECT = b'"\\,{'
_SEPARATORS = b" \t\r\n,]}"


class Progress(NamedTuple):
    """How far the reading of one array or object has come."""

    is_object: bool = False
    depth: int = 0
    in_string: bool = False
    escaped: bool = False
    in_value: bool = False
    member: bytes = b""
    seen: frozenset[Hashable] = frozenset()
    spellings: tuple[bytes, ...] = ()


class Unrepeated(Expr):
    """It refuses the byte that completes a repeat. `first` and `moves` take no account of that."""

    __slots__ = ("item", "progress")

    def __init__(self, pool: Pool, item: Expr, progress: Progress) -> None:
        super().__init__(pool, item.first, item.nullable)
        self.item = item
        self.progress = progress
        pool.tables.spend(200 + len(progress.member) + (0 if progress.member else 70 * len(progress.seen)))

    def feed(self, data: bytes, follow: int) -> Fed:
        remains, rests = self.item.feed(data, follow)
        if remains is None and not rests:
            return NO_MATCH
        progress = _read(self.progress, data)
        if progress is None:
            return NO_MATCH
        if remains is None or remains is EMPTY:
            return remains, rests
        return self.pool.interned(Unrepeated, remains, progress), rests

    def find_moves(self) -> Moves:
        return self.item.moves()

    def shortest(self) -> Expr:
        return self.item


def _read(progress: Progress, data: bytes) -> Progress | None:
    """The progress after more well-formed JSON, or None at a repeat."""
    is_object, depth, in_string, escaped, in_value, text, seen, spellings = progress
    member = bytearray(text)
    for byte in data:
        if depth == 0:
            is_object, depth = byte == _OPEN_OBJECT, 1
            continue
        if in_string or (byte not in b" \t\r\n" and (depth > 1 or byte not in _SEPARATORS)):
            if not in_value:
                member.append(byte)
            if in_string:
                in_string, escaped = escaped or byte != _QUOTE, byte == _BACKSLASH and not escaped
                ends_member = depth == 1 and not in_string
            else:
                in_string = byte == _QUOTE
                depth += (byte in b"[{") - (byte in b"]}")
                ends_member = depth == 1 and byte in b"]}"
            closes = False
        else:
            ends_member = depth == 1
            closes = ends_member and byte in b"]}"
            in_value = in_value and byte != _COMMA
        if ends_member and member:
            value = identity(json.loads(member))
            if value in seen:
                return None
            seen, spellings, in_value = seen | {value}, (*spellings, bytes(member)), is_object
            member.clear()
        if closes:
            break
    return Progress(is_object, depth, in_string, escaped, in_value, bytes(member), seen, spellings)
