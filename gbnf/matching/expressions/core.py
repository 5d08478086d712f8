"""Languages over bytes. A grammar is one, and so is every state: the language of what may still follow.

The state after some bytes is the Brzozowski derivative of the state before them. A `Pool` builds expressions
by hash-consing: equal ones are one object, in whichever grammar they occur, so what is worked out for a JSON
string in one schema serves all the others.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable
from functools import reduce
from gc import is_tracked
from typing import Any, TypeAlias, TypeVar, cast

from gbnf.matching.caches import Caches
from gbnf.matching.expressions import utf8
from gbnf.support.caches import untrack
from gbnf.syntax.tree import Ranges

ALL_BYTES = (1 << 256) - 1

Fed: TypeAlias = "tuple[Expr | None, tuple[bytes, ...]]"
Moves: TypeAlias = "list[tuple[int, Expr]]"

T = TypeVar("T")

new_serial = itertools.count().__next__

NO_MATCH: Fed = (None, ())
_MISSING: Any = object()
_LONGEST_UNIT = 16
_MOST_COMPARED = 40
_MOST_FED = 400  # These results seldom help beyond the next few steps.


class Expr:
    """`first` has a bit for each byte that a text can start with, and a higher one for each such terminal.

    Large caches are keyed by `serial`, since the garbage collector skips tuples of plain numbers.
    """

    __slots__ = ("first", "nullable", "pool", "serial")

    def __init__(self, pool: Pool, first: int, nullable: bool) -> None:
        self.pool = pool
        self.serial = new_serial()
        self.first = first
        self.nullable = nullable

    def feed(self, data: bytes, follow: int) -> Fed:
        """Match `data`, whose first byte is in `first`.

        Returns what remains of the expression if all of the data fits inside it, and the proper
        suffixes of the data that remain after a whole match, if they start with a byte in `follow`.
        """
        rests: tuple[bytes, ...] = ()
        state, moves = self, self.pool.moves
        for index, byte in enumerate(data):
            if index and state.nullable and follow >> byte & 1:
                rests += (data[index:],)
            for bits, target in moves.get(state) or state.moves():
                if bits >> byte & 1:
                    state = target
                    break
            else:
                return None, rests
        return state, rests

    def moves(self) -> Moves:
        """Disjoint sets of next bytes, each with what remains after any of them."""
        if not self.first:
            return []
        moves = self.pool.moves.get(self)
        if moves is None:
            moves = self.pool.moves[self] = self.find_moves()
            self.pool.caches.work(4 + len(moves))
        return moves

    def find_moves(self) -> Moves:
        raise NotImplementedError

    def shortest(self) -> Expr | None:
        """An expression to measure and end in place of this one, or None if `endings` knows this kind."""
        return None


EMPTY = Expr(cast("Pool", None), 0, nullable=True)  # The empty text, which belongs to no pool.
untrack(EMPTY)


class Lit(Expr):
    __slots__ = ("text",)

    def __init__(self, pool: Pool, text: bytes) -> None:
        Expr.__init__(self, pool, 1 << text[0], False)
        self.text = text

    def feed(self, data: bytes, follow: int) -> Fed:
        text = self.text
        if text.startswith(data):
            return self.pool.literal(text[len(data) :]), ()
        if data.startswith(text) and follow >> data[len(text)] & 1:
            return None, (data[len(text) :],)
        return NO_MATCH

    def find_moves(self) -> Moves:
        return [(self.first, self.pool.literal(self.text[1:]))]


class Branch(Expr):
    """A finite language, such as a class of characters, given by its moves."""

    __slots__ = ("_moves",)

    def __init__(self, pool: Pool, moves: Iterable[tuple[int, Expr]]) -> None:
        self._moves = list(moves)
        super().__init__(pool, sum(bits for bits, _ in self._moves), nullable=False)

    def find_moves(self) -> Moves:
        return self._moves


class Terminal(Expr):
    """One whole token, chosen by its id. The terminals of a grammar are numbered, each for its own bit."""

    __slots__ = ("negated", "ranges")

    def __init__(self, pool: Pool, ranges: Ranges, negated: bool, number: int) -> None:
        super().__init__(pool, 1 << (256 + number), nullable=False)
        self.ranges = ranges
        self.negated = negated

    def find_moves(self) -> Moves:
        return [(self.first, EMPTY)]


class Seq(Expr):
    __slots__ = ("head", "tail")

    def __init__(self, pool: Pool, head: Expr, tail: Expr) -> None:
        first = head.first | tail.first if head.nullable else head.first
        Expr.__init__(self, pool, first, head.nullable and tail.nullable)
        self.head = head
        self.tail = tail

    def feed(self, data: bytes, follow: int) -> Fed:
        pool, head, tail = self.pool, self.head, self.tail
        if type(head) is Lit and head.text.startswith(data):  # The commonest case needs no memo.
            return pool.push(pool.literal(head.text[len(data) :]), tail), ()
        fed = pool.fed.get(key := (self.serial, data, follow))
        if fed is not None:
            return fed
        remains, middles = NO_MATCH
        if not head.nullable or head.first >> data[0] & 1:
            remains, middles = head.feed(data, tail.first | follow if tail.nullable else tail.first)
            if remains is not None:
                remains = self if remains is head else pool.push(remains, tail)
        rests: tuple[bytes, ...] = ()
        if middles and tail.nullable:
            rests = tuple([middle for middle in middles if follow >> middle[0] & 1])
        if head.nullable:
            middles += (data,)
        for middle in middles:
            if tail.first >> middle[0] & 1:
                other, more = tail.feed(middle, follow)
                if other is not None:
                    remains = other if remains is None else pool.union((remains, other))
                if more:
                    rests = tuple({*rests, *more}) if rests else more
        fed = pool.fed[key] = (remains, rests)
        return fed

    def find_moves(self) -> Moves:
        moves = [(bits, self.pool.push(target, self.tail)) for bits, target in self.head.moves()]
        return self.pool.overlay(moves + self.tail.moves()) if self.head.nullable else moves


class Stack(Seq):
    """A sequence that matching made. Its head is never a stack, so a step costs the same at any depth."""

    __slots__ = ()


class Alt(Expr):
    __slots__ = ("options",)

    def __init__(self, pool: Pool, options: tuple[Expr, ...]) -> None:
        Expr.__init__(self, pool, 0, False)
        self.options = options
        for option in options:
            self.first |= option.first
            self.nullable |= option.nullable

    def feed(self, data: bytes, follow: int) -> Fed:
        bit = 1 << data[0]
        options = [option for option in self.options if option.first & bit]
        if len(options) == 1:
            return options[0].feed(data, follow)
        pool, key = self.pool, (self.serial, data, follow)
        fed = pool.fed.get(key)
        if fed is not None:
            return fed
        pool.caches.work(len(options))
        remainders = []
        rests: tuple[bytes, ...] = ()
        for option in options:
            remains, more = option.feed(data, follow)
            if remains is not None:
                remainders.append(remains)
            if more:
                rests = tuple({*rests, *more}) if rests else more
        remains = pool.union(remainders) if len(remainders) > 1 else next(iter(remainders), None)
        fed = pool.fed[key] = (remains, rests)
        return fed

    def find_moves(self) -> Moves:
        return self.pool.overlay([move for option in self.options for move in option.moves()])


class Named(Expr):
    """An expression that stands for another, its `body`, which may lead back to it."""

    __slots__ = ()

    @property
    def body(self) -> Expr:
        raise NotImplementedError

    def feed(self, data: bytes, follow: int) -> Fed:
        return self.body.feed(data, follow)

    def find_moves(self) -> Moves:
        return self.body.moves()


class Rule(Named):
    """A recursive rule. Rules that are not recursive are compiled inline."""

    __slots__ = ("body",)
    body: Expr

    def shortest(self) -> Expr:
        return self.body


class Rep(Named):
    """Between `low` and `high` items, none of them empty. The body leaves out the case of no item."""

    __slots__ = ("high", "item", "low")

    def __init__(self, pool: Pool, item: Expr, low: int, high: int | None) -> None:
        super().__init__(pool, item.first, low == 0)
        self.item = item
        self.low = low
        self.high = high

    def spans(self, other: Expr) -> bool:
        """Whether the other repeats the same item, within these bounds."""
        if not isinstance(other, Rep) or other.item is not self.item or other.low < self.low:
            return False
        return self.high is None or (other.high is not None and other.high <= self.high)

    def after(self, count: int) -> Expr:
        if self.high is None:
            return self.pool.repeat(self.item, max(self.low - count, 0), None) if self.low else self
        return self.pool.repeat(self.item, max(self.low - count, 0), self.high - count)

    @property
    def body(self) -> Expr:
        return self.pool.concat(self.item, self.after(1))


class Loop(Rep):
    """A repeat of a unit, such as a string's character: short, and never a prefix of another."""

    __slots__ = ("one_byte_units",)
    one_byte_units: bytes

    def feed(self, data: bytes, follow: int) -> Fed:
        item, high = self.item, self.high
        if not (follow & item.first or data.lstrip(self.one_byte_units)):
            return (self.after(len(data)), ()) if high is None or len(data) <= high else NO_MATCH
        rests: tuple[bytes, ...] = ()
        state, count, moves = EMPTY, 0, self.pool.moves
        for index, byte in enumerate(data):
            if state is EMPTY:
                if index and count >= self.low and follow >> byte & 1:
                    rests += (data[index:],)
                if count == high:
                    return None, rests
                state = item
                count += 1
            for bits, target in moves.get(state) or state.moves():
                if bits >> byte & 1:
                    state = target
                    break
            else:
                return None, rests
        return self.pool.push(state, self.after(count)), rests


class Pool:
    """Builds expressions by hash-consing, and remembers what was worked out for them.

    Two threads may build one expression twice, which costs only time.
    """

    def __init__(self, caches: Caches, *, is_lasting: bool = False) -> None:
        self.caches = caches
        self._is_lasting = is_lasting
        self.shared = self
        self.tables = tables = caches.tables()
        self._scratch = scratch = caches.tables(scratch=True)
        self.moves: dict[Expr, Moves] = scratch.new(400)
        self.fed: dict[tuple[int, bytes, int], Fed] = scratch.new(280)
        self.distances: dict[Expr, int] = tables.new(100)
        self.plans: dict[Expr, Expr | None] = tables.new(100)
        self.common: dict[Hashable, Any] = {}  # The few rules that many grammars have, kept for good.
        self._literals: dict[bytes, Lit] = tables.new(260)
        self._sequences: dict[tuple[int, int], Seq] = tables.new(230)
        self._stacks: dict[tuple[int, int], Expr] = tables.new(230)
        self._unions: dict[tuple[int, ...], Expr] = tables.new(300)
        self._repeats: dict[tuple[int, int, int | None], Rep] = tables.new(300)
        self._covering: dict[tuple[int, int], bool] = scratch.new(150)
        self._others: dict[tuple[Hashable, ...], Any] = tables.new(500)

    def hide(self, holder: T, *parts: Expr) -> T:
        """Takes an object off the garbage collector's list if its parts are, as Python does for tuples.

        It can then be in no cycle but that through its pool, so reference counts free it. Else each full
        collection would go through all cached states, and stall some mask for a second.
        """
        if self._is_lasting and not any(map(is_tracked, parts)):
            untrack(holder)
        return holder

    def interned(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """`make(pool, *arguments)`, made once: another kind of expression, or a fact about one."""
        key = (make, *arguments)
        found: T = self._others.get(key, _MISSING)
        if found is _MISSING:
            found = self._others[key] = make(self, *arguments)
        return found

    def literal(self, text: bytes) -> Expr:
        found = self._literals.get(text)
        if found is None:
            if not text:
                return EMPTY
            found = self._literals[text] = self.hide(Lit(self, text))
        return found

    def characters(self, ranges: Ranges, pending: int = 0) -> Expr:
        """One character of a set, or the `pending` last bytes of one."""
        return self.interned(_characters, ranges, pending)

    def concat(self, head: Expr, tail: Expr) -> Expr:
        if tail is EMPTY:
            return head
        if head is EMPTY:
            return tail
        key = (head.serial, tail.serial)
        found = self._sequences.get(key)
        if found is None:
            found = self._sequences[key] = self.hide(Seq(self, head, tail), head, tail)
        return found

    def sequence(self, *parts: Expr) -> Expr:
        return reduce(lambda tail, head: self.concat(head, tail), reversed(parts), EMPTY)

    def push(self, head: Expr, tail: Expr) -> Expr:
        """As `concat`, but keeps a state flat: the result's head is never a `Stack`."""
        if head is EMPTY:
            return tail
        if tail is EMPTY:
            return head
        if type(head) is Stack:
            tail = self.push(head.tail, tail)
            head = head.head
        key = (head.serial, tail.serial)
        found = self._stacks.get(key)
        if found is None:
            is_star = isinstance(head, Rep) and head.high is None and not head.low
            if is_star and head is split(tail)[0]:
                return tail
            found = self._stacks[key] = self.hide(Stack(self, head, tail), head, tail)
        return found

    def alternatives(self, options: Iterable[Expr]) -> Expr:
        """A choice between the options, without the simplifications of `union`."""
        ordered = tuple(dict.fromkeys(options))
        if len(ordered) == 1:
            return ordered[0]
        key = tuple(sorted([option.serial for option in ordered]))
        found = self._unions.get(key)
        if found is None:
            found = self._unions[key] = self.hide(Alt(self, self.hide(ordered, *ordered)), *ordered)
            self.tables.spend(16 * len(ordered))
        return found

    def union(self, states: Iterable[Expr]) -> Expr:
        """A choice of states, in which those that start alike share their start, and none covers another.

        This keeps ambiguous grammars polynomial, as a graph-structured stack does.
        """
        states = tuple(states)
        key = tuple(sorted([state.serial for state in states]))
        found = self._unions.get(key)
        if found is not None:
            return found
        by_head: dict[Expr, dict[Expr, Expr]] = {}
        for state in states:
            for option in state.options if type(state) is Alt else (state,):
                head, tail = (option.head, option.tail) if isinstance(option, Seq) else (option, EMPTY)
                by_head.setdefault(head, {})[tail] = option
        self.caches.work(len(states) + len(by_head))
        options = [
            next(iter(tails.values())) if len(tails) == 1 else self.push(head, self.union(tails))
            for head, tails in by_head.items()
        ]
        if len(options) > 1 and any(head.nullable or isinstance(head, Rep) for head in by_head):
            options = self._uncovered(options)
        found = self._unions[key] = self.alternatives(options)
        return found

    def _uncovered(self, options: list[Expr]) -> list[Expr]:
        if len(options) > _MOST_COMPARED:
            return options
        kept: list[Expr] = []
        for option in options:
            if not any(self._covers(other, option) for other in kept):
                kept = [other for other in kept if not self._covers(option, other)]
                kept.append(option)
        return kept

    def _covers(self, wide: Expr, narrow: Expr) -> bool:
        """Whether `wide` matches every text of `narrow`. It compares their structure, and may miss some."""
        if wide is narrow or narrow is EMPTY:
            return wide is narrow or wide.nullable
        if narrow.first & ~wide.first or narrow.nullable > wide.nullable:
            return False
        key = (wide.serial, narrow.serial)
        found = self._covering.get(key)
        if found is None:
            self.caches.work(1)
            (head, tail), (other_head, other_tail) = split(wide), split(narrow)
            if type(narrow) is Alt:
                found = all(self._covers(wide, option) for option in narrow.options)
            elif type(wide) is Alt:
                found = any(self._covers(option, narrow) for option in wide.options)
            else:
                found = head is other_head or (isinstance(head, Rep) and head.spans(other_head))
                found = found or (type(head) is Alt and self._covers(head, other_head))
                found = found and self._covers(tail, other_tail)
                found = found or (head.nullable and self._covers(tail, narrow))
            self._covering[key] = found
        return found

    def repeat(self, item: Expr, low: int, high: int | None) -> Expr:
        key = (item.serial, low, high)
        found = self._repeats.get(key)
        if found is None:
            if high == 0 or item is EMPTY:
                return EMPTY
            one_byte_units = item.pool.interned(_one_byte_units, item)
            if one_byte_units is None:
                found = Rep(self, item, low, high)
            else:
                found = Loop(self, item, low, high)
                found.one_byte_units = one_byte_units
            self._repeats[key] = self.hide(found, item)
        return found

    def is_unit(self, item: Expr) -> bool:
        return item.pool.interned(_one_byte_units, item) is not None

    def overlay(self, moves: Moves) -> Moves:
        """The same moves with disjoint sets of bytes."""
        regions: list[tuple[int, list[Expr]]] = []
        covered = 0
        for bits, target in moves:
            if bits & covered:
                for index, (region, targets) in enumerate(regions.copy()):
                    if region & bits:
                        if region & ~bits:
                            regions[index] = (region & bits, targets)
                            regions.append((region & ~bits, targets.copy()))
                        targets.append(target)
            if bits & ~covered:
                regions.append((bits & ~covered, [target]))
            covered |= bits
        return [(bits, targets[0] if len(targets) == 1 else self.union(targets)) for bits, targets in regions]


class LocalPool(Pool):
    """For expressions that hold one request's data, which must go when it does. It shares all others."""

    def __init__(self, shared: Pool) -> None:
        super().__init__(shared.caches)
        self.shared = shared

    def concat(self, head: Expr, tail: Expr) -> Expr:
        return Pool.concat(self._owner(head, tail), head, tail)

    def alternatives(self, options: Iterable[Expr]) -> Expr:
        options = tuple(options)
        return Pool.alternatives(self._owner(*options), options)

    def repeat(self, item: Expr, low: int, high: int | None) -> Expr:
        return Pool.repeat(self._owner(item), item, low, high)

    def _owner(self, *parts: Expr) -> Pool:
        return self if any(part is not EMPTY and part.pool is self for part in parts) else self.shared


def advance(state: Expr, data: bytes) -> Expr | None:
    """The Brzozowski derivative: the state after `data`, which is not empty, or None if it cannot follow."""
    if not state.first >> data[0] & 1:
        return None
    if len(state.pool.fed) > _MOST_FED:
        state.pool.fed.clear()
    return state.feed(data, 0)[0]


def split(expr: Expr) -> tuple[Expr, Expr]:
    return (expr.head, expr.tail) if isinstance(expr, Seq) else (expr, EMPTY)


def _characters(pool: Pool, ranges: Ranges, pending: int) -> Expr:
    pool.tables.spend(400)
    groups = utf8.next_bytes(ranges, pending).items()
    moves = [(bits, pool.characters(rest, left) if left else EMPTY) for (rest, left), bits in groups]
    return pool.hide(Branch(pool, moves))


def _one_byte_units(pool: Pool, item: Expr) -> bytes | None:
    """The bytes that are a whole item alone, or None if the item is no unit."""
    if _is_small_and_finite(item) and _is_prefix_free(item):
        return utf8.members(sum(bits for bits, target in item.moves() if target is EMPTY))
    return None


def _is_small_and_finite(item: Expr) -> bool:
    pending = [item]
    for _ in range(400):
        if not pending:
            return True
        expr = pending.pop()
        if isinstance(expr, Seq):
            pending += (expr.head, expr.tail)
        elif isinstance(expr, Alt):
            pending += expr.options
        elif isinstance(expr, Rep) and expr.low == expr.high and expr.low <= _LONGEST_UNIT:
            pending.append(expr.item)
        elif not isinstance(expr, Branch) and not (isinstance(expr, Lit) and len(expr.text) <= 6):
            return False
    return False


def _is_prefix_free(item: Expr) -> bool:
    level = {item}
    for _ in range(_LONGEST_UNIT):
        if any(state.nullable for state in level):
            return False
        level = {target for state in level for _, target in state.moves()} - {EMPTY}
        if not level:
            return True
    return False
