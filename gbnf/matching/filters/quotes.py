"""Matches a grammar whose quotes must be spans of a source.

The grammar is compiled with a mark on each side of every quote: bytes that UTF-8 never has. A reading is a
state of that program and, between two marks, a place in the source. No expression ever holds the source,
so nothing of it stays in the caches that all grammars share.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from gbnf.errors import GenerationError
from gbnf.matching.expressions.compiler import ESCAPED_QUOTE, QUOTE_END, RAW_QUOTE, Program
from gbnf.matching.expressions.core import Expr, Terminal, advance
from gbnf.matching.expressions.endings import Ending, shortest_ending
from gbnf.matching.filters.source import Place, Source
from gbnf.matching.filters.span_search import SpanSearch
from gbnf.matching.terminals import openings

_QUOTE_START = re.compile(b"[%b%b]" % (ESCAPED_QUOTE, RAW_QUOTE))


class Reading(NamedTuple):
    state: Expr
    place: Place | None = None
    escaped: bool = True


# Each way to read the text so far, with the byte offsets at which its quotes start.
Readings: TypeAlias = dict[Reading, tuple[int, ...]]


class QuoteReader:
    """Every quote of the program must have some span that fits it; `can_finish` tells of a lone quote."""

    def __init__(self, program: Program, source: Source) -> None:
        self._source = source
        self._run = program.pool.caches.run
        self._search = SpanSearch()
        self._completions: dict[Reading, bytes | None] = {}
        self._endings: dict[Reading, Ending] = {}
        self.start = self.across_marks({Reading(program.start): ()}, 0)

    def after(self, readings: Readings, data: bytes, offset: int) -> Readings:
        """`offset` is where the data starts in the whole text."""
        for end, byte in enumerate(data, offset + 1):
            moved: Readings = {}
            for (state, place, escaped), starts in readings.items():
                following = self._search.successor(state, byte)
                if following is not None and (place is None or (place := place.after(byte))):
                    moved[Reading(following, place, escaped)] = starts
            if not (readings := self.across_marks(moved, end)):
                break
        return readings

    def across_marks(self, readings: Readings, offset: int) -> Readings:
        """The readings, and those that open or close a quote here."""
        crossed = readings.copy()
        for (state, place, _), starts in readings.items():
            if place is None:
                for mark in (ESCAPED_QUOTE, RAW_QUOTE):
                    if (inside := self._search.successor(state, mark[0])) is not None:
                        crossed[self._opened(inside, mark)] = (*starts, offset)
            elif place.is_span and (outside := self._search.successor(state, QUOTE_END[0])) is not None:
                crossed[Reading(outside)] = starts
        return crossed

    def can_go_on(self, readings: Iterable[Reading]) -> bool:
        return any(reading.place is None or self.can_finish(reading) for reading in readings)

    def can_finish(self, reading: Reading) -> bool:
        """Whether the open quote can become a span that its length and pattern allow."""
        return self._completion(reading) is not None

    def ending(self, readings: Readings) -> Ending:
        """A short way to complete the text."""
        for reading in readings.keys() - self._endings.keys():
            if self.can_go_on([reading]):
                self._endings[reading] = self._find_ending(reading)
        return min((self._endings[each] for each in readings if each in self._endings), key=size_of)

    def _find_ending(self, reading: Reading) -> Ending:
        """The grammar's own ending up to the next quote, then a span, and so on."""
        ending: Ending = []
        while True:
            state = reading.state
            if reading.place is not None:
                if (rest := self._completion(reading)) is None:
                    raise GenerationError("no span of the source fits a quote that the output needs")
                ending.append(rest)
                state = self._past(state, rest + QUOTE_END)
            for part in self._run(shortest_ending, state):
                if isinstance(part, bytes) and (mark := _QUOTE_START.search(part)):
                    ending.append(part[: mark.start()])
                    reading = self._opened(self._past(state, part[: mark.end()]), mark[0])
                    break
                ending.append(part)
                state = self._past(state, part)
            else:
                return ending

    def _completion(self, reading: Reading) -> bytes | None:
        if reading not in self._completions:
            assert reading.place is not None
            self._completions[reading] = self._search.rest(reading.state, reading.place)
        return self._completions[reading]

    def _opened(self, state: Expr, mark: bytes) -> Reading:
        escaped = mark == ESCAPED_QUOTE
        return Reading(state, self._source.start(escaped=escaped), escaped)

    def _past(self, state: Expr, part: bytes | Terminal) -> Expr:
        if isinstance(part, Terminal):
            return self._run(openings, state)[part]
        following = self._run(advance, state, part) if part else state
        assert following is not None
        return following


def size_of(ending: Ending) -> int:
    return sum(len(part) if isinstance(part, bytes) else 1 for part in ending)
