"""The two ways of discouraging repeats."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gbnf.sampling.ranking import Ids, Scores


def penalised(logits: Scores, history: Ids, penalty: float) -> Scores:
    """A copy in which each token of the history is less likely, once, however often it occurred."""
    scores = logits.astype(np.float64)
    seen = scores[history]
    largest = np.finfo(np.float64).max
    with np.errstate(over="ignore"):
        changed = np.where(seen > 0, seen / penalty, seen * penalty)
    scores[history] = np.where(np.isfinite(seen), changed.clip(-largest, largest), seen)
    return scores


def repeating_tokens(history: Ids, size: int) -> Ids:
    """The tokens that would complete an n-gram of `size` that the history already holds."""
    if len(history) < size:
        return history[:0]
    ngrams = sliding_window_view(history, size)
    same_start = (ngrams[:, :-1] == history[len(history) - size + 1 :]).all(axis=1)
    tokens: Ids = ngrams[same_start, -1]
    return tokens
