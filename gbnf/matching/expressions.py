"""Languages over bytes. A grammar is one, and so is every state: the language of what may still follow.

Equal expressions are one object, in whichever grammar they occur, so that what is worked out for a
JSON string in one schema serves all the others. Build them with the functions at the end.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import TypeAlias

from gbnf.matching import utf8
from gbnf.matching.caches import SHARED
from gbnf.syntax.tree import Ranges

TERMINAL_BIT = 1 << 256
ALL_BYTES = TERMINAL_BIT - 1

Fed: TypeAlias = "tuple[Expr | None, tuple[bytes, ...]]"
Moves: TypeAlias = "list[tuple[int, Expr]]"

new_serial = itertools.count().__next__

NO_MATCH: Fed = (None, ())
_LONGEST_UNIT = 16
_MOST_FED = 400  # These results seldom help beyond the next few steps.

_literals: dict[bytes, Lit] = SHARED.table(260)
_classes: dict[tuple[Ranges, int], Class] = SHARED.table(900)
_sequences: dict[tuple[int, int], Seq] = SHARED.table(230)
_stacks: dict[tuple[int, int], Stack] = SHARED.table(230)
_unions: dict[tuple[int, ...], Expr] = SHARED.table(300)
_repeats: dict[tuple[int, int, int | None], Rep] = SHARED.table(300)
_exceptions: dict[tuple[Expr, frozenset[bytes]], Without] = SHARED.table(600)
_units: dict[Expr, bytes | None] = SHARED.table(100)
_moves: dict[Expr, Moves] = SHARED.table(400, scratch=True)
_fed: dict[tuple[int, bytes, int], Fed] = SHARED.table(280, scratch=True)


class Expr:
    """`first` has a bit for each byte that a text can start with, and `TERMINAL_BIT` for a token.

    Large caches are keyed by `serial`, since the garbage collector skips tuples of plain numbers.
    """

    __slots__ = ("first", "nullable", "serial")
    serial: int
    first: int
    nullable: bool

    def feed(self, data: bytes, follow: int) -> Fed:
        """Match `data`, whose first byte is in `first`.

        Returns what remains of the expression if all of the data fits inside it, and the proper
        suffixes of the data that remain after a whole match, if they start with a byte in `follow`.
        """
        rests: tuple[bytes, ...] = ()
        state = self
        for index, byte in enumerate(data):
            if index and state.nullable and follow >> byte & 1:
                rests += (data[index:],)
            for bits, target in _moves.get(state) or state.moves():
                if bits >> byte & 1:
                    state = target
                    break
            else:
                return None, rests
        return state, rests

    def moves(self) -> Moves:
        """Disjoint sets of next bytes, each with what remains after any of them."""
        moves = _moves.get(self)
        if moves is None:
            moves = _moves[self] = self._find_moves()
        return moves

    def _find_moves(self) -> Moves:
        return []


EMPTY = Expr()
EMPTY.serial = new_serial()
EMPTY.first = 0
EMPTY.nullable = True


class Lit(Expr):
    __slots__ = ("text",)

    def __init__(self, text: bytes) -> None:
        self.serial = new_serial()
        self.text = text
        self.first = 1 << text[0]
        self.nullable = False

    def feed(self, data: bytes, follow: int) -> Fed:
        text = self.text
        if text.startswith(data):
            return literal(text[len(data) :]), ()
        if data.startswith(text) and follow >> data[len(text)] & 1:
            return None, (data[len(text) :],)
        return NO_MATCH

    def _find_moves(self) -> Moves:
        return [(self.first, literal(self.text[1:]))]


class Class(Expr):
    """One character of a set, or the `pending` last bytes of one."""

    __slots__ = ("_groups", "pending")

    def __init__(self, ranges: Ranges, pending: int) -> None:
        self.serial = new_serial()
        self.pending = pending
        self._groups = utf8.next_bytes(ranges, pending)
        self.first = sum(self._groups.values())
        self.nullable = False

    def _find_moves(self) -> Moves:
        return [
            (bits, characters(ranges, pending) if pending else EMPTY)
            for (ranges, pending), bits in self._groups.items()
        ]


class Terminal(Expr):
    """One whole token, chosen by its id."""

    __slots__ = ("negated", "ranges")

    def __init__(self, ranges: Ranges, negated: bool) -> None:
        self.serial = new_serial()
        self.ranges = ranges
        self.negated = negated
        self.first = TERMINAL_BIT
        self.nullable = False


class Seq(Expr):
    __slots__ = ("head", "tail")

    def __init__(self, head: Expr, tail: Expr) -> None:
        self.serial = new_serial()
        self.head = head
        self.tail = tail
        if head.nullable:
            self.first = head.first | tail.first
            self.nullable = tail.nullable
        else:
            self.first = head.first
            self.nullable = False

    def feed(self, data: bytes, follow: int) -> Fed:
        key = (self.serial, data, follow)
        fed = _fed.get(key)
        if fed is not None:
            return fed
        head, tail = self.head, self.tail
        if not head.nullable or head.first >> data[0] & 1:
            remains, middles = head.feed(data, tail.first | follow if tail.nullable else tail.first)
            if remains is not None:
                remains = self if remains is head else push(remains, tail)
        else:
            remains, middles = NO_MATCH
        rests: tuple[bytes, ...] = ()
        if middles and tail.nullable:
            rests = tuple([middle for middle in middles if follow >> middle[0] & 1])
        if head.nullable:
            middles += (data,)
        for middle in middles:
            if tail.first >> middle[0] & 1:
                other, more = tail.feed(middle, follow)
                if other is not None:
                    remains = other if remains is None else union((remains, other))
                if more:
                    rests = tuple({*rests, *more}) if rests else more
        fed = _fed[key] = (remains, rests)
        return fed

    def _find_moves(self) -> Moves:
        moves = [(bits, push(target, self.tail)) for bits, target in self.head.moves()]
        return _overlay(moves + self.tail.moves()) if self.head.nullable else moves


class Stack(Seq):
    """A sequence that matching made. Its head is never a stack, so a step costs the same at any depth."""

    __slots__ = ()


class Alt(Expr):
    __slots__ = ("options",)

    def __init__(self, options: tuple[Expr, ...]) -> None:
        self.serial = new_serial()
        self.options = options
        first, nullable = 0, False
        for option in options:
            first |= option.first
            nullable |= option.nullable
        self.first = first
        self.nullable = nullable

    def feed(self, data: bytes, follow: int) -> Fed:
        bit = 1 << data[0]
        options = [option for option in self.options if option.first & bit]
        if len(options) == 1:
            return options[0].feed(data, follow)
        key = (self.serial, data, follow)
        fed = _fed.get(key)
        if fed is not None:
            return fed
        remainders = []
        rests: tuple[bytes, ...] = ()
        for option in options:
            remains, more = option.feed(data, follow)
            if remains is not None:
                remainders.append(remains)
            if more:
                rests = tuple({*rests, *more}) if rests else more
        if len(remainders) > 1:
            remainders[0] = union(remainders)
        fed = _fed[key] = (remainders[0] if remainders else None, rests)
        return fed

    def _find_moves(self) -> Moves:
        return _overlay([move for option in self.options for move in option.moves()])


class Named(Expr):
    """An expression that stands for another, its `body`, which may lead back to it."""

    __slots__ = ()

    @property
    def body(self) -> Expr:
        raise NotImplementedError

    def _find_moves(self) -> Moves:
        return self.body.moves()


class Rule(Named):
    """A recursive rule. Other rules leave no trace."""

    __slots__ = ("definition",)
    definition: Expr

    def __init__(self, first: int, nullable: bool) -> None:
        self.serial = new_serial()
        self.first = first
        self.nullable = nullable

    @property
    def body(self) -> Expr:
        return self.definition

    def feed(self, data: bytes, follow: int) -> Fed:
        return self.definition.feed(data, follow)


class Rep(Named):
    """Between `low` and `high` items, none of them empty. The body leaves out the case of no item."""

    __slots__ = ("high", "item", "low")

    def __init__(self, item: Expr, low: int, high: int | None) -> None:
        self.serial = new_serial()
        self.item = item
        self.low = low
        self.high = high
        self.first = item.first
        self.nullable = low == 0

    def after(self, count: int) -> Expr:
        if self.high is None:
            return repeat(self.item, max(self.low - count, 0), None) if self.low else self
        return repeat(self.item, max(self.low - count, 0), self.high - count)

    @property
    def body(self) -> Expr:
        return concat(self.item, self.after(1))

    def feed(self, data: bytes, follow: int) -> Fed:
        return self.body.feed(data, follow)


class Loop(Rep):
    """A repeat of a unit, such as a string's character: short, and never a prefix of another."""

    __slots__ = ("one_byte_units",)
    one_byte_units: bytes

    def feed(self, data: bytes, follow: int) -> Fed:
        item, high = self.item, self.high
        if not (follow & item.first or data.lstrip(self.one_byte_units)):
            return (self.after(len(data)), ()) if high is None or len(data) <= high else NO_MATCH
        rests: tuple[bytes, ...] = ()
        state, count = EMPTY, 0
        for index, byte in enumerate(data):
            if state is EMPTY:
                if index and count >= self.low and follow >> byte & 1:
                    rests += (data[index:],)
                if count == high:
                    return None, rests
                state = item
                count += 1
            for bits, target in _moves.get(state) or state.moves():
                if bits >> byte & 1:
                    state = target
                    break
            else:
                return None, rests
        return push(state, self.after(count)), rests


class Without(Expr):
    """The texts of `item` other than `words`; see `syntax.tree.Except`."""

    __slots__ = ("item", "words")

    def __init__(self, item: Expr, words: frozenset[bytes]) -> None:
        self.serial = new_serial()
        self.item = item
        self.words = words
        self.first = item.first
        self.nullable = False

    def feed(self, data: bytes, follow: int) -> Fed:
        remains, rests = self.item.feed(data, follow)
        if rests and data[: -len(rests[0])] in self.words:
            return NO_MATCH
        if remains is None:
            return None, rests
        size = len(data)
        words = [word[size:] for word in self.words if word.startswith(data)]
        return NO_MATCH if b"" in words else (without(remains, frozenset(words)), rests)

    def _find_moves(self) -> Moves:
        initials = {word[:1] for word in self.words}
        special = sum(1 << initial[0] for initial in initials)
        moves = [(bits & ~special, target) for bits, target in self.item.moves() if bits & ~special]
        for initial in sorted(initials):
            if self.first >> initial[0] & 1 and (remains := self.feed(initial, 0)[0]) is not None:
                moves.append((1 << initial[0], remains))
        return moves


def literal(text: bytes) -> Expr:
    found = _literals.get(text)
    if found is None:
        if not text:
            return EMPTY
        found = _literals[text] = Lit(text)
    return found


def characters(ranges: Ranges, pending: int = 0) -> Expr:
    found = _classes.get((ranges, pending))
    if found is None:
        found = _classes[ranges, pending] = Class(ranges, pending)
    return found


def concat(head: Expr, tail: Expr) -> Expr:
    if tail is EMPTY:
        return head
    if head is EMPTY:
        return tail
    key = (head.serial, tail.serial)
    found = _sequences.get(key)
    if found is None:
        found = _sequences[key] = Seq(head, tail)
    return found


def push(head: Expr, tail: Expr) -> Expr:
    """`concat` for states."""
    if head is EMPTY:
        return tail
    if tail is EMPTY:
        return head
    if type(head) is Stack:
        tail = push(head.tail, tail)
        head = head.head
    key = (head.serial, tail.serial)
    found = _stacks.get(key)
    if found is None:
        found = _stacks[key] = Stack(head, tail)
    return found


def alternatives(options: Iterable[Expr]) -> Expr:
    """A choice as the grammar has it."""
    ordered = tuple(dict.fromkeys(options))
    if len(ordered) == 1:
        return ordered[0]
    key = tuple(sorted([option.serial for option in ordered]))
    found = _unions.get(key)
    if found is None:
        found = _unions[key] = Alt(ordered)
        SHARED.spend(16 * len(ordered))
    return found


def union(states: Iterable[Expr]) -> Expr:
    """A choice of states, in which those that start alike share their start.

    This keeps ambiguous grammars polynomial, as a graph-structured stack does.
    """
    states = tuple(states)
    key = tuple(sorted([state.serial for state in states]))
    found = _unions.get(key)
    if found is not None:
        return found
    by_head: dict[Expr, dict[Expr, Expr]] = {}
    for state in states:
        for option in state.options if type(state) is Alt else (state,):
            head, tail = (option.head, option.tail) if isinstance(option, Seq) else (option, EMPTY)
            by_head.setdefault(head, {})[tail] = option
    options = [
        next(iter(tails.values())) if len(tails) == 1 else push(head, union(tails))
        for head, tails in by_head.items()
    ]
    found = _unions[key] = alternatives(options)
    return found


def repeat(item: Expr, low: int, high: int | None) -> Expr:
    key = (item.serial, low, high)
    found = _repeats.get(key)
    if found is None:
        if high == 0 or item is EMPTY:
            return EMPTY
        one_byte_units = _one_byte_units(item)
        if one_byte_units is None:
            found = Rep(item, low, high)
        else:
            found = Loop(item, low, high)
            found.one_byte_units = one_byte_units
        _repeats[key] = found
    return found


def without(item: Expr, words: frozenset[bytes]) -> Expr:
    if not words:
        return item
    found = _exceptions.get((item, words))
    if found is None:
        found = _exceptions[item, words] = Without(item, words)
        SHARED.spend(100 * len(words))
    return found


def advance(state: Expr, data: bytes) -> Expr | None:
    """The state after `data`, which is not empty, or None if it cannot follow."""
    if len(_fed) > _MOST_FED:
        _fed.clear()
    return state.feed(data, 0)[0] if state.first >> data[0] & 1 else None


def _overlay(moves: Moves) -> Moves:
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
    return [(bits, targets[0] if len(targets) == 1 else union(targets)) for bits, targets in regions]


def _one_byte_units(item: Expr) -> bytes | None:
    """The bytes that are a whole item alone, or None if the item is no unit."""
    try:
        return _units[item]
    except KeyError:
        pass
    units = None
    if _is_small_and_finite(item) and _is_prefix_free(item):
        units = utf8.members(sum(bits for bits, target in item.moves() if target is EMPTY))
    _units[item] = units
    return units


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
        elif not isinstance(expr, Class) and not (isinstance(expr, Lit) and len(expr.text) <= 6):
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
