"""Separates the empty text from what a node matches, so that no loop can spin without matching."""

from collections.abc import Container

from gbnf.syntax.analysis import Lengths
from gbnf.syntax.builder import NOTHING, Rules, after_one, either, is_empty, map_flat, repeated, then
from gbnf.syntax.traversal import children
from gbnf.syntax.tree import EMPTY, Automaton, Choice, Node, Ref, Repeat, Sequence, Tree

# Non-empty texts, by the rule that they start with: what follows it, or under None the other texts whole.
Split = dict[str | None, Node]


class Splitter:
    """Splits nodes in which no repeated item can be empty, and adds the rules that this takes."""

    def __init__(self, tree: Tree, lengths: Lengths) -> None:
        self.rules = Rules(tree.rules)
        self.rules.bodies.update(tree.rules)
        self.lengths = lengths
        self.owner = tree.root  # The rule after which new ones are named.
        self.undefined: list[tuple[str, str]] = []  # A rule, and the name of its non-empty form.
        self._nonempty_names: dict[str, str] = {}

    def nonempty(self, node: Node) -> Node:
        return self.split(node, ()).get(None, NOTHING)

    def nonempty_rule(self, name: str) -> Ref:
        if self.lengths.rules[name] > 0:
            return Ref(name)
        if name not in self._nonempty_names:
            self._nonempty_names[name] = new = self.rules.name(f"{name}-nonempty")
            self.lengths.rules[new] = 1
            self.undefined.append((name, new))
        return Ref(self._nonempty_names[name])

    def shared(self, node: Node) -> Node:
        """The node itself if it is small, and else a reference to a new rule for it."""
        parts = node.items if isinstance(node, Sequence) and len(node.items) <= 3 else (node,)
        if not any(children(part.item if isinstance(part, Repeat) else part) for part in parts):
            return node
        ref = self.rules.add(f"{self.owner}-part", node)
        self.lengths.rules[ref.name] = self.lengths.of(node)
        return ref

    def split(self, node: Node, leaders: Container[str]) -> Split:
        if not leaders and not self.lengths.nullable(node):
            return {None: node}
        if is_empty(node):
            return {}
        if isinstance(node, Ref):
            return {node.name: EMPTY} if node.name in leaders else {None: self.nonempty_rule(node.name)}
        if isinstance(node, Choice):
            return _joined([self.split(option, leaders) for option in node.options])
        if isinstance(node, Sequence):
            return self._split_sequence(node.items, leaders)
        if isinstance(node, Repeat):
            first = self.split(node.item, leaders)
            if node.high == 1:
                return first
            if first.keys() == {None}:
                return {None: repeated(self.shared(node.item), max(node.low, 1), node.high)}
            return _followed(first, after_one(node, self.shared(node.item)))
        if isinstance(node, Automaton) and 0 in node.accepting:
            edges = tuple(tuple((label, to + 1) for label, to in out) for out in (node.edges[0], *node.edges))
            return {None: Automaton(node.name, edges, frozenset(state + 1 for state in node.accepting))}
        return {None: node}

    def _split_sequence(self, items: tuple[Node, ...], leaders: Container[str]) -> Split:
        last = next((i for i, item in enumerate(items) if not self.lengths.nullable(item)), len(items) - 1)
        rest = then(*items[last + 1 :])
        splits = []
        for index in range(last, -1, -1):
            first = self.split(items[index], leaders)
            if index > 0 or len(first) > 1:
                rest = self.shared(rest)
            splits.append(_followed(first, rest))
            if index > 0:
                rest = then(self.shared(items[index]), rest)
        return _joined(splits[::-1])


def _followed(split: Split, rest: Node) -> Split:
    return {leader: then(node, rest) for leader, node in split.items()}


def _joined(splits: list[Split]) -> Split:
    options: dict[str | None, list[Node]] = {}
    for split in splits:
        for leader, node in split.items():
            options.setdefault(leader, []).append(node)
    return {leader: either(*nodes) for leader, nodes in options.items()}


def without_empty_loops(tree: Tree, lengths: Lengths) -> Tree:
    """Turns `x{m,n}`, where x may be empty, into `(x but not empty){0,n}`."""
    splitter = Splitter(tree, lengths)
    bodies = splitter.rules.bodies

    def mend(node: Node) -> Node:
        if isinstance(node, Repeat):
            item = mend(node.item)
            if not lengths.nullable(item):
                return repeated(item, node.low, node.high)
            if node.high == 1:
                # The empty option stays, since it may be the very reason why a rule in the item can be empty.
                return item if isinstance(item, Repeat) else either(item, EMPTY)
            if isinstance(item, Repeat) and None in (node.high, item.high):
                return repeated(item.item, 0, None)
            return repeated(splitter.nonempty(item), 0, node.high)
        return map_flat(node, mend)

    for splitter.owner, body in tree.rules.items():
        bodies[splitter.owner] = mend(body)
    while splitter.undefined:
        splitter.owner, name = splitter.undefined.pop()
        bodies[name] = splitter.nonempty(bodies[splitter.owner])
        bodies[splitter.owner] = repeated(Ref(name), 0, 1)
    return Tree(bodies, tree.root)
