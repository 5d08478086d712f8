"""Terms: Boolean formulas over small facts about one JSON value.

An atom speaks of one kind of value and holds for every value of another kind, as keywords do.
Terms are made by `logic.Logic`, which makes equal terms one object.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

from gbnf.regular.regex import Regex
from gbnf.schema.parse.locations import Location

OBJECT, ARRAY, STRING, NUMBER, TRUE_VALUE, FALSE_VALUE, NULL = KINDS = tuple(1 << bit for bit in range(7))
EVERY_KIND = sum(KINDS)


class Term:
    __slots__ = ()


@dataclass(slots=True, eq=False)
class Kinds(Term):
    """The value is of one of these kinds."""

    mask: int


TRUE = Kinds(EVERY_KIND)
FALSE = Kinds(0)


@dataclass(slots=True, eq=False)
class AllOf(Term):
    parts: tuple[Term, ...]


@dataclass(slots=True, eq=False)
class AnyOf(Term):
    parts: tuple[Term, ...]


@dataclass(slots=True, eq=False)
class ExactlyOne(Term):
    parts: tuple[Term, ...]


@dataclass(slots=True, eq=False)
class Not(Term):
    part: Term


@dataclass(slots=True, eq=False)
class If(Term):
    condition: Term
    then: Term
    otherwise: Term


@dataclass(slots=True, eq=False)
class Reference(Term):
    """A `$ref`, the only term that can form a cycle. `target` is set once its schema has been read."""

    location: Location
    name: str
    target: Term = TRUE


class Atom(Term):
    __slots__ = ()
    kind: ClassVar[int]


@dataclass(slots=True, eq=False)
class AtLeast(Atom):
    """There are at least `count` characters, items or properties."""

    kind: int  # type: ignore[misc]
    count: int
    location: (
        Location | None
    )  # Only where it may have to be reported, so that other equal bounds are one term.


@dataclass(slots=True, eq=False)
class Words(Atom):
    """The string is one of these."""

    kind = STRING
    words: tuple[str, ...]
    members: frozenset[str]


@dataclass(slots=True, eq=False)
class Matches(Atom):
    kind = STRING
    regex: Regex


@dataclass(slots=True, eq=False)
class Numbers(Atom):
    """The number is one of these. Those among `floats` may be written with a point."""

    kind = NUMBER
    values: tuple[int | float, ...]
    members: frozenset[int | float]
    floats: frozenset[int | float]


@dataclass(slots=True, eq=False)
class Above(Atom):
    kind = NUMBER
    bound: int | float
    or_equal: bool


@dataclass(slots=True, eq=False)
class MultipleOf(Atom):
    kind = NUMBER
    divisor: int | float


INTEGER = MultipleOf(1)  # Unlike any other multiple of 1, it is never written as 1.0.


@dataclass(slots=True, eq=False)
class Items(Atom):
    """Every item from index `start`, and before `stop`, is a `value`."""

    kind = ARRAY
    start: int
    stop: int | None
    value: Term


@dataclass(slots=True, eq=False)
class Contains(Atom):
    """At least `count` items are a `value`."""

    kind = ARRAY
    value: Term
    count: int


@dataclass(slots=True, eq=False)
class Unique(Atom):
    kind = ARRAY
    location: Location


@dataclass(slots=True, eq=False)
class Has(Atom):
    kind = OBJECT
    key: str


@dataclass(slots=True, eq=False)
class Property(Atom):
    """If the key is there, it holds a `value`."""

    kind = OBJECT
    key: str
    value: Term


@dataclass(slots=True, eq=False)
class Members(Atom):
    """Every key among `keys`, a term about strings, holds a `value`."""

    kind = OBJECT
    keys: Term
    value: Term
    role: Literal["pattern", "others", "names"]


class Listing(Atom):
    """Always true. It marks a schema that has `properties`, which `extra_keys=False` closes."""

    kind = OBJECT


LISTING = Listing()


class Quote(Atom):
    """Always true. It marks a string that is to be copied from the source text."""

    kind = STRING


QUOTE = Quote()


def conjuncts(term: Term) -> tuple[Term, ...]:
    if term is TRUE:
        return ()
    return term.parts if type(term) is AllOf else (term,)


def resolved(term: Term) -> Term:
    """The end of a chain of references, or a reference in it if the chain is a cycle."""
    seen = set()
    while type(term) is Reference and term not in seen:
        seen.add(term)
        term = term.target
    return term
