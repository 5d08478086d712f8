"""Writes regular expressions and automata as nodes of the syntax tree."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeAlias, TypeVar

from gbnf import limits
from gbnf.regular import charsets
from gbnf.regular.dfa import TooLarge
from gbnf.regular.expression import Concat, Either, Expression, OneOf, Times, children
from gbnf.support.threads import check_cancelled
from gbnf.syntax.analysis import NEVER, distances
from gbnf.syntax.builder import either, is_nothing, joined, repeated
from gbnf.syntax.tree import EMPTY, Automaton, Chars, Literal, Node, Ranges

S = TypeVar("S", bound=Hashable)

Spelling: TypeAlias = Callable[[Ranges], Node]
Run: TypeAlias = tuple[Ranges, int, int | None]


def plain(ranges: Ranges) -> Node:
    """Spells each character as itself."""
    if charsets.size(ranges) == 1:
        return Literal(chr(ranges[0][0]))
    if ranges[-1][1] == 0x10FFFF and (outside := charsets.complement(ranges)):
        return Chars(outside, negated=True)
    return Chars(ranges)


def automaton_node(
    name: str,
    start: S,
    follow: Callable[[S], Iterable[tuple[Node, S]]],
    accepts: Callable[[S], bool],
    most: int = NEVER,
) -> Node | None:
    """The automaton of the states on a way from `start` to acceptance, or None if there is no way.

    `follow` gives a state's labels, each with the next state. Raises TooLarge past `most` states.
    """
    states, numbers, rows = [start], {start: 0}, []
    for state in states:  # The list grows meanwhile.
        check_cancelled()
        if len(states) > most:
            raise TooLarge
        row = []
        for label, target in follow(state):
            if (number := numbers.setdefault(target, len(states))) == len(states):
                states.append(target)
            row.append((label, number))
        rows.append(row)
    accepting = [number for number, state in enumerate(states) if accepts(state)]
    if not accepting:
        return None
    left = distances([[(1, target) for _, target in row] for row in rows], accepting)
    live = {old: new for new, old in enumerate(old for old in range(len(rows)) if left[old] < NEVER)}
    edges = tuple(tuple((label, live[to]) for label, to in rows[old] if to in live) for old in live)
    return Automaton(name, edges, frozenset(live[old] for old in accepting)) if edges[0] else EMPTY


def runs_node(expression: Expression, spell: Spelling, low: int = 0, high: int | None = None) -> Node | None:
    """The node for a row of repeated classes, cut to a length; None if it is no unambiguous row."""
    runs = _runs(expression)
    if runs is None:
        return None
    least = sum(run[1] for run in runs)
    most = None if any(run[2] is None for run in runs) else sum(run[2] or 0 for run in runs)
    if least < low or (high is not None and (most is None or most > high)):
        elastic = [index for index, run in enumerate(runs) if run[1] != run[2]]
        if len(elastic) != 1:
            return None
        ranges, own_low, own_high = runs[elastic[0]]
        fixed = least - own_low
        own_low = max(own_low, low - fixed)
        if high is not None:
            own_high = high - fixed if own_high is None else min(own_high, high - fixed)
        if own_high is not None and own_low > own_high:
            return None
        runs[elastic[0]] = (ranges, own_low, own_high)
    return joined(*(repeated(spell(ranges), *counts) for ranges, *counts in runs))  # type: ignore[arg-type]


def _runs(expression: Expression) -> list[Run] | None:
    runs: list[Run] = []
    open_ended: Ranges = ()
    for item in expression.items if isinstance(expression, Concat) else (expression,):
        unit, low, high = (item.item, item.low, item.high) if isinstance(item, Times) else (item, 1, 1)
        if not isinstance(unit, OneOf) or charsets.intersection(open_ended, unit.ranges):
            return None
        if low:
            open_ended = ()
        if low != high:
            open_ended = charsets.merged(open_ended + unit.ranges)
        runs.append((unit.ranges, low, high))
    return runs


def expression_node(expression: Expression, spell: Spelling) -> Node:
    """A node of the same shape as an expression without look-arounds. It may be ambiguous."""
    budget = limits.AUTOMATON_STEPS

    def write(part: Expression, *, filled: bool = False) -> Node:
        """With `filled`, the node leaves out the empty text."""
        nonlocal budget
        check_cancelled()
        budget -= 5
        if budget < 0:
            raise TooLarge
        filled = filled and _nullable(part)
        if isinstance(part, OneOf):
            return spell(part.ranges)
        if isinstance(part, Either):
            return either(*[write(option, filled=filled) for option in part.options])
        if isinstance(part, Concat):
            items = [write(item) for item in part.items]
            if not filled:
                return joined(*items)
            budget -= len(items) ** 2
            heads = [write(item, filled=True) for item in part.items]
            return either(
                *[joined(head, *items[i + 1 :]) for i, head in enumerate(heads) if not is_nothing(head)]
            )
        assert isinstance(part, Times)
        return repeated(
            write(part.item, filled=True), int(filled) if _nullable(part) else part.low, part.high
        )

    return write(expression)


def _nullable(expression: Expression) -> bool:
    if isinstance(expression, Either):
        return any(map(_nullable, expression.options))
    if isinstance(expression, Times) and expression.low == 0:
        return True
    return not isinstance(expression, OneOf) and all(map(_nullable, children(expression)))
