"""Speculative decoding: drafts are guesses at the next tokens, decoded along with the known ones.

A right guess saves a decode, and a wrong one wastes its tokens. Either way each token is sampled from the
logits that the model gives for the true text before it, so guessing cannot change the distribution.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gbnf.decoding.decoder import Decoder
    from gbnf.decoding.estimates import Estimates
    from gbnf.decoding.items import Item
    from gbnf.decoding.jump_forward import JumpForward
    from gbnf.matching.interface import Guide

# What a right guess saves on a CPU, in the time that one more token adds to a decode.
_SAVING = 2.0
_LEAST_CHANCE = 0.1
_MOST_GUESSES = 16
_LONGEST_MATCH = 64
_LONGEST_TOKEN = 24
_MOST_KEYS = 100
_KEY = re.compile(rb'"([^"\n]{1,64})"\??:')

# How likely a guess is to be right, tuned on the extractions of benchmarks/ with the default model.
_HELD_BACK = 0.97
_NEXT_KEY = 0.8
_LONG_REPEAT = 0.85
# By the number of tokens that already match, from one on: the rest of a word or number, and anything else.
_SAME_WORD = (0.55, 0.9, 0.98)
_NEXT_WORD = (0.15, 0.35, 0.35, 0.4, 0.5, 0.6, 0.7, 0.8)


class Drafter:
    """Guesses the forced text that was held back, the next key, or the rest of a copied span."""

    def __init__(self, pieces: Sequence[bytes], jump_forward: JumpForward, prompt: Sequence[Item]) -> None:
        self._pieces = pieces
        self._jump_forward = jump_forward
        self._text = self._spell(prompt)
        self._written = 0

    def guess(
        self,
        decoder: Decoder,
        items: list[Item],
        estimates: Estimates,
        *,
        known: int,
        room: int,
        company: int,
    ) -> list[list[int]]:
        """Guessed tokens, each with those that it would force: as many as promise to save the most time.

        The decode already has `known` tokens of this completion, and serves `company` completions in all.
        """
        cost = _cost_alone if company == 1 else float
        guesses: list[list[int]] = []
        size, saved = known, cost(known)
        best_gain, best_count = 0.0, 0
        for tokens, chance in islice(
            self._guesses(decoder, items, _LEAST_CHANCE ** (1 / company)), _MOST_GUESSES
        ):
            size += len(tokens)
            if size - known > room:
                break
            guesses.append(tokens)
            saved += chance * (len(tokens) + _SAVING / company)
            if saved - cost(size) > best_gain:
                best_gain, best_count = saved - cost(size), len(guesses)
        return guesses[:best_count]

    def _guesses(
        self, decoder: Decoder, items: list[Item], least: float
    ) -> Iterator[tuple[list[int], float]]:
        """Each guess with the chance that it and all before it are right, while that is above `least`."""
        self._text += self._spell(decoder.tokens[self._written :])
        self._written = len(decoder.tokens)
        text, reply = self._text, decoder.tokens[-_LONGEST_MATCH:]
        before, guide, held_back = items[-_LONGEST_MATCH:], decoder.guide, decoder.held_back
        chance = 1.0
        while True:
            if held_back:
                token, likelihood = held_back[0], _HELD_BACK
            else:
                token, likelihood = self._next_key(text, guide) or self._copied(text, reply)
            chance *= likelihood
            if chance <= least or (guide is not None and not guide.allows(token)):
                return
            tokens = [token]
            if guide is not None:
                tokens, guide, held_back = decoder.run_from(guide, before, token)
                if guide.must_end:
                    return
            yield tokens, chance
            text, reply, before = text + self._spell(tokens), reply + tokens, [*before, *tokens]

    def _next_key(self, text: bytes, guide: Guide | None) -> tuple[int, float] | None:
        """The start of the first key in the prompt that may come next, as keys keep their declared order."""
        if guide is None or not text.endswith((b'{"', b', "', b',"')):
            return None
        for key in self._keys:
            trial = guide.copy()
            if key and all(map(trial.accept, key)) and trial.forced_bytes().startswith(b'":'):
                return key[0], _NEXT_KEY
        return None

    @cached_property
    def _keys(self) -> list[list[int]]:
        return [
            self._jump_forward.tokenize(key)
            for key in list(dict.fromkeys(_KEY.findall(self._text)))[:_MOST_KEYS]
        ]

    def _copied(self, text: bytes, reply: list[int]) -> tuple[int, float]:
        """The token that followed the text's ending where that occurred before, and its likelihood."""
        recent = self._spell(reply)[-_LONGEST_MATCH:]
        length, end = _longest_repeat(text, len(recent))
        is_long = length == _LONGEST_MATCH
        if not is_long:
            # Keys and quotes recur whatever the value is, so only the value so far says what is copied.
            value = recent.rpartition(b'"')[2].removeprefix(b":").lstrip()
            length, end = _longest_repeat(text.lower(), len(value))
        matched = self._whole_tokens(reply, length)
        following = matched and self._jump_forward.tokenize(text[end : end + _LONGEST_TOKEN])
        if not following:
            return 0, 0.0
        chances = _SAME_WORD if self._pieces[following[0]][:1].isalnum() else _NEXT_WORD
        return following[0], _LONG_REPEAT if is_long else chances[min(matched, len(chances)) - 1]

    def _whole_tokens(self, reply: list[int], length: int) -> int:
        """How many tokens lie within the reply's last `length` bytes, apart from a leading space."""
        for count, token in enumerate(reversed(reply)):
            if length < max(1, len(self._pieces[token].lstrip())):
                return count
            length -= len(self._pieces[token])
        return len(reply)

    def _spell(self, items: Sequence[Item]) -> bytes:
        return b"".join(self._pieces[item] for item in items if isinstance(item, int))


def _cost_alone(tokens: int) -> float:
    """The time for a decode of one sequence, less its fixed part, in tokens.

    llama.cpp's CPU kernels take tokens in pairs, and hide a lone one behind the reading of the weights.
    """
    return 0.25 if tokens == 1 else tokens + tokens % 2


def _longest_repeat(text: bytes, most: int) -> tuple[int, int]:
    """The length of the longest ending of the text that also occurs earlier, and where that last ends."""
    length = end = 0
    while length < most:
        middle = (length + most + 1) // 2
        start = text.rfind(text[-middle:], 0, len(text) - 1)
        if start < 0:
            most = middle - 1
        else:
            length, end = middle, start + middle
    return length, end
