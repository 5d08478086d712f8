"""Tools for passes that write new rules."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import count

from gbnf.syntax.traversal import leaf_mapper, map_children
from gbnf.syntax.tree import (
    EMPTY,
    Choice,
    Group,
    Literal,
    Node,
    Ref,
    Repeat,
    Sequence,
    Tree,
    choice,
    sequence,
)

NOTHING = Choice(())


class Rules:
    """A growing set of rules, whose new names clash with no others."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.bodies: dict[str, Node] = {}
        self._taken = set(taken)
        self._numbers: dict[str, count[int]] = {}

    def name(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{wanted}-{next(self._numbers.setdefault(wanted, count(2)))}"
        self._taken.add(name)
        return name

    def has(self, name: str) -> bool:
        return name in self._taken

    def add(self, wanted: str, body: Node) -> Ref:
        name = self.name(wanted)
        self.bodies[name] = body
        return Ref(name)

    def embed(self, tree: Tree, prefix: str) -> Ref:
        """Add another tree's rules as `prefix-name`, numbered where that is taken. Returns its root."""
        return self.embed_as(tree, {name: self.name(f"{prefix}-{name}") for name in tree.rules})

    def embed_as(self, tree: Tree, names: Mapping[str, str]) -> Ref:
        """Add another tree's rules under names that are reserved for them. Returns its root."""
        renamed = renamer(names)
        for name, body in tree.rules.items():
            self.bodies[names[name]] = renamed(body)
        return Ref(names[tree.root])


def renamer(names: Mapping[str, str]) -> Callable[[Node], Node]:
    """A pass that moves nodes to another tree, where the rules have these names."""

    def moved(leaf: Node) -> Node:
        if isinstance(leaf, Ref):
            return Ref(names[leaf.name])
        return replace(leaf, span=None) if leaf.span else leaf  # Its place is in another text.

    return leaf_mapper(moved)


def is_nothing(node: Node) -> bool:
    return isinstance(node, Choice) and not node.options


def is_empty(node: Node) -> bool:
    return (isinstance(node, Sequence) and not node.items) or (isinstance(node, Literal) and not node.text)


def then(*items: Node) -> Node:
    """A flat sequence."""
    flat: list[Node] = []
    for item in items:
        if is_nothing(item):
            return NOTHING
        if isinstance(item, Sequence):
            flat += item.items
        elif not is_empty(item):
            flat.append(item)
    return sequence(*flat)


def joined(*items: Node) -> Node:
    """A flat sequence, in which neighbouring literals are one."""
    flat: list[Node] = []
    for item in items:
        for part in item.items if type(item) is Sequence else (item,):
            if type(part) is Literal and flat and type(last := flat[-1]) is Literal:
                flat[-1] = Literal(last.text + part.text)
            else:
                flat.append(part)
    return sequence(*flat)


def either(*options: Node) -> Node:
    """A flat choice."""
    return choice(*(part for o in options for part in (o.options if isinstance(o, Choice) else (o,))))


def repeated(item: Node, low: int, high: int | None) -> Node:
    if high == 0 or is_empty(item):
        return EMPTY
    if is_nothing(item):
        return NOTHING if low else EMPTY
    return item if low == high == 1 else Repeat(item, low, high)


def map_flat(node: Node, function: Callable[[Node], Node]) -> Node:
    """As `map_children`, but without groups, and without parts that are empty or match nothing."""
    if isinstance(node, Sequence):
        return then(*[function(item) for item in node.items])
    if isinstance(node, Choice):
        return either(*[function(option) for option in node.options])
    if isinstance(node, Repeat):
        return repeated(function(node.item), node.low, node.high)
    return function(node.item) if isinstance(node, Group) else map_children(node, function)


def after_one(node: Repeat, item: Node) -> Node:
    """What is left of a repetition of `item` after its first."""
    return repeated(item, max(node.low - 1, 0), None if node.high is None else node.high - 1)
