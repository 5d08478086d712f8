"""The llama.cpp engine."""

from __future__ import annotations

import copy
import operator
from typing import TYPE_CHECKING

import numpy as np

from gbnf.llama.native_grammar import NativeGrammar
from gbnf.matching.interface import Guide
from gbnf.matching.masks.scanner import Scanner
from gbnf.matching.masks.sets import Flags, handed_out
from gbnf.matching.tokens import TokenTable
from gbnf.matching.wellformed import Utf8Matcher

if TYPE_CHECKING:
    from typing_extensions import Self


class NativeMatcher(Guide):
    """llama.cpp's masks, less the control tokens, NUL and ill-formed UTF-8 that it would let through.

    A numpy matcher runs beside it, to look ahead. Where llama.cpp cannot know all the rules (token
    terminals and repeats), `narrow` has that matcher vouch for each token of the mask too.
    """

    def __init__(
        self, start: NativeGrammar, beside: Guide, table: TokenTable, scanner: Scanner, *, narrow: bool
    ) -> None:
        self._start = start
        self._table = table
        self._narrow = narrow
        self._misread = frozenset(scanner.corpus.tokens_matching(b"\0"))
        self._beside = beside
        self._utf8 = Utf8Matcher(table, scanner)
        self._grammar: NativeGrammar | None = start

    def mask(self, out: Flags | None = None) -> Flags:
        if self._grammar is None:
            return self._beside.mask(out)
        flags = self._grammar.allowed(np.arange(len(self._table)))
        flags &= (self._beside if self._narrow else self._utf8).mask()
        flags[list(self._misread)] = False
        return handed_out(flags, out)

    def allows(self, token: int) -> bool:
        token = operator.index(token)
        if token in self._misread or not self._beside.allows(token):
            return False
        return self._grammar is None or bool(self._grammar.allowed(np.array([token]))[0])

    def accept(self, token: int) -> bool:
        token = operator.index(token)
        if not self.allows(token):
            return False
        # A grammar is never changed once stored, so copies share it and Ctrl-C cannot tear the state.
        grammar = None
        if self._grammar is not None and token not in self._table.end:
            grammar = self._grammar.clone()
            grammar.accept(token)
        beside, utf8 = self._beside.copy(), self._utf8.copy()
        beside.accept(token)
        utf8.accept(token)
        self._grammar, self._beside, self._utf8 = grammar, beside, utf8
        return True

    @property
    def is_complete(self) -> bool:
        return self._beside.is_complete

    def reset(self) -> None:
        self._grammar = self._start
        self._beside.reset()
        self._utf8.reset()

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._beside, twin._utf8 = self._beside.copy(), self._utf8.copy()
        return twin

    def forced_bytes(self) -> bytes:
        return self._beside.forced_bytes()

    @property
    def must_end(self) -> bool:
        return self._beside.must_end

    def ending(self) -> list[int]:
        return self._beside.ending()

    def ending_bound(self) -> int:
        return self._beside.ending_bound()
