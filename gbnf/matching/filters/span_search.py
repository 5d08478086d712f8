"""Finds a way for an open quote to go on in the source until its length and pattern let it close."""

from __future__ import annotations

from itertools import count

import numpy as np

from gbnf.matching.expressions.compiler import QUOTE_END
from gbnf.matching.expressions.core import Expr, advance
from gbnf.matching.filters.source import Place

_UNKNOWN, _DEAD = -2, -1
# Most quotes can close at the end of their word, which one short walk shows.
_SHORT_WALK = 16


class SpanSearch:
    """Numbers the states that it meets, so that many places can step through one table together."""

    def __init__(self) -> None:
        self._states: list[Expr] = []
        self._numbers: dict[Expr, int] = {}
        self._table = np.full((16, 256), _UNKNOWN, np.int32)
        self._successors: dict[tuple[Expr, int], Expr | None] = {}

    def successor(self, state: Expr, byte: int) -> Expr | None:
        if not state.first >> byte & 1:
            return None
        if (state, byte) not in self._successors:
            self._successors[state, byte] = state.pool.caches.run(advance, state, bytes([byte]))
        return self._successors[state, byte]

    def rest(self, state: Expr, place: Place) -> bytes | None:
        """Few bytes after which the quote may close, or None if there are none."""
        if len(place.ends) == 1:
            return self._walk_alone(state, place, len(place.data))
        short = self._walk_alone(state, place, _SHORT_WALK) if len(place.ends) else None
        return self._walk_together(state, place) if short is None else short

    def _walk_alone(self, state: Expr, place: Place, most: int) -> bytes | None:
        start = int(place.ends[0])
        for end in range(start, min(start + most, len(place.data))):
            if state.first >> QUOTE_END[0] & 1 and place.is_edge[end] and (place.length or end > start):
                return place.data[start:end]
            if (following := self.successor(state, place.data[end])) is None:
                return None
            state = following
        return None

    def _walk_together(self, state: Expr, place: Place) -> bytes | None:
        data, ends = np.frombuffer(place.data, np.uint8), place.ends
        states = np.full(len(ends), self._number(state))
        last_seen = np.full(len(data), _DEAD)
        for length in count():
            closes = (self._step(states, np.full_like(states, QUOTE_END[0])) != _DEAD) & place.is_edge[ends]
            if (place.length or length) and closes.any():
                end = ends[closes.argmax()]
                return place.data[end - length : end]
            # A walk that another has made before it, from the same state, can find nothing new.
            is_new = last_seen[ends] != states
            last_seen[ends] = states
            states = self._step(states, data[ends])
            goes_on = is_new & (states != _DEAD) & (ends + 1 < len(data))
            if not goes_on.any():
                break
            ends, states = ends[goes_on] + 1, states[goes_on]
        return None

    def _step(self, states: np.ndarray, data: np.ndarray) -> np.ndarray:
        for key in np.unique((states * 256 + data)[self._table[states, data] == _UNKNOWN]).tolist():
            number, byte = divmod(key, 256)
            following = self.successor(self._states[number], byte)
            target = _DEAD if following is None else self._number(following)
            self._table[number, byte] = target
        return np.asarray(self._table[states, data])

    def _number(self, state: Expr) -> int:
        if state not in self._numbers:
            self._numbers[state] = len(self._states)
            self._states.append(state)
            if len(self._states) > len(self._table):
                self._table = np.concatenate([self._table, np.full_like(self._table, _UNKNOWN)])
        return self._numbers[state]
