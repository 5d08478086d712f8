"""The memory and folder for caches, and small caches derived from a grammar, which keep it alive."""

import ctypes
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

from gbnf import limits

F = TypeVar("F", bound=Callable[..., Any])

# Takes an object off the garbage collector's list. It must be in no reference cycle, or it is never freed.
untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))

_clears: list[Callable[[], None]] = []


def budget() -> int:
    """The bytes that a cache may hold."""
    megabytes = os.environ.get("GBNF_CACHE_MB") or str(limits.CACHE_MEGABYTES)
    if not megabytes.isdecimal() or int(megabytes) == 0:
        raise ValueError(f"GBNF_CACHE_MB must be a positive whole number of megabytes, not {megabytes!r}")
    return int(megabytes) << 20


def cache_folder() -> Path:
    """For what is slow to make and can be made again."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "gbnf")
    return Path(os.path.expanduser(os.environ.get("GBNF_CACHE") or usual)).absolute()


def derived_cache(size: int) -> Callable[[F], F]:
    """Like `lru_cache`, and emptied by `clear_derived`."""

    def decorate(function: F) -> F:
        cached = lru_cache(size)(function)
        _clears.append(cached.cache_clear)
        return cast(F, cached)

    return decorate


def clear_derived() -> None:
    for clear in _clears:
        clear()
