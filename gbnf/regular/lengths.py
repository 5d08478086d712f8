"""Writes an automaton, cut to a range of lengths, as a node of the syntax tree."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import TypeAlias

from gbnf import limits
from gbnf.regular.dfa import DEAD, Dfa, TooLarge, crawl
from gbnf.regular.nodes import Spelling, automaton_node
from gbnf.syntax.analysis import NEVER
from gbnf.syntax.builder import repeated
from gbnf.syntax.tree import EMPTY, Automaton, Node, Ranges

_EARLY = 64
_MANY_STATES = 4_000

_Counted: TypeAlias = tuple[int, int]  # A state of the `Dfa`, and the characters read so far.
_FINAL: _Counted = (DEAD, 0)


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
    spell = cache(spell)

    def follow(pair: _Counted) -> list[tuple[Node, _Counted]]:
        return [(spell(ranges), (target, min(pair[1] + 1, low))) for ranges, target in dfa.edges[pair[0]]]

    return automaton_node(name, (0, 0), follow, lambda pair: pair[0] in dfa.accepting and pair[1] == low)


def _expanded(
    name: str, dfa: Dfa, spell: Spelling, low: int, high: int | None, early: Ranges = ()
) -> Node | None:
    if not dfa or ((longest := dfa.longest[0]) is not None and longest < low):
        return None
    spell = cache(spell)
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

    def follow(pair: _Counted) -> Iterator[tuple[Node, _Counted]]:
        state, length = pair
        if pair == _FINAL:
            return
        is_last = length >= low if high is None else length + block > high
        most = block - 1 if not is_last else None if high is None else high - length
        least = max(1, low - length)
        if (most is None or least <= most) and (rest := paths(state, dfa.accepting, least, most)):
            yield rest, _FINAL
        for end in () if is_last else range(len(dfa.rows)):
            if whole := paths(state, frozenset({end}), block, block):
                yield whole, (end, length + block)

    return automaton_node(name, (0, 0), follow, partial(_accepts, dfa, low))


def _counted(
    name: str, dfa: Dfa, spell: Spelling, low: int, high: int | None, early: Ranges, *, most: int
) -> Node | None:
    """Pairs each state with the length so far, up to where one `Repeat` can count the rest."""
    labelled = [[(spell(ranges), target) for ranges, target in row] for row in dfa.edges]
    late = [[(spell(ranges), to) for ranges, to in row if ranges != early] for row in dfa.edges]
    shortest, longest = dfa.shortest, dfa.longest

    def follow(pair: _Counted) -> Iterator[tuple[Node, _Counted]]:
        state, length = pair
        if pair == _FINAL:
            return
        if length == NEVER:  # The bounds no longer matter.
            yield from ((label, (target, NEVER)) for label, target in labelled[state])
        elif state in dfa.accepting and [target for _, target in labelled[state]] == [state]:
            if length != high:
                room = None if high is None else high - length
                yield repeated(labelled[state][0][0], max(1, low - length), room), _FINAL
        else:
            for label, target in (labelled if length < _EARLY else late)[state]:
                least, reach = length + 1 + shortest[target], longest[target]
                if high is None or least <= high:
                    free = least >= low and (high is None or (reach is not None and length + reach < high))
                    yield label, (target, NEVER if free else length + 1)

    return automaton_node(name, (0, 0), follow, partial(_accepts, dfa, low), most)


def _accepts(dfa: Dfa, low: int, pair: _Counted) -> bool:
    return pair == _FINAL or (pair[0] in dfa.accepting and pair[1] >= low)
