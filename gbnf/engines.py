"""Prepares one syntax tree for the engines, each step on first need."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from gbnf.errors import GrammarError
from gbnf.matching import caches
from gbnf.matching.compiler import Program, compile_tree
from gbnf.matching.text import matches
from gbnf.syntax import rewrite
from gbnf.syntax.analysis import NEVER, Lengths, walk, within_depth
from gbnf.syntax.compatibility import stock_tree
from gbnf.syntax.tree import SpelledToken, Tree
from gbnf.syntax.written import WrittenTree

if TYPE_CHECKING:
    from gbnf.llama.native_grammar import NativeGrammar
    from gbnf.llama.vocabulary import Vocabulary
    from gbnf.matching.interface import Guide

_ENGINES = ("numpy", "llama.cpp")


def checked_engine(engine: object) -> str:
    if engine not in _ENGINES:
        raise ValueError(f"engine must be 'numpy' or 'llama.cpp', not {engine!r}")
    return _ENGINES[_ENGINES.index(engine)]


class Engines:
    def __init__(self, tree: Tree) -> None:
        """A tree that no parser read must be runnable."""
        self._tree = tree
        self._resolved: tuple[Vocabulary, Engines] | None = None
        self._native: tuple[Vocabulary, NativeGrammar] | None = None

    @cached_property
    def runnable(self) -> Tree:
        return rewrite.runnable(self._tree) if isinstance(self._tree, WrittenTree) else self._tree

    def accepts(self, text: str) -> bool:
        try:
            program = self._program
        except GrammarError:
            if within_depth(Lengths, self._tree).rules[self._tree.root] == NEVER:
                return False
            raise
        if program.named_tokens or program.spells_tokens:
            raise GrammarError("this grammar names tokens, which text does not show; use a matcher")
        return matches(program.start, text)

    def matcher(self, vocabulary: Vocabulary, engine: str, *, forbid_repeats: bool) -> Guide:
        from gbnf.llama.vocabulary import Vocabulary

        if not isinstance(vocabulary, Vocabulary):
            raise TypeError(f"vocab must be a gbnf.Vocabulary, not {type(vocabulary).__name__}")
        return self._with_token_ids(vocabulary)._matcher(vocabulary, checked_engine(engine), forbid_repeats)

    def _matcher(self, vocabulary: Vocabulary, engine: str, forbid_repeats: bool) -> Guide:
        from gbnf.matching.engine import numpy_guide

        forbid_repeats = forbid_repeats and self._program.has_distinct_marks
        program = self._program_without_repeats if forbid_repeats else self._program
        guide = numpy_guide(program, vocabulary._table, forbid_repeats=forbid_repeats)
        if engine == "numpy":
            return guide
        from gbnf.llama.native import NativeMatcher
        from gbnf.llama.native_grammar import NativeGrammar

        native = self._native
        if native is None or native[0] is not vocabulary:
            native = self._native = (vocabulary, NativeGrammar(stock_tree(self._tree), vocabulary))
        narrow = forbid_repeats or bool(program.named_tokens)
        return NativeMatcher(native[1], guide, vocabulary._table, narrow=narrow)

    def _with_token_ids(self, vocabulary: Vocabulary) -> Engines:
        if not self._spells_tokens:
            return self
        resolved = self._resolved
        if resolved is None or resolved[0] is not vocabulary:
            tree = rewrite.resolve_tokens(self._tree, vocabulary._token_spelled)
            resolved = self._resolved = (vocabulary, Engines(tree))
        return resolved[1]

    @cached_property
    def _spells_tokens(self) -> bool:
        if not isinstance(self._tree, WrittenTree):
            return self._program.spells_tokens
        bodies = [definition.body for definition in self._tree.definitions]
        return any(isinstance(node, SpelledToken) for node in walk(*bodies))

    @cached_property
    def _program(self) -> Program:
        caches.note_grammar(self)
        return compile_tree(self.runnable)

    @cached_property
    def _program_without_repeats(self) -> Program:
        return compile_tree(self.runnable, forbid_repeats=True)
