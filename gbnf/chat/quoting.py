"""Fits a reply's grammar to the source that its quotes come from."""

from __future__ import annotations

from functools import lru_cache

from gbnf.constraints.constraint import MATCHERS, Constraint
from gbnf.errors import GenerationError, GrammarError
from gbnf.llama.tokenizer import Tokenizer
from gbnf.matching.expressions.compiler import Program
from gbnf.matching.filters.quote_guide import QuoteGuide
from gbnf.matching.filters.quotes import QuoteReader
from gbnf.matching.filters.source import Source
from gbnf.matching.interface import Guide
from gbnf.matching.matcher import TextMatcher
from gbnf.syntax.analysis import NEVER, Lengths, walk
from gbnf.syntax.builder import NOTHING
from gbnf.syntax.rewrite.runnable import runnable
from gbnf.syntax.traversal import map_children
from gbnf.syntax.tree import AnyOrder, Node, Quoted, Tree


def fillable(constraint: Constraint, source: Source) -> Constraint:
    """The constraint less the quotes that no span fits, so that decoding never heads for one."""
    if not constraint.has_quotes:
        return constraint
    readers = {quote: QuoteReader(program, source) for quote, program in _quotes_of(constraint).items()}
    unfilled = frozenset(
        quote
        for quote, reader in readers.items()
        if not any(reader.can_finish(reading) for reading in reader.start if reading.place)
    )
    try:
        return _without(constraint, unfilled) if unfilled else constraint
    except GrammarError:
        cause = "has no span that fits its length or pattern" if source.text.strip() else "is empty"
        raise GenerationError(
            f"the output needs a quote, but the source {cause}. Let the field be null, or pass source=",
            option="source",
        ) from None


def with_quotes(
    guide: Guide, constraint: Constraint, source: Source, tokenizer: Tokenizer, engine: str
) -> Guide:
    """`guide` is that of the constraint, which is `fillable`."""
    if not constraint.has_quotes:
        return guide
    program = constraint.as_run_by(tokenizer, engine).marked_program
    matcher = MATCHERS.guide(program, tokenizer.table)
    assert isinstance(matcher, TextMatcher)
    return QuoteGuide(guide, matcher, QuoteReader(program, source))


def quotes_only_from(source: str, text: str, constraint: Constraint) -> bool:
    """Whether each quote in a text that the constraint accepts is a span of the source."""
    if not constraint.has_quotes:
        return True
    reader = QuoteReader(constraint.marked_program, Source(source))
    return any(reading.state.nullable for reading in reader.after(reader.start, text.encode(), 0))


@lru_cache(maxsize=32)
def _quotes_of(constraint: Constraint) -> dict[Node, Program]:
    """Each kind of quote in the grammar, with a program of its own."""
    rules = constraint.runnable.rules
    quotes = dict.fromkeys(node for node in walk(*rules.values()) if isinstance(node, Quoted))
    return {quote: MATCHERS.compile(Tree({**rules, "": quote}, ""), mark_quotes=True) for quote in quotes}


@lru_cache(maxsize=32)
def _without(constraint: Constraint, quotes: frozenset[Node]) -> Constraint:
    def pruned(node: Node) -> Node:
        return NOTHING if isinstance(node, Quoted) and node in quotes else map_children(node, pruned)

    def ordered(node: Node) -> Node:
        """An object that has lost a key takes the others in their declared order."""
        if isinstance(node, AnyOrder) and NEVER in map(lengths.of, node.members):
            return ordered(node.item)
        return map_children(node, ordered)

    root = constraint.runnable.root
    rules = {name: pruned(body) for name, body in constraint.runnable.rules.items()}
    lengths = Lengths(Tree(rules, root))
    return Constraint(runnable(Tree({name: ordered(body) for name, body in rules.items()}, root)))
