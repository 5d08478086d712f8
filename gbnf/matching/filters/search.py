"""Searches byte by byte for a text that completes a region and passes its filter."""

from __future__ import annotations

import heapq
import itertools
import string
from collections.abc import Callable
from typing import TypeAlias

from gbnf import limits
from gbnf.matching.expressions import utf8
from gbnf.matching.expressions.core import Expr, advance
from gbnf.matching.expressions.endings import distance, plainest
from gbnf.matching.filters.interface import Filtered, plan
from gbnf.support.threads import check_cancelled

PLAIN_BYTES = sum(1 << byte for byte in (string.ascii_lowercase + string.digits).encode())

_LONG_DETOUR = 64  # Bytes by which the filters inside the region lengthen its ending.

_Trail: TypeAlias = "tuple[_Trail, int] | None"


def search(start: Filtered, is_goal: Callable[[Expr], bool], seed: int) -> tuple[bytes, Expr] | None:
    """A short text that leads to a goal, and the state after it.

    It always takes the step that would leave the least to write without the filter. Among equals it goes
    deeper, with bytes that vary, since that soonest leads away from what the filter has seen.
    """
    queue: list[tuple[tuple[int, int, int], int, Expr, int, _Trail]] = []
    order = itertools.count()
    seen: set[Expr] = {start}

    def expand(state: Expr, depth: int, trail: _Trail) -> None:
        if isinstance(state, Filtered) and (inner := plan(state.item)) is not None:
            detours = max(distance(inner) - distance(state.item), 0) // _LONG_DETOUR
            for bits, target in state.moves():
                if bits := bits & state.first:
                    heapq.heappush(
                        queue, ((detours, distance(target), -depth), next(order), state, bits, trail)
                    )

    expand(start, 0, None)
    for turn in range(limits.DISTINCT_SEARCH_STEPS + 100 * distance(start)):
        if not queue:
            break
        check_cancelled()
        rank, _, state, bits, trail = heapq.heappop(queue)
        plain = utf8.members(bits & PLAIN_BYTES)
        byte = plain[hash((seed, turn)) // 7 % len(plain)] if plain else plainest(bits)
        if others := bits & ~(1 << byte):
            heapq.heappush(queue, (rank, next(order), state, others, trail))
        if (following := advance(state, bytes([byte]))) is not None and following not in seen:
            if is_goal(following):
                return _text_of((trail, byte)), following
            seen.add(following)
            expand(following, 1 - rank[2], (trail, byte))
    return None


def _text_of(trail: _Trail) -> bytes:
    text = bytearray()
    while trail is not None:
        trail, byte = trail
        text.append(byte)
    return bytes(text[::-1])
