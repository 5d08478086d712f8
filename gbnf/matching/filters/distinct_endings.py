"""Endings that repeat no item or key. Each array or object is searched on its own."""

from __future__ import annotations

import heapq
import itertools
import string
from typing import TypeAlias

from gbnf import limits
from gbnf.matching.expressions import core as ex
from gbnf.matching.expressions import endings, utf8
from gbnf.matching.expressions.core import Expr, Pool
from gbnf.matching.expressions.endings import Ending
from gbnf.matching.terminals import openings

_Trail: TypeAlias = "tuple[_Trail, bytes | ex.Terminal] | None"

PLAIN_BYTES = sum(1 << byte for byte in (string.ascii_lowercase + string.digits).encode())

_CHUNK_BYTES = 24


def detour(state: Expr) -> int | None:
    """The bytes of the parts in which `ending(state)` is not the shortest one. None if it has no ending."""
    spine = []
    length: int | None = 0
    while not state.nullable and (length := state.pool.detours.get(state)) is None:
        if not isinstance(state, ex.Seq):
            found = state.pool.interned(_find_detour, state)
            length = None if found is None else sum(len(p) if isinstance(p, bytes) else 1 for p in found)
            break
        spine.append(state)
        state, length = state.tail, 0
    for sequence in reversed(spine):
        head = detour(sequence.head)
        if head is None or length is None:
            return None
        length = sequence.pool.detours[sequence] = head + length
    return length


def ending(state: Expr) -> Ending:
    """The state must have one."""
    parts: Ending = []
    pending = [state]
    while pending:
        if isinstance(expr := pending.pop(), ex.Seq):
            pending += (expr.tail, expr.head)
        elif not expr.nullable:
            found = expr.pool.interned(_find_detour, expr)
            parts += found or endings.shortest_ending(expr)
    return parts


def _find_detour(pool: Pool, state: Expr) -> Ending | None:
    """Nothing if the shortest ending repeats nothing, and else another ending, or None."""
    found = [] if _completes(state, endings.shortest_ending(state)) else _search(state)
    pool.tables.spend(8 * len(found or ()))
    return found


def _completes(state: Expr, ending: Ending) -> bool:
    for _, group in itertools.groupby(ending, type):
        run = list(group)
        data = b"".join(part for part in run if isinstance(part, bytes))
        following: Expr | None = state
        for start in range(0, len(data), _CHUNK_BYTES):
            following = following and ex.advance(following, data[start : start + _CHUNK_BYTES])
        for terminal in run:
            if following is not None and isinstance(terminal, ex.Terminal):
                following = openings(following).get(terminal)
        if following is None:
            return False
        state = following
    return state.nullable


def _any_of(bits: int, turn: int) -> int:
    if plain := utf8.members(bits & PLAIN_BYTES):
        return plain[(turn * 2654435761 >> 12) % len(plain)]
    return endings.plainest(bits)


def _search(start: Expr) -> Ending | None:
    """Best first: always take the step that would leave the least to write if repeats were allowed.

    Among equals it writes on, with bytes that vary, since that soonest leads away from the members so far.
    """
    queue: list[tuple[int, int, int, Expr, int | ex.Terminal, _Trail]] = []
    order = itertools.count()
    seen = {start}

    def expand(state: Expr, length: int, trail: _Trail) -> None:
        steps: list[tuple[int | ex.Terminal, Expr]] = [*state.moves(), *openings(state).items()]
        for step, target in steps:
            heapq.heappush(queue, (endings.distance(target), -length, next(order), state, step, trail))

    expand(start, 0, None)
    for turn in range(limits.DISTINCT_SEARCH_STEPS + 100 * endings.distance(start)):
        if not queue:
            break
        remaining, length, _, state, step, trail = heapq.heappop(queue)
        following: Expr | None
        longer: _Trail
        if isinstance(step, ex.Terminal):
            following, longer = openings(state)[step], (trail, step)
        else:
            byte = _any_of(step, turn)
            if others := step & ~(1 << byte):
                heapq.heappush(queue, (remaining, length, next(order), state, others, trail))
            following, longer = ex.advance(state, bytes([byte])), (trail, bytes([byte]))
        if following is not None and following not in seen:
            if following.nullable:
                return _unwind(longer)
            seen.add(following)
            expand(following, 1 - length, longer)
    return None


def _unwind(trail: _Trail) -> Ending:
    ending: Ending = []
    while trail is not None:
        trail, part = trail
        ending.append(part)
    return ending[::-1]
