"""Speculative decoding: drafts are guesses at the next tokens, decoded along with the known ones.

A right guess saves a decode, and a wrong one wastes its tokens. Either way each token is sampled from the
logits that the model gives for the true text before it, so guessing cannot change the distribution.
"""

import time
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

from gbnf.decoding.drafts.estimates import Estimates, Guess
from gbnf.decoding.drafts.guesses import Guesser
from gbnf.decoding.items import Item
from gbnf.decoding.writer import Writer

_MOST_GUESSES = 16
# A reply whose grammar makes one chain of guesses take this long gets no more drafts.
_MOST_SECONDS = 0.5
# About what it takes to make a guess and to follow the grammar past it.
_SECONDS_A_GUESS = 0.0001
# A right guess saves less than a whole decode, which would have had drafts of its own.
_SHARE_SAVED = 2 / 3


class Drafter:
    """Chains the likeliest guesses, and drafts as many of them as promise to save the most time."""

    def __init__(self, writer: Writer, prompt: Sequence[Item]) -> None:
        self._writer = writer
        self._guesser = Guesser(writer, prompt)
        self._is_too_slow = False
        # The reply's length and count of rewinds when guesses were last made.
        self._length = self._rewinds = 0
        # Those guesses, each list with the drafts before it and its place.
        self._proposals: list[tuple[list[int], Hashable, list[Guess]]] = []

    def guess(self, estimates: Estimates, known: int, free_cells: int, batch_size: int) -> list[list[int]]:
        """Guessed tokens, each with those that it would force. They leave one of the `free_cells` unused.

        The decode already has `known` tokens of this sequence, and serves `batch_size` sequences in all.
        """
        self._note_outcomes(estimates)
        room = min(self._writer.remaining - 1, free_cells - 1, estimates.longest_span - known)
        a_decode, a_token, *_ = estimates.coefficients
        saving = _SHARE_SAVED * a_decode / batch_size
        # Below this chance, no guess pays. A sequence that is alone may get one more token for free.
        least = (_SECONDS_A_GUESS + a_token * (batch_size > 1)) / (saving + a_token)
        runs: list[list[int]] = []
        size, saved, best_gain, best_count = 0, 0.0, 0.0, 0
        for tokens, chance in islice(self._chain(estimates, max(least, 0.1)), _MOST_GUESSES):
            size += len(tokens)
            if size > room:
                break
            runs.append(tokens)
            # A right guess saves no more than a decode of its tokens, and a lone token can be very cheap.
            saved += chance * min(saving + len(tokens) * a_token, estimates.seconds(len(tokens)))
            alone = estimates.seconds(known + size) - estimates.seconds(known)
            cost = alone if batch_size == 1 else size * a_token
            if saved - cost > best_gain:
                best_gain, best_count = saved - cost, len(runs)
        return runs[:best_count]

    def _note_outcomes(self, estimates: Estimates) -> None:
        """Notes which of the last guesses came true, unless the reply has been rewound since."""
        transcript = self._writer.transcript
        written = transcript.reply.tokens[self._length :] if transcript.rewinds == self._rewinds else []
        for drafted, place, guesses in self._proposals:
            if len(written) > len(drafted) and written[: len(drafted)] == drafted:
                estimates.note_outcome(place, guesses, written[len(drafted)])
        self._proposals, self._length, self._rewinds = [], len(transcript), transcript.rewinds

    def _chain(self, estimates: Estimates, least: float) -> Iterator[tuple[list[int], float]]:
        """Each guess with the chance that it and all before it are right, while that is above `least`."""
        guide, held_back = self._writer.guide, self._writer.held_back
        drafted: list[int] = []
        chance, start = 1.0, time.thread_time()
        while chance > least and not self._is_too_slow:
            place, guesses = self._guesser.guesses(drafted, guide, held_back, estimates)
            self._proposals.append((drafted, place, guesses))
            chances = [(estimates.chance(each, place), each.token) for each in guesses]
            likelihood, token = max(chances, default=(0, 0))
            chance *= likelihood
            self._is_too_slow = time.thread_time() - start > _MOST_SECONDS
            if chance <= least:
                return
            tokens = [token]
            if guide is not None:
                tokens, guide, held_back = self._writer.run_from(guide, drafted, token)
                if guide.must_end:
                    return
            yield tokens, chance
            drafted = drafted + tokens
