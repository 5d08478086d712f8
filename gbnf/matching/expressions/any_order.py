"""Expressions for the members of an object in any order; see `syntax.tree.AnyOrder`.

A state remembers the members so far. The next one is found in a trie of the texts with which members
start, so a step does not go through all the keys, and no order is ever written out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from os.path import commonprefix
from typing import NamedTuple

from gbnf.matching.expressions.core import ALL_BYTES, EMPTY, Expr, Fed, Lit, Named, Pool, split
from gbnf.support.threads import cached_property
from gbnf.syntax.member_sets import MemberSets, Written


class _Parts(NamedTuple):
    """A member as a fixed text, which may be empty, and a rest, which is not."""

    head: bytes
    member: int
    rest: Expr


class _Fork:
    """A node of the trie: the members whose heads agree in their first `depth` bytes."""

    def __init__(self, parts: list[_Parts], depth: int) -> None:
        self.parts = parts
        self.depth = depth
        self.members = sum([1 << each.member for each in parts])
        self.ending_here = [each for each in parts if len(each.head) == depth]

    @cached_property
    def branches(self) -> dict[int, tuple[bytes, _Fork]]:
        """By their first byte: the text up to the next fork, and that fork."""
        groups: dict[int, list[_Parts]] = {}
        for each in self.parts:
            if len(each.head) > self.depth:
                groups.setdefault(each.head[self.depth], []).append(each)
        shared = {byte: commonprefix([each.head for each in group]) or b"" for byte, group in groups.items()}  # noqa: RUF071
        return {byte: (text[self.depth :], _Fork(groups[byte], len(text))) for byte, text in shared.items()}


class Members:
    """One `AnyOrder` node, compiled. `lengths` gives the length of each member's shortest text."""

    lengths: Callable[[], list[int]]

    def __init__(self, pool: Pool, sets: MemberSets, members: tuple[Expr, ...], separator: Expr) -> None:
        self.pool = pool
        self.sets = sets
        self.members = members
        self.separator = separator
        self.parts = [_split(number, member) for number, member in enumerate(members)]
        self._root = _Fork(self.parts, 0)
        pool.tables.spend(600 * len(members))

    @property
    def start(self) -> Expr:
        written = self.sets.start
        return self.pool.interned(NextMember, self, written, self.sets.outlook(written)[0], self._root)

    def after(self, written: Written, member: int) -> Expr:
        """What may follow the member."""
        pool, written = self.pool, self.sets.after(written, member)
        open_members, may_end = self.sets.outlook(written)
        if not open_members:
            return EMPTY
        more = pool.concat(self.separator, pool.interned(NextMember, self, written, open_members, self._root))
        return pool.alternatives((more, EMPTY)) if may_end else more


class NextMember(Named):
    """The rest of one of the `open` members, from a fork of the trie on, and all that may follow it."""

    def __init__(self, pool: Pool, members: Members, written: Written, open: int, fork: _Fork) -> None:
        first = sum([1 << byte for byte, (_, branch) in fork.branches.items() if branch.members & open])
        for _, member, rest in fork.ending_here:
            first |= rest.first if open >> member & 1 else 0
        super().__init__(pool, first, nullable=False)
        self._members, self._written, self._open, self._fork = members, written, open, fork
        pool.tables.spend(len(members.members) // 4)

    @cached_property
    def body(self) -> Expr:
        return self.pool.alternatives(self._options(self._fork.branches))

    def one_member(self) -> tuple[Expr, int]:
        """Returns the rest of this one member, and the bytes with which the next member may start.

        It does not depend on what was written, so states share most of it, and of the work for its masks.
        """
        separator = self._members.separator
        joining = ALL_BYTES if separator.nullable else separator.first
        return self.pool.interned(_rest_of, self._fork, self._open), joining

    def feed(self, data: bytes, follow: int) -> Fed:
        return self.pool.alternatives(self._options(data[:1])).feed(data, follow)

    def _options(self, first_bytes: Iterable[int]) -> Iterator[Expr]:
        pool, members, fork = self.pool, self._members, self._fork
        for byte in first_bytes:
            text, branch = fork.branches.get(byte, (b"", None))
            if branch and (open := branch.members & self._open):
                yield pool.concat(
                    pool.literal(text), pool.interned(NextMember, members, self._written, open, branch)
                )
        for _, member, rest in fork.ending_here:
            if self._open >> member & 1:
                yield pool.concat(rest, members.after(self._written, member))

    def shortest(self) -> Expr:
        pool, members, sets = self.pool, self._members, self._members.sets
        member = sets.cheapest(self._written, self._open, members.lengths())
        head, _, rest = members.parts[member]
        listed, free = sets.plan(sets.after(self._written, member), members.lengths())
        repeats = [pool.repeat(pool.concat(members.separator, members.members[m]), n, n) for m, n in free]
        start = pool.literal(head[self._fork.depth :])
        return pool.sequence(start, rest, pool.interned(_each_of, members, listed), *reversed(repeats))


def _rest_of(pool: Pool, fork: _Fork, open: int) -> Expr:
    options = [
        pool.interned(_branch, text, branch, members)
        for text, branch in fork.branches.values()
        if (members := branch.members & open)
    ]
    return pool.alternatives(options + [rest for _, member, rest in fork.ending_here if open >> member & 1])


def _branch(pool: Pool, text: bytes, fork: _Fork, open: int) -> Expr:
    return pool.concat(pool.literal(text), pool.interned(_rest_of, fork, open))


def _each_of(pool: Pool, members: Members, wanted: int) -> Expr:
    """The members in order, each after a separator. Sets are split in halves, which similar sets share."""
    if not wanted:
        return EMPTY
    lowest, highest = (wanted & -wanted).bit_length() - 1, wanted.bit_length() - 1
    if lowest == highest:
        return pool.concat(members.separator, members.members[lowest])
    level = (lowest ^ highest).bit_length() - 1
    earlier = wanted & (1 << (highest >> level << level)) - 1
    halves = (pool.interned(_each_of, members, half) for half in (earlier, wanted ^ earlier))
    return pool.concat(*halves)


def _split(number: int, member: Expr) -> _Parts:
    first, tail = split(member)
    if not isinstance(first, Lit):
        return _Parts(b"", number, member)
    return _Parts(first.text[:-1], number, member.pool.concat(member.pool.literal(first.text[-1:]), tail))
