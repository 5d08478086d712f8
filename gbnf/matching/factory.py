"""The owner of everything that matching remembers."""

from __future__ import annotations

import gc
import threading
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from gbnf.matching.caches import Caches
from gbnf.matching.expressions.compiler import Compiler, Program, QuoteFilter
from gbnf.matching.expressions.core import LocalPool, Pool
from gbnf.matching.tokens import TokenTable
from gbnf.syntax.tree import Tree, hide

if TYPE_CHECKING:
    from gbnf.matching.masks.scanner import Scanner
    from gbnf.matching.matcher import TextMatcher


class MatcherFactory:
    """Compiles trees and makes their matchers, which share its caches and their budget.

    Any thread may use it. Compiling takes no lock, so it never holds up another thread's mask.
    """

    def __init__(self) -> None:
        self.caches = Caches()
        self._pool = Pool(self.caches, is_lasting=True)
        self._scanners: WeakKeyDictionary[TokenTable, Scanner] = WeakKeyDictionary()
        self._indexing = threading.Lock()

    def compile(
        self, tree: Tree, *, forbid_repeats: bool = False, quote_filter: QuoteFilter | None = None
    ) -> Program:
        hide(*tree.rules.values())
        if quote_filter:
            return Compiler(tree, LocalPool(self._pool), forbid_repeats, quote_filter).run()
        program = Compiler(tree, self._pool, forbid_repeats).run()
        self.caches.note_grammar(program)
        return program

    def matcher(self, program: Program, table: TokenTable) -> TextMatcher:
        """The numpy engine's matcher."""
        from gbnf.matching.matcher import TextMatcher
        from gbnf.matching.terminals import TerminalMatcher

        return (TerminalMatcher if program.named_tokens else TextMatcher)(program, table, self.scanner(table))

    def scanner(self, table: TokenTable) -> Scanner:
        """The index of a vocabulary, built on first use."""
        from gbnf.matching.masks.scanner import Scanner

        if table not in self._scanners:
            with self._indexing:
                if table not in self._scanners:
                    self._scanners[table] = Scanner(table, self._pool)
                    # The index's many objects make a full collection due, which would stall an early mask.
                    gc.collect()
        return self._scanners[table]

    def after_fork(self) -> None:
        """Free the locks of threads that a forked process does not have."""
        self._indexing = threading.Lock()
        for scanner in self._scanners.values():
            scanner.start_afresh()
