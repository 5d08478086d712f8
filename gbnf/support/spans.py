"""A part of a text, by its offsets."""

from typing import NamedTuple


class Span(NamedTuple):
    start: int
    end: int

    def moved(self, offset: int) -> "Span":
        return Span(self.start + offset, self.end + offset)
