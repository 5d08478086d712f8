"""The numpy engine."""

from __future__ import annotations

import copy
import itertools
import operator
from typing import TYPE_CHECKING

from gbnf.errors import GenerationError
from gbnf.matching import endings, text
from gbnf.matching.expressions import EMPTY, Expr, Terminal, advance
from gbnf.matching.interface import Guide
from gbnf.matching.masks import Flags
from gbnf.matching.scanner import scanner_for
from gbnf.matching.tokens import TokenTable

if TYPE_CHECKING:
    from typing_extensions import Self

_LONGEST_ENDING_TOKEN = 32


class TextMatcher(Guide):
    """Matches a grammar without token terminals."""

    def __init__(self, start: Expr, table: TokenTable) -> None:
        self._start = self._state = start
        self._table = table
        self._scanner = scanner = scanner_for(table)
        self._mask_of = scanner.mask_of
        self._successors = scanner.successors
        self._array = scanner.masks.array

    def mask(self) -> Flags:
        state = self._state
        return self._array(self._mask_of.get(state) or text.bounded(self._scanner.find_mask, state))

    def accept(self, token: int) -> bool:
        state = self._successors.get((self._state.serial, token)) if type(token) is int else None
        if state is None:
            state = self._successor(token)
            if state is None:
                return False
        self._state = state
        return True

    def allows(self, token: int) -> bool:
        return self._successor(token) is not None

    @property
    def is_complete(self) -> bool:
        return self._state.nullable

    def reset(self) -> None:
        self._state = self._start

    def copy(self) -> Self:
        return copy.copy(self)

    def forced_bytes(self) -> bytes:
        return text.forced_bytes(self._state)

    @property
    def must_end(self) -> bool:
        return not self._state.first

    def ending(self) -> list[int]:
        return self._spell(text.bounded(endings.shortest_ending, self._state))

    def ending_bound(self) -> int:
        return text.bounded(endings.distance, self._state)

    def _successor(self, token: int) -> Expr | None:
        token, state, table = operator.index(token), self._state, self._table
        if not 0 <= token < len(table.pieces):
            return None
        piece = table.pieces[token]
        if token in table.end:
            successor = EMPTY if state.nullable else None
        elif piece and state.first >> piece[0] & 1 and token not in table.control:
            successor = self._successors.get((state.serial, token)) or text.bounded(advance, state, piece)
        else:
            return None
        if successor is not None:
            self._successors[state.serial, token] = successor
        return successor

    def _spell(self, ending: endings.Ending) -> list[int]:
        tokens: list[int] = []
        for _, group in itertools.groupby(ending, type):
            run = list(group)
            tokens += self._fewest_tokens(b"".join(part for part in run if isinstance(part, bytes)))
            tokens += [self._token_for(part) for part in run if isinstance(part, Terminal)]
        return tokens

    def _token_for(self, terminal: Terminal) -> int:
        raise AssertionError("a grammar with token terminals needs a TerminalMatcher")

    def _text_tokens(self, piece: bytes) -> tuple[int, ...]:
        return self._scanner.corpus.whole_tokens.bucket(piece[0]).tokens.get(piece, ())

    def _fewest_tokens(self, data: bytes) -> list[int]:
        best_from = {len(data): (0, 0, 0)}  # For each offset: tokens needed, the first, and its end.
        for start in reversed(range(len(data))):
            for end in range(min(start + _LONGEST_ENDING_TOKEN, len(data)), start, -1):
                if end in best_from and (tokens := self._text_tokens(data[start:end])):
                    count = best_from[end][0] + 1
                    if start not in best_from or count < best_from[start][0]:
                        best_from[start] = (count, tokens[-1], end)
        if 0 not in best_from:
            raise GenerationError(
                f"the model has no tokens that spell {data[:80]!r}, which the grammar needs"
            )
        spelled, offset = [], 0
        while offset < len(data):
            _, token, offset = best_from[offset]
            spelled.append(token)
        return spelled
