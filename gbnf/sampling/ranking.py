"""Finding the best few of many scores without sorting them all."""

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.floating]
Ids = NDArray[np.intp]

_ROWS = 64


def best_first(scores: Scores, count: int) -> Ids:
    """The indices of the `count` highest scores, highest first, and lowest index first among equals."""
    if len(scores) <= max(count, 256):
        return np.argsort(-scores, kind="stable")[:count]
    contenders = np.flatnonzero(scores >= _floor_of_best(scores, count))
    return contenders[np.argsort(-scores[contenders], kind="stable")[:count]]


def _floor_of_best(scores: Scores, count: int) -> np.floating:
    """A value that at least `count` scores reach, and seldom many more."""
    columns = len(scores) // _ROWS
    if columns >= 4 * count:
        scores = scores[: columns * _ROWS].reshape(_ROWS, columns).max(axis=0)
    floor: np.floating = np.partition(scores, -count)[-count]
    return floor


def log_softmax(logits: Scores) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max()
    result: NDArray[np.float64] = shifted - np.log(np.exp(shifted).sum())
    return result


def log_probability(logits: Scores, *tokens: int) -> float:
    """That of any of the tokens, at a fraction of the cost of `log_softmax`."""
    weights = np.exp(logits - logits.max())
    chosen = np.logaddexp.reduce(logits[[*tokens]].astype(np.float64) - logits.max())
    return min(0.0, float(chosen - np.log(weights.sum(dtype=np.float64))))
