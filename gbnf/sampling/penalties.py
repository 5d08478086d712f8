"""What changes a token's logit before it is sampled: its bias, and its earlier occurrences."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gbnf.errors import OptionError
from gbnf.options import SamplerOptions
from gbnf.sampling.ranking import Ids, Scores

_LARGEST = np.finfo(np.float64).max


class Penalties:
    """The logit bias, then the repetition penalty, then the presence and frequency penalties."""

    def __init__(self, options: SamplerOptions) -> None:
        self._repetition = options["repetition_penalty"]
        if self._repetition == 0:
            raise OptionError(
                "repetition_penalty must be above 0; 1 switches it off", option="repetition_penalty"
            )
        self._presence = options["presence_penalty"]
        self._frequency = options["frequency_penalty"]
        self._use_history = bool(self._repetition != 1 or self._presence or self._frequency)
        bias = options["logit_bias"] or {}
        self._biased = np.array(list(bias), np.intp)
        self._biases = np.array(list(bias.values()), np.float64)

    def applied(self, logits: Scores, history: Sequence[int] | Ids) -> Scores:
        """The changed logits, in a copy if anything changes."""
        if not self._use_history and not len(self._biased):
            return logits
        scores = logits.astype(np.float64)
        if len(self._biased):
            if self._biased.max() >= len(scores):
                raise ValueError(
                    f"logit_bias holds token {self._biased.max()}, outside the vocabulary of {len(scores)}"
                )
            scores[self._biased] += self._biases
        if self._use_history:
            tokens, counts = np.unique(np.asarray(history, np.intp), return_counts=True)
            seen = scores[tokens]
            with np.errstate(over="ignore"):
                changed = np.where(seen > 0, seen / self._repetition, seen * self._repetition)
            changed -= self._presence + self._frequency * counts
            scores[tokens] = np.where(np.isfinite(seen), changed.clip(-_LARGEST, _LARGEST), seen)
        return scores


def repeating_tokens(history: Sequence[int] | Ids, size: int) -> Ids:
    """The tokens that would complete an n-gram of `size` that the history, no shorter, already holds."""
    ngrams = sliding_window_view(np.asarray(history, np.intp), size)
    same_start = (ngrams[:, :-1] == ngrams[-1, 1:]).all(axis=1)
    tokens: Ids = ngrams[same_start, -1]
    return tokens
