"""The filter for a quote: its text must be a span of the source."""

from __future__ import annotations

from itertools import count, pairwise

import numpy as np
from numpy.typing import NDArray

from gbnf.matching.expressions.core import Expr
from gbnf.matching.expressions.endings import Deferred
from gbnf.matching.filters.interface import Filter, Filtered
from gbnf.matching.masks.transitions import DEAD, UNKNOWN, WIDTH, Transitions

BARRIER = b"\xff"  # No UTF-8 text has it, so no quote goes past it.
_SHORT_WALK = 16  # Bytes. Most quotes can close at the end of their word.
_FEW_WALKS = 32  # Plain Python follows so many faster than numpy.
_MILESTONE = 64  # Walks that pass a multiple of this offset in the same state end alike.


class Spans:
    """A source as quotes spell it, with a flag for each byte offset at which a span may end."""

    def __init__(self, data: bytes, is_edge: NDArray[np.bool_]) -> None:
        self.data = data + BARRIER
        self.symbols = np.frombuffer(self.data, np.uint8)
        self.is_edge = is_edge
        self._transitions = Transitions()
        self._ends: dict[tuple[int, int], int | None] = {}

    def rest(self, item: Expr, offsets: NDArray[np.intp]) -> slice | None:
        """A short part of the data that starts at one of the offsets, matches `item` and ends at an edge."""
        transitions = self._transitions
        states = np.full(len(offsets), transitions.row_of(item), np.int32)
        if len(offsets) > _FEW_WALKS and (end := self._walk(int(states[0]), int(offsets[0]), _SHORT_WALK)):
            return slice(int(offsets[0]), end)
        last_seen = np.full(len(self.data) if len(offsets) > _FEW_WALKS else 0, DEAD)
        for length in count(1):
            if len(offsets) <= _FEW_WALKS:
                break
            # A walk that another has made before it, from the same state, can find nothing new.
            is_new = last_seen[offsets] != states
            last_seen[offsets] = states
            states = transitions.targets(states, self.symbols[offsets])
            goes_on = is_new & (states != DEAD)
            offsets, states = offsets[goes_on] + 1, states[goes_on]
            closes = transitions.nullable[states // WIDTH] & self.is_edge[offsets]
            if closes.any():
                return slice((end := int(offsets[closes.argmax()])) - length, end)
        walks = zip(states.tolist(), offsets.tolist(), strict=True)
        found = [slice(at - length + 1, end) for state, at in walks if (end := self._walk(state, at, None))]
        return min(found, key=lambda part: part.stop - part.start, default=None)

    def _walk(self, state: int, start: int, most: int | None) -> int | None:
        """The first edge after `start` at which the state has matched."""
        transitions, passed, end = self._transitions, [], None
        for offset, byte in enumerate(memoryview(self.data)[start:][:most], start + 1):
            if transitions.table.item(state) == UNKNOWN:
                transitions.fill(state)
            if (state := transitions.table.item(state + byte)) == DEAD:
                break
            if self.is_edge[offset] and transitions.nullable[state // WIDTH]:
                end = offset
                break
            if offset % _MILESTONE == 0 and most is None:
                if (state, offset) in self._ends:
                    end = self._ends[state, offset]
                    break
                passed.append((state, offset))
        self._ends.update(dict.fromkeys(passed, end))
        return end


class Place(Filter):
    """The offsets in the source at which the first `length` bytes of a quote end: a node of a lazy trie."""

    def __init__(self, spans: Spans, offsets: NDArray[np.intp], length: int = 0) -> None:
        self.spans = spans
        self.offsets = offsets
        self.length = length
        self.first = sum([1 << byte for byte in set(spans.symbols[offsets].tobytes())])
        self.can_finish = length > 0 and bool(spans.is_edge[offsets].any())
        self._children: dict[int, Place] = {}
        self._rests: dict[Expr, slice | None] = {}

    def step(self, data: bytes) -> Place | None:
        place = self
        for byte in data:
            if not place.first >> byte & 1:
                return None
            if byte not in place._children:
                offsets = place.offsets[self.spans.symbols[place.offsets] == byte] + 1
                place._children[byte] = Place(self.spans, offsets, place.length + 1)
            place = place._children[byte]
        return place

    def rest(self, item: Expr) -> slice | None:
        """Where the source has more text for the quote, which matches `item` and completes a span."""
        if item not in self._rests:
            self._rests[item] = self.spans.rest(item, self.offsets)
        return self._rests[item]

    def ending(self, region: Filtered) -> Expr | None:
        if (rest := self.rest(region.item)) is None:
            return None
        # In pieces that long endings have in common, so that each is spelled in tokens once.
        data, cuts = self.spans.data, [*range(rest.stop, rest.start, -1024), rest.start][::-1]
        return Deferred(region.pool, rest.stop - rest.start, lambda: [data[a:b] for a, b in pairwise(cuts)])

    def estimate(self, item: Expr) -> Expr:
        """A quote that has not begun counts as longer than null, so that an early ending makes up none."""
        return item if self.length or not item.first else item.pool.concat(item, item.pool.literal(b"..."))

    def following(self, most: int) -> bytes:
        """The bytes after the first occurrence."""
        return self.spans.data[self.offsets[0] : self.offsets[0] + most].partition(BARRIER)[0]
