"""Checks of the sampler's arguments."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gbnf.sampling.ranking import Ids, Scores
from gbnf.support.checks import integer


def logits_array(logits: ArrayLike) -> Scores:
    array = np.asarray(logits)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"logits must be real numbers, not {array.dtype}")
    if array.ndim not in (1, 2) or array.shape[-1] == 0:
        raise ValueError(f"logits must have the shape [vocab] or [batch, vocab], not {list(array.shape)}")
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def mask_array(mask: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    array = np.asarray(mask)
    if array.dtype != np.bool_:
        raise TypeError(f"mask must be an array of bool, true for each allowed token, not of {array.dtype}")
    if array.shape not in (shape, shape[-1:]):
        raise ValueError(f"mask has the shape {list(array.shape)}, but logits have {list(shape)}")
    return array if array.shape == shape else np.broadcast_to(array, shape)


def biases(given: object, last_id: int = 2**31, id_of: Callable[[str], object] = str) -> dict[int, float]:
    """A `logit_bias` by token id. `id_of` finds the id for a key that is text."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"logit_bias must be a dict from tokens to numbers, not {type(given).__name__}")
    checked = {}
    for key, bias in given.items():
        if isinstance(bias, bool) or not isinstance(bias, Real) or not float(bias) < math.inf:
            raise ValueError(f"logit_bias[{key!r}] must be a finite number or -inf, not {bias!r}")
        token = id_of(key) if isinstance(key, str) else key
        checked[integer("a token id in logit_bias", token, 0, last_id)] = float(bias)
    return checked


def history_array(history: Any, vocabulary_size: int) -> Ids:
    array = np.asarray(history)
    if array.ndim != 1:
        raise ValueError("history must be a list of token ids, or one such list for each row of a batch")
    if len(array) and array.dtype.kind not in "iu":
        raise TypeError(f"history must hold token ids, not {array.dtype}")
    if len(array) and not 0 <= array.min() <= array.max() < vocabulary_size:
        raise ValueError(f"history holds a token id outside the vocabulary of {vocabulary_size}")
    return array.astype(np.intp, copy=False)
