"""Matches plain text, without a vocabulary and without numpy."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.matching import caches
from gbnf.matching.expressions import TERMINAL_BIT, Expr, advance
from gbnf.recursion import deep

P = ParamSpec("P")
T = TypeVar("T")

_CHUNK_BYTES = 24


def matches(start: Expr, text: str) -> bool:
    state = after_text(start, text)
    return state is not None and state.nullable


def after_text(state: Expr, text: str) -> Expr | None:
    return after_bytes(state, text.encode(errors="surrogatepass"))


def after_bytes(state: Expr, data: bytes) -> Expr | None:
    for start in range(0, len(data), _CHUNK_BYTES):
        remains = bounded(advance, state, data[start : start + _CHUNK_BYTES])
        if remains is None:
            return None
        state = remains
    return state


def forced_bytes(state: Expr) -> bytes:
    forced = bytearray()
    while not state.nullable and state.first.bit_count() == 1 and len(forced) < limits.FORCED_BYTES:
        if state.first == TERMINAL_BIT:
            break
        byte = state.first.bit_length() - 1
        remains = bounded(advance, state, bytes([byte]))
        if remains is None:
            break
        forced.append(byte)
        state = remains
    return bytes(forced)


def bounded(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a computation on expressions within the limits on depth and on cache memory."""
    try:
        result = function(*args, **kwargs)
    except RecursionError:
        try:
            result = deep(function, *args, **kwargs)
        except RecursionError:
            message = "the text leaves too many nested readings open; make the grammar less ambiguous"
            raise GrammarError(message) from None
    caches.tidy()
    return result
