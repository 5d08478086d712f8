"""Checks of simple arguments. Each returns the value, or raises an error that names the argument."""

import math
import sys
from collections.abc import Sequence
from numbers import Integral, Real
from typing import cast

from gbnf.errors import OptionError, OptionTypeError


def integer(name: str, value: object, least: float, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise OptionTypeError(f"{name} must be an integer, not {value!r}", option=name)
    if not least <= int(value) <= most:
        raise OptionError(f"{name} must be {_range(least, most)}, not {value}", option=name)
    return int(value)


def number(name: str, value: object, least: float, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise OptionTypeError(f"{name} must be a number, not {value!r}", option=name)
    if not (abs(cast(float, value)) <= sys.float_info.max and least <= float(value) <= most):
        raise OptionError(f"{name} must be finite and {_range(least, most)}, not {value}", option=name)
    return float(value)


def flag(name: str, value: object) -> bool:
    """numpy's bool counts too, and is known by its name so that numpy need not be imported."""
    if type(value).__name__ not in ("bool", "bool_"):
        raise OptionTypeError(f"{name} must be True or False, not {value!r}", option=name)
    return bool(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise OptionTypeError(f"{name} must be a str, not {type(value).__name__}", option=name)
    return value


def one_of(name: str, value: object, allowed: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise OptionError(f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r}", option=name)
    return allowed[allowed.index(value)]


def _range(least: float, most: float) -> str:
    return f"at least {least}" if most == math.inf else f"from {least} to {most}"
