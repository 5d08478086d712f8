"""The one place that knows which nodes have parts, and in which ways a text goes through them.

A pass names only the nodes that it treats specially.
"""

from collections.abc import Callable
from dataclasses import replace

from gbnf.syntax.tree import AnyOrder, Automaton, Choice, Node, Repeat, Sequence, Wrapper

# A node, and how far a text is into it: the items of a repetition so far, or the state of an automaton.
Stage = tuple[Node, int]

WITH_CHILDREN = (Sequence, Choice, Wrapper)


def children(node: Node) -> tuple[Node, ...]:
    """The parts of a node. An automaton counts as a terminal."""
    if isinstance(node, Sequence):
        return node.items
    if isinstance(node, Choice):
        return node.options
    if isinstance(node, AnyOrder):
        return node.item, node.separator, *node.members
    return (node.item,) if isinstance(node, Wrapper) else ()


def ways(node: Node, index: int) -> list[tuple[Stage, ...]] | None:
    """The ways in which a text can go on from a stage, each as the stages to pass in turn.

    A way without stages ends the node. Terminals and references give None.
    """
    if isinstance(node, Sequence):
        return [tuple([(item, 0) for item in node.items])]
    if isinstance(node, Choice):
        return [((option, 0),) for option in node.options]
    if isinstance(node, Automaton):
        onward: list[tuple[Stage, ...]] = [
            ((label, 0), (node, target)) for label, target in node.edges[index]
        ]
        return onward + [()] * (index in node.accepting)
    if isinstance(node, Repeat):
        # Past its lower bound, an unbounded repetition need not count.
        count = min(index + 1, node.low) if node.high is None else index + 1
        more: tuple[Stage, ...] = ((node.item, 0),) if count == node.high else ((node.item, 0), (node, count))
        return [more] * (index != node.high) + [()] * (index >= node.low)
    return [((node.item, 0),)] if isinstance(node, Wrapper) else None


def map_children(node: Node, function: Callable[[Node], Node]) -> Node:
    """A node like this one, with `function` applied to each of its parts."""
    if not isinstance(node, WITH_CHILDREN):
        return node
    parts = tuple([function(part) for part in children(node)])
    if isinstance(node, Sequence | Choice):
        return type(node)(parts, span=node.span)
    if isinstance(node, AnyOrder):
        return replace(node, item=parts[0], separator=parts[1], members=parts[2:])
    return replace(node, item=parts[0])


def leaf_mapper(function: Callable[[Node], Node]) -> Callable[[Node], Node]:
    """A pass that applies `function` to every node without parts. Shared parts stay shared."""
    done: dict[int, tuple[Node, Node]] = {}

    def mapped(node: Node) -> Node:
        if id(node) not in done:
            done[id(node)] = node, map_children(node, mapped) if children(node) else function(node)
        return done[id(node)][1]

    return mapped
