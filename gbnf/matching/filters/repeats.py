"""An expression for a JSON array without equal items, or a JSON object without equal keys.

A member is such an item or key. An atom is a string, number or literal in a member. Its text is spelled as
`json.dumps` does, without a string's closing quote, and is cut at `ATOM_BYTES`.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from gbnf.matching.expressions.core import EMPTY, NO_MATCH, Expr, Fed, Moves, Pool

ATOM_BYTES = 1000

_QUOTE, _BACKSLASH, _COMMA, _OPEN_OBJECT = b'"\\,{'
_BUCKETS = 32
_CHUNK_BYTES = 300

_Chunks: TypeAlias = "tuple[_Chunks, bytes] | None"


class Seen:
    """A set that never changes. A larger one shares most of its memory."""

    __slots__ = ("_buckets",)

    def __init__(self, buckets: tuple[tuple[bytes, ...], ...] = ((),) * _BUCKETS) -> None:
        self._buckets = buckets

    def __contains__(self, value: object) -> bool:
        return value in self._buckets[hash(value) % _BUCKETS]

    def __iter__(self) -> Iterator[bytes]:
        return (value for bucket in self._buckets for value in bucket)

    def __len__(self) -> int:
        return sum(map(len, self._buckets))

    def plus(self, values: Iterable[bytes]) -> Seen:
        buckets = list(self._buckets)
        for value in values:
            if value not in buckets[number := hash(value) % _BUCKETS]:
                buckets[number] += (value,)
        return Seen(tuple(buckets))


@dataclass(slots=True, eq=False)
class Progress:
    """How far the reading of one array or object has come. It is never changed."""

    members: Seen  # Their digests.
    atoms: Seen  # Of those members.
    is_object: bool = False
    depth: int = 0
    in_string: bool = False
    escaped: bool = False
    in_value: bool = False
    member: _Chunks = None  # The one under way, without the white space between its parts.
    atom: bytes = b""  # The one under way, as written; it stops growing past `ATOM_BYTES`.


NOT_BEGUN = Progress(Seen(), Seen())


class Unrepeated(Expr):
    """It refuses the byte that completes a repeat. `first` and `moves` take no account of that."""

    __slots__ = ("item", "progress")

    def __init__(self, pool: Pool, item: Expr, progress: Progress) -> None:
        super().__init__(pool, item.first, item.nullable)
        self.item = item
        self.progress = progress

    def feed(self, data: bytes, follow: int) -> Fed:
        remains, rests = self.item.feed(data, follow)
        if remains is None and not rests:
            return NO_MATCH
        progress = self.pool.interned(_read, self.progress, data)
        if progress is None:
            return NO_MATCH
        if remains is None or remains is EMPTY:
            return remains, rests
        return self.pool.interned(Unrepeated, remains, progress), rests

    def find_moves(self) -> Moves:
        return self.item.moves()

    def shortest(self) -> Expr:
        return self.item


def atom_text(written: bytes) -> bytes | None:
    """The text of an atom that is written so far, or None if that stops inside an escape or is cut."""
    if _BACKSLASH not in written:
        return written[:ATOM_BYTES]
    try:
        return None if len(written) > ATOM_BYTES else next(_atoms(json.loads(written + b'"')))
    except ValueError:
        return None


def _atoms(value: Any) -> Iterator[bytes]:
    if isinstance(value, list | dict):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _atoms(part)
    else:
        text = _spelled(value).removesuffix('"')
        yield text.encode(errors="surrogatepass")[:ATOM_BYTES]


def _read(pool: Pool, old: Progress, data: bytes) -> Progress | None:
    """The progress after more well-formed JSON, or None at a repeat."""
    members, atoms, is_object, depth, chunks = old.members, old.atoms, old.is_object, old.depth, old.member
    in_string, escaped, in_value = old.in_string, old.escaped, old.in_value
    chunk, atom = bytearray(), bytearray(old.atom)
    for byte in data:
        if depth == 0:
            is_object, depth = byte == _OPEN_OBJECT, 1
            continue
        closes = False
        if in_string or (byte not in b" \t\r\n" and (depth > 1 or byte not in b",]}")):
            if not in_value:
                chunk.append(byte)
            if len(atom) <= ATOM_BYTES:
                atom.append(byte)
            if in_string:
                in_string, escaped = escaped or byte != _QUOTE, byte == _BACKSLASH and not escaped
                ends_atom = not in_string
                ends_member = ends_atom and depth == 1
            else:
                in_string, ends_atom = byte == _QUOTE, byte in b"[]{},:"
                depth += (byte in b"[{") - (byte in b"]}")
                ends_member = depth == 1 and byte in b"]}"
        else:
            ends_atom, ends_member = True, depth == 1
            closes = ends_member and byte in b"]}"
            in_value = in_value and byte != _COMMA
        if ends_atom or in_value:
            atom.clear()
        if ends_member and (chunk or chunks):
            value = _DECODER.decode(_joined((chunks, bytes(chunk))).decode())
            if (member := _digest(value)) in members:
                return None
            new = [each for each in _atoms(value) if each not in atoms]
            members, atoms = members.plus([member]), atoms.plus(new)
            in_value, chunks = is_object, None
            chunk.clear()
            pool.tables.spend(800 + len(atoms) // 2 + sum(100 + len(each) for each in new))
        if closes:
            break
    place = (is_object, depth, in_string, escaped, in_value)
    is_same = place == (old.is_object, old.depth, old.in_string, old.escaped, old.in_value)
    if is_same and not chunk and members is old.members and atom == old.atom:
        return old
    written = old.atom if atom == old.atom else bytes(atom)
    if chunk and chunks and len(chunks[1]) < _CHUNK_BYTES:
        chunk[:0] = chunks[1]
        chunks = chunks[0]
    pool.tables.spend(len(chunk) + (0 if written is old.atom else len(written)))
    return Progress(members, atoms, *place, (chunks, bytes(chunk)) if chunk else chunks, written)


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


_DECODER = json.JSONDecoder(parse_float=_number)
_spelled = json.JSONEncoder(ensure_ascii=False, sort_keys=True).encode


def _digest(value: Any) -> bytes:
    """Equal when JSON Schema calls the values equal, and short however long they are."""
    return hashlib.blake2b(_spelled(value).encode(errors="surrogatepass"), digest_size=16).digest()


def _joined(chunks: _Chunks) -> bytes:
    parts = []
    while chunks:
        chunks, part = chunks
        parts.append(part)
    return b"".join(reversed(parts))
