"""The text that quotes are taken from, and the ways to find a string in it."""

import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

import numpy as np
import regex
from numpy.typing import NDArray

from gbnf.matching.filters.edges import edges_of
from gbnf.matching.filters.folding import fold, skeleton
from gbnf.matching.filters.occurrences import Placement
from gbnf.matching.filters.quotes import BARRIER, Place, Spans
from gbnf.support.spans import Span
from gbnf.support.threads import cached_property

# A full stop after a short word with a capital is taken for an abbreviation's.
_SENTENCE_END = regex.compile(r"(?<!\b\p{Lu}\p{L}{0,3}|\b\p{L})[.!?]\s|[。！？]")


class Source:
    """Belongs to one request, with all that is found out about it.

    Several texts, such as a row's cells, are joined by line breaks that no span crosses.
    """

    def __init__(self, text: str | Sequence[str]) -> None:
        texts = [text] if isinstance(text, str) else text
        self.text = "\n".join(texts)
        self._joints = [end - 1 for end in accumulate(len(each) + 1 for each in texts[:-1])]
        self._starts: dict[bool, Place] = {}

    def start(self, *, escaped: bool) -> Place:
        """The place before a quote's first byte, which is no white space. `escaped` spells as JSON does."""
        if escaped not in self._starts:
            spellings = {character: spelled(character, escaped=escaped) for character in set(self.text)}
            parts = [spellings[character] for character in self.text]
            for joint in self._joints:
                parts[joint] = BARRIER
            offsets = np.cumsum([0, *map(len, parts)])
            is_edge = np.zeros(offsets[-1] + 1, np.bool_)
            is_edge[offsets[self._is_edge]] = True
            spans = Spans(b"".join(parts), is_edge)
            is_blank = np.array([*map(str.isspace, self.text), True])
            self._starts[escaped] = Place(spans, offsets[self._is_edge & ~is_blank])
        return self._starts[escaped]

    def spans(self, value: str) -> Iterator[Span]:
        """Each span that is exactly the value."""
        for start in _offsets(self.text, value):
            if self._is_span(start, start + len(value)):
                yield Span(start, start + len(value))

    def find(self, wanted: str) -> Iterator[str]:
        """The distinct texts of the spans that are `wanted` but for spelling, the closest first.

        Punctuation alone is found only where it stands between spaces.
        """
        wanted = wanted.strip()
        if not skeleton(wanted)[0]:
            if wanted and re.search(rf"(?<!\S){re.escape(wanted)}(?!\S)", self.text):
                yield wanted
            return
        if any(self.spans(wanted)):
            yield wanted
        others = dict.fromkeys(self.text[start:end] for start, end in self._respellings(wanted))
        others.pop(wanted, None)
        yield from sorted(others, key=lambda other: -SequenceMatcher(None, wanted, other).quick_ratio())

    def locate(self, quotes: Sequence[tuple[str, str]]) -> list[Span | None]:
        """For the (pointer, value) of each quote in the reply's order, the occurrence that is meant."""
        occurrences = {value: list(self.spans(value)) for value in {value for _, value in quotes}}
        return Placement(self.text, quotes, occurrences).chosen if quotes else []

    def _is_span(self, start: int, end: int) -> bool:
        return (
            self._is_edge[start] and self._is_edge[end] and not any(start <= at < end for at in self._joints)
        )

    def _respellings(self, wanted: str) -> Iterator[Span]:
        (key, inner), (keys, origins) = skeleton(wanted), self._skeleton
        sentences = sum(fold(character) in (".", "!", "?") for character in wanted)
        for first in _offsets(keys, key):
            last = first + len(key) - 1
            start, end = int(origins[first]), int(origins[last]) + 1
            if np.searchsorted(origins, [start, end]).tolist() != [first, last + 1]:
                continue  # Only a part of a ligature or a syllable.
            while not self._is_edge[end] and not fold(self.text[end]):
                end += 1
            if not self._is_span(start, end):
                continue
            if len(_SENTENCE_END.findall(self.text, start, end)) <= sentences:
                start -= self._shared(wanted[: inner[0]][::-1], range(start - 1, -1, -1))
                end += self._shared(wanted[inner[-1] + 1 :], range(end, len(self.text)))
                yield Span(start, end)

    def _shared(self, punctuation: str, outwards: range) -> int:
        """How many characters beside a span spell the punctuation that the wanted string has on that side."""
        rest, length = "".join(map(fold, punctuation)).replace(" ", ""), 0
        for count, offset in enumerate(outwards, 1):
            mark = fold(self.text[offset]).strip()
            if not rest or not rest.startswith(mark) or offset in self._joints:
                break
            rest = rest[len(mark) :]
            if mark and self._is_edge[offset] and self._is_edge[offset + 1]:
                length = count
        return length

    @cached_property
    def _is_edge(self) -> NDArray[np.bool_]:
        return edges_of(self.text)

    @cached_property
    def _skeleton(self) -> tuple[str, NDArray[np.intp]]:
        return skeleton(self.text)


def spelled(text: str, *, escaped: bool) -> bytes:
    return (json.dumps(text, ensure_ascii=False)[1:-1] if escaped else text).encode(errors="surrogatepass")


def _offsets(text: str, part: str) -> Iterator[int]:
    start = -1
    while part and (start := text.find(part, start + 1)) >= 0:
        yield start
