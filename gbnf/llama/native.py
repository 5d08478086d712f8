"""The llama.cpp engine."""

import operator

import numpy as np

from gbnf.llama.native_grammar import NativeGrammar
from gbnf.matching.interface import Guide, GuideWrapper
from gbnf.matching.masks.scanner import Scanner
from gbnf.matching.masks.sets import Flags, handed_out
from gbnf.matching.tokens import TokenTable
from gbnf.matching.wellformed import Utf8Matcher


class NativeMatcher(GuideWrapper):
    """llama.cpp's masks, less the control tokens, NUL and ill-formed UTF-8 that it would let through.

    A numpy matcher runs beside it, to look ahead. Where llama.cpp cannot know all the rules (token
    terminals and repeats), `narrow` has that matcher vouch for each token of the mask too.
    """

    def __init__(
        self, start: NativeGrammar, beside: Guide, table: TokenTable, scanner: Scanner, *, narrow: bool
    ) -> None:
        self._table = table
        self._narrow = narrow
        self._misread = frozenset(scanner.corpus.tokens_matching(b"\0"))
        super().__init__(beside)
        self._utf8 = Utf8Matcher(table, scanner)
        self._grammar: NativeGrammar | None = start
        self._start = start, self._utf8

    def mask(self, out: Flags | None = None) -> Flags:
        if self._grammar is None:
            return self.inner.mask(out)
        flags = self._grammar.allowed(np.arange(len(self._table)))
        flags &= (self.inner if self._narrow else self._utf8).mask()
        flags[list(self._misread)] = False
        return handed_out(flags, out)

    def allows(self, token: int) -> bool:
        token = operator.index(token)
        if token in self._misread or not self.inner.allows(token):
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
        beside, utf8 = self.inner.copy(), self._utf8.copy()
        beside.accept(token)
        utf8.accept(token)
        self._grammar, self.inner, self._utf8 = grammar, beside, utf8
        return True

    def reset(self) -> None:
        self._grammar, self._utf8 = self._start
        self.inner.reset()
