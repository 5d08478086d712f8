"""The numpy engine."""

from __future__ import annotations

import operator
import time
from typing import TYPE_CHECKING

from gbnf.matching.caches import Memo
from gbnf.matching.expressions import endings, text
from gbnf.matching.expressions.compiler import Program
from gbnf.matching.expressions.core import EMPTY, Expr, Pool, advance
from gbnf.matching.interface import Guide
from gbnf.matching.masks.scanner import Scanner
from gbnf.matching.masks.sets import Flags, Mask
from gbnf.matching.tokens import TokenTable

if TYPE_CHECKING:
    from typing_extensions import Self


def _memo(pool: Pool, start: Expr, vocabulary: int) -> Memo:
    """For `Pool.interned`, so that equal grammars share their cached masks and transitions."""
    return pool.caches.memo()


class TextMatcher(Guide):
    """Matches a grammar without token terminals."""

    def __init__(self, program: Program, table: TokenTable, scanner: Scanner) -> None:
        self.state = self._start = program.start
        self.table = table
        self.scanner = scanner
        self._caches = caches = program.pool.caches
        memo = program.memos.get(table) or program.pool.interned(_memo, program.start, scanner.serial)
        self._memo = program.memos[table] = memo
        self._masks: dict[Expr, Mask] = memo.masks
        self._successors: dict[tuple[int, int], Expr] = memo.successors
        self.run = caches.run
        self._speller = scanner.speller(program.named_tokens, is_shared=program.pool is scanner.pool)
        memo.last_used = time.monotonic()

    def mask(self, out: Flags | None = None) -> Flags:
        return (self._masks.get(self.state) or self.stored_mask()).array(out)

    def stored_mask(self) -> Mask:
        """The mask of the text tokens, as an object that most states with the same one share."""
        masks, state = self._masks, self.state
        return masks.get(state) or self._caches.remember(
            masks, state, self.run(self.scanner.find_mask, state)
        )

    def accept(self, token: int) -> bool:
        state = self._successors.get((self.state.serial, token)) if type(token) is int else None
        if state is None:
            state = self.successor(token)
            if state is None:
                return False
        self.state = state
        return True

    def allows(self, token: int) -> bool:
        return self.successor(token) is not None

    @property
    def is_complete(self) -> bool:
        return self.state.nullable

    def reset(self) -> None:
        self.state = self._start
        self._memo.last_used = time.monotonic()

    def copy(self) -> Self:
        return self._with()

    def at(self, state: Expr) -> Self:
        """A copy in another state."""
        return self._with(state=state)

    def forced_bytes(self) -> bytes:
        return text.forced_bytes(self.state)

    @property
    def must_end(self) -> bool:
        return not self.state.first

    def ending(self) -> list[int]:
        return self.spell(self.run(endings.shortest_ending, self.state))

    def ending_bound(self) -> int:
        return self.run(self._speller.bound, self.state)

    def successor(self, token: int) -> Expr | None:
        """The state after the token, or None if it is not allowed."""
        token, state, table = operator.index(token), self.state, self.table
        if not 0 <= token < len(table.pieces):
            return None
        piece = table.pieces[token]
        if token in table.end:
            return EMPTY if state.nullable else None
        if not piece or not state.first >> piece[0] & 1 or token in table.control:
            return None
        key = (state.serial, token)
        successor = self._successors.get(key)
        if successor is None and (successor := self.run(advance, state, piece)) is not None:
            self._caches.remember(self._successors, key, successor)
        return successor

    def spell(self, ending: endings.Ending) -> list[int]:
        return self._speller.spell([part for part in ending if isinstance(part, bytes)])
