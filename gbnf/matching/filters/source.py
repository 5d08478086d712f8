"""The text that quotes are taken from, and its spans: the parts that neither start nor end inside a word."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

# Thai, Lao, Tibetan, Myanmar, Khmer, Japanese and Chinese, where any character may start a word.
_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3000-\u312f\u31f0-\u9fff\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U0003ffff]"
)
_JOINING = re.compile("[\u200c\u200d\U0001f3fb-\U0001f3ff]")
_OTHER, _WORD, _ATTACHED = range(3)
# What a model writes in place of another character without meaning anything else.
_LOOK_ALIKES = ("'\u2018\u2019", '"\u201c\u201d', "-\u2010\u2011\u2013\u2014\u2212")
_PAST_THE_END = b"\xff"


class Source:
    """Belongs to one request, with all that is found out about it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._starts: dict[bool, Place] = {}

    def start(self, *, escaped: bool) -> Place:
        """The place before a quote's first byte, which is no white space. `escaped` spells as JSON does."""
        if escaped not in self._starts:
            spellings = {character: spelled(character, escaped=escaped) for character in set(self.text)}
            parts = [spellings[character] for character in self.text]
            offsets = np.cumsum([0, *map(len, parts)])
            is_edge = np.zeros(offsets[-1] + 1, np.bool_)
            is_edge[offsets[self._is_edge]] = True
            data = b"".join(parts) + _PAST_THE_END
            is_blank = np.array([*map(str.isspace, self.text), True])
            self._starts[escaped] = Place(data, is_edge, offsets[self._is_edge & ~is_blank], 0)
        return self._starts[escaped]

    def spans(self, value: str) -> Iterator[tuple[int, int]]:
        """The character offsets of each span that is exactly the value."""
        start = -1
        while (start := self.text.find(value, start + 1)) >= 0:
            if self._is_edge[start] and self._is_edge[start + len(value)]:
                yield start, start + len(value)

    def resembling(self, wanted: str, *, is_whole: bool) -> str | None:
        """A span, or the start of one, that differs only in case, white space, apostrophes and dashes.

        U+FFFD stands for any character beyond ASCII.
        """
        pattern = re.compile("".join(map(_loosely, re.findall(r"\s+|\S", wanted.lstrip()))), re.IGNORECASE)
        match = pattern.search(self.text) if wanted.strip() else None
        while match and not (self._is_edge[match.start()] and (self._is_edge[match.end()] or not is_whole)):
            match = pattern.search(self.text, match.start() + 1)
        return match[0] if match else None

    @cached_property
    def _is_edge(self) -> NDArray[np.bool_]:
        """For each character offset, the end too, whether a span may start or end there."""
        kind_of = {character: _kind(character) for character in set(self.text)}
        kinds = np.array([_OTHER, *map(kind_of.__getitem__, self.text), _OTHER])
        # An accent or a vowel sign goes on with whatever it is attached to.
        bases = kinds[np.maximum.accumulate(np.where(kinds == _ATTACHED, 0, np.arange(len(kinds))))]
        is_edge: NDArray[np.bool_] = (kinds[1:] != _ATTACHED) & ((bases[:-1] != _WORD) | (kinds[1:] != _WORD))
        return is_edge


class Place:
    """Where a quote's first `length` bytes end in the spelled source: a node of a lazy suffix trie."""

    def __init__(self, data: bytes, is_edge: NDArray[np.bool_], ends: NDArray[np.intp], length: int) -> None:
        self.data = data
        self.is_edge = is_edge
        self.ends = ends
        self.length = length
        self.is_span = length > 0 and bool(is_edge[ends].any())
        self._children: dict[int, Place | None] = {}

    def after(self, byte: int) -> Place | None:
        if byte not in self._children:
            ends = self.ends[np.frombuffer(self.data, np.uint8)[self.ends] == byte] + 1
            is_found = len(ends) and byte not in _PAST_THE_END
            self._children[byte] = Place(self.data, self.is_edge, ends, self.length + 1) if is_found else None
        return self._children[byte]

    def following(self, most: int) -> bytes:
        """The bytes after the first occurrence."""
        return self.data[self.ends[0] : self.ends[0] + most].removesuffix(_PAST_THE_END)


def spelled(text: str, *, escaped: bool) -> bytes:
    return (json.dumps(text, ensure_ascii=False)[1:-1] if escaped else text).encode(errors="surrogatepass")


def _kind(character: str) -> int:
    if unicodedata.category(character).startswith("M") or _JOINING.match(character):
        return _ATTACHED
    return _WORD if (character.isalnum() or character == "_") and not _UNSPACED.match(character) else _OTHER


def _loosely(part: str) -> str:
    if part.isspace():
        return r"\s+"
    if part == "\ufffd":
        return r"[^\x00-\x7f]"
    return next((f"[{alike}]" for alike in _LOOK_ALIKES if part in alike), re.escape(part))
