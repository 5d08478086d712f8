"""Writes an automaton, cut to a range of lengths, as a node of the syntax tree."""

import math
from contextlib import suppress
from functools import cache, lru_cache
from itertools import product

from gbnf import limits
from gbnf.regular.dfa import DEAD, Dfa, TooLarge, crawl
from gbnf.regular.nodes import Spelling, repeated
from gbnf.support.threads import check_cancelled
from gbnf.syntax.tree import EMPTY, Automaton, Node, Ranges

_EARLY = 64
_MANY_STATES = 4_000


def dfa_node(
    name: str, dfa: Dfa, spell: Spelling, low: int = 0, high: int | None = None, *, early: Ranges = ()
) -> Node | None:
    """The node for the matches of `low` to `high` characters, or None if there is none.

    Where the length must be counted, the characters of `early` are offered only near the start. They
    open a rare part with many states, such as the IPv6 address in a URI. The short form has no such need.
    """
    if not dfa:
        return None
    is_short = low <= dfa.shortest[0]
    if is_short and high is None:
        return _at_least(name, dfa, spell, 0)
    node = _expanded(name, dfa, spell, low, high, early)
    if isinstance(node, Automaton) and (is_short or len(dfa.rows) * low <= _MANY_STATES):
        uncapped = _at_least(name, dfa, spell, 0 if is_short else low)
        assert isinstance(uncapped, Automaton)
        node.counted = (uncapped, high)
    return node


@lru_cache(maxsize=256)
def _at_least(name: str, dfa: Dfa, spell: Spelling, low: int) -> Node | None:
    """Pairs each state with the length so far, up to `low`. All upper bounds share it, and its masks."""
    spell, size = cache(spell), len(dfa.rows)
    edges = [
        [(spell(ranges), min(length + 1, low) * size + target) for ranges, target in row]
        for length, row in product(range(low + 1), dfa.edges)
    ]
    return _trimmed(name, edges, {low * size + state for state in dfa.accepting})


def _expanded(
    name: str, dfa: Dfa, spell: Spelling, low: int, high: int | None, early: Ranges = ()
) -> Node | None:
    if not dfa:
        return None
    spell = cache(spell)
    longest = dfa.longest[0]
    if longest is not None and longest < low:
        return None
    if high is not None and longest is not None and longest <= high:
        high = None
    if high is None and low <= dfa.shortest[0]:
        edges = tuple(tuple((spell(ranges), target) for ranges, target in row) for row in dfa.edges)
        return Automaton(name, edges, dfa.accepting) if edges[0] else EMPTY
    size, length = len(dfa.rows), low if high is None else high
    block = math.isqrt(length)
    if size * length > _MANY_STATES and size**3 * block < min(size * length // 4, limits.COUNTED_STATES):
        with suppress(TooLarge):
            return _counted(name, dfa, spell, low, high, early, most=_MANY_STATES // 4)
        return _in_blocks(name, dfa, spell, low, high, block)
    return _counted(name, dfa, spell, low, high, early, most=limits.COUNTED_STATES)


def _in_blocks(name: str, dfa: Dfa, spell: Spelling, low: int, high: int | None, block: int) -> Node | None:
    """Counts whole blocks of characters, and then the rest, so the size grows with the root of the length.

    A reader has to guess the state in which each block ends, but there are few to choose from.
    """

    @cache
    def paths(start: int, ends: frozenset[int], least: int, most: int | None) -> Node | None:
        def follow(state: int) -> list[int | None]:
            return [None if target == DEAD else target for target in dfa.rows[state]]

        return _expanded(name, crawl(dfa.classes, start, follow, ends.__contains__), spell, least, most)

    size = len(dfa.rows)
    last = -(-low // block) if high is None else high // block
    final = (last + 1) * size
    edges: list[list[tuple[Node, int]]] = []
    accepting = {final}
    for count, state in product(range(last + 1), range(size)):
        length = count * block
        if state in dfa.accepting and length >= low:
            accepting.add(len(edges))
        row = []
        most = block - 1 if count < last else None if high is None else high - length
        least = max(1, low - length)
        if (most is None or least <= most) and (rest := paths(state, dfa.accepting, least, most)):
            row.append((rest, final))
        for end in range(size) if count < last else ():
            if whole := paths(state, frozenset({end}), block, block):
                row.append((whole, (count + 1) * size + end))
        edges.append(row)
    return _trimmed(name, [*edges, []], accepting)


def _counted(
    name: str, dfa: Dfa, spell: Spelling, low: int, high: int | None, early: Ranges, *, most: int
) -> Node | None:
    """Pairs each state with the length so far, up to where one `Repeat` can count the rest."""
    labelled = [[(spell(ranges), target) for ranges, target in row] for row in dfa.edges]
    late = [[(spell(ranges), to) for ranges, to in row if ranges != early] for row in dfa.edges]
    shortest, longest = dfa.shortest, dfa.longest
    final = (-1, 0)
    states = [(0, 0)]
    numbers = {(0, 0): 0}
    edges: list[list[tuple[Node, int]]] = []
    accepting = set()

    def number(state: tuple[int, int]) -> int:
        if state not in numbers:
            numbers[state] = len(states)
            states.append(state)
        return numbers[state]

    for state, length in states:
        check_cancelled()
        if len(states) > most:
            raise TooLarge
        if state < 0 or (state in dfa.accepting and (length < 0 or length >= low)):
            accepting.add(len(edges))
        row: list[tuple[Node, int]] = []
        edges.append(row)
        if state < 0:
            continue
        if length < 0:  # The bounds no longer matter.
            row += [(label, number((target, -1))) for label, target in labelled[state]]
        elif state in dfa.accepting and [target for _, target in labelled[state]] == [state]:
            if length != high:
                room = None if high is None else high - length
                row.append((repeated(labelled[state][0][0], max(1, low - length), room), number(final)))
        else:
            for label, target in (labelled if length < _EARLY else late)[state]:
                least, reach = length + 1 + shortest[target], longest[target]
                if high is None or least <= high:
                    free = least >= low and (high is None or (reach is not None and length + reach < high))
                    row.append((label, number((target, -1 if free else length + 1))))
    if high is not None and shortest[0] > high:
        return None
    return _trimmed(name, edges, accepting)


def _trimmed(name: str, edges: list[list[tuple[Node, int]]], accepting: set[int]) -> Node | None:
    sources: list[list[int]] = [[] for _ in edges]
    for state, row in enumerate(edges):
        for _, target in row:
            sources[target].append(state)
    live = set(accepting)
    pending = list(live)
    while pending:
        found = set(sources[pending.pop()]) - live
        live |= found
        pending += found
    if 0 not in live:
        return None
    order, number = [0], {0: 0}
    for state in order:
        for _, target in edges[state]:
            if target in live and target not in number:
                number[target] = len(order)
                order.append(target)
    rows = tuple(tuple((label, number[to]) for label, to in edges[state] if to in live) for state in number)
    return Automaton(name, rows, frozenset(number[s] for s in accepting if s in number)) if rows[0] else EMPTY
