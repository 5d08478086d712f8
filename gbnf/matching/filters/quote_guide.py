"""Narrows either engine's guide to the tokens that keep every quote a span of the source."""

from collections.abc import Iterator

import numpy as np

from gbnf.errors import GenerationError
from gbnf.matching.expressions.core import ALL_BYTES, Expr, advance
from gbnf.matching.filters.guide import FilterGuide
from gbnf.matching.filters.interface import Filtered, leading
from gbnf.matching.filters.quotes import Place
from gbnf.matching.interface import Guide, GuideWrapper
from gbnf.matching.masks.sets import Flags, handed_out
from gbnf.matching.masks.suffixes import END_OF_TOKEN, Indexes
from gbnf.matching.matcher import TextMatcher

_DRAFT_BYTES = 24
_MANY_TOKENS = 100
_MANY_BYTES = 20


class QuoteGuide(GuideWrapper):
    """`inner` takes any string for a quote. `matcher` runs the same grammar, compiled with the source."""

    def __init__(self, inner: Guide, matcher: TextMatcher) -> None:
        super().__init__(inner)
        self._first = FilterGuide(matcher)
        if self._first.plan(matcher.state) is None:
            raise GenerationError("the output needs more different quotes than the source has spans for")
        self._start_over()

    def _start_over(self) -> None:
        self._filtered = self._first  # Replaced and never moved, so that copies can share it.
        self._offset = 0
        self.quote_starts = (0,) if _places(self._first.inner.state) else ()

    def continuation(self) -> bytes:
        places = _places(self._filtered.inner.state)
        return next((place.following(_DRAFT_BYTES) for place in places if place.length), b"")

    def allows(self, token: int) -> bool:
        return self.inner.allows(token) and self._filtered.allows(token)

    def accept(self, token: int) -> bool:
        matcher, after = self._filtered.inner, self._filtered.copy()
        if not (after.accept(token) and self.inner.accept(token)):
            return False
        piece = matcher.table.pieces[token]
        for length in range(1, len(piece) + 1):
            state = matcher.run(advance, matcher.state, piece[:length])
            if state is not None and any(not place.length for place in _places(state)):
                self.quote_starts += (self._offset + length,)
        self._filtered = after
        self._offset += len(piece)
        return True

    def reset(self) -> None:
        self.inner.reset()
        self._start_over()

    def ending(self) -> list[int]:
        return self._filtered.ending()

    def ending_bound(self) -> int:
        return self._filtered.ending_bound()

    def mask(self, out: Flags | None = None) -> Flags:
        """Tokens that stay inside free text pass no quote. Each of the others that can be read is tried."""
        matcher, allowed = self._filtered.inner, self.inner.mask()
        flags = np.zeros_like(allowed)
        for part in leading(matcher.state) if np.count_nonzero(allowed) > _MANY_TOKENS else ():
            is_free = part.first.bit_count() > _MANY_BYTES or part.first > ALL_BYTES
            if is_free and part.pool is matcher.scanner.pool and not isinstance(part, Filtered):
                flags |= matcher.at(part).mask() & allowed
        doubtful, corpus = allowed & ~flags, matcher.scanner.corpus
        if matcher.state.first > ALL_BYTES:
            tokens = np.flatnonzero(doubtful).tolist()
        else:
            positions = corpus.whole_tokens.positions
            tokens = [token for token in matcher.table.end if doubtful[token]]
            tokens += _readable(matcher, positions[doubtful[corpus.token_at[positions]]])
        flags[[token for token in tokens if self._filtered.allows(token)]] = True
        return handed_out(flags, out)


def _places(state: Expr) -> list[Place]:
    """One for each quote that is open, or that may open at the next byte."""
    regions = (part for part in leading(state) if isinstance(part, Filtered))
    return [region.filter for region in regions if isinstance(region.filter, Place)]


def _readable(matcher: TextMatcher, positions: Indexes) -> Iterator[int]:
    """The tokens at these positions of the corpus that the matcher can read. A shared prefix is read once."""
    corpus, pending = matcher.scanner.corpus, [(matcher.state, positions)]
    while pending:
        state, positions = pending.pop()
        symbols = corpus.symbols[positions]
        for symbol in set(symbols.tolist()):
            if symbol == END_OF_TOKEN:
                yield from corpus.token_at[positions[symbols == symbol]].tolist()
            elif state.first >> symbol & 1 and (following := matcher.run(advance, state, bytes([symbol]))):
                pending.append((following, positions[symbols == symbol] + 1))
