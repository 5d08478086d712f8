"""The rewrites in their order, and ids for the tokens that a grammar spells."""

from collections.abc import Callable
from dataclasses import replace

from gbnf.syntax.analysis import NEVER, Lengths, left_recursions, reachable, walk
from gbnf.syntax.builder import NOTHING, map_flat
from gbnf.syntax.diagnostics import Diagnostic
from gbnf.syntax.ranges import LAST_CODE_POINT, characters_of, class_of
from gbnf.syntax.rewrite.left_recursion import without_left_recursion
from gbnf.syntax.rewrite.nonempty import without_empty_loops
from gbnf.syntax.traversal import map_children
from gbnf.syntax.tree import Chars, Node, Repeat, SpelledToken, Tokens, Tree
from gbnf.syntax.written import WrittenTree, error_in, span_of_rule


def runnable(tree: Tree) -> Tree:
    """The same language without left recursion, repeats of what may be empty, dead ends and unused rules."""
    tree, lengths = _pruned(tree)
    if any(isinstance(n, Repeat) and lengths.nullable(n.item) for n in walk(*tree.rules.values())):
        tree, lengths = _pruned(without_empty_loops(tree, lengths))
    if recursions := left_recursions(tree, lengths):
        tree, _ = _pruned(without_left_recursion(tree, lengths, recursions))
    return tree


def matches_nothing(tree: Tree, name: str) -> Diagnostic:
    hint = "every way through it recurses without end or needs a class with no characters; add a way out"
    return Diagnostic("matches-nothing", f"rule '{name}' matches nothing", span_of_rule(tree, name), hint)


def _pruned(tree: Tree) -> tuple[Tree, Lengths]:
    lengths = Lengths(tree)
    if lengths.rules[tree.root] == NEVER:
        raise error_in(tree, matches_nothing(tree, tree.root))

    def prune(node: Node) -> Node:
        if lengths.of(node) == NEVER:
            return NOTHING
        if isinstance(node, Chars) and any(not low <= high <= LAST_CODE_POINT for low, high in node.ranges):
            return class_of(characters_of(node))
        return map_flat(node, prune)

    rules = {name: prune(body) for name, body in tree.rules.items()}
    used = reachable(rules, tree.root)
    return Tree({name: body for name, body in rules.items() if name in used}, tree.root), lengths


def resolve_tokens(tree: Tree, lookup: Callable[[str], int | None]) -> Tree:
    """The tree with ids for tokens such as `<think>`, or the same object if it has none."""
    if not any(isinstance(node, SpelledToken) for node in walk(*tree.rules.values())):
        return tree

    def resolve(node: Node) -> Node:
        if isinstance(node, SpelledToken):
            token = lookup(node.spelling)
            if token is None:
                message = f"{node.spelling} is not a single token of this vocabulary"
                hint = f'write "{node.spelling}" to match it as text; a rule is named without < >'
                raise error_in(tree, Diagnostic("unknown-token", message, node.span, hint))
            return Tokens(((token, token),), node.negated, span=node.span)
        return map_children(node, resolve)

    if isinstance(tree, WrittenTree):
        definitions = tuple(d._replace(body=resolve(d.body)) for d in tree.definitions)
        return replace(tree, rules={d.name: d.body for d in definitions}, definitions=definitions)
    return Tree({name: resolve(body) for name, body in tree.rules.items()}, tree.root)
