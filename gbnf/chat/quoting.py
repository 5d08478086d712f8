"""Fits a reply's grammar to the source that its quotes come from."""

from gbnf.constraints.constraint import MATCHERS, Constraint
from gbnf.errors import GenerationError, GrammarError
from gbnf.matching.expressions.compiler import Program
from gbnf.matching.filters.source import Source
from gbnf.support.caches import derived_cache
from gbnf.syntax.analysis import NEVER, Lengths
from gbnf.syntax.builder import NOTHING
from gbnf.syntax.rewrite.runnable import runnable
from gbnf.syntax.traversal import map_children
from gbnf.syntax.tree import AnyOrder, Node, Quoted, Tree


def fillable(constraint: Constraint, source: Source) -> Constraint:
    """The constraint less the quotes that no span fits, so that decoding never heads for one."""
    unfilled = frozenset(
        quote
        for quote, strings in constraint.quotes.items()
        if MATCHERS.caches.run(source.start(escaped=quote.escaped).rest, strings) is None
    )
    try:
        return _without(constraint, unfilled) if unfilled else constraint
    except GrammarError:
        cause = "has no span that fits its length or pattern" if source.text.strip() else "is empty"
        raise GenerationError(
            f"the output needs a quote, but the source {cause}. Let the field be null, or pass source=",
            option="source",
        ) from None


def with_source(constraint: Constraint, source: Source) -> Program:
    """The constraint, with each quote held to the spans of the source."""
    return constraint.quoting(lambda quote: source.start(escaped=quote.escaped))


@derived_cache(32)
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
