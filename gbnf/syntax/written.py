"""What a tree keeps of the GBNF text that it was read from."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gbnf.errors import GrammarError
from gbnf.syntax.diagnostics import Diagnostic, Source
from gbnf.syntax.tree import Node, Span, Tree


class Definition(NamedTuple):
    name: str
    body: Node
    span: Span | None = None


class WrittenRange(NamedTuple):
    """A range written with a dash: `[a-a]` means `[a]`, but llama.cpp gives it other elements."""

    low: int
    high: int


@dataclass(slots=True, eq=False)
class WrittenTree(Tree):
    """`definitions` also holds those that a later one replaces, since llama.cpp numbers them too."""

    source: Source = field(default=Source(""), kw_only=True)
    definitions: tuple[Definition, ...] = field(default=(), kw_only=True)
    spans: dict[str, Span | None] = field(default_factory=dict, kw_only=True)  # Of the rules' names.


def definitions_of(tree: Tree) -> tuple[Definition, ...]:
    if isinstance(tree, WrittenTree):
        return tree.definitions
    return tuple(Definition(name, body) for name, body in tree.rules.items())


def span_of_rule(tree: Tree, name: str) -> Span | None:
    return tree.spans.get(name) if isinstance(tree, WrittenTree) else None


def error_in(tree: Tree, diagnostic: Diagnostic) -> GrammarError:
    """The error, with its place in the text if the tree came from one."""
    if isinstance(tree, WrittenTree):
        return tree.source.error(diagnostic)
    return GrammarError("; ".join(filter(None, [diagnostic.message, diagnostic.hint])))
