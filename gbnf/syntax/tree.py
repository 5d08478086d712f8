"""The syntax tree that every front end builds.

Nodes are never changed once built. They are not frozen only because frozen dataclasses are
several times slower to create.
"""

from __future__ import annotations

import gc
from dataclasses import dataclass, field
from typing import TypeAlias

from gbnf.support.caches import untrack
from gbnf.support.spans import Span
from gbnf.syntax.member_sets import MemberSets

Ranges: TypeAlias = tuple[tuple[int, int], ...]


@dataclass(slots=True, unsafe_hash=True)
class Node:
    span: Span | None = field(default=None, compare=False, repr=False, kw_only=True)


@dataclass(slots=True, unsafe_hash=True)
class Literal(Node):
    text: str


@dataclass(slots=True, unsafe_hash=True)
class Chars(Node):
    """One code point in (or, if negated, outside) the inclusive ranges, which may be in any order."""

    ranges: Ranges
    negated: bool = False


@dataclass(slots=True, unsafe_hash=True)
class AnyChar(Node):
    pass


@dataclass(slots=True, unsafe_hash=True)
class Tokens(Node):
    """One token whose id is in (or, if negated, outside) the inclusive ranges."""

    ranges: Ranges
    negated: bool = False


@dataclass(slots=True, unsafe_hash=True)
class SpelledToken(Node):
    """A token such as `<think>`, which becomes `Tokens` once a vocabulary is known."""

    spelling: str
    negated: bool = False


@dataclass(slots=True, unsafe_hash=True)
class Ref(Node):
    """A use of a rule. `common` is a shared rule's own tree, as for JSON's string, which compiles once."""

    name: str
    common: Tree | None = field(default=None, compare=False, repr=False)


@dataclass(slots=True, unsafe_hash=True)
class Sequence(Node):
    items: tuple[Node, ...]


@dataclass(slots=True, unsafe_hash=True)
class Choice(Node):
    options: tuple[Node, ...]


@dataclass(slots=True, unsafe_hash=True)
class Wrapper(Node):
    """A node whose texts are made of those of one `item`."""

    item: Node


@dataclass(slots=True, unsafe_hash=True)
class Group(Wrapper):
    """Parentheses that the author wrote; llama.cpp makes a rule of each pair."""


@dataclass(slots=True, unsafe_hash=True)
class Repeat(Wrapper):
    """Between `low` and `high` items, where None is unbounded. The bounds may be of any size."""

    low: int
    high: int | None


@dataclass(slots=True, eq=False)
class Automaton(Node):
    """A finite automaton that starts in state 0; `edges[state]` holds (label, next state) pairs.

    Labels hold no `Ref` and match no empty text, and every state can reach an accepting one.
    Automata are equal only to themselves: grammars that share the object share its token masks.

    One that counts characters has many states. `counted` is then a short form for the numpy engine: an
    automaton whose labels are single characters, and the most edges that a text may take in it.
    `written`, if given, has the same texts in far less GBNF, which may be ambiguous.
    """

    name: str
    edges: tuple[tuple[tuple[Node, int], ...], ...]
    accepting: frozenset[int]
    counted: tuple[Automaton, int | None] | None = field(default=None, repr=False)
    written: Node | None = field(default=None, repr=False)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __post_init__(self) -> None:
        hide(self)  # Caches keep many that are never compiled.


@dataclass(slots=True, unsafe_hash=True)
class Except(Wrapper):
    """The texts of `item` other than `words`, such as any object key but the listed ones.

    `item` is not recursive, none of its texts is a prefix of another, and each proper prefix of a
    word can go on in infinitely many ways.
    """

    words: frozenset[str]


@dataclass(slots=True, unsafe_hash=True)
class Mark(Wrapper):
    """Adds a condition to `item` that GBNF cannot express. A pass that ignores the mark sees just `item`."""


@dataclass(slots=True, unsafe_hash=True)
class Distinct(Mark):
    """A JSON array whose items, or a JSON object whose keys, must all differ.

    Decoding forbids the repeats. If the mark is `binding`, so does all other matching.
    `needs_members` is false for an object that can always end without a further unlisted key.
    """

    binding: bool = False
    needs_members: bool = True


@dataclass(slots=True, unsafe_hash=True)
class Quoted(Mark):
    """The characters of a string, without its delimiters, that decoding takes from a span of the source.

    `escaped` tells that they are spelled as in JSON, and not raw.
    """

    escaped: bool = True


@dataclass(slots=True, unsafe_hash=True)
class AnyOrder(Mark):
    """One or more of `members` with `separator` between them, in any order, that form one of `sets`.

    `item` has the same sets in one fixed order. No member matches the empty text. GBNF has only that
    order, unless the sets are all those whose size is within `counts`: then it writes out every order.
    """

    members: tuple[Node, ...]
    separator: Node
    sets: MemberSets
    counts: tuple[int, int] | None = None


@dataclass(slots=True, eq=False)
class Tree:
    """Named rules, in the order of their definitions."""

    rules: dict[str, Node]
    root: str = "root"


EMPTY = Sequence(())


def sequence(*items: Node) -> Node:
    return items[0] if len(items) == 1 else Sequence(items)


def choice(*options: Node) -> Node:
    return options[0] if len(options) == 1 else Choice(options)


def hide(*nodes: Node) -> None:
    """Takes whole nodes out of the garbage collector's sight. As they never change, they form no cycle."""
    parts: list[object] = [*nodes]
    while parts:
        if gc.is_tracked(part := parts.pop()) and isinstance(part, (Node, tuple, frozenset)):
            untrack(part)
            parts += gc.get_referents(part)
