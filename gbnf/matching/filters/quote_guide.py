"""Narrows either engine's guide to the tokens that keep every quote a span of the source."""

from __future__ import annotations

from bisect import bisect_left
from weakref import WeakKeyDictionary

import numpy as np

from gbnf.matching.filters.quotes import QuoteReader, Reading, Readings, size_of
from gbnf.matching.interface import Guide, GuideWrapper, OpenQuote
from gbnf.matching.masks.sets import Flags, handed_out
from gbnf.matching.matcher import TextMatcher
from gbnf.matching.tokens import TokenTable

_DRAFT_BYTES = 24

_sorted_tokens: WeakKeyDictionary[TokenTable, tuple[list[bytes], list[int]]] = WeakKeyDictionary()


class QuoteGuide(GuideWrapper):
    """`inner` takes a quote for any string. `marked` is a matcher of the program that `reader` runs."""

    def __init__(self, inner: Guide, marked: TextMatcher, reader: QuoteReader) -> None:
        self.inner = inner
        self._marked = marked
        self._table = marked.table
        self._reader = reader
        self._readings = reader.start
        self._offset = 0
        self._first_masks: dict[frozenset[Reading], Flags] = {}

    @property
    def open_quote(self) -> OpenQuote | None:
        quotes = (OpenQuote(at[-1], each.escaped) for each, at in self._readings.items() if each.place)
        return next(quotes, None)

    @property
    def quote_starts(self) -> tuple[int, ...]:
        whole = [at for each, at in self._readings.items() if each.state.nullable]
        return max(whole or self._readings.values(), key=len, default=())

    def continuation(self) -> bytes:
        """What follows the open quote in the source, once it has begun."""
        places = (reading.place for reading in self._readings)
        return next((place.following(_DRAFT_BYTES) for place in places if place and place.length), b"")

    @property
    def unfiltered(self) -> Guide:
        return self.inner

    def mask(self, out: Flags | None = None) -> Flags:
        allowed = self.inner.mask()
        if all(reading.place is None or reading.place.length for reading in self._readings):
            return handed_out(self._find_mask(allowed) & allowed, out)
        # A quote's first token may be any of the source, which makes this mask the slow one.
        if (key := frozenset(self._readings)) not in self._first_masks:
            self._first_masks[key] = self._find_mask(np.ones_like(allowed))
        return handed_out(self._first_masks[key] & allowed, out)

    def allows(self, token: int) -> bool:
        return self.inner.allows(token) and self._reader.can_go_on(self._after(token))

    def accept(self, token: int) -> bool:
        readings = self._after(token)
        if not (self._reader.can_go_on(readings) and self.inner.accept(token)):
            return False
        self._readings = readings
        self._offset += len(self._table.pieces[token])
        return True

    def reset(self) -> None:
        self.inner.reset()
        self._readings, self._offset = self._reader.start, 0

    def ending(self) -> list[int]:
        return self._marked.spell(self._reader.ending(self._readings))

    def ending_bound(self) -> int:
        return size_of(self._reader.ending(self._readings))

    def _after(self, token: int) -> Readings:
        """A token is read as text, and outside quotes also as a terminal or the end."""
        piece, table = self._table.pieces[token], self._table
        is_text = token not in table.control and token not in table.end
        readings = self._reader.after(self._readings, piece, self._offset) if is_text else {}
        whole = {
            Reading(state): starts
            for reading, starts in self._readings.items()
            if not reading.place and (state := self._marked.at(reading.state).successor(token)) is not None
        }
        return readings | self._reader.across_marks(whole, self._offset + len(piece))

    def _find_mask(self, candidates: Flags) -> Flags:
        """The engine knows the tokens that pass no mark. The others are found by a walk of the vocabulary."""
        flags = np.zeros(len(self._table), np.bool_)
        for reading in self._readings:
            if reading.place is None:
                flags |= self._marked.at(reading.state).mask()
        pieces, tokens = _in_order(self._table)
        # How many tokens before each are in doubt, so that a range without any is skipped.
        doubts = np.cumsum(np.append(False, (candidates & ~flags)[tokens]))
        pending = [(b"", self._readings, 0, len(pieces))]
        while pending:
            prefix, readings, low, high = pending.pop()
            while low < high and pieces[low] == prefix:
                flags[tokens[low]] |= bool(prefix) and self._reader.can_go_on(readings)
                low += 1
            while low < high:
                longer = pieces[low][: len(prefix) + 1]
                end = bisect_left(pieces, longer + b"\xff\xff", low + 1, high)
                if doubts[end] > doubts[low] and (following := self._reader.after(readings, longer[-1:], 0)):
                    pending.append((longer, following, low, end))
                low = end
        return flags


def _in_order(table: TokenTable) -> tuple[list[bytes], list[int]]:
    """The pieces that are text, sorted, and their tokens."""
    if table not in _sorted_tokens:
        tokens = sorted(set(range(len(table))) - table.control - table.end, key=table.pieces.__getitem__)
        _sorted_tokens[table] = [table.pieces[token] for token in tokens], tokens
    return _sorted_tokens[table]
