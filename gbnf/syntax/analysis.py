"""Questions about a tree: what it holds, which rules use which, and how short their texts can be."""

import re
from collections import deque
from collections.abc import Callable, Hashable, Iterable, KeysView, Mapping
from typing import TypeVar

from gbnf.support.graphs import reached
from gbnf.support.threads import check_cancelled
from gbnf.syntax.ranges import is_empty_class
from gbnf.syntax.traversal import WITH_CHILDREN, Stage, children
from gbnf.syntax.tree import Automaton, Choice, Literal, Mark, Node, Ref, Repeat, Sequence, Tree, Wrapper

K = TypeVar("K", bound=Hashable)

NEVER = 1 << 62  # The length of what matches nothing.
_SURROGATE = re.compile("[\ud800-\udfff]")


def walk(*nodes: Node) -> list[Node]:
    """Every node at or under these, in reading order."""
    found = []
    pending = list(reversed(nodes))
    while pending:
        node = pending.pop()
        found.append(node)
        if isinstance(node, WITH_CHILDREN):
            pending += children(node)[::-1]
    return found


def references(node: Node) -> list[str]:
    return list({part.name: None for part in walk(node) if type(part) is Ref})


def reachable(rules: Mapping[str, Node], root: str) -> KeysView[str]:
    """The rules that `root` leads to, each soon after its first mention."""
    names = reached([root], lambda name: references(rules[name]) if name in rules else ())
    return dict.fromkeys(name for name in names if name in rules).keys()


def rule_graph(rules: Mapping[str, Node]) -> dict[str, list[str]]:
    """For each rule, those that it uses."""
    return {name: references(body) for name, body in rules.items()}


def components(graph: Mapping[K, Iterable[K]]) -> list[list[K]]:
    """Tarjan's strongly connected components, each after those that it points to."""
    found: list[list[K]] = []
    lowest: dict[K, int] = {}
    open_nodes: list[K] = []
    for start in graph:
        if start in lowest:
            continue
        lowest[start] = 0
        open_nodes.append(start)
        path = [(start, 0, iter(graph[start]))]
        while path:
            node, position, successors = path[-1]
            for successor in successors:
                if successor not in lowest:
                    lowest[successor] = len(open_nodes)
                    path.append((successor, len(open_nodes), iter(graph[successor])))
                    open_nodes.append(successor)
                    break
                lowest[node] = min(lowest[node], lowest[successor])
            else:
                path.pop()
                if lowest[node] == position:
                    found.append(open_nodes[position:])
                    lowest.update(dict.fromkeys(found[-1], NEVER))
                    del open_nodes[position:]
                else:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
    return found


def cycles(graph: Mapping[K, list[K]]) -> list[list[K]]:
    """The components whose members can reach themselves."""
    return [found for found in components(graph) if len(found) > 1 or found[0] in graph[found[0]]]


def distances(edges: list[list[tuple[int, int]]], goals: Iterable[int]) -> list[int]:
    """For each state, its distance from a goal, or NEVER. An edge is a length and a target."""
    sources: list[list[tuple[int, int]]] = [[] for _ in edges]
    for state, row in enumerate(edges):
        for length, target in row:
            sources[target].append((length, state))
    lengths, queue = [NEVER] * len(edges), deque(goals)
    for goal in queue:
        lengths[goal] = 0
    while queue:
        target = queue.popleft()
        for length, state in sources[target]:
            if lengths[target] + length < lengths[state]:
                lengths[state] = lengths[target] + length
                queue.append(state)
    return lengths


class Lengths:
    """The length of the shortest text of each rule and node, or NEVER.

    Each use of a rule adds `rule_cost`; if it is positive, following the shortest options always ends.
    """

    def __init__(self, tree: Tree, *, rule_cost: int = 0) -> None:
        self.rules = dict.fromkeys(tree.rules, NEVER)
        self._rule_cost = rule_cost
        self._endings: dict[Automaton, list[int]] = {}
        self._known: dict[int, tuple[Node, int]] = {}
        uses = rule_graph(tree.rules)
        for component in components(uses):
            self._settle(component, uses, tree)

    def _settle(self, component: list[str], uses: dict[str, list[str]], tree: Tree) -> None:
        users: dict[str, list[str]] = {name: [] for name in component}
        for name in component:
            for used in uses[name]:
                if used in users:
                    users[used].append(name)
        queue, queued = deque(reversed(component)), set(component)
        while queue:
            check_cancelled()
            name = queue.popleft()
            queued.remove(name)
            length = self._measure(tree.rules[name])
            if length < self.rules[name]:
                self.rules[name] = length
                queue.extend(user for user in users[name] if user not in queued)
                queued.update(users[name])

    def of(self, node: Node) -> int:
        if id(node) not in self._known:
            self._known[id(node)] = node, self._measure(node, self.of)
        return self._known[id(node)][1]

    def of_way(self, way: tuple[Stage, ...]) -> int:
        """For choosing between the `ways` of a stage. Going round again costs 1, even for an empty item."""
        if len(way) == 2 and isinstance(automaton := way[1][0], Automaton):
            return self.of(way[0][0]) + self.endings(automaton)[way[1][1]]
        return self.of(way[0][0]) + len(way) - 1 if way else 0

    def nullable(self, node: Node) -> bool:
        return self.of(node) == 0

    def _measure(self, node: Node, of: Callable[[Node], int] | None = None) -> int:
        of = of or self._measure  # Without remembering, while the rules' lengths still change.
        if isinstance(node, Literal):
            return NEVER if _SURROGATE.search(node.text) else len(node.text)
        if isinstance(node, Ref):
            length = self.rules[node.name]
            return length if length >= NEVER - 1 else length + self._rule_cost
        if isinstance(node, Sequence):
            return _total([of(item) for item in node.items])
        if isinstance(node, Choice):
            return min([of(option) for option in node.options], default=NEVER)
        if isinstance(node, Repeat):
            return _total([of(node.item)], node.low) if node.low else 0
        if isinstance(node, Wrapper):
            return of(node.item)
        if isinstance(node, Automaton):
            return self.endings(node)[0]
        return NEVER if is_empty_class(node) else 1

    def endings(self, automaton: Automaton) -> list[int]:
        """For each state, the length of the shortest way to an accepting one."""
        if automaton not in self._endings:
            edges = [[(self.of(label), target) for label, target in row] for row in automaton.edges]
            self._endings[automaton] = distances(edges, automaton.accepting)
        return self._endings[automaton]

    def leading(self, node: Node) -> list[Ref]:
        """The references that can be reached before any text is matched."""
        found, pending = [], [node]
        while pending:
            node = pending.pop()
            if isinstance(node, Ref):
                found.append(node)
            elif isinstance(node, Sequence):
                for item in node.items:
                    pending.append(item)
                    if not self.nullable(item):
                        break
            else:
                pending.extend((node.item,) if isinstance(node, Mark) else children(node))
        return found


def _total(lengths: list[int], times: int = 1) -> int:
    return NEVER if NEVER in lengths else min(sum(lengths) * times, NEVER - 1)


def left_recursions(tree: Tree, lengths: Lengths) -> list[list[str]]:
    """The sets of rules that can reach each other before any text is matched."""
    return cycles({name: [ref.name for ref in lengths.leading(body)] for name, body in tree.rules.items()})
