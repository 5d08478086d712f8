"""Splits a text into overlapping chunks, at paragraphs, lines and sentences where it can."""

from __future__ import annotations

from collections.abc import Callable
from itertools import zip_longest

import regex
from semantic_text_splitter import TextSplitter

from gbnf.support.spans import Span

# A sentence stays whole up to so many tokens, however small the chunks are.
_LONGEST_SENTENCE = 256
_INNER_BOUNDARY = regex.compile(r"(?:[\r\n。！？]|\p{Sentence_Terminal}\W*\s(?!\p{Ll}))\s*\S")
_PARAGRAPH = regex.compile(r"(?:[^\r\n]*\S[^\S\r\n]*(?:\r\n?|\n|\Z))+")
_SENTENCE_GOES_ON = regex.compile(r"[^\r\n]{40}[\r\n]+[ \t]*\p{Ll}")
_SENTENCE_ENDS = regex.compile(r"\p{Sentence_Terminal}(?!\S)")
_WRAP = regex.compile(r"(?<=[^\r\n]{40})(?<![\p{Sentence_Terminal}:;] *)[\r\n]++(?=[ \t]*[^-*•|#\s])")


def chunks_of(text: str, size: int, count_tokens: Callable[[str], int]) -> list[Span]:
    """Each chunk has up to `size` tokens of its own, and then up to half as many of the next one's."""
    layout = _PARAGRAPH.sub(_unwrapped, text.encode(errors="replace").decode())
    own, overlap = (_splitter(tokens, count_tokens) for tokens in (size, size // 2))
    parts = own.chunk_indices(layout)
    ends = [start + len(overlap.chunks(part)[0]) for start, part in parts[1:]]
    return [Span(start, end or start + len(part)) for (start, part), end in zip_longest(parts, ends)]


def _splitter(size: int, count_tokens: Callable[[str], int]) -> TextSplitter:
    def measure(part: str) -> int:
        if len(part) > 32 * max(size, _LONGEST_SENTENCE):
            return len(part)  # Too long, however it is tokenized.
        tokens = count_tokens(part)
        return size if size < tokens <= _LONGEST_SENTENCE and not _INNER_BOUNDARY.search(part) else tokens

    return TextSplitter.from_callback(measure, size)


def _unwrapped(match: regex.Match[str]) -> str:
    """The paragraph with spaces for the line ends inside its sentences, if it is wrapped prose."""
    is_prose = _SENTENCE_GOES_ON.search(match[0]) and _SENTENCE_ENDS.search(match[0])
    return _WRAP.sub(lambda wrap: " " * len(wrap[0]), match[0]) if is_prose else match[0]
