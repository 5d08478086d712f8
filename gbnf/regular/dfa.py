"""Deterministic automata over characters. One `crawl` is behind every operation."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from gbnf import limits
from gbnf.regular import charsets
from gbnf.support.threads import cached_property, check_cancelled
from gbnf.syntax.analysis import NEVER, components, distances
from gbnf.syntax.tree import Ranges

S = TypeVar("S", bound=Hashable)

DEAD = -1


class TooLarge(Exception):
    """An automaton would pass the limits."""


@dataclass(frozen=True, eq=False)
class Dfa:
    """A minimal automaton that starts in state 0, and has no state at all if it matches nothing.

    `classes` cover all characters, and `rows[state][class]` is the next state or DEAD.
    """

    classes: tuple[Ranges, ...]
    rows: tuple[tuple[int, ...], ...]
    accepting: frozenset[int]

    def __bool__(self) -> bool:
        return bool(self.rows)

    def class_of(self, code: int) -> int:
        starts, numbers = self._index
        return numbers[bisect_right(starts, code) - 1]

    def step(self, state: int, code: int) -> int:
        return DEAD if state == DEAD or not self.rows else self.rows[state][self.class_of(code)]

    def matches(self, text: str) -> bool:
        state = 0
        for character in text:
            if (state := self.step(state, ord(character))) == DEAD:
                break
        return state in self.accepting

    @cached_property
    def _index(self) -> tuple[list[int], list[int]]:
        pairs = sorted((low, number) for number, ranges in enumerate(self.classes) for low, _ in ranges)
        return [low for low, _ in pairs], [number for _, number in pairs]

    @cached_property
    def edges(self) -> list[tuple[tuple[Ranges, int], ...]]:
        """For each state, the characters that lead to each next state."""
        union = cache(lambda numbers: charsets.merged(r for n in numbers for r in self.classes[n]))
        result = []
        for row in self.rows:
            by_target: dict[int, tuple[int, ...]] = {}
            for number, target in enumerate(row):
                if target != DEAD:
                    by_target[target] = (*by_target.get(target, ()), number)
            result.append(tuple([(union(numbers), target) for target, numbers in by_target.items()]))
        return result

    @cached_property
    def shortest(self) -> list[int]:
        """For each state, the fewest characters to an accepting state."""
        return _distances(self.rows, self.accepting)

    @cached_property
    def longest(self) -> list[int | None]:
        """For each state, the most characters to an accepting state, or None if there is no bound."""
        result: list[int | None] = [None] * len(self.rows)
        targets = {state: [target for _, target in edges] for state, edges in enumerate(self.edges)}
        for state, *_ in components(targets):  # In a cycle, some target has no length yet.
            lengths = [length for target in targets[state] if (length := result[target]) is not None]
            if len(lengths) == len(targets[state]):
                result[state] = max(lengths, default=-1) + 1
        return result


def crawl(
    classes: tuple[Ranges, ...],
    start: S,
    follow: Callable[[S], Iterable[S | None]],
    accepts: Callable[[S], bool],
) -> Dfa:
    """The automaton of the states reachable from `start`; `follow` gives one for each class."""
    most = min(limits.AUTOMATON_STATES, limits.AUTOMATON_STEPS // len(classes))
    states = [start]
    numbers: dict[S, int] = {start: 0}
    rows = []
    for state in states:
        row = []
        for target in follow(state):
            row.append(DEAD if target is None else numbers.setdefault(target, len(states)))
            if target is not None and row[-1] == len(states):
                states.append(target)
        rows.append(row)
        check_cancelled()
        if len(states) > most:
            raise TooLarge
    return _minimal(classes, rows, {number for number, state in enumerate(states) if accepts(state)})


def combine(automata: Sequence[Dfa], verdict: Callable[..., bool]) -> Dfa:
    """The texts for which `verdict` holds, given for each automaton whether it matches."""
    classes, _ = charsets.partition([ranges for dfa in automata for ranges in dfa.classes])
    columns = [[dfa.class_of(ranges[0][0]) for ranges in classes] for dfa in automata]
    stuck = [DEAD] * len(classes)

    def follow(states: tuple[int, ...]) -> Iterable[tuple[int, ...]]:
        rows = (
            stuck if state == DEAD else map(dfa.rows[state].__getitem__, column)
            for dfa, column, state in zip(automata, columns, states, strict=True)
        )
        return zip(*rows, strict=True)

    def accepts(states: tuple[int, ...]) -> bool:
        return verdict(*(state in dfa.accepting for dfa, state in zip(automata, states, strict=True)))

    return crawl(classes, tuple(0 if dfa else DEAD for dfa in automata), follow, accepts)


def of_words(words: Iterable[str]) -> Dfa:
    whole = set(words)
    following: dict[str, set[str]] = {}
    for word in whole:
        if len(word) > limits.AUTOMATON_STATES:
            raise TooLarge
        for end, character in enumerate(word):
            following.setdefault(word[:end], set()).add(character)
    used = sorted({character for word in whole for character in word})
    classes, _ = charsets.partition([charsets.of(character) for character in used])
    samples = [chr(ranges[0][0]) for ranges in classes]

    def follow(prefix: str) -> list[str | None]:
        allowed = following.get(prefix, ())
        return [prefix + sample if sample in allowed else None for sample in samples]

    return crawl(classes, "", follow, whole.__contains__)


def _distances(rows: Sequence[Sequence[int]], accepting: Iterable[int]) -> list[int]:
    return distances([[(1, target) for target in set(row) - {DEAD}] for row in rows], accepting)


def _minimal(classes: tuple[Ranges, ...], rows: list[list[int]], accepting: set[int]) -> Dfa:
    live = {state for state, distance in enumerate(_distances(rows, accepting)) if distance < NEVER}
    if 0 not in live:
        return Dfa((charsets.ANY,), (), frozenset())
    block_of = _equivalence(rows, live, accepting)
    first: dict[int, int] = {}
    for state in sorted(live):
        first.setdefault(block_of[state], state)
    number = {block: index for index, block in enumerate(first)}
    renamed = [number[block_of[state]] if state in live else DEAD for state in range(len(rows))] + [DEAD]
    table = [[renamed[target] for target in rows[state]] for state in first.values()]
    columns: dict[tuple[int, ...], Ranges] = {}
    for ranges, column in zip(classes, zip(*table, strict=True), strict=True):
        columns[column] = columns.get(column, ()) + ranges
    return Dfa(
        tuple(map(charsets.merged, columns.values())),
        tuple(zip(*columns, strict=True)),
        frozenset(renamed[state] for state in accepting),
    )


def _equivalence(rows: list[list[int]], live: set[int], accepting: set[int]) -> dict[int, int]:
    """Hopcroft's refinement, on all classes at once: a block number for each live state."""
    incoming: dict[int, list[tuple[int, int]]] = {state: [] for state in live}
    for state in live:
        masks: dict[int, int] = {}
        for number, target in enumerate(rows[state]):
            if target in live:
                masks[target] = masks.get(target, 0) | 1 << number
        for target, mask in masks.items():
            incoming[target].append((state, mask))
    blocks = [block for block in (set(accepting), live - accepting) if block]
    block_of = {state: index for index, block in enumerate(blocks) for state in block}
    pending = set(range(len(blocks)))
    while pending:
        masks = {}
        for target in blocks[pending.pop()]:
            for state, mask in incoming[target]:
                masks[state] = masks.get(state, 0) | mask
        groups: dict[tuple[int, int], set[int]] = {}
        for state, mask in masks.items():
            groups.setdefault((block_of[state], mask), set()).add(state)
        for (index, _), group in groups.items():
            if len(group) < len(blocks[index]):
                blocks[index] -= group
                block_of.update(dict.fromkeys(group, len(blocks)))
                smaller_is_new = index in pending or len(group) <= len(blocks[index])
                pending.add(len(blocks) if smaller_is_new else index)
                blocks.append(group)
    return block_of
