"""Writes tail recursion as repetition, by Arden's rule: `a ::= x a | y` is `a ::= x* y`.

A matcher can see that `x* x*` is `x*`, which it cannot see of two rules. That keeps its state small in
a grammar such as `e ::= e "+" e`, whose left recursion has become tail recursion.
"""

from gbnf.syntax.builder import either, repeated, then
from gbnf.syntax.tree import Choice, Node, Ref, Sequence, Tree


def with_loops(tree: Tree) -> Tree:
    """The tree is runnable, and so is the result. Rules with one body count as one rule."""
    first_named: dict[Node, str] = {}
    same_as = {
        name: first_named.setdefault(body, name)
        for name, body in tree.rules.items()
        if isinstance(body, Choice) and any(map(_last_rule, body.options))
    }
    rules = dict(tree.rules)
    for body, name in first_named.items():
        assert isinstance(body, Choice)
        rounds, exits = [], []
        for option in body.options:
            if isinstance(option, Sequence) and same_as.get(_last_rule(option)) == name:
                rounds.append(then(*option.items[:-1]))
            else:
                exits.append(option)
        if rounds:
            rules[name] = then(repeated(either(*rounds), 0, None), either(*exits))
    rules.update({name: Ref(first) for name, first in same_as.items() if name != first})
    return Tree(rules, tree.root)


def _last_rule(option: Node) -> str:
    last = option.items[-1] if isinstance(option, Sequence) and option.items else None
    return last.name if isinstance(last, Ref) else ""
