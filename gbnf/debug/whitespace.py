"""Finds whitespace without a bound, alone or with comments mixed in. A model can write it for ever."""

from collections.abc import Collection, Iterator

from gbnf.syntax.analysis import components, cycles, rule_graph, walk
from gbnf.syntax.builder import NOTHING, is_empty, is_nothing, map_flat
from gbnf.syntax.diagnostics import Diagnostic, warning
from gbnf.syntax.ranges import characters_of, merged, without
from gbnf.syntax.traversal import children
from gbnf.syntax.tree import Chars, Choice, Group, Literal, Node, Ref, Repeat, Sequence
from gbnf.syntax.written import WrittenTree

_WHITESPACE = merged((ord(character), ord(character)) for character in " \t\n\r\f\v\xa0\u3000")
_COMMENT_OPENERS = ("#", "//", "/*", "--", ";", "%", "(*", "{-", "<!--")
_MESSAGE = "this whitespace has no bound, so a model can write it for ever"


def unbounded_whitespace(tree: WrittenTree, uses: dict[str, list[str]]) -> Iterator[Diagnostic]:
    rules = tree.rules
    comments = {name for name in rules if "comment" in name.lower() and isinstance(rules[name], Sequence)}

    def uncommented(node: Node) -> Node:
        """The node without the ways that pass through a comment."""
        if isinstance(node, Sequence) and len(node.items) > 1 and _opens_comment(node.items[0]):
            return NOTHING
        return NOTHING if isinstance(node, Ref) and node.name in comments else map_flat(node, uncommented)

    bodies: dict[str, Node] = {}
    for name in (name for component in components(uses) for name in component):
        bodies[name] = uncommented(rules[name])
        if is_nothing(bodies[name]):
            comments.add(name)
    graph = rule_graph(bodies)
    blank: set[str] = set()
    for component in components(graph):
        if _is_blank(Sequence(tuple(bodies[name] for name in component)), blank, component):
            blank.update(component)
    for first, *_ in cycles(graph):
        if first in blank:
            hint = "write it without recursion and with a bound, such as [ \\t\\n]{0,20}"
            yield warning("unbounded-whitespace", _MESSAGE, tree.spans.get(first), hint)
    for name, body in rules.items():
        for loop in (node for node in walk(body) if isinstance(node, Repeat) and node.high is None):
            if _is_blank(uncommented(loop.item), blank, ()):
                hint = f"give it a bound, such as {{{loop.low},{loop.low + 20}}}"
                yield warning("unbounded-whitespace", _MESSAGE, loop.span or tree.spans.get(name), hint)


def _opens_comment(node: Node) -> bool:
    if isinstance(node, Group | Choice):
        return all(map(_opens_comment, children(node)))
    return isinstance(node, Literal) and node.text.startswith(_COMMENT_OPENERS)


def _is_blank(node: Node, blank: Collection[str], assumed: Collection[str]) -> bool:
    """Whether it holds whitespace and no other text. The `assumed` rules count as neither."""
    leaves = (part for part in walk(node) if not (children(part) or is_empty(part) or is_nothing(part)))
    texts = [leaf for leaf in leaves if not (isinstance(leaf, Ref) and leaf.name in assumed)]
    return bool(texts) and all(_is_whitespace(leaf, blank) for leaf in texts)


def _is_whitespace(leaf: Node, blank: Collection[str]) -> bool:
    if isinstance(leaf, Chars):
        return bool(characters_of(leaf)) and not without(characters_of(leaf), _WHITESPACE)
    return leaf.name in blank if isinstance(leaf, Ref) else isinstance(leaf, Literal) and leaf.text.isspace()
