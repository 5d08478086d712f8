"""Searches byte by byte for a text that completes a region and passes its filter."""

import heapq
import itertools
import string
from collections.abc import Callable

from gbnf import limits
from gbnf.matching.expressions import utf8
from gbnf.matching.expressions.core import Expr, advance
from gbnf.matching.expressions.endings import distance, plainest
from gbnf.matching.filters.interface import Filtered, plan
from gbnf.support.threads import check_cancelled

PLAIN_BYTES = sum(1 << byte for byte in (string.ascii_lowercase + string.digits).encode())

_LONG_DETOUR = 64  # Bytes by which the filters inside the region lengthen its ending.


def search(start: Filtered, is_goal: Callable[[Expr], bool], seed: int) -> tuple[bytes, Expr] | None:
    """A short text that leads to a goal, and the state after it.

    It always takes the step that would leave the least to write without the filter. Among equals it goes
    deeper, with bytes that vary, since that soonest leads away from what the filter has seen. After a
    refusal it changes the earliest byte, since the neighbours of a used value tend to be used too.
    """
    queue: list[tuple[tuple[int, int, int], int, Expr, int]] = []
    order = itertools.count()
    came_from: dict[Expr, tuple[Expr, int]] = {start: (start, 0)}  # The state before, and the byte between.

    def expand(state: Expr, depth: int) -> None:
        if isinstance(state, Filtered) and (inner := plan(state.item)) is not None:
            detours = max(distance(inner) - distance(state.item), 0) // _LONG_DETOUR
            for bits, target in state.moves():
                if bits := bits & state.first:
                    heapq.heappush(queue, ((detours, distance(target), -depth), next(order), state, bits))

    expand(start, 0)
    for turn in range(limits.DISTINCT_SEARCH_STEPS + 100 * distance(start)):
        if not queue:
            break
        check_cancelled()
        (detours, left, tie), _, state, bits = heapq.heappop(queue)
        plain = utf8.members(bits & PLAIN_BYTES)
        byte = plain[hash((seed, turn)) // 7 % len(plain)] if plain else plainest(bits)
        if others := bits & ~(1 << byte):
            heapq.heappush(queue, ((detours, left, abs(tie)), next(order), state, others))
        if (following := advance(state, bytes([byte]))) is not None and following not in came_from:
            came_from[following] = (state, byte)
            if is_goal(following):
                text, state = bytearray(), following
                while state is not start:
                    state, byte = came_from[state]
                    text.append(byte)
                return bytes(reversed(text)), following
            expand(following, abs(tie) + 1)
    return None
