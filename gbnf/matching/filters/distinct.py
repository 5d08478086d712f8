"""The filter for a JSON array without equal items, or a JSON object without equal keys.

A member is such an item or key. An atom is a string, number or literal in a member. Its text is spelled as
`json.dumps` does, without a string's closing quote, and is cut at `ATOM_BYTES`.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from gbnf.matching.expressions import core as ex
from gbnf.matching.expressions.any_order import NextMember
from gbnf.matching.expressions.core import EMPTY, Expr
from gbnf.matching.expressions.endings import Deferred, shortest_text
from gbnf.matching.filters.interface import Filter, Filtered, plan
from gbnf.matching.filters.search import search

ATOM_BYTES = 1000

_QUOTE, _BACKSLASH, _COMMA, _OPEN_OBJECT = b'"\\,{'
_BUCKETS = 32
_CHUNK_BYTES = 300

_Chunks: TypeAlias = "tuple[_Chunks, bytes] | None"


@dataclass(frozen=True, slots=True, eq=False)
class Seen:
    """A set that never changes. A larger one shares most of its memory."""

    _buckets: tuple[tuple[bytes, ...], ...] = ((),) * _BUCKETS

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
class Repeats(Filter):
    """How far one array or object has been read. It refuses the byte that completes a repeat."""

    holds_regions = True

    members: Seen = Seen()  # Their digests.
    atoms: Seen = Seen()  # Of those members.
    needs_members: bool = True  # See `syntax.tree.Distinct`.
    is_object: bool = False
    depth: int = 0
    in_string: bool = False
    escaped: bool = False
    in_value: bool = False
    member: _Chunks = None  # The one under way, without the white space between its parts.
    atom: bytes = b""  # The one under way, as written; it stops growing past `ATOM_BYTES`.
    nbytes: int = 0

    def step(self, data: bytes) -> Repeats | None:
        """The data is well-formed JSON."""
        members, atoms, chunks = self.members, self.atoms, self.member
        before = (self.is_object, self.depth, self.in_string, self.escaped, self.in_value)
        is_object, depth, in_string, escaped, in_value = before
        chunk, atom, nbytes = bytearray(), bytearray(self.atom), 0
        for byte in data:
            if depth == 0:
                is_object, depth = byte == _OPEN_OBJECT, 1
                continue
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
                in_value = in_value and byte != _COMMA
            if ends_atom or in_value:
                atom.clear()
            if ends_member and (chunk or chunks):
                value = _DECODER.decode(_joined((chunks, bytes(chunk))).decode())
                if (digest := _digest(value)) in members:
                    return None
                new = [each for each in _atoms(value) if each not in atoms]
                members, atoms = members.plus([digest]), atoms.plus(new)
                in_value, chunks = is_object, None
                chunk.clear()
                nbytes += 800 + len(atoms) // 2 + sum(100 + len(each) for each in new)
        place = (is_object, depth, in_string, escaped, in_value)
        if place == before and not chunk and members is self.members and atom == self.atom:
            return self
        written = self.atom if atom == self.atom else bytes(atom)
        if chunk and chunks and len(chunks[1]) < _CHUNK_BYTES:
            chunk[:0] = chunks[1]
            chunks = chunks[0]
        nbytes += len(chunk) + (0 if written is self.atom else len(written))
        member = (chunks, bytes(chunk)) if chunk else chunks
        return Repeats(members, atoms, self.needs_members, *place, member, written, nbytes)

    def ending(self, region: Filtered) -> Expr | None:
        if _is_settled(region):
            return plan(region.item)
        if self.needs_members and (found := _ending_of_loop(region, self)):
            return found
        return _ending(region)


NOT_BEGUN = {needs: Repeats(needs_members=needs) for needs in (False, True)}


def _is_settled(state: Expr) -> bool:
    """Whether the state has ended, or its shortest ending holds no member that could be a repeat."""
    if not (isinstance(state, Filtered) and isinstance(repeats := state.filter, Repeats)):
        return True
    return not repeats.needs_members and (repeats.in_value or not repeats.depth)


def _ending(region: Filtered) -> Expr | None:
    assert isinstance(region.filter, Repeats)
    if region.filter.needs_members:
        if (planned := plan(region.item)) is None:
            return None
        if region.filter.step(shortest_text(planned)) is not None:
            return planned
    found = search(
        region, lambda state: _is_settled(state) and plan(state) is not None, len(region.filter.members)
    )
    return found and region.pool.concat(region.pool.literal(found[0]), plan(found[1]) or EMPTY)


def _ending_of_loop(region: Filtered, repeats: Repeats) -> Expr | None:
    """For a region that must go on with many members of one kind: counts them instead of searching for them.

    If that kind has as many different members as the whole container will hold, enough of them are unused.
    """
    pool, parts = region.pool, _parts_of(region.item)
    if len(parts) < 2 or (closing := shortest_text(parts[-1])) not in (b"]", b"}"):
        return None
    loop = parts[-2]
    if not isinstance(loop, ex.Rep) or loop.low < 2 or loop.first != 1 << _COMMA:
        return None
    others = pool.sequence(*parts[:-2], pool.literal(closing))
    if (planned := _ending(pool.interned(Filtered, others, repeats))) is None:
        return None
    head = shortest_text(planned)[:-1]
    after = repeats.step(head + b",")
    assert after is not None
    spares = _spare_members(loop.item, closing, len(after.members) + loop.low)
    if spares is None:
        return None

    def write() -> list[bytes]:
        unused = (spare for spare in spares.texts if after.step(spare + b",") is not None)
        return [head, *islice(unused, loop.low), closing]

    return Deferred(pool, len(head) + loop.low * spares.longest + 1, write)


def _parts_of(item: Expr) -> list[Expr]:
    """The expressions, one after another, that a short ending of the item needs."""
    parts: list[Expr] = []
    pending = [item]
    while pending:
        if isinstance(expr := pending.pop(), ex.Seq):
            pending += (expr.tail, expr.head)
        elif isinstance(expr, NextMember):
            pending.append(expr.shortest())
        elif not (expr.nullable and parts and isinstance(parts[-1], ex.Rep) and parts[-1].low > 1):
            parts.append(expr)
    return parts


class _Spares(NamedTuple):
    """Different members, each after its comma, and the filter that has seen them all."""

    texts: tuple[bytes, ...]
    longest: int
    seen: Repeats | None  # None if there are no more.


def _spare_members(member: Expr, closing: bytes, count: int) -> _Spares | None:
    """At least `count` texts of `member`, or None if so many cannot be found."""
    pool = member.pool
    notes = pool.interned(notes_on, member, closing)
    spares: _Spares = notes.get("spares") or _Spares((), 0, Repeats(is_object=closing == b"}", depth=1))
    while len(spares.texts) < count and (seen := spares.seen):
        if (planned := _ending(Filtered(pool, pool.concat(member, pool.literal(closing)), seen))) is None:
            spares = spares._replace(seen=None)
        else:
            text = shortest_text(planned)[:-1]
            spares = _Spares((*spares.texts, text), max(spares.longest, len(text)), seen.step(text + b","))
        notes["spares"] = spares
    return spares if len(spares.texts) >= count else None


def notes_on(*key: object) -> dict[Any, Any]:
    """For `interned`: a place in the caches for what is found out about the key."""
    return {}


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
