"""Removes left recursion by the left-corner transform.

In a set of rules that lead to each other, a text of one of them starts with a *base*, an alternative
of some member that starts with no member. *Steps* then grow it: where `a ::= b tail`, a finished `b`
and a `tail` make an `a`. So each member becomes a base, and steps that end at that member.
"""

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.support.threads import check_cancelled
from gbnf.syntax.analysis import Lengths, references
from gbnf.syntax.builder import NOTHING, either, is_nothing, repeated, then
from gbnf.syntax.rewrite.nonempty import Splitter
from gbnf.syntax.tree import EMPTY, Node, Ref, Tree


def without_left_recursion(tree: Tree, lengths: Lengths, recursions: list[list[str]]) -> Tree:
    """No repeated item of the tree may be empty. The result may hold rules that match nothing."""
    splitter = Splitter(tree, lengths)
    bodies = splitter.rules.bodies
    systems = _Systems(recursions, splitter)

    def nonempty(name: str) -> Node:
        splitter.owner = name
        return systems.solve(name) if name in systems.members else splitter.nonempty(bodies[name])

    # Only the members that are still used get solved, since each may cost as much as its whole set.
    pending, done = [tree.root], {tree.root}
    original_of: dict[str, str] = {}
    while pending:
        name = pending.pop()
        if name in systems.members:
            nullable = lengths.rules[name] == 0
            bodies[name] = repeated(splitter.nonempty_rule(name), 0, 1) if nullable else nonempty(name)
        elif name in original_of:
            bodies[name] = nonempty(original_of[name])
        while splitter.undefined:
            original, new = splitter.undefined.pop()
            original_of[new] = original
        used = [other for other in references(bodies[name]) if other not in done]
        pending += used
        done.update(used)
    return Tree({name: body for name, body in bodies.items() if name in done}, tree.root)


class _Systems:
    """The sets of mutually left-recursive rules. `members` has, for each such rule, the rules of its set."""

    def __init__(self, recursions: list[list[str]], splitter: Splitter) -> None:
        self.members = {name: system for system in map(dict.fromkeys, recursions) for name in system}
        self._rules, self._options_left = splitter.rules, limits.REWRITTEN_OPTIONS
        self._bases: dict[str, Node] = {}
        self._steps: dict[str, list[tuple[Node, str]]] = {name: [] for name in self.members}
        self._empty_steps: dict[str, list[str]] = {name: [] for name in self.members}
        for name, members in self.members.items():
            splitter.owner = name
            share = splitter.shared if len(members) > 1 else lambda node: node
            for leader, node in splitter.split(splitter.rules.bodies[name], members).items():
                if leader is None:
                    self._bases[name] = share(node)
                    continue
                if splitter.lengths.nullable(node):
                    self._empty_steps[leader].append(name)
                if not is_nothing(tail := splitter.nonempty(node)):
                    self._steps[leader].append((share(tail), name))

    def solve(self, goal: str) -> Node:
        """The non-empty texts of one member."""
        if len(self.members[goal]) == 1:
            tails = either(*(tail for tail, _ in self._steps[goal]))
            return then(self._bases.get(goal, NOTHING), repeated(tails, 0, None))
        after = {name: Ref(self._rules.name(f"{goal}-after-{name}")) for name in self.members[goal]}
        for name, ref in after.items():
            check_cancelled()
            same = self._without_text(name)
            options = [then(tail, after[grown]) for other in same for tail, grown in self._steps[other]]
            self._rules.bodies[ref.name] = either(*options, *[EMPTY] * (goal in same))
            self._options_left -= len(same) + len(options)
            if self._options_left < 0:
                raise GrammarError(
                    f"removing the left recursion of '{goal}' takes more than the limit of "
                    f"{limits.REWRITTEN_OPTIONS:,} alternatives; write it with * or + instead"
                )
        return either(*(then(self._bases.get(name, NOTHING), ref) for name, ref in after.items()))

    def _without_text(self, name: str) -> dict[str, None]:
        """The rules that match whatever `name` does, by way of steps that add no text."""
        found, pending = {name: None}, [name]
        while pending:
            for grown in self._empty_steps[pending.pop()]:
                if grown not in found:
                    found[grown] = None
                    pending.append(grown)
        return found
