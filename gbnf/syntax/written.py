"""What a tree keeps of the text that it was read from."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from gbnf.errors import GrammarError
from gbnf.support.spans import Span
from gbnf.syntax.builder import map_flat
from gbnf.syntax.diagnostics import Diagnostic, Mistake, Source
from gbnf.syntax.traversal import map_children
from gbnf.syntax.tree import Node, Ref, Sequence, SpelledToken, Tree


class Definition(NamedTuple):
    name: str
    body: Node
    span: Span | None = None


class WrittenRange(NamedTuple):
    """A range written with a dash: `[a-a]` means `[a]`, but llama.cpp gives it other elements."""

    low: int
    high: int


class Caption(SpelledToken):
    """A stand-in that prints as its own words, such as the source of a pattern."""


@dataclass(slots=True, eq=False)
class WrittenTree(Tree):
    """`definitions` also holds those that a later one replaces, since llama.cpp numbers them too."""

    source: Source = field(default=Source(""), kw_only=True)
    definitions: tuple[Definition, ...] = field(default=(), kw_only=True)
    spans: dict[str, Span | None] = field(default_factory=dict, kw_only=True)  # Of the rules' names.
    hidden: frozenset[str] = field(default=frozenset(), kw_only=True)  # See `hidden_rules`.
    # What is shown to the user in place of a rule's generated body, or of a use of a hidden rule.
    stand_ins: dict[str, Node] = field(default_factory=dict, kw_only=True)
    # Narrower bodies for examples, such as one space for all that Lark ignores.
    example_bodies: dict[str, Node] = field(default_factory=dict, kw_only=True)


def hidden_rules(tree: Tree) -> frozenset[str]:
    """The rules that were generated, as for a schema, so that their names mean nothing to the user."""
    return tree.hidden if isinstance(tree, WrittenTree) else frozenset(tree.rules)


def as_written(tree: WrittenTree, node: Node) -> Node:
    """A part of one of the author's rules, with stand-ins for the hidden rules that it uses."""

    def shown(part: Node) -> Node:
        if isinstance(part, Ref) and part.name in tree.hidden:
            return tree.stand_ins.get(part.name, part)
        return map_flat(part, shown) if isinstance(part, Sequence) else map_children(part, shown)

    return shown(node) if tree.hidden else node


@lru_cache(maxsize=4)
def for_examples(tree: Tree) -> Tree:
    if isinstance(tree, WrittenTree) and tree.example_bodies:
        return replace(tree, rules={**tree.rules, **tree.example_bodies})
    return tree


def span_of_rule(tree: Tree, name: str) -> Span | None:
    return tree.spans.get(name) if isinstance(tree, WrittenTree) else None


def defined_and_bound(name: str, span: Span | None) -> Mistake:
    message = f"rule '{name}' is defined here, and also bound with rules= or --rule"
    return Mistake("duplicate-rule", message, span, "remove one of the two")


def error_in(tree: Tree, diagnostic: Diagnostic) -> GrammarError:
    """The error, with its place in the text if the tree came from one."""
    if isinstance(tree, WrittenTree):
        return tree.source.error(diagnostic)
    return GrammarError("; ".join(filter(None, [diagnostic.message, diagnostic.hint])))
