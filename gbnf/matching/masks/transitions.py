"""A transition table over expressions, so that numpy can step through many texts at once."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gbnf.matching.expressions import utf8
from gbnf.matching.expressions.core import ALL_BYTES, Expr
from gbnf.matching.masks.suffixes import END_OF_TOKEN

WIDTH = END_OF_TOKEN + 1
UNKNOWN, DEAD, INSIDE = -1, 0, 1

_MOST_STATES = 7000


class Transitions:
    """A state is the offset of its row, which is filled on first use.

    `table[row + symbol]` is the next row, `DEAD`, or `INSIDE` at the end of a token.
    """

    def __init__(self) -> None:
        self._states: list[Expr | None] = [None]
        self._rows: dict[Expr, int] = {}
        self.table = np.full(64 * WIDTH, UNKNOWN, np.int32)
        self.table[:WIDTH] = DEAD
        self.nullable = np.zeros(64, np.bool_)  # By row // WIDTH.

    @property
    def is_full(self) -> bool:
        """Whether to start a new table, so that none grows far past 8 MB."""
        return len(self._states) > _MOST_STATES

    def row_of(self, state: Expr) -> int:
        row = self._rows.get(state)
        if row is None:
            index = len(self._states)
            if index * WIDTH == len(self.table):
                self.nullable = np.concatenate((self.nullable[:index], np.zeros(index, np.bool_)))
                self.table = np.concatenate((self.table, np.full(index * WIDTH, UNKNOWN, np.int32)))
            self.nullable[index] = state.nullable
            self._states.append(state)
            row = self._rows[state] = index * WIDTH
        return row

    def targets(self, rows: NDArray[np.int32], symbols: NDArray[np.integer]) -> NDArray[np.int32]:
        """Where each row leads with its symbol."""
        cells = rows + symbols
        targets = self.table.take(cells)
        if targets[targets.argmin()] == UNKNOWN:
            unknown = rows[targets == UNKNOWN]
            for row in set(unknown[np.diff(unknown, prepend=0) != 0].tolist()):
                self.fill(row)
            targets = self.table.take(cells)
        return targets

    def fill(self, row: int) -> None:
        state = self._states[row // WIDTH]
        assert state is not None
        cells = np.zeros(WIDTH, np.int32)
        cells[END_OF_TOKEN] = INSIDE
        for bits, target in state.moves():
            cells[byte_flags(bits)] = self.row_of(target)
        self.table[row : row + WIDTH] = cells


@lru_cache(maxsize=4096)
def byte_flags(bits: int) -> NDArray[np.bool_]:
    flags = np.zeros(WIDTH, np.bool_)
    flags[list(utf8.members(bits & ALL_BYTES))] = True
    return flags
