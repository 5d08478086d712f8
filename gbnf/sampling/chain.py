"""The steps from one row of logits to a token."""

from __future__ import annotations

import copy
import math
import random
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from gbnf.matching.interface import Guide
from gbnf.options import SamplerOptions
from gbnf.sampling.gumbel import winner
from gbnf.sampling.penalties import Penalties, repeating_tokens
from gbnf.sampling.ranking import Ids, Scores, best_first

Mask = NDArray[np.bool_]
Allows = Callable[[int], bool]
MaskMaker = Callable[[], Mask | None]

_GREEDY_TEMPERATURE = 1e-5
# Keeps a mass that is exactly top_p, or a ratio that is exactly min_p, from being lost to rounding.
_TOLERANCE = 1 - 1e-7
_SPARE_CANDIDATES = 24


class NoToken(ValueError):
    """The logits and the mask leave nothing to choose."""


class SamplerChain:
    """`Sampler` lists the steps. The options have been checked, and none is missing.

    `logit_bias` maps token ids to numbers that are finite or -inf.
    """

    def __init__(self, options: SamplerOptions) -> None:
        self._temperature = temperature = options["temperature"]
        self._min_keep = options["min_keep"]
        self._top_k = max(options["top_k"], self._min_keep) if options["top_k"] > 0 else 0
        self._top_p = options["top_p"]
        self._min_p = options["min_p"]
        self._penalties = Penalties(options)
        self._ngram_size = options["no_repeat_ngram_size"]
        self._seed = options["seed"]
        self._random = random.Random(self._seed)

        filters = {"top_k": self._top_k > 0, "top_p": self._top_p < 1, "min_p": self._min_p > 0}
        if self.is_greedy and any(filters.values()):
            given = " and ".join(name for name, is_set in filters.items() if is_set)
            warnings.warn(
                f"{given} will have no effect: temperature {temperature} means greedy decoding. "
                "Set a temperature above 0 to sample.",
                stacklevel=_caller_level(),
            )

    @property
    def is_greedy(self) -> bool:
        return self._temperature <= _GREEDY_TEMPERATURE

    @property
    def is_seeded(self) -> bool:
        return self._seed is not None and not self.is_greedy

    def for_attempt(self, attempt: int) -> SamplerChain:
        """A sampler with its own random numbers. A retry is never greedy, or it would repeat the failure."""
        sampler = copy.copy(self)
        seed = 0 if self.is_greedy else self._seed
        sampler._random = random.Random(seed if seed is None or attempt == 0 else f"{seed}/{attempt}")
        if attempt and self.is_greedy:
            sampler._temperature = 1.0
        return sampler

    def favourite(self, logits: Scores, history: Sequence[int]) -> int:
        """The likeliest token after the penalties and biases: what the model wants, whatever is allowed."""
        return int(self._penalties.applied(logits, history).argmax())

    def sample_guided(self, logits: Scores, guide: Guide | None, history: Sequence[int] = ()) -> int:
        """What `sample(logits, guide.mask(), history)` gives, without the mask where one token decides."""
        if guide is None:
            return self.sample_row(logits, None, history)
        return self._choose(logits, history, guide.allows, guide.mask)

    def sample_row(self, logits: Scores, mask: Mask | None, history: Sequence[int] | Ids) -> int:
        return self._choose(logits, history, lambda token: mask is None or mask.item(token), lambda: mask)

    def _choose(self, logits: Scores, history: Sequence[int] | Ids, allows: Allows, mask: MaskMaker) -> int:
        key = 0 if self.is_greedy else self._random.getrandbits(64)
        scores = self._penalties.applied(logits, history)
        token = None
        if 0 < self._ngram_size <= len(history):
            unrepeated = scores.copy()
            unrepeated[repeating_tokens(history, self._ngram_size)] = -np.inf
            token = self._draw(unrepeated, allows, mask, key)
        if token is None:
            token = self._draw(scores, allows, mask, key)
        while token is not None and not allows(token):
            # The mask of a guide that forbids repeats does not try every token, so it may hold a dead end.
            scores = scores.copy()
            scores[token] = -np.inf
            token = self._draw(scores, allows, mask, key)
        if token is None:
            raise NoToken("no token is left to choose: each is masked or has a logit of -inf")
        return token

    def _draw(self, scores: Scores, allows: Allows, mask: MaskMaker, key: int) -> int | None:
        best = int(scores.argmax())
        if not scores.item(best) < math.inf:
            raise NoToken(f"logits must be finite or -inf, but that of token {best} is {scores[best]}")
        if scores.item(best) == -math.inf:
            return None
        count = 1 if self.is_greedy else self._top_k
        leaders = None
        if allows(best):
            if count == 1:
                return best
            if count:
                leaders = best_first(scores, count + _SPARE_CANDIDATES)
                # A mask can only take rivals away or swap them for weaker ones.
                if self._survivors(self._weights(scores[leaders[:count]])) == 1:
                    return best
        tokens = _candidates(scores, mask(), count, leaders)
        if len(tokens) <= 1:
            return int(tokens[0]) if len(tokens) else None
        weights = self._weights(scores[tokens])
        if count:
            kept = self._survivors(weights)
            return winner(tokens[:kept], weights[:kept], key)
        if self._top_p < 1 or self._min_p > 0:
            floor = max((1 - self._top_p) / len(weights), self._min_p) * _TOLERANCE
            order = best_first(weights, max(int(np.count_nonzero(weights >= floor)), self._min_keep))
            order = order[: self._survivors(weights[order], weights.sum())]
            tokens, weights = tokens[order], weights[order]
        return winner(tokens, weights, key)

    def _weights(self, scores: Scores) -> NDArray[np.float64]:
        """Probabilities after temperature, scaled so that the largest is 1."""
        weights = scores.astype(np.float64)
        weights -= weights.max()
        weights /= self._temperature
        return np.exp(weights, out=weights)

    def _survivors(self, descending: NDArray[np.float64], total: float | None = None) -> int:
        """How many of the weights pass top-p and min-p."""
        kept = len(descending)
        if self._top_p < 1:
            mass = descending.cumsum()
            goal = self._top_p * (mass[-1] if total is None else total) * _TOLERANCE
            kept = min(kept, int(mass.searchsorted(goal)) + 1)
        if self._min_p > 0:
            kept = min(kept, int(np.count_nonzero(descending >= self._min_p * _TOLERANCE)))
        return max(kept, self._min_keep)


def _caller_level() -> int:
    """The `stacklevel` at which a warning from the calling function points outside this package."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return next((level for level, name in enumerate(modules, 1) if not name.startswith("gbnf.")), 1)


def _candidates(scores: Scores, mask: Mask | None, count: int, leaders: Ids | None) -> Ids:
    """The allowed tokens of finite score: the best `count` in order, or all of them if `count` is 0."""
    if count and (mask is None or np.count_nonzero(mask) * 8 > len(mask)):
        if leaders is None:
            leaders = best_first(scores, count + _SPARE_CANDIDATES)
        tokens = leaders if mask is None else leaders[mask[leaders]]
        if mask is None or len(tokens) >= count:
            tokens = tokens[:count]
            return tokens[scores[tokens] > -np.inf]
    tokens = np.arange(len(scores)) if mask is None else np.flatnonzero(mask)
    if count:
        tokens = tokens[best_first(scores[tokens], count)]
    return tokens[scores[tokens] > -np.inf]
