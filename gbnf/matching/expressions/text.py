"""Matches plain text, without a vocabulary and without numpy."""

from gbnf import limits
from gbnf.matching.expressions.core import ALL_BYTES, Expr, Lit, Seq, advance

_CHUNK_BYTES = 24


def matches(start: Expr, text: str) -> bool:
    state = after_text(start, text)
    return state is not None and state.nullable


def after_text(state: Expr, text: str) -> Expr | None:
    data = text.encode(errors="surrogatepass")
    for start in range(0, len(data), _CHUNK_BYTES):
        remains = _step(state, data[start : start + _CHUNK_BYTES])
        if remains is None:
            return None
        state = remains
    return state


def forced_bytes(state: Expr) -> bytes:
    forced = bytearray()
    while not state.nullable and state.first.bit_count() == 1 and len(forced) < limits.FORCED_BYTES:
        if state.first > ALL_BYTES:
            break
        head = state.head if isinstance(state, Seq) else state
        text = head.text if isinstance(head, Lit) else bytes([state.first.bit_length() - 1])
        remains = _step(state, text)
        if remains is None:
            break
        forced += text
        state = remains
    return bytes(forced[: limits.FORCED_BYTES])


def _step(state: Expr, data: bytes) -> Expr | None:
    return state.pool.caches.run(advance, state, data) if state.first else None
