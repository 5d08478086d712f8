"""Chooses which occurrence is meant, for quotes whose text stands in the source more than once."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence

from gbnf.support.spans import Span

# How many occurrences, or fields of a record, are looked at on each side.
_NEAREST = 32
# How many characters before a span may hold its label, as in "Ship to: Paris".
_LABEL_REACH = 40
_WORD_OF_A_NAME = re.compile(r"[^\W\d_][^\W\d_A-Z]{2,}")
_RECORD = re.compile(r".*/\d+(?=/)")
_ATTACHED_BEFORE, _ATTACHED_AFTER = re.compile(r"\w[-/:.]?\Z"), re.compile(r"[-/:.]?\w")
_STOP, _PAUSE = re.compile(r"[.!?;]\s|[。！？；]|\n\s*\n"), re.compile(r"[,，、\n]")


class Placement:
    """`chosen` has a span for each (pointer, value). Values that occur once come first, and guide the others.

    A record is an item of a list. Its fields are siblings, and tend to stand together.
    """

    def __init__(
        self, text: str, quotes: Sequence[tuple[str, str]], occurrences: Mapping[str, Sequence[Span]]
    ) -> None:
        self.chosen: list[Span | None] = [None] * len(quotes)
        self._text = text
        self._pointers = [pointer for pointer, _ in quotes]
        self._options = [occurrences[value] for _, value in quotes]
        self._records = [record and record[0] for record in map(_RECORD.match, self._pointers)]
        self._taken: set[Span] = set()
        self._covered = bytearray(len(text))
        self._stops = [match.start() for match in _STOP.finditer(text)]
        self._pauses = [match.start() for match in _PAUSE.finditer(text)]
        for index, spans in enumerate(self._options):
            if len(spans) == 1:
                self._choose(index, spans[0])
        previous = Span(0, 0)
        for index, spans in enumerate(self._options):
            if len(spans) > 1:
                self._choose(index, self._likeliest(index, previous))
            previous = self.chosen[index] or previous

    def _choose(self, index: int, span: Span) -> None:
        self.chosen[index] = span
        self._taken.add(span)
        self._covered[span.start : span.end] = b"\1" * (span.end - span.start)

    def _likeliest(self, index: int, previous: Span) -> Span:
        near = range(max(0, index - _NEAREST), min(len(self.chosen), index + _NEAREST))
        record = self._records[index]
        siblings = [other for other in near if record and self._records[other] == record]
        placed = {span: other for other in siblings if (span := self.chosen[other])}
        words = [word.lower() for word in _WORD_OF_A_NAME.findall(self._pointers[index])]

        def unlikeliness(span: Span) -> tuple[int, ...]:
            """The first difference decides."""
            is_part, is_taken = self._is_part_of_more(span), span in self._taken
            before = self._text[max(0, span.start - _LABEL_REACH) : span.start]
            label = before.rpartition(self._text[span.start : span.end])[2].lower()
            labels = sum(word in label for word in words)
            if not placed:
                distance = span.start - previous.start
                return is_part, is_taken, -labels, distance < 0, abs(distance)
            sibling = min(placed, key=lambda each: _gap(span, each)[1] - _gap(span, each)[0])
            start, end = _gap(span, sibling)
            stops, pauses = (
                bisect_left(at, end) - bisect_left(at, start) for at in (self._stops, self._pauses)
            )
            out_of_order = stops > 0 and (span < sibling) != (index < placed[sibling])
            passes_a_quote = self._covered.find(1, start, end) >= 0
            return is_part, stops, is_taken, passes_a_quote, out_of_order, -labels, pauses, end - start

        middle = bisect_left(self._options[index], next(iter(placed), previous))
        return min(self._options[index][max(0, middle - _NEAREST) : middle + _NEAREST], key=unlikeliness)

    def _is_part_of_more(self, span: Span) -> bool:
        """Whether it lies in a longer quote, or in something like "A4" or "10:30"."""
        return bool(
            (span not in self._taken and self._covered.find(1, *span) >= 0)
            or _ATTACHED_BEFORE.search(self._text, max(0, span.start - 2), span.start)
            or _ATTACHED_AFTER.match(self._text, span.end)
        )


def _gap(one: Span, other: Span) -> tuple[int, int]:
    return min(one.end, other.end), max(one.start, other.start)
