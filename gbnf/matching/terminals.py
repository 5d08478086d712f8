"""The numpy engine for grammars that name tokens.

As in llama.cpp, a token that any terminal names is never matched as text.
"""

import operator
from itertools import groupby

import numpy as np

from gbnf.errors import GenerationError, GrammarError
from gbnf.matching.expressions.compiler import Program
from gbnf.matching.expressions.core import ALL_BYTES, EMPTY, Expr, Terminal
from gbnf.matching.expressions.endings import Ending
from gbnf.matching.masks.scanner import Scanner
from gbnf.matching.masks.sets import Flags, handed_out
from gbnf.matching.matcher import TextMatcher
from gbnf.matching.tokens import TokenTable
from gbnf.matching.wellformed import Utf8Matcher
from gbnf.syntax.ranges import holds
from gbnf.syntax.tree import Ranges


class TerminalMatcher(TextMatcher):
    """A terminal takes a token that stops inside a character only where another terminal can finish it."""

    def __init__(self, program: Program, table: TokenTable, scanner: Scanner) -> None:
        super().__init__(program, table, scanner)
        named = program.named_tokens
        beyond = max(high for _, high in named)
        if beyond >= len(table):
            raise GrammarError(
                f"the grammar names token {beyond}, but this vocabulary's ids end at {len(table) - 1};"
                " token ids differ between models"
            )
        self._named = named
        self._terminals = program.terminals
        self._utf8 = Utf8Matcher(table, scanner)

    def mask(self, out: Flags | None = None) -> Flags:
        table, utf8 = self.table, self._utf8
        flags = super().mask() & ~self._flags(self._named)
        for terminal, rest in self._openings():
            fitting = (utf8.mask() if rest.first > ALL_BYTES else utf8.mask_of_character_ends()).copy()
            if utf8.is_complete:
                fitting[[token for token in table.control if table.pieces[token]]] = True
            flags |= fitting & (self._flags(terminal.ranges) ^ terminal.negated)
        flags &= utf8.mask() | utf8.is_complete
        flags[list(table.end)] = self.is_complete
        return handed_out(flags, out)

    def accept(self, token: int) -> bool:
        state = self.successor(token)
        if state is None:
            return False
        self._utf8 = self._utf8.copy()  # Replaced and never moved, so that copies can share it.
        self._utf8.accept(token)
        self.state = state
        return True

    @property
    def is_complete(self) -> bool:
        return self.state.nullable and self._utf8.is_complete

    def reset(self) -> None:
        super().reset()
        self._utf8 = Utf8Matcher(self.table, self.scanner)

    def ending(self) -> list[int]:
        if self._utf8.is_complete or self.state.first <= ALL_BYTES:
            return super().ending()
        twin = self.copy()
        tokens = self._utf8.ending()
        if not all(twin.accept(token) for token in tokens):
            raise GenerationError("the grammar's token terminals allow no way to finish a character")
        return tokens + twin.ending()

    def ending_bound(self) -> int:
        return super().ending_bound() if self._utf8.is_complete else len(self.ending())

    def successor(self, token: int) -> Expr | None:
        token, table, utf8 = operator.index(token), self.table, self._utf8
        if token in table.end:
            return EMPTY if self.is_complete else None
        is_control = token in table.control
        if not (utf8.is_complete and table.pieces[token] if is_control else utf8.allows(token)):
            return None
        states = [
            rest
            for terminal, rest in self._openings()
            if holds(terminal.ranges, token) != terminal.negated
            and (is_control or rest.first > ALL_BYTES or utf8.ends_character(token))
        ]
        if not holds(self._named, token) and (as_text := super().successor(token)) is not None:
            states.append(as_text)
        if len(states) > 1:
            return self.run(self.state.pool.union, states)
        return states[0] if states else None

    def spell(self, ending: Ending) -> list[int]:
        tokens: list[int] = []
        for _, run in groupby(ending, type):
            parts = list(run)
            tokens += super().spell(parts) + [self._token_for(p) for p in parts if isinstance(p, Terminal)]
        return tokens

    def _openings(self) -> list[tuple[Terminal, Expr]]:
        """The terminals that can come next, each with what remains after it."""
        moves = self.run(self.state.moves) if self.state.first > ALL_BYTES else []
        return [(self._terminals[bits], rest) for bits, rest in moves if bits > ALL_BYTES]

    def _token_for(self, terminal: Terminal) -> int:
        table, utf8 = self.table, Utf8Matcher(self.table, self.scanner)
        candidates = np.flatnonzero(self._flags(terminal.ranges) ^ terminal.negated).tolist()
        for token in sorted(candidates, key=table.control.__contains__):
            is_whole = table.pieces[token] if token in table.control else utf8.ends_character(token)
            if is_whole and token not in table.end:
                return int(token)
        raise GenerationError("the grammar needs a token that can never be written, such as an end token")

    def _flags(self, ranges: Ranges) -> Flags:
        flags = np.zeros(len(self.table), np.bool_)
        for low, high in ranges:
            flags[low : high + 1] = True
        return flags
