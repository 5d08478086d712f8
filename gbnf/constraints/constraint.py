"""One syntax tree, prepared for the engines, each step on first need."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

from gbnf.errors import GrammarError
from gbnf.matching.expressions.compiler import Program, QuoteFilter
from gbnf.matching.expressions.core import Expr
from gbnf.matching.expressions.text import after_text, matches
from gbnf.matching.factory import MatcherFactory
from gbnf.options import Engine
from gbnf.schema.cache import RecentSchemas
from gbnf.support import checks
from gbnf.support.threads import cached_property, shared
from gbnf.syntax.analysis import NEVER, Lengths, walk
from gbnf.syntax.llama_cpp.compatibility import stock_tree
from gbnf.syntax.rewrite.loops import with_loops
from gbnf.syntax.rewrite.runnable import resolve_tokens, runnable
from gbnf.syntax.traversal import map_children
from gbnf.syntax.tree import AnyOrder, Distinct, Node, Quoted, SpelledToken, Tokens, Tree
from gbnf.syntax.written import WrittenTree

if TYPE_CHECKING:
    from gbnf.llama.native_grammar import NativeGrammar
    from gbnf.llama.tokenizer import Tokenizer
    from gbnf.matching.interface import Guide
    from gbnf.schema.compiler import CompiledSchema

MATCHERS = MatcherFactory()  # One for the process, so that all grammars share its caches.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=MATCHERS.after_fork)


class Constraint:
    """The internal form of a `Grammar`: its tree, and the schema that the tree came from, if any."""

    def __init__(self, tree: Tree, schema: CompiledSchema | None = None) -> None:
        """A generated tree must be runnable already. One that was parsed is rewritten on first use."""
        self.tree = tree
        self.schema = schema
        self._resolved: tuple[Tokenizer, Constraint] | None = None
        self._native: tuple[Tokenizer, NativeGrammar] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Constraint, (self.tree, self.schema)

    @cached_property
    def runnable(self) -> Tree:
        return runnable(self.tree) if isinstance(self.tree, WrittenTree) else self.tree

    def accepts(self, text: str) -> bool:
        try:
            program = self._program
        except GrammarError:
            if Lengths(self.tree).rules[self.tree.root] == NEVER:
                return False
            raise
        if program.named_tokens or program.spells_tokens:
            raise GrammarError("this grammar names tokens, which text does not show; use a matcher")
        return matches((self._program_without_repeats if program.has_binding_marks else program).start, text)

    def allows_start(self, text: str) -> bool:
        """Whether some match starts with the text."""
        return after_text(self._program.start, text) is not None

    @property
    def quotes(self) -> Mapping[Quoted, Expr]:
        """Each kind of quote in the grammar, with the strings that its length and pattern allow."""
        return self._program.quotes

    def quoting(self, quote_filter: QuoteFilter) -> Program:
        """Compiles it with filters for quotes and repeats. Not cached, as it holds one request's source."""
        return MATCHERS.compile(self._for_matching, forbid_repeats=True, quote_filter=quote_filter)

    def as_run_by(self, tokenizer: Tokenizer, engine: str) -> Constraint:
        """A copy with ids for tokens such as `<think>`. For llama.cpp, it also fixes the order of keys."""
        resolved = self._with_token_ids(tokenizer)
        return resolved._in_one_order if engine != "numpy" and resolved._program.has_any_order else resolved

    def guide(self, tokenizer: Tokenizer, engine: str = "numpy") -> Guide:
        """A matcher for decoding, which also forbids repeated items and keys."""
        return self.matcher(tokenizer, engine, forbid_repeats=True)

    def matcher(self, tokenizer: Tokenizer, engine: str = "numpy", *, forbid_repeats: bool = False) -> Guide:
        """Where the tree's marks are binding, it forbids repeats in any case."""
        from gbnf.matching.filters.distinct_guide import DistinctGuide

        checks.one_of("engine", engine, get_args(Engine))
        run = self.as_run_by(tokenizer, engine)
        forbid_repeats = run._program.has_distinct_marks if forbid_repeats else run._program.has_binding_marks
        program = run._program_without_repeats if forbid_repeats else run._program
        matcher = MATCHERS.matcher(program, tokenizer.table)
        guide = DistinctGuide(matcher, frozenset(program.containers)) if forbid_repeats else matcher
        if engine == "numpy":
            return guide
        from gbnf.llama.native import NativeMatcher
        from gbnf.llama.native_grammar import NativeGrammar

        native = run._native
        if native is None or native[0] is not tokenizer:
            native = run._native = (tokenizer, NativeGrammar(stock_tree(run.tree), tokenizer))
        narrow = forbid_repeats or bool(program.named_tokens)
        return NativeMatcher(
            native[1], guide, tokenizer.table, MATCHERS.scanner(tokenizer.table), narrow=narrow
        )

    def _with_token_ids(self, tokenizer: Tokenizer) -> Constraint:
        if not self._spells_tokens:
            return self
        resolved = self._resolved
        if resolved is None or resolved[0] is not tokenizer:
            tree = resolve_tokens(self.tree, tokenizer.token_spelled)
            resolved = self._resolved = (tokenizer, Constraint(tree))
        return resolved[1]

    @cached_property
    def _in_one_order(self) -> Constraint:
        """For llama.cpp, which takes the keys of an object in the order of the GBNF text."""

        def fixed(node: Node) -> Node:
            if isinstance(node, AnyOrder) and not node.counts:
                return fixed(node.item)
            return map_children(node, fixed)

        tree = self.runnable
        return Constraint(Tree({name: fixed(body) for name, body in tree.rules.items()}, tree.root))

    @cached_property
    def export_notes(self) -> list[str]:
        """How the texts of this constraint's GBNF differ from its own."""
        notes = (_export_note(node) for node in walk(*self.tree.rules.values()))
        return list(dict.fromkeys(filter(None, notes)))

    @cached_property
    def names_tokens(self) -> bool:
        return any(isinstance(node, Tokens | SpelledToken) for node in walk(*self.tree.rules.values()))

    @cached_property
    def _spells_tokens(self) -> bool:
        if not isinstance(self.tree, WrittenTree):
            return self._program.spells_tokens
        bodies = [definition.body for definition in self.tree.definitions]
        return any(isinstance(node, SpelledToken) for node in walk(*bodies))

    @cached_property
    def _for_matching(self) -> Tree:
        return self.tree if self.runnable is self.tree else with_loops(self.runnable)

    @cached_property
    def _program(self) -> Program:
        return shared((self, "program"), lambda: MATCHERS.compile(self._for_matching))

    @cached_property
    def _program_without_repeats(self) -> Program:
        return shared(
            (self, "without repeats"), lambda: MATCHERS.compile(self._for_matching, forbid_repeats=True)
        )


def _export_note(node: Node) -> str | None:
    if isinstance(node, Distinct) and node.binding:
        return "the GBNF text leaves out uniqueItems, and lets an unlisted key repeat"
    if isinstance(node, Quoted):
        return "GBNF text cannot hold a quote, so it allows any string there, in the source or not"
    if not isinstance(node, AnyOrder) or node.counts:
        return None
    if node.sets.required_in_order:
        return "the GBNF text departs from the declared order of keys: those of each condition stand together"
    return "the GBNF text takes the keys of an object in one order only, as a rule the declared order"


RECENT_SCHEMAS: RecentSchemas[Constraint] = RecentSchemas()


def schema_constraint(schema: Any, **options: Any) -> Constraint:
    """All that a grammar can hold of a schema. The options are those of `compile_schema`."""
    from gbnf.schema.compiler import compile_schema

    schema = dict(schema) if isinstance(schema, Mapping) else schema

    def build() -> Constraint:
        compiled = compile_schema(schema, **options)
        return Constraint(compiled.tree, compiled)

    if options.get("registry") is not None or options.get("path") is not None:
        return build()  # What its references lead to may have changed.
    defaults = compile_schema.__kwdefaults__ or {}
    return RECENT_SCHEMAS.get(schema, repr(defaults | options), build)
