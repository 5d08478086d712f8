"""Turns a regular expression, look-arounds included, into a deterministic automaton.

It is the subset construction, with two additions. A thread carries the look-aheads that it has
passed and that are still undecided, each as the threads of that look-ahead. And every look-behind
runs beside the threads, as an automaton for the texts that end in its expression.
"""

from __future__ import annotations

from typing import TypeAlias

from gbnf import limits
from gbnf.regular import charsets
from gbnf.regular.dfa import Dfa, TooLarge, crawl
from gbnf.regular.expression import (
    ANY,
    ANYTHING,
    Concat,
    Either,
    Expression,
    Look,
    OneOf,
    Times,
    concat,
    descendants,
)
from gbnf.support.threads import check_cancelled

Promises: TypeAlias = "frozenset[tuple[bool, Threads]]"  # (negated, the look-ahead's threads)
Thread: TypeAlias = "tuple[int, Promises]"
Threads: TypeAlias = "frozenset[Thread]"
Behind: TypeAlias = tuple[bool, ...]  # Whether each look-behind matches here.
State: TypeAlias = "tuple[Threads, tuple[int, ...]]"

_END, _ANY_END = 0, 1  # The nodes that accept: at once, and whatever follows.
_NO_PROMISES: Promises = frozenset()
_SETTLED: Thread = (_ANY_END, _NO_PROMISES)


def determinise(expression: Expression) -> tuple[Dfa, int]:
    """The automaton of the texts that match in full, and the steps that it took. Raises TooLarge."""
    subsets = _Subsets(expression)
    positions = (0,) * len(subsets.trackers)
    start: State = (subsets.closure(subsets.start, subsets.behind(positions)), positions)
    return crawl(subsets.classes, start, subsets.follow, lambda state: _accepts(state[0])), subsets.steps


class _Subsets:
    def __init__(self, expression: Expression) -> None:
        self.steps = 0
        parts = descendants(expression)
        behind = dict.fromkeys(part.item for part in parts if isinstance(part, Look) and part.behind)
        self.tracker_of = {item: index for index, item in enumerate(behind)}
        self.trackers = [self.tracker(item) for item in behind]
        sets = list({part.ranges for part in parts if isinstance(part, OneOf)})
        self.classes, members = charsets.partition(sets + [r for t in self.trackers for r in t.classes])
        self.members = dict(zip(sets, members, strict=False))
        self.reads: list[list[int]] = [[], list(range(len(self.classes)))]
        self.nexts: list[tuple[int, ...]] = [(), (_ANY_END,)]
        self.looks: dict[int, Look] = {}
        self.copies: dict[int, tuple[tuple[int, int], int]] = {}
        self.closures: dict[tuple[int, Behind], Threads] = {}
        self.moves: dict[tuple[Thread, int, Behind], Threads] = {}
        self.start = self.build(expression, _END)

    def tracker(self, item: Expression) -> Dfa:
        automaton, steps = determinise(concat(ANYTHING, item))
        self.spend(steps)
        return automaton

    def spend(self, steps: int) -> None:
        check_cancelled()
        self.steps += steps
        if self.steps > limits.AUTOMATON_STEPS:
            raise TooLarge

    def node(self, reads: list[int], *nexts: int) -> int:
        self.spend(20)
        self.reads.append(reads)
        self.nexts.append(nexts)
        return len(self.nexts) - 1

    def build(self, expression: Expression, then: int) -> int:
        """The first node of a nondeterministic automaton that goes on to `then`."""
        if isinstance(expression, OneOf):
            return self.node(self.members[expression.ranges], then)
        if isinstance(expression, Concat):
            for item in reversed(expression.items):
                then = self.build(item, then)
            return then
        if isinstance(expression, Either):
            return self.node([], *(self.build(option, then) for option in expression.options))
        if isinstance(expression, Times):
            return self.build_times(expression, then)
        inner = () if expression.behind else (self.build(expression.item, _ANY_END),)
        node = self.node([], then, *inner)
        self.looks[node] = expression
        return node

    def build_times(self, expression: Times, then: int) -> int:
        if expression.high is not None:
            start, family = then, len(self.nexts)
            for remaining in range(expression.high - expression.low):
                first = len(self.nexts)
                start = self.node([], self.build(expression.item, start), then)
                for node in range(first, start):
                    self.copies.setdefault(node, ((family, node - first), remaining))
        elif expression.item == ANY and then in (_END, _ANY_END):
            start = _ANY_END
        else:
            start = self.node([])
            self.nexts[start] = (self.build(expression.item, start), then)
        for _ in range(expression.low):
            start = self.build(expression.item, start)
        return start

    def closure(self, start: int, behind: Behind) -> Threads:
        """The threads that stand before a character, or at the end, once `start` is entered."""
        known = self.closures.get((start, behind))
        if known is not None:
            return known
        seen: set[Thread] = set()
        pending: list[Thread] = [(start, _NO_PROMISES)]
        while pending:
            node, promises = thread = pending.pop()
            if thread in seen:
                continue
            seen.add(thread)
            self.spend(1)
            look = self.looks.get(node)
            if look is None:
                if not self.reads[node]:
                    pending += [(target, promises) for target in self.nexts[node]]
            elif look.behind:
                if behind[self.tracker_of[look.item]] != look.negated:
                    pending.append((self.nexts[node][0], promises))
            else:
                made = _undecided([(look.negated, self.closure(self.nexts[node][1], behind))])
                if made is not None:
                    pending.append((self.nexts[node][0], promises | made))
        result = frozenset(thread for thread in seen if thread[0] == _END or self.reads[thread[0]])
        self.closures[start, behind] = result
        return result

    def move(self, thread: Thread, number: int, behind: Behind) -> Threads:
        """Where a thread that can read class `number` goes."""
        node, promises = thread
        if not promises:
            return self.closure(self.nexts[node][0], behind)
        key = (thread, number, behind)
        if key not in self.moves:
            self.spend(sum(5 + len(threads) for _, threads in promises))
            kept = _undecided(
                [(negated, self.move_all(inner, number, behind)) for negated, inner in promises]
            )
            targets = self.closure(self.nexts[node][0], behind)
            self.spend(len(targets))
            self.moves[key] = frozenset(() if kept is None else ((n, made | kept) for n, made in targets))
        return self.moves[key]

    def move_all(self, threads: Threads, number: int, behind: Behind) -> Threads:
        return self.joined([self.move(t, number, behind) for t in threads if number in self.reads[t[0]]])

    def joined(self, parts: list[Threads]) -> Threads:
        """The union, less the threads that another one makes needless."""
        threads = parts[0] if len(parts) == 1 else frozenset().union(*parts)
        self.spend(1 + sum(map(len, parts)) // 4)
        if _SETTLED in threads:
            return frozenset({_SETTLED})
        if len(parts) == 1 or not self.copies:
            return threads
        # At one place in a counted repeat, the thread with the most repeats left can do what the rest can.
        best: dict[object, tuple[int, Thread]] = {}
        for thread in threads:
            place, remaining = self.copies.get(thread[0], (thread[0], 0))
            if best.setdefault((place, thread[1]), (remaining, thread))[0] < remaining:
                best[place, thread[1]] = (remaining, thread)
        self.spend(len(threads))
        return frozenset(thread for _, thread in best.values())

    def behind(self, positions: tuple[int, ...]) -> Behind:
        return tuple(at in tracker.accepting for tracker, at in zip(self.trackers, positions, strict=True))

    def follow(self, state: State) -> list[State | None]:
        threads, positions = state
        readers: dict[int, list[Thread]] = {}
        for thread in threads:
            self.spend(1 + len(self.reads[thread[0]]) // 8)
            for number in self.reads[thread[0]]:
                readers.setdefault(number, []).append(thread)
        row: list[State | None] = [None] * len(self.classes)
        after, behind = positions, ()
        for number, able in readers.items():
            if positions:
                code = self.classes[number][0][0]
                after = tuple(each.step(at, code) for each, at in zip(self.trackers, positions, strict=True))
                behind = self.behind(after)  # type: ignore[assignment]
            if targets := self.joined([self.move(thread, number, behind) for thread in able]):
                row[number] = (targets, after)
        return row


def _undecided(promises: list[tuple[bool, Threads]]) -> Promises | None:
    """The promises that are still open, or None if one is broken."""
    kept = []
    for negated, threads in promises:
        if threads and _SETTLED not in threads:
            kept.append((negated, threads))
        elif bool(threads) == negated:
            return None
    return frozenset(kept)


def _accepts(threads: Threads) -> bool:
    return any(
        node <= _ANY_END and all(_accepts(inner) != negated for negated, inner in promises)
        for node, promises in threads
    )
