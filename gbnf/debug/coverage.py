"""The rules and alternatives of a grammar that a set of texts leaves untried."""

from collections.abc import Iterable
from typing import NamedTuple

from gbnf.syntax.analysis import reachable
from gbnf.syntax.builder import Rules
from gbnf.syntax.earley import Parser
from gbnf.syntax.printer import spelled
from gbnf.syntax.traversal import map_children
from gbnf.syntax.tree import EMPTY, Choice, Node, Tree
from gbnf.syntax.written import WrittenTree, as_written


class Unreached(NamedTuple):
    """A whole rule, or one `alternative` in it, as GBNF."""

    rule: str
    alternative: str | None
    line: int | None


def unreached(tree: Tree, texts: Iterable[str]) -> list[Unreached]:
    """What the texts' parses do not use, in the order of the grammar, less what lies inside such a part."""
    if not isinstance(tree, WrittenTree):  # A schema has no rules that its author knows.
        return []
    rules = Rules(tree.rules)
    rules.bodies.update(tree.rules)
    # By the rule that stands for each part: the part, and the rule around it.
    parts: dict[str, tuple[Unreached, str | None]] = {}

    def line_of(owner: str, node: Node = EMPTY) -> int | None:
        span = tree.spans.get(owner)
        return span and tree.source.locate((node.span or span).start)[0]

    def marked(node: Node, owner: str, outer: str) -> Node:
        """The node with a rule of its own for each alternative, so that a parse shows which were taken."""
        if not isinstance(node, Choice):
            return map_children(node, lambda part: marked(part, owner, outer))
        options = []
        for option in node.options:
            options.append(ref := rules.add(f"{owner}|", option))
            part = Unreached(owner, spelled(as_written(tree, option)), line_of(owner, option))
            parts[ref.name] = part, outer
            rules.bodies[ref.name] = marked(option, owner, ref.name)
        return Choice(tuple(options))

    usable = reachable(tree.rules, tree.root)
    for name, body in tree.rules.items():
        if name in usable and name not in tree.hidden:
            parts[name] = Unreached(name, None, line_of(name)), None
            if name not in tree.stand_ins:
                rules.bodies[name] = marked(body, name, name)
    parser = Parser(Tree(rules.bodies, tree.root))
    charts = (parser.read(text) for text in texts)
    used = {use.rule for chart in charts if chart.accepted for _, use in chart.parse().uses()}
    return [
        part for name, (part, outer) in parts.items() if name not in used and (outer is None or outer in used)
    ]
