"""Terms: Boolean formulas over small facts about one JSON value.

An atom speaks of one kind of value and holds for every value of another kind, as keywords do.
Terms are made by `logic.Logic`, which makes equal terms one object.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from typing_extensions import dataclass_transform

from gbnf.regular.regex import Regex
from gbnf.schema.parse.locations import Location

OBJECT, ARRAY, STRING, NUMBER, TRUE_VALUE, FALSE_VALUE, NULL = KINDS = tuple(1 << bit for bit in range(7))
EVERY_KIND = sum(KINDS)
OPEN_KINDS = (OBJECT, ARRAY, STRING, NUMBER)  # Each of the others has just one value.


@dataclass_transform(eq_default=False)
class Term:
    """Every subclass is a dataclass that is compared by identity."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False)

    def resolved(self) -> "Term":
        """The end of a chain of references, or a reference in it if the chain is a cycle."""
        term, seen = self, set()
        while type(term) is Reference and term not in seen:
            seen.add(term)
            term = term.target
        return term


class Kinds(Term):
    """The value is of one of these kinds."""

    mask: int


TRUE = Kinds(EVERY_KIND)
FALSE = Kinds(0)


class AllOf(Term):
    parts: tuple[Term, ...]


class Not(Term):
    part: Term


class Branching(Term):
    """A value that fits this term fits one of its parts."""

    parts: tuple[Term, ...]


class AnyOf(Branching):
    """At least one of the parts holds."""


class ExactlyOne(Branching):
    """One of the parts holds, and no other."""


class If(Branching):
    """The parts are `then` and `else`."""

    condition: Term


class Reference(Term):
    """A `$ref`, the only term that can form a cycle. `target` is set once its schema has been read."""

    location: Location
    name: str
    target: Term = TRUE


class Atom(Term):
    kind: ClassVar[int]


class AtLeast(Atom):
    """There are at least `count` characters, items or properties."""

    kind: int  # type: ignore[misc]
    count: int
    location: Location | None  # Only if it may be reported, so that other equal bounds are one term.


class Among(Atom):
    """The string or number is one of these. The numbers among `floats` may be written with a point."""

    kind: int  # type: ignore[misc]
    values: tuple[Any, ...]
    members: frozenset[Any]
    floats: frozenset[float] = frozenset()


class Matches(Atom):
    kind = STRING
    regex: Regex


class Above(Atom):
    kind = NUMBER
    bound: int | float
    or_equal: bool


class MultipleOf(Atom):
    kind = NUMBER
    divisor: int | float


INTEGER = MultipleOf(1)  # Unlike any other multiple of 1, it is never written as 1.0.


class Items(Atom):
    """Every item from index `start`, and before `stop`, is a `value`."""

    kind = ARRAY
    start: int
    stop: int | None
    value: Term


class Contains(Atom):
    """At least `count` items are a `value`."""

    kind = ARRAY
    value: Term
    count: int


class Unique(Atom):
    kind = ARRAY
    location: Location


class Has(Atom):
    kind = OBJECT
    key: str


class Property(Atom):
    """If the key is there, it holds a `value`."""

    kind = OBJECT
    key: str
    value: Term


class Members(Atom):
    """Every key among `keys`, a term about strings, holds a `value`."""

    kind = OBJECT
    keys: Term
    value: Term
    role: Literal["pattern", "others", "names"]


class Marker(Atom):
    """Always true. It only tells how a value is to be written."""

    kind: int  # type: ignore[misc]


LISTING = Marker(OBJECT)  # The schema has `properties`, which `extra_keys=False` closes.
QUOTE = Marker(STRING)  # The string is to be copied from the source text.


def conjuncts(term: Term) -> tuple[Term, ...]:
    if term is TRUE:
        return ()
    return term.parts if type(term) is AllOf else (term,)
