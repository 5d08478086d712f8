"""Keeping an ending within reach, so that a constrained result is complete when the tokens run out."""

from collections.abc import Collection, Sequence

import numpy as np

from gbnf.decoding.items import Logits
from gbnf.matching.interface import Guide
from gbnf.sampling.ranking import best_first

_ALTERNATIVES = 8


class TokenBudget:
    """Ensures that some ending, tokens that complete the match, always fits in the tokens that remain."""

    def __init__(self, end_tokens: Collection[int]) -> None:
        self._end_tokens = end_tokens
        # An ending from the current state, or None if the guide's own will do. It is kept because the guide's
        # ending is short, not shortest: asked again one token along it, the guide may give a longer one.
        self._ending: list[int] | None = None

    def move(self, tokens: Sequence[int], after: Guide, remaining: int) -> bool:
        """Take the tokens, which lead to `after`, unless no ending would then fit in `remaining`."""
        remaining -= len(tokens)
        if remaining < 0:
            return False
        if after.ending_bound() <= remaining:
            self._ending = None
        elif self._ending is not None and self._ending[: len(tokens)] == list(tokens):
            self._ending = self._ending[len(tokens) :]
        elif len(ending := after.ending()) <= remaining:
            self._ending = ending
        else:
            return False
        return True

    def move_back(self, tokens: list[int], before: Guide, after: Guide, remaining: int) -> None:
        """Takes back the tokens that led from `before` to `after`. `remaining` is what is then left."""
        if self._ending is not None or before.ending_bound() > remaining:
            self._ending = tokens + (after.ending() if self._ending is None else self._ending)

    def steer(self, guide: Guide, logits: Logits, remaining: int) -> int | None:
        """Take the likeliest token that leads to an ending in time. None means to end here."""
        if self._ending is None:
            self._ending = guide.ending()
        allowed = np.flatnonzero(guide.mask())
        for token in allowed[best_first(logits[allowed], _ALTERNATIVES)].tolist():
            if token in self._end_tokens:
                return None
            after = guide.copy()
            after.accept(token)
            # One more digit or word may fit, but it is not what the model meant and ends nothing.
            if after.ending() != self._ending and self.move([token], after, remaining):
                return int(token)
        return self._ending.pop(0) if self._ending else None
