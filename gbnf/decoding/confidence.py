"""How sure the model was of each value: the product of its own probabilities for the tokens that it chose.

They are taken before the grammar and the sampler's options, so a value that the grammar imposed gets little.
"""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np

from gbnf.decoding.items import Logits
from gbnf.matching.interface import Guide
from gbnf.matching.tokens import TokenTable
from gbnf.sampling.ranking import best_first, log_softmax

_RIVALS = 16
_AFTER_THE_VALUE = re.compile(rb"(?:[,}]|(?<!\[)\]).*", re.DOTALL)


class Decision(NamedTuple):
    """A sampled token, between byte offsets of the reply."""

    start: int
    end: int
    probability: float
    overruled: bool = False
    closed_early: bool = False


class Verdict(NamedTuple):
    confidence: float
    overruled: bool
    closed_early: bool


class Decisions:
    """Those of one attempt."""

    def __init__(self, table: TokenTable) -> None:
        self._table = table
        self._made: list[Decision] = []

    def add(self, offset: int, guide: Guide, logits: Logits, token: int, *, wanted: int) -> None:
        """`token` is written at the offset. It differs from `wanted` where the budget calls for an ending."""
        gist = self._gist(token)
        if (forced := guide.forced_bytes()) and forced.lstrip().lower().startswith(gist):
            return
        rivals = best_first(logits, _RIVALS).tolist()
        alike = [other for other in {token, *rivals} if self._gist(other) == gist]
        piece = b"" if token in self._table.end else self._table.pieces[token]
        self._made.append(
            Decision(
                offset,
                offset + len(piece) + piece.isspace(),  # A lone space is chosen for the number that follows.
                min(1.0, float(np.exp(log_softmax(logits)[alike]).sum())),
                overruled=rivals[0] not in alike and not guide.allows(rivals[0]),
                closed_early=self._gist(wanted) != gist,
            )
        )

    def respell(self, start: int) -> None:
        """The string from this offset on is spelled anew, and what was decided in it still counts."""
        self._made = [
            each._replace(start=start, end=start + 1, overruled=False) if each.start >= start else each
            for each in self._made
        ]

    def withdraw(self, start: int) -> None:
        """Null takes the place of the string at this offset, with the probability that its opening left."""
        undone = [each for each in self._made if each.end > start]
        kept = [each._replace(end=min(each.end, start)) for each in self._made if each.start < start - 1]
        rest = 1 - undone[0].probability if undone else 0.0
        self._made = [*kept, Decision(start, start + 1, rest, overruled=True)]

    def on_value(self, start: int, end: int, *, is_number: bool) -> Verdict:
        """Only the token after a number says that it is whole."""
        made = [each for each in self._made if each.start < end + is_number and each.end > start]
        closed_early = any(each.closed_early for each in made)
        confidence = 0.0 if closed_early else math.prod((each.probability for each in made), start=1.0)
        return Verdict(confidence, any(each.overruled for each in made), closed_early)

    def _gist(self, token: int) -> bytes:
        """What a token says of a value. Tokens that differ in case, layout or what follows say the same."""
        if token in self._table.end:
            return b""
        return _AFTER_THE_VALUE.sub(b"", self._table.pieces[token]).strip().lower()
