"""Splits a text into overlapping chunks, at paragraphs, lines and sentences where it can."""

from collections.abc import Callable, Iterator
from itertools import zip_longest

import regex
from semantic_text_splitter import TextSplitter

from gbnf.support.spans import Span

# A sentence stays whole up to so many tokens, however small the chunks are.
_LONGEST_SENTENCE = 256
_MOST_CHARACTERS_PER_TOKEN = 10
_BOUNDARY = regex.compile(r"[\r\n。！？]|\p{Sentence_Terminal}\W{0,2}\s(?!\p{Ll})")
_BLANK_LINE = regex.compile(r"(\r?\n[^\S\n]*+\n)")
_SENTENCE_GOES_ON = regex.compile(r"\n(?<=[^\n]{40}\n)[ \t]*+\p{Ll}")
_SENTENCE_ENDS = regex.compile(r"\p{Sentence_Terminal}\W?(?!\S)")
_WRAP = regex.compile(r"(?=\r?\n)(?<=[^\r\n]{40})(?<![\p{Sentence_Terminal}:;] *)\r?\n(?=[ \t]*+[^-*•|#\s])")


def chunks_of(text: str, size: int, count_tokens: Callable[[str], int]) -> list[Span]:
    """Each chunk has about `size` tokens of its own, and then about half as many of the next one's."""
    layout = _layout(text)
    parts = _parts(layout, size, count_tokens)
    ends = [start + _parts(layout[start:end], size // 2, count_tokens)[0].end for start, end in parts[1:]]
    return [Span(part.start, end or part.end) for part, end in zip_longest(parts, ends)]


def sentences_around(text: str, span: Span, chunk: Span) -> Span:
    """The span, widened to whole sentences or lines of its chunk."""
    layout = _layout(text[chunk.start : chunk.end])
    ends = [*chunk, *(chunk.start + match.end() for match in _BOUNDARY.finditer(layout))]
    return Span(max(end for end in ends if end <= span.start), min(end for end in ends if end >= span.end))


def _parts(text: str, size: int, count_tokens: Callable[[str], int]) -> list[Span]:
    """Parts of up to `size` tokens, joined again where that cuts a sentence."""
    parts: list[Span] = []
    for start, end in _split(text, size, count_tokens):
        is_cut = parts and not _BOUNDARY.search(text, max(0, parts[-1].end - 3), start + 1)
        if is_cut and count_tokens(text[parts[-1].start : start]) < _LONGEST_SENTENCE:
            start = parts.pop().start
        parts.append(Span(start, end))
    return parts


def _split(text: str, size: int, count_tokens: Callable[[str], int]) -> Iterator[Span]:
    """The library is shown one window after another, as it takes quadratic time without boundaries."""
    longest = _MOST_CHARACTERS_PER_TOKEN * size
    splitter = TextSplitter.from_callback(
        lambda part: len(part) if len(part) > longest else count_tokens(part), size
    )
    offset, window = 0, 8 * longest
    while offset < len(text):
        found = splitter.chunk_indices(text[offset : offset + window])
        step = found.pop()[0] if len(found) > 1 and offset + window < len(text) else window
        yield from (Span(offset + start, offset + start + len(part)) for start, part in found)
        offset += step


def _layout(text: str) -> str:
    """A text of the same length, whose line ends are all places to split."""
    return "".join(map(_unwrapped, _BLANK_LINE.split(text.encode(errors="replace").decode())))


def _unwrapped(paragraph: str) -> str:
    """The paragraph with spaces for the line ends inside its sentences, if it is wrapped prose."""
    is_prose = _SENTENCE_GOES_ON.search(paragraph) and _SENTENCE_ENDS.search(paragraph)
    return _WRAP.sub(lambda wrap: " " * len(wrap[0]), paragraph) if is_prose else paragraph
