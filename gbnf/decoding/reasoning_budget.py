"""Limits the length of a thought in tokens, which a grammar cannot count."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gbnf.matching.interface import Guide
from gbnf.matching.tokens import TokenTable

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Self

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


@dataclass(frozen=True)
class Thinking:
    """The marks around a thought. `opened` tells that the prompt has written the first."""

    start: str
    end: str
    opened: bool = False


class ReasoningBudget(Guide):
    """Allows only the end mark once a thought has `budget` tokens. `end_token` is its control token."""

    def __init__(
        self, inner: Guide, thinking: Thinking, table: TokenTable, *, budget: int, end_token: int | None
    ) -> None:
        self._inner = inner
        self._thinking = thinking
        self._table = table
        self._budget = budget
        self._end_token = end_token
        self._written = b""
        self._thought_tokens = 0

    def reset(self) -> None:
        self._inner.reset()
        self._written = b""
        self._thought_tokens = 0

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._inner = self._inner.copy()
        return twin

    def mask(self) -> NDArray[np.bool_]:
        mask = self._inner.mask()
        if not self._over_budget:
            return mask
        narrowed = np.zeros_like(mask)
        missing = self._missing()
        narrowed[[token for token in np.flatnonzero(mask).tolist() if self._supplies(token, missing)]] = True
        narrowed.flags.writeable = False
        return narrowed

    def allows(self, token: int) -> bool:
        return self._inner.allows(token) and (not self._over_budget or self._supplies(token, self._missing()))

    def accept(self, token: int) -> bool:
        if (self._over_budget and not self.allows(token)) or not self._inner.accept(token):
            return False
        self._thought_tokens += self._in_thought
        if token not in self._table.end:
            self._written += self._table.pieces[token]
        return True

    @property
    def is_complete(self) -> bool:
        return self._inner.is_complete

    @property
    def must_end(self) -> bool:
        return self._inner.must_end

    def forced_bytes(self) -> bytes:
        if self._over_budget and self._end_token is None:
            return self._missing() or b""
        return self._inner.forced_bytes()

    def ending(self) -> list[int]:
        return self._inner.ending()

    def ending_bound(self) -> int:
        return self._inner.ending_bound()

    @property
    def _in_thought(self) -> bool:
        thinking = self._thinking
        begun = thinking.opened or self._written.startswith(thinking.start.encode())
        return begun and thinking.end.encode() not in self._written

    @property
    def _over_budget(self) -> bool:
        return self._thought_tokens >= self._budget and self._in_thought

    def _missing(self) -> bytes | None:
        """What is left to write of the thought's end mark, or None inside a character."""
        if _ends_inside_character(self._written):
            return None
        mark = self._thinking.end.encode()
        return next(mark[done:] for done in reversed(range(len(mark))) if self._written.endswith(mark[:done]))

    def _supplies(self, token: int, missing: bytes | None) -> bool:
        piece = self._table.pieces[token]
        if missing is None:
            return bool(piece) and not piece.strip(_CONTINUATION_BYTES)
        if self._end_token is not None:
            return token == self._end_token
        return bool(piece) and (missing.startswith(piece) or piece.startswith(missing))


def _ends_inside_character(data: bytes) -> bool:
    try:
        data[-4:].lstrip(_CONTINUATION_BYTES).decode()
    except UnicodeDecodeError:
        return True
    return False
