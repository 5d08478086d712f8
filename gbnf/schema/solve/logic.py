"""Builds and rewrites the terms of one schema, within one budget."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from gbnf.errors import SchemaError
from gbnf.schema.parse.locations import Json, Location, Locator
from gbnf.schema.solve.terms import (
    ARRAY,
    EVERY_KIND,
    FALSE,
    FALSE_VALUE,
    NULL,
    NUMBER,
    OBJECT,
    STRING,
    TRUE,
    TRUE_VALUE,
    AllOf,
    Among,
    AnyOf,
    AtLeast,
    Atom,
    Branching,
    ExactlyOne,
    Has,
    If,
    Items,
    Kinds,
    Members,
    Not,
    Property,
    Reference,
    Term,
)
from gbnf.support.threads import check_cancelled

T = TypeVar("T", bound=Term)

_MANY_STATES = 200

POSITIVE, NEGATIVE, BOTH = 1, 2, 3
_FLIPPED = (0, NEGATIVE, POSITIVE, BOTH)


class TooComplex(SchemaError):
    """The budget of steps has run out."""


class Logic:
    def __init__(self, locator: Locator, steps: int) -> None:
        self.locator = locator
        self.steps_left = steps
        self.locations: dict[Term, Location] = {}  # Where each atom that may be reported first stood.
        self.bulk: Counter[Location] = Counter()  # The states that each keyword has had a part in.
        self._made: dict[tuple[Any, ...], Any] = {(Kinds, 0): FALSE, (Kinds, EVERY_KIND): TRUE}
        self._atoms: dict[Term, dict[Atom, int]] = {}
        self._restricted: dict[tuple[Term, int], Term | None] = {}

    def spend(self, steps: int) -> None:
        check_cancelled()
        self.steps_left -= steps
        if self.steps_left < 0:
            raise TooComplex("the schema is too complex to write as a grammar; split it into smaller ones")

    def note_bulk(self, formula: Term, states: int) -> None:
        """Notes the formula's keywords for `size_warning`, if its automaton is large."""
        if states > _MANY_STATES:
            self.bulk.update(
                {self.locations[atom]: states for atom in self.atoms(formula) if atom in self.locations}
            )

    def error(self, location: Location, reason: str, below: str = "") -> SchemaError:
        reason += self.locator.in_document(location)
        return SchemaError(reason, pointer=self.locator.pointer(location) + below, keyword=location.keyword)

    # Construction

    def make(self, kind: Callable[..., T], *fields: object) -> T:
        key = (kind, *fields)
        term: T | None = self._made.get(key)
        if term is None:
            term = self._made[key] = kind(*fields)
        return term

    def all_of(self, terms: Iterable[Term]) -> Term:
        parts: dict[Term, None] = {}
        mask = EVERY_KIND
        for term in terms:
            for part in term.parts if type(term) is AllOf else (term,):
                if type(part) is Kinds:
                    mask &= part.mask
                else:
                    parts[part] = None
        if not mask:
            return FALSE
        for part in parts:
            if type(part) is Not and part.part in parts:
                return FALSE
        if mask != EVERY_KIND or not parts:
            parts = {self.make(Kinds, mask): None, **parts}
        return self.make(AllOf, tuple(parts)) if len(parts) > 1 else next(iter(parts))

    def any_of(self, terms: Iterable[Term]) -> Term:
        parts: dict[Term, None] = {}
        mask = 0
        for term in terms:
            for part in term.parts if type(term) is AnyOf else (term,):
                if type(part) is Kinds:
                    mask |= part.mask
                else:
                    parts[part] = None
        if mask == EVERY_KIND or any(type(part) is Not and part.part in parts for part in parts):
            return TRUE
        if mask or not parts:
            parts[self.make(Kinds, mask)] = None
        return self.make(AnyOf, tuple(parts)) if len(parts) > 1 else next(iter(parts))

    def both(self, *terms: Term) -> Term:
        return self.all_of(terms)

    def exactly_one(self, terms: Iterable[Term]) -> Term:
        counts = Counter(term for term in terms if term is not FALSE)
        repeated = [term for term, count in counts.items() if count > 1]
        single = tuple(term for term, count in counts.items() if count == 1)
        if TRUE in single:
            return self.all_of(self.negation(term) for term in counts if term is not TRUE)
        one = self.make(ExactlyOne, single) if len(single) > 1 else self.any_of(single)
        return self.both(one, *map(self.negation, repeated)) if repeated else one

    def negation(self, term: Term) -> Term:
        if type(term) is Kinds:
            return self.make(Kinds, EVERY_KIND ^ term.mask)
        if type(term) is AnyOf:
            return self.all_of(map(self.negation, term.parts))
        return term.part if type(term) is Not else self.make(Not, term)

    def if_else(self, condition: Term, then: Term, otherwise: Term) -> Term:
        if condition is TRUE or then is otherwise:
            return then
        if condition is FALSE:
            return otherwise
        if otherwise is FALSE:
            return self.both(condition, then)
        if then is FALSE:
            return self.both(self.negation(condition), otherwise)
        return self.make(If, (then, otherwise), condition)

    def of_kind(self, kind: int, *terms: Term) -> Term:
        return self.both(self.make(Kinds, kind), *terms)

    def unless(self, atom: Atom) -> Term:
        """The opposite of the atom, which like it holds for values of other kinds."""
        return self.negation(self.of_kind(atom.kind, atom))

    def words(self, words: Iterable[str]) -> Term:
        unique = tuple(dict.fromkeys(words))
        return self.make(Among, STRING, unique, frozenset(unique)) if unique else FALSE

    def numbers(self, values: list[int | float]) -> Term:
        unique, floats = tuple(dict.fromkeys(values)), frozenset(v for v in values if isinstance(v, float))
        return self.make(Among, NUMBER, unique, frozenset(unique), floats) if unique else FALSE

    def among(self, values: list[Json]) -> Term:
        strings = self.of_kind(STRING, self.words(value for value in values if type(value) is str))
        numbers = self.of_kind(NUMBER, self.numbers([each for each in values if type(each) in (int, float)]))
        others = (self.equal_to(value) for value in values if type(value) not in (str, int, float))
        return self.any_of([strings, numbers, *others])

    def equal_to(self, value: Json) -> Term:
        if value is None or isinstance(value, bool):
            return self.make(Kinds, NULL if value is None else TRUE_VALUE if value else FALSE_VALUE)
        if isinstance(value, list):
            items = [self.make(Items, i, i + 1, self.equal_to(item)) for i, item in enumerate(value)]
            length = self.make(AtLeast, ARRAY, len(value), None) if value else TRUE
            return self.of_kind(ARRAY, *items, self.make(Items, len(value), None, FALSE), length)
        if isinstance(value, dict):
            properties = [self.make(Property, key, self.equal_to(item)) for key, item in value.items()]
            no_others = self.make(Members, self.negation(self.words(value)), FALSE, "others")
            return self.of_kind(OBJECT, *properties, *(self.make(Has, key) for key in value), no_others)
        return self.among([value])

    # Rewriting

    def _rebuilt(self, term: Term, rewrite: Callable[[Term], Term]) -> Term:
        if type(term) is Not:
            return self.negation(rewrite(term.part))
        if type(term) is If:
            self.spend(4)
            return self.if_else(rewrite(term.condition), *map(rewrite, term.parts))
        assert isinstance(term, AllOf | Branching)
        self.spend(4 + len(term.parts))
        if type(term) is ExactlyOne:
            return self.exactly_one([rewrite(part) for part in term.parts])
        decisive = FALSE if type(term) is AllOf else TRUE
        parts = []
        for part in term.parts:
            part = rewrite(part)
            if part is decisive:
                return decisive
            parts.append(part)
        return self.all_of(parts) if decisive is FALSE else self.any_of(parts)

    def restrict(self, term: Term, kind: int) -> Term:
        """What the term says of values of one kind: a formula over that kind's atoms alone."""
        if type(term) is Kinds:
            return TRUE if term.mask & kind else FALSE
        if isinstance(term, Atom):
            return term if term.kind == kind else TRUE
        if type(term) is AllOf and type(first := term.parts[0]) is Kinds and not first.mask & kind:
            return FALSE
        key = (term, kind)
        result = self._restricted.get(key)
        if result is not None:
            return result
        if type(term) is Reference:
            if key in self._restricted:
                raise self.error(
                    term.location, "this reference leads back to itself without entering a property or item"
                )
            self._restricted[key] = None
            result = self.restrict(term.target, kind)
        else:
            result = self._as_one_list(self._rebuilt(term, lambda part: self.restrict(part, kind)))
        self._restricted[key] = result
        return result

    def _as_one_list(self, formula: Term) -> Term:
        """An anyOf or oneOf of constants as the enum that it is, which costs far less."""
        parts = formula.parts if isinstance(formula, AnyOf | ExactlyOne) else ()
        lists = [part for part in parts if isinstance(part, Among)]
        if not lists or len(lists) < len(parts):
            return formula
        counts = Counter(value for each in lists for value in each.values)
        kept = [value for value, count in counts.items() if count == 1 or type(formula) is AnyOf]
        return self.words(kept) if lists[0].kind == STRING else self.numbers(kept)

    def atoms(self, formula: Term) -> dict[Atom, int]:
        """The atoms of a restricted term in order, each with whether it occurs POSITIVE, NEGATIVE or BOTH."""
        found = self._atoms.get(formula)
        if found is not None:
            return found
        found = {formula: POSITIVE} if isinstance(formula, Atom) else {}
        if type(formula) is Not:
            found = {atom: _FLIPPED[sign] for atom, sign in self.atoms(formula.part).items()}
        elif isinstance(formula, AllOf | Branching):
            if isinstance(formula, If):
                found = dict.fromkeys(self.atoms(formula.condition), BOTH)
            for part in formula.parts:
                inner = self.atoms(part)
                self.spend(len(inner) // 3)
                for atom, sign in inner.items():
                    found[atom] = found.get(atom, 0) | sign
            if isinstance(formula, ExactlyOne):
                found = dict.fromkeys(found, BOTH)
        self._atoms[formula] = found
        return found

    def substitute(self, formula: Term, outcomes: Mapping[Any, Term]) -> Term:
        """The restricted term with some of its atoms replaced."""
        done: dict[Term, Term] = {}

        def rewrite(part: Term) -> Term:
            if isinstance(part, Atom):
                return outcomes.get(part, part)
            if part not in done:
                untouched = outcomes.keys().isdisjoint(self.atoms(part).keys())
                done[part] = part if untouched else self._rebuilt(part, rewrite)
            return done[part]

        return rewrite(formula)

    def holds(self, formula: Term, is_true: Callable[[Any], bool]) -> bool:
        """The truth of a restricted term, given that of each atom."""
        outcomes = {atom: TRUE if is_true(atom) else FALSE for atom in self.atoms(formula)}
        return self.substitute(formula, outcomes) is TRUE

    def relax(self, formula: Term, unknown: Mapping[Any, Term]) -> Term:
        """A looser formula, without the atoms that no grammar holds. `unknown` maps each to a weaker one."""
        for atom, bound in unknown.items():
            sign = self.atoms(formula).get(atom, POSITIVE)
            outcomes = [outcome for outcome, side in ((bound, POSITIVE), (FALSE, NEGATIVE)) if sign & side]
            formula = self.any_of([self.substitute(formula, {atom: outcome}) for outcome in outcomes])
        return formula
