"""Decides whether llama.cpp can run a grammar as it is written."""

from collections.abc import Iterator
from itertools import pairwise

from gbnf import limits
from gbnf.syntax.analysis import NEVER, Lengths, components, left_recursions, reachable, walk
from gbnf.syntax.builder import NOTHING
from gbnf.syntax.diagnostics import Diagnostic, warning
from gbnf.syntax.llama_cpp import limits as stock
from gbnf.syntax.llama_cpp.lowering import END, ElementType, Lowered, Lowering, TooLarge
from gbnf.syntax.llama_cpp.portable import portable
from gbnf.syntax.rewrite.runnable import runnable
from gbnf.syntax.tree import Repeat, SpelledToken, Tokens, Tree
from gbnf.syntax.written import WrittenTree


def stock_tree(tree: Tree) -> Tree:
    """The tree itself if llama.cpp runs it just as we do, else a rewritten one that it does."""
    if isinstance(tree, WrittenTree) and _runs_as_written(tree):
        return tree
    if Lengths(tree).rules[tree.root] == NEVER:
        return portable(Tree({"root": NOTHING}))
    return portable(runnable(tree))


def _runs_as_written(tree: WrittenTree) -> bool:
    lengths = Lengths(tree)
    bodies = [definition.body for definition in tree.definitions]
    if tree.root != "root" or any(objections(tree, lengths)):
        return False
    nodes = list(walk(*bodies))
    # llama.cpp would walk into a dead end.
    if lengths.rules[tree.root] < NEVER and any(lengths.of(node) == NEVER for node in nodes):
        return False
    # It keeps a token that any terminal names from matching as text, even a terminal that is never used.
    if any(isinstance(node, Tokens | SpelledToken) for node in nodes):
        all_used = len(reachable(tree.rules, tree.root)) == len(bodies)
        return all_used and not any(isinstance(node, Repeat) and node.high == 0 for node in nodes)
    return True


def objections(tree: WrittenTree, lengths: Lengths) -> Iterator[Diagnostic]:
    """All that llama.cpp would refuse, change or crash on, but for where the lines break."""

    for name, _, span in tree.definitions:
        if not stock.NAME.fullmatch(name):
            hint = f"write {name.replace('_', '-')}, or let `gbnf convert` do it"
            yield warning("stock-name", f"llama.cpp refuses the _ in '{name}'", span, hint)
    bodies = [definition.body for definition in tree.definitions]
    clashing = stock.clashing_token_sets(bodies)
    loops = False
    for node in walk(*bodies):
        if isinstance(node, Repeat) and node.high is None and lengths.nullable(node.item):
            loops = True
            message = "this loops over what may be empty, which llama.cpp mostly refuses as left recursion"
            yield warning("stock-empty-loop", message, node.span, stock.CONVERT_HINT)
        elif isinstance(node, Tokens) and node in clashing:
            message = "llama.cpp can abort on alternatives whose token sets start with the same id"
            yield warning("stock-token-set", message, node.span, stock.CONVERT_HINT)
    recursions = left_recursions(tree, lengths)
    spans = tree.spans
    for members in recursions:
        first, *others = sorted(members, key=lambda name: spans[name] or (0, 0))
        through = f" through {', '.join(map(repr, others[:5]))}" if others else ""
        message = f"rule '{first}' is left-recursive{through}, which llama.cpp refuses or crashes on"
        yield warning("stock-left-recursion", message, spans[first], stock.CONVERT_HINT)
    try:
        lowering = Lowering(tree)
    except TooLarge:
        message = f"llama.cpp would write the repetitions out in over {limits.GRAMMAR_ELEMENTS:,} elements"
        yield warning("stock-size", message, None, stock.CONVERT_HINT)
        return
    yield from lowering.objections
    if not recursions and not loops and (trouble := _search_trouble(lowering.result)):
        yield warning("stock-chain", trouble, spans.get(tree.root), stock.CONVERT_HINT)


def _search_trouble(lowered: Lowered) -> str | None:
    """What goes wrong in llama.cpp's search for left recursion, which follows every rule's first items."""
    leaders: dict[int, list[int]] = {}
    ends = ElementType.ALT, ElementType.END
    empty = [any(a.type in ends and b.type in ends for a, b in pairwise((END, *r))) for r in lowered.rules]
    for index, rule in enumerate(lowered.rules):
        leaders[index], leading = [], True
        for kind, value in rule:
            if leading and kind == ElementType.RULE_REF:
                leaders[index].append(value)
                leading = empty[value]
            else:
                leading = kind in ends
    depths: dict[int, int] = {}
    visits: dict[int, int] = {}
    for index, *others in components(leaders):
        if others or index in leaders[index]:
            return "llama.cpp refuses left recursion, even in a part that is never used"
        depths[index] = 1 + max((depths[leader] for leader in leaders[index]), default=0)
        visits[index] = 1 + sum(visits[leader] for leader in leaders[index])
        # Its own factoring of alternatives can add levels, hence the margin.
        if depths[index] > stock.DEPTH - 16:
            return f"llama.cpp refuses a chain of about {stock.DEPTH} rules that each start with the next"
        if visits[index] > stock.SEARCH_STEPS:
            return "llama.cpp takes exponential time to load rules that start with each other in so many ways"
    return None
