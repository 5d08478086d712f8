"""Checks of numeric options and of the sampler's arrays."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gbnf.sampling.ranking import Ids, Scores


def integer(name: str, value: object, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} must be {_range(least, most)}, not {value}")
    return int(value)


def number(name: str, value: object, least: float, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not (math.isfinite(value) and least <= float(value) <= most):
        raise ValueError(f"{name} must be finite and {_range(least, most)}, not {value}")
    return float(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _range(least: float, most: float) -> str:
    return f"at least {least}" if most == math.inf else f"from {least} to {most}"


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
    if array.shape == shape:
        return array
    if array.shape != shape[-1:]:
        raise ValueError(f"mask has the shape {list(array.shape)}, but logits have {list(shape)}")
    return np.broadcast_to(array, shape)


def history_array(history: Any, vocabulary_size: int) -> Ids:
    array = np.asarray(history)
    if array.ndim != 1:
        raise ValueError("history must be a list of token ids, or one such list for each row of a batch")
    if len(array) and array.dtype.kind not in "iu":
        raise TypeError(f"history must hold token ids, not {array.dtype}")
    if len(array) and not 0 <= array.min() <= array.max() < vocabulary_size:
        raise ValueError(f"history holds a token id outside the vocabulary of {vocabulary_size}")
    return array.astype(np.intp, copy=False)
