"""Speculative decoding: drafts are guesses at the next tokens, decoded along with the known ones.

A right guess saves a decode, and a wrong one wastes its tokens. Either way each token is sampled from the
logits that the model gives for the true text before it, so guessing cannot change the distribution.
"""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from gbnf.decoding.drafts.estimates import Estimates, Guess
from gbnf.decoding.drafts.guesses import LOOK_BACK, Guesser
from gbnf.decoding.items import Item
from gbnf.decoding.jump_forward import JumpForward
from gbnf.decoding.writer import Writer

_MOST_GUESSES = 16
# A reply whose grammar makes one chain of guesses take this long gets no more drafts.
_MOST_SECONDS = 0.5
# About what it takes to make a guess and to follow the grammar past it.
_SECONDS_A_GUESS = 0.0001
# A right guess saves less than a whole decode, which would have had drafts of its own.
_SHARE_SAVED = 2 / 3


class _Proposal(NamedTuple):
    """The guesses at the token that follows the reply so far and the drafts in `after`."""

    after: list[int]
    place: Hashable
    guesses: list[Guess]


class Drafter:
    """Chains the likeliest guesses, and drafts as many of them as promise to save the most time."""

    def __init__(self, pieces: Sequence[bytes], jump_forward: JumpForward, prompt: Sequence[Item]) -> None:
        self._guesser = Guesser(pieces, jump_forward, prompt)
        self._written = 0
        self._is_too_slow = False
        self._proposals: list[_Proposal] = []

    def guess(
        self,
        writer: Writer,
        items: list[Item],
        estimates: Estimates,
        *,
        known: int,
        room: int,
        company: int,
    ) -> list[list[int]]:
        """Guessed tokens, each with those that it would force.

        The decode already has `known` tokens of this sequence, and serves `company` sequences in all.
        """
        if self._is_too_slow:
            return []
        self._catch_up(writer.tokens[self._written :], estimates)
        a_token, saving = estimates.seconds_a_token, _SHARE_SAVED * estimates.seconds_a_decode / company
        # Below this chance, no guess pays. A sequence that is alone may get one more token for free.
        least = (_SECONDS_A_GUESS + a_token * (company > 1)) / (saving + a_token)
        runs: list[list[int]] = []
        size, saved, best_gain, best_count = 0, 0.0, 0.0, 0
        for tokens, chance in islice(self._chain(writer, items, estimates, max(least, 0.1)), _MOST_GUESSES):
            size += len(tokens)
            if size > min(room, estimates.longest_span - known):
                break
            runs.append(tokens)
            # A right guess saves no more than a decode of its tokens, and a lone token can be very cheap.
            saved += chance * min(saving + len(tokens) * a_token, estimates.seconds(len(tokens)))
            cost = (
                estimates.seconds(known + size) - estimates.seconds(known) if company == 1 else size * a_token
            )
            if saved - cost > best_gain:
                best_gain, best_count = saved - cost, len(runs)
        return runs[:best_count]

    def _catch_up(self, written: list[int], estimates: Estimates) -> None:
        """Note which of the last guesses came true."""
        for after, place, guesses in self._proposals:
            if len(written) > len(after) and written[: len(after)] == after:
                estimates.note_outcome(place, guesses, written[len(after)])
        self._proposals.clear()
        self._guesser.extend(written)
        self._written += len(written)

    def _chain(
        self, writer: Writer, items: list[Item], estimates: Estimates, least: float
    ) -> Iterator[tuple[list[int], float]]:
        """Each guess with the chance that it and all before it are right, while that is above `least`."""
        guide, held_back, before = writer.guide, writer.held_back, items[-LOOK_BACK:]
        drafted: list[int] = []
        chance, start = 1.0, time.thread_time()
        while chance > least and not self._is_too_slow:
            place, guesses = self._guesser.guesses(drafted, guide, held_back, estimates)
            self._proposals.append(_Proposal(drafted, place, guesses))
            likelihood, token = max(
                ((estimates.chance(each, place), each.token) for each in guesses), default=(0, 0)
            )
            chance *= likelihood
            self._is_too_slow = time.thread_time() - start > _MOST_SECONDS
            if chance <= least:
                return
            tokens = [token]
            if guide is not None:
                tokens, guide, held_back = writer.run_from(guide, [*before, *drafted], token)
                if guide.must_end:
                    return
            yield tokens, chance
            drafted = drafted + tokens
