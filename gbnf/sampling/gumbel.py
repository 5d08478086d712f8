"""Gumbel-max sampling: add Gumbel noise to each token's log-weight, and take the largest.

A token's noise depends only on the draw's key and the token's id. The winner is therefore the same however
the candidates were found, and rounding errors in the logits change it only when two tokens are that close.
"""

import numpy as np
from numpy.typing import NDArray

from gbnf.sampling.ranking import Ids

# The constants of the SplitMix64 generator, whose n-th output needs none of the earlier ones.
_STEP = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))
_SPARE_BITS = np.uint64(12)


def winner(tokens: Ids, weights: NDArray[np.float64], key: int) -> int:
    """One of `tokens`, with probability proportional to its weight over random 64-bit keys."""
    if len(tokens) == 1:
        return int(tokens[0])
    bits = tokens.astype(np.uint64) * _STEP + np.uint64(key)
    for shift, factor in _ROUNDS:
        bits ^= bits >> shift
        bits *= factor
    uniform = ((bits >> _SPARE_BITS) + 0.5) * 2.0**-52
    # The noise is -log(-log(uniform)), so this orders the tokens alike with one logarithm.
    return int(tokens[np.argmin(weights / np.log(uniform))])
