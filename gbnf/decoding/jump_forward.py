"""Jump-forward: the text that a grammar forces, as the tokens that the model would have written.

The last of them are held back where a longer token could span the end of that text (token healing).
"""

from __future__ import annotations

import codecs
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbnf.decoding.items import Item
from gbnf.llama.tokenizer import Tokenizer
from gbnf.matching.interface import Guide
from gbnf.support.threads import cached_property

# How many tokens before the forced text are tokenized with it, and how many at its end may be held back.
_LOOK_BACK = 4
# Beyond this many tokens, one mask is cheaper than asking about each.
_FEW = 48
_LETTER = re.compile(rb"[A-Za-z\x80-\xff]")


class Run(NamedTuple):
    """Tokens to append, and the guide after them. `held_back` is the rest of the forced text."""

    tokens: list[int]
    guide: Guide
    held_back: Sequence[int] = ()

    @classmethod
    def alone(cls, guide: Guide, token: int) -> Run:
        """Just the allowed token. The guide is left as it is."""
        following = guide.copy()
        following.accept(token)
        return cls([token], following)


class JumpForward:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._table = tokenizer.table

    def at_start(self, guide: Guide, prompt: Sequence[Item], limit: int) -> Run:
        """What is forced before anything is sampled. The guide is left as it is."""
        forced = _whole_characters(guide.forced_bytes())
        tokens = self._tokenize_after(self._text_before(prompt), forced) if forced else None
        return self._run(guide, tokens or self.tokenize(forced), 0, limit) or Run([], guide)

    def after(self, guide: Guide, before: Sequence[Item], token: int, limit: int) -> Run:
        """The allowed token and what it forces. The guide is left as it is.

        Where the token and the forced text are normally written as one token, that one takes its place.
        """
        alone = Run.alone(guide, token)
        forced = alone.guide.forced_bytes()
        if not forced:
            return alone
        piece = b"" if token in self._table.control else self._table.pieces[token]
        context = self._text_before(before) if piece else b""
        forced = _whole_characters(context + piece + forced)[len(context + piece) :]
        if not forced:
            return alone
        if tokens := self._tokenize_after(context + piece, forced):
            return self._run(guide, [token, *tokens], 1, limit) or alone
        merged = self._tokenize_after(context, piece + forced)
        # The model may have cut the text here for a longer token to follow. A lone space is no such choice:
        # it was meant to precede a number, say, where the grammar wants a quote.
        if merged and not (piece.strip() and self._allows_longer_token(alone.guide, forced)):
            certain = self._covering(merged, len(piece))
            if certain <= self._start_of_open_word(guide, merged) and (
                run := self._run(guide, merged, certain, limit)
            ):
                return run
        return self._run(guide, [token, *self.tokenize(forced)], 1, limit) or alone

    def tokenize(self, text: bytes) -> list[int]:
        """The usual tokens of the text up to its first broken character; none if they misspell it."""
        text = _whole_characters(text)
        tokens = self._tokenizer.tokenize_continuation(text)
        return tokens if self.spell(tokens) == text else []

    def longer_tokens(self, text: bytes) -> NDArray[np.intp]:
        """The tokens that start with the text and go on."""
        pieces, ids = self._sorted
        return ids[bisect_right(pieces, text) : bisect_left(pieces, text + b"\xff")]

    def _run(self, guide: Guide, tokens: list[int], certain: int, limit: int) -> Run | None:
        """The tokens up to the first that a longer one could replace. None if that is under `certain`."""
        limit = min(limit, max(certain, self._start_of_open_word(guide, tokens)))
        guide = guide.copy()
        for index, token in enumerate(tokens):
            # A tag is often one token, though its start alone takes many.
            may_merge = index >= len(tokens) - _LOOK_BACK or self._table.pieces[token][:1] in (b"<", b"[")
            in_doubt = index >= certain and may_merge
            if index == limit or (in_doubt and self._allows_longer_token(guide, self.spell(tokens[index:]))):
                return Run(tokens[:index], guide, tokens[index:]) if index >= certain else None
            if not guide.accept(token):
                return Run(tokens[:index], guide) if index >= certain else None
        return Run(tokens, guide)

    def _start_of_open_word(self, guide: Guide, tokens: list[int]) -> int:
        """Where the tokens' last word starts if more letters may follow it, or else their number.

        A longer word can be cut quite differently: " coffee", but " coff" and "ees".
        """
        pieces = [self._table.pieces[token] for token in tokens[-_LOOK_BACK:]]
        if not pieces or not _LETTER.match(pieces[-1][-1:]):
            return len(tokens)
        end = guide.copy()
        if not all(map(end.accept, tokens)) or end.must_end or not end.mask()[self._word_parts].any():
            return len(tokens)
        count = 1
        while (
            count < len(pieces) and _LETTER.match(pieces[-count]) and _LETTER.match(pieces[-count - 1][-1:])
        ):
            count += 1
        return len(tokens) - count

    @cached_property
    def _word_parts(self) -> NDArray[np.intp]:
        return np.flatnonzero([_LETTER.match(piece) is not None for piece in self._table.pieces])

    def _allows_longer_token(self, guide: Guide, text: bytes) -> bool:
        """Whether an allowed token starts with the text and is longer."""
        longer = self.longer_tokens(text)
        if len(longer) > _FEW:
            return bool(guide.mask()[longer].any())
        return any(guide.allows(token) for token in longer.tolist())

    @cached_property
    def _sorted(self) -> tuple[list[bytes], NDArray[np.intp]]:
        pieces, ids = self._table.pieces, self._table.order
        return [pieces[token] for token in ids], np.array(ids, dtype=np.intp)

    def _tokenize_after(self, context: bytes, text: bytes) -> list[int] | None:
        """The text's tokens when it follows the context, or None if one of them straddles the two."""
        tokens = self.tokenize(context + text)
        start = self._covering(tokens, len(context))
        return tokens[start:] if tokens and self.spell(tokens[:start]) == context else None

    def _covering(self, tokens: list[int], length: int) -> int:
        """How many of the tokens it takes to spell `length` bytes."""
        ends = accumulate((len(self._table.pieces[token]) for token in tokens), initial=0)
        return bisect_left(list(ends), length)

    def _text_before(self, items: Sequence[Item]) -> bytes:
        text = b""
        for item in reversed(items[-_LOOK_BACK:]):
            if not isinstance(item, int) or item in self._table.control:
                break
            text = self._table.pieces[item] + text
        return text.lstrip(bytes(range(0x80, 0xC0)))

    def spell(self, tokens: Sequence[int]) -> bytes:
        return b"".join(self._table.pieces[token] for token in tokens)


def _whole_characters(text: bytes) -> bytes:
    """The longest start of the text that is valid UTF-8."""
    try:
        return text[: codecs.utf_8_decode(text)[1]]
    except UnicodeDecodeError as error:
        return text[: error.start]
