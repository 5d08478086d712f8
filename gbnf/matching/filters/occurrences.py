"""Chooses which occurrence is meant, for quotes whose text stands in the source more than once."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence

from gbnf.support.spans import Span

# How many occurrences on each side of the neighbouring quote are compared.
_NEAREST = 32
# How many characters before a span may hold its label, as in "Ship to: Paris".
_LABEL_REACH = 40
_WORD_OF_A_NAME = re.compile(r"[^\W\d_][^\W\d_A-Z]{2,}")
_RECORD = re.compile(r".*/\d+(?=/)")
_ATTACHED_BEFORE, _ATTACHED_AFTER = re.compile(r"\w[-/:.]?\Z"), re.compile(r"[-/:.]?\w")
_STOP, _PAUSE = re.compile(r"[.!?;]\s|[。！？；]|\n\s*\n"), re.compile(r"[,，、\n]")


def choose_occurrences(
    text: str, quotes: Sequence[tuple[str, str]], occurrences: Mapping[str, Sequence[Span]]
) -> list[Span | None]:
    """A span for each (pointer, value). Values that occur once are placed first, and guide the others."""
    placed = _Placed(text)
    chosen: list[Span | None] = [None] * len(quotes)
    for index, (pointer, value) in enumerate(quotes):
        if len(occurrences[value]) == 1:
            chosen[index] = placed.add(pointer, occurrences[value][0])
    previous = Span(0, 0)
    for index, (pointer, value) in enumerate(quotes):
        if len(occurrences[value]) > 1:
            chosen[index] = placed.add(pointer, placed.likeliest(pointer, occurrences[value], previous))
        previous = chosen[index] or previous
    return chosen


class _Placed:
    """The spans chosen so far. A record is an item of a list, whose fields tend to stand together."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._taken: set[Span] = set()
        self._covered = bytearray(len(text))
        self._records: dict[str, list[Span]] = defaultdict(list)
        self._stops = [match.start() for match in _STOP.finditer(text)]
        self._pauses = [match.start() for match in _PAUSE.finditer(text)]

    def add(self, pointer: str, span: Span) -> Span:
        self._taken.add(span)
        self._covered[span.start : span.end] = b"\1" * (span.end - span.start)
        if record := _RECORD.match(pointer):
            self._records[record[0]].append(span)
        return span

    def likeliest(self, pointer: str, spans: Sequence[Span], previous: Span) -> Span:
        record = _RECORD.match(pointer)
        siblings = self._records[record[0]][-_NEAREST:] if record else []
        words = [word.lower() for word in _WORD_OF_A_NAME.findall(pointer)]

        def unlikeliness(span: Span) -> tuple[int, ...]:
            """The first difference decides."""
            is_part, is_taken = self._is_part_of_more(span), span in self._taken
            before = self._text[max(0, span.start - _LABEL_REACH) : span.start]
            label = before.rpartition(self._text[span.start : span.end])[2].lower()
            labels = sum(word in label for word in words)
            if not siblings:
                distance = span.start - previous.start
                return is_part, is_taken, -labels, distance < 0, abs(distance)
            gaps = [(min(span.end, each.end), max(span.start, each.start)) for each in siblings]
            start, end = min(gaps, key=lambda gap: gap[1] - gap[0])
            stops, pauses = (
                bisect_left(at, end) - bisect_left(at, start) for at in (self._stops, self._pauses)
            )
            passes_a_quote = self._covered.find(1, start, end) >= 0
            return is_part, stops, is_taken, passes_a_quote, -labels, pauses, end - start

        middle = bisect_left(spans, siblings[-1] if siblings else previous)
        return min(spans[max(0, middle - _NEAREST) : middle + _NEAREST], key=unlikeliness)

    def _is_part_of_more(self, span: Span) -> bool:
        """Whether it lies in a longer quote, or in something like "A4" or "10:30"."""
        return bool(
            (span not in self._taken and self._covered.find(1, *span) >= 0)
            or _ATTACHED_BEFORE.search(self._text, max(0, span.start - 2), span.start)
            or _ATTACHED_AFTER.match(self._text, span.end)
        )
