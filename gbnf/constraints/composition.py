"""Binds the names of rules to other constraints, and finds what those rules matched in a text.

A *binding* gives a rule its body: a schema, a pattern or another grammar. A *capture* is the part of a
text that one use of a bound rule matched.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from gbnf.constraints.constraint import Constraint
from gbnf.errors import GrammarError
from gbnf.support.recursion import deep
from gbnf.syntax.analysis import references, walk
from gbnf.syntax.builder import Rules, renamer
from gbnf.syntax.earley import Chart, Parser
from gbnf.syntax.traversal import leaf_mapper
from gbnf.syntax.tree import AnyChar, Literal, Node, Ref, Repeat, SpelledToken, Tokens, Tree
from gbnf.syntax.written import Caption, Definition, WrittenTree, hidden_rules

if TYPE_CHECKING:
    from gbnf.schema.compiler import Unenforced


@dataclass(frozen=True)
class Binding:
    """`type` is the Python type, and `pattern` the regular expression, that the constraint came from."""

    constraint: Constraint
    type: Any = None
    pattern: str | None = None

    @property
    def caption(self) -> str:
        """What to show for the rule in messages and diagrams, such as `JSON of Person`."""
        if self.constraint.schema:
            return f"JSON of {self.type.__name__}" if hasattr(self.type, "__name__") else "JSON of its schema"
        return "text of its grammar" if self.pattern is None else f"/{self.pattern}/"

    @property
    def convert(self) -> Callable[[str], Any] | None:
        """From JSON text to an instance of the type, by way of its validators."""
        if self.type is None:
            return None
        from gbnf.schema.python.types import type_schema

        return type_schema(self.type).convert


class BoundRule(NamedTuple):
    """`name` is the key in the captures: the rule's own, or `outer.inner` inside a bound grammar."""

    name: str
    binding: Binding


@dataclass(slots=True, eq=False)
class ComposedTree(WrittenTree):
    bound: dict[str, BoundRule] = field(default_factory=dict, kw_only=True)  # By the rule's name in the tree.


class Capture(NamedTuple):
    name: str
    binding: Binding
    start: int
    end: int


def compose(tree: WrittenTree, bindings: Mapping[str, Binding]) -> WrittenTree:
    """The tree with a body for each bound name. It must define none of them itself."""
    if not bindings:
        return tree
    used = {tree.root, *(name for body in tree.rules.values() for name in references(body))}
    rules = Rules([*tree.rules, *bindings])
    hidden, stand_ins, example_bodies = set(tree.hidden), dict(tree.stand_ins), dict(tree.example_bodies)
    bound: dict[str, BoundRule] = {}
    for name, binding in bindings.items():
        if name not in used:
            warnings.warn(f"rule '{name}' is bound, but the grammar never uses it", stacklevel=5)
        inner = binding.constraint.tree
        try:
            binding.constraint.runnable  # noqa: B018 (It raises if the grammar matches nothing.)
        except GrammarError as error:
            raise GrammarError(f"in the grammar that is bound to '{name}': {error}") from None
        names = _embed(rules, name, inner)
        hidden |= {names[rule] for rule in hidden_rules(inner)} - {name}
        if isinstance(inner, WrittenTree):
            renamed = renamer(names)
            stand_ins |= {names[rule]: renamed(node) for rule, node in inner.stand_ins.items()}
            example_bodies |= {names[rule]: renamed(node) for rule, node in inner.example_bodies.items()}
        else:
            stand_ins[name] = Caption(binding.caption)
        bound[name] = BoundRule(name, binding)
        for rule, nested in bound_rules(inner).items():
            bound[names[rule]] = nested._replace(name=f"{name}.{nested.name}")
    return ComposedTree(
        {**tree.rules, **rules.bodies},
        tree.root,
        source=tree.source,
        definitions=(*tree.definitions, *(Definition(*rule) for rule in rules.bodies.items())),
        spans={**dict.fromkeys(rules.bodies), **tree.spans},
        hidden=frozenset(hidden),
        stand_ins=stand_ins,
        example_bodies=example_bodies,
        bound=bound,
    )


def _embed(rules: Rules, name: str, tree: Tree) -> dict[str, str]:
    """Add the tree as the rule `name`. Its author's names stay where they are free. Returns the new names."""
    generated = hidden_rules(tree)
    # A root that is recursive or bound keeps a rule of its own, so that each use of `name` is one capture.
    is_wrapped = tree.root in bound_rules(tree) or Ref(tree.root) in walk(*tree.rules.values())
    names = {} if is_wrapped else {tree.root: name}
    for rule in tree.rules:
        if rule not in names:
            is_kept = rule not in generated and rule != "root" and not rules.has(rule)
            names[rule] = rules.name(rule if is_kept else f"{name}-{rule}")
    root = rules.embed_as(tree, names)
    rules.bodies.setdefault(name, root)
    return names


def bound_rules(tree: Tree) -> dict[str, BoundRule]:
    return tree.bound if isinstance(tree, ComposedTree) else {}


def unenforced(constraint: Constraint) -> tuple[Unenforced, ...]:
    """The keywords that the grammar does not hold, of its own schema or of those that are bound in it."""
    if constraint.schema:
        return constraint.schema.unenforced
    return tuple(
        gap._replace(reason=f"{gap.reason} (in the schema of rule '{name}')")
        for name, binding in bound_rules(constraint.tree).values()
        if binding.constraint.schema
        for gap in binding.constraint.schema.unenforced
    )


def captures(tree: Tree, text: str) -> list[Capture]:
    """The captures of a text that the tree matches, in order."""
    bound = bound_rules(tree)
    if not bound:
        return []
    chart = reading(tree, text)
    if not chart.accepted:
        raise GrammarError(f"the text does not match the grammar from character {chart.offset + 1} on")
    uses = (use for _, use in chart.parse().uses() if use.rule in bound)
    return [Capture(*bound[use.rule], use.start, use.end) for use in uses]


@deep
def reading(tree: Tree, text: str) -> Chart:
    """Parses a model's reply.

    If several rules could match a character, a bound schema gets it first, then a bound pattern, then a
    bound grammar, and last the tree's own rules.
    """
    ranks = {
        rule: 3 if binding.constraint.schema else 2 if binding.pattern else 1
        for rule, (_, binding) in bound_rules(tree).items()
    }
    as_text = leaf_mapper(_token_as_text)
    plain = Tree({name: as_text(body) for name, body in tree.rules.items()}, tree.root)
    return Parser(plain, ranks).read(text)


def _token_as_text(node: Node) -> Node:
    """Only a vocabulary knows the text of a token that is not spelled, so any text may stand for it."""
    if isinstance(node, SpelledToken) and not node.negated:
        return Literal(node.spelling)
    return Repeat(AnyChar(), 0, None) if isinstance(node, Tokens | SpelledToken) else node
