"""Writes a finite automaton as rules that a person can read."""

from collections import Counter
from collections.abc import Callable

from gbnf.syntax.analysis import components, walk
from gbnf.syntax.builder import Rules, either, is_empty, repeated, then
from gbnf.syntax.llama_cpp import limits as stock
from gbnf.syntax.tree import EMPTY, Automaton, Choice, Literal, Node, Ref, Repeat, Sequence

# The most nodes of a state that is written in place, where it has one entry and where it has more.
_INLINE_ONCE = 16
_INLINE_ALWAYS = 2


def automaton_rules(automaton: Automaton, name: str, rules: Rules, label: Callable[[Node], Node]) -> Node:
    """Add rules for the states that need one, and return the start. `label` makes a label plain."""
    edges = automaton.edges
    entries = Counter([0, *(to for state, out in enumerate(edges) for _, to in out if to != state)])
    name = rules.name(f"{name}-text" if rules.has(name) else name)
    written: dict[int, Node] = {}

    def body(state: int) -> Node:
        loop = either(*(label(node) for node, to in edges[state] if to == state))
        ways = either(*(_counted(label(node), written[to]) for node, to in edges[state] if to != state))
        if state in automaton.accepting:
            ways = _optional(ways)
        return then(repeated(loop, 0, None), ways)

    def rule_name(state: int) -> str:
        return rules.name(f"{name}-{state}") if state else name

    for component in components({state: [to for _, to in out] for state, out in enumerate(edges)}):
        if len(component) > 1:
            names = {state: rule_name(state) for state in component}
            written.update({state: Ref(names[state]) for state in component})
            rules.bodies.update({names[state]: body(state) for state in component})
            continue
        (state,) = component
        node = written[state] = body(state)
        parts = list(walk(node))
        if state and entries[state] == 1:
            in_place = len(parts) <= _INLINE_ONCE
        else:
            # llama.cpp writes out every copy of a repetition.
            in_place = len(parts) <= _INLINE_ALWAYS and not (
                isinstance(node, Repeat) and (node.high or 0) > 4
            )
        if not in_place:
            ref = written[state] = Ref(rule_name(state))
            rules.bodies[ref.name] = node
    return written[0]


def _counted(item: Node, rest: Node) -> Node:
    """`item rest`, as one repetition or literal where the rest starts with more of the same."""
    first, *others = rest.items if isinstance(rest, Sequence) and rest.items else (rest,)
    if isinstance(item, Literal) and isinstance(first, Literal):
        return then(Literal(item.text + first.text), *others)
    if first == item:
        return then(Repeat(item, 2, 2), *others)
    if (
        isinstance(first, Repeat)
        and first.item == item
        and max(first.low, first.high or 0) < stock.REPETITIONS
    ):
        return then(Repeat(item, first.low + 1, first.high and first.high + 1), *others)
    return then(item, rest)


def _optional(node: Node) -> Node:
    if isinstance(node, Repeat) and node.low == 1:
        return Repeat(node.item, 0, node.high)
    if isinstance(node, Choice) or is_empty(node):
        return either(node, EMPTY)
    return Repeat(node, 0, 1)
