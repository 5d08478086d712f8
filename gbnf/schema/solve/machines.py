"""Arrays and objects as automata that read one item or member at a time.

A state is a place in the array or in the order of keys, and the formula that the rest must satisfy.
That keeps `not`, `oneOf` and `if` exact without multiplying them out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from gbnf.schema.parse.locations import Gap
from gbnf.schema.solve.logic import POSITIVE, Logic
from gbnf.schema.solve.strings import Strings
from gbnf.schema.solve.tags import Tags
from gbnf.schema.solve.terms import FALSE, NUMBER, TRUE, AtLeast, Atom, Not, Term, conjuncts
from gbnf.support.graphs import reached
from gbnf.syntax.analysis import distances
from gbnf.syntax.tree import Node


class Edge(NamedTuple):
    key: str | Node | None  # A listed key, the text of free keys after the quote, or None for an item.
    value: Term
    target: int


@dataclass(slots=True)
class State:
    edges: list[Edge] = field(default_factory=list)
    skip: int | None = None  # The state after leaving out an optional key.
    accepts: bool = False
    loop: tuple[int, int | None] | None = None  # The edges are taken this many times, and then it ends.
    gaps: list[Gap] = field(default_factory=list)


class Reordering(NamedTuple):
    """Marks an object machine whose keys may come in other orders than the one in which it reads them.

    Each key's values then fall into the same classes in all states. For a small set, the "keys" stand for its
    possible items, and `counts` bounds their number.
    """

    read: list[str]
    declared: list[str]
    required_in_order: bool
    counts: tuple[int, int] | None = None


@dataclass(slots=True)
class Machine:
    kind: int
    states: list[State]  # Empty if no value fits.
    distinct: bool = False
    gaps: list[Gap] = field(default_factory=list)
    reordering: Reordering | None = None
    forced_open: bool = False  # It has unlisted keys only because no object without them is valid.

    def trimmed(self, is_possible: Callable[[Term], bool] = lambda _: True) -> Machine:
        """Without the edges whose value is not possible, and the states that lead nowhere."""
        edges = [[edge for edge in state.edges if is_possible(edge.value)] for state in self.states]
        onward = [
            [(0, target) for target in (*(edge.target for edge in row), state.skip) if target is not None]
            for state, row in zip(self.states, edges, strict=True)
        ]
        ends = [n for n, state in enumerate(self.states) if state.accepts or (state.loop and edges[n])]
        live = {number for number, distance in enumerate(distances(onward, ends)) if not distance}
        if len(live) == len(edges) and edges == [state.edges for state in self.states]:
            return self
        order = [0] if 0 in live else []
        renamed = {0: 0}
        for number in order:
            for _, target in onward[number]:
                if target in live and target not in renamed:
                    renamed[target] = len(order)
                    order.append(target)
        states = []
        for number in order:
            old = self.states[number]
            kept = [Edge(key, value, renamed[to]) for key, value, to in edges[number] if to in live]
            skip = None if old.skip is None else renamed.get(old.skip)
            states.append(State(kept, skip, old.accepts, old.loop if kept else None, old.gaps))
        return replace(self, states=states)


@dataclass(slots=True, eq=False)
class Form:
    """The normal form of a term: a machine for each branch of objects or arrays, and the scalars' texts."""

    machines: list[Machine] = field(default_factory=list)
    scalars: list[Node] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not self.machines and not self.scalars


class Options(NamedTuple):
    """Those of `compile_schema`. `exponents` allows them in every number that has no divisor."""

    extra_keys: bool
    exponents: bool = False
    any_order: bool = False
    portable: bool = True


class Solver(Protocol):
    """What building a machine needs to know of the values inside it. `algebra.Algebra` is the one solver."""

    logic: Logic
    strings: Strings
    tags: Tags
    options: Options

    def is_empty(self, term: Term) -> bool: ...

    def finished_form(self, term: Term) -> Form | None: ...

    def machines(self, formula: Term, kind: int) -> list[Machine]: ...


class Progress(NamedTuple):
    position: int
    rest: Term
    low: int = 0  # Bounds on the number of members still to come.
    high: int | None = None
    seen: frozenset[object] = frozenset()


class Test(NamedTuple):
    """The atom is replaced by `passed` if the next value fits `value`, and else by `failed`."""

    atom: Atom
    value: Term
    passed: Term
    failed: Term


class Case(NamedTuple):
    """Some values, what they make of the atoms that were tested, and the formula that then remains."""

    value: Term
    outcomes: dict[Atom, Term]
    rest: Term


class Builder:
    """Numbers the states of one machine as they are reached."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.logic: Logic = solver.logic
        self.reached: list[Progress] = []
        self._numbers: dict[Progress, int] = {}

    def number(self, progress: Progress) -> int:
        if progress not in self._numbers:
            self.logic.spend(20)
            self._numbers[progress] = len(self.reached)
            self.reached.append(progress)
        return self._numbers[progress]

    def with_counts(self, progress: Progress) -> Progress:
        """Moves plain bounds on the count out of the formula. The formula is FALSE if they conflict."""
        _, rest, low, high, _ = progress
        if rest is not TRUE:
            others = []
            for part in conjuncts(rest):
                if type(part) is AtLeast:
                    low = max(low, part.count)
                elif type(part) is Not and type(part.part) is AtLeast:
                    high = part.part.count - 1 if high is None else min(high, part.part.count - 1)
                else:
                    others.append(part)
            rest = rest if len(others) == len(conjuncts(rest)) else self.logic.all_of(others)
        rest = FALSE if high is not None and low > high else rest
        return Progress(progress.position, rest, low, high, progress.seen)

    def counted(self, progress: Progress, outcomes: dict[Atom, Term] | None = None) -> Progress:
        """The progress after one more member, with the outcomes that do not depend on its value."""
        position, rest, low, high, seen = progress
        if high == 0:
            return Progress(position, FALSE)
        if rest is not TRUE:
            outcomes = dict(outcomes or {})
            for atom in self.logic.atoms(rest):
                if type(atom) is AtLeast:
                    fewer = self.logic.make(AtLeast, atom.kind, atom.count - 1, atom.location)
                    outcomes[atom] = fewer if atom.count > 1 else TRUE
            rest = self.logic.substitute(rest, outcomes)
        return Progress(position, rest, max(low - 1, 0), None if high is None else high - 1, seen)

    def cases(self, value: Term, rest: Term, tests: Iterable[Test]) -> list[Case]:
        """Splits the values by the tests that matter."""
        logic, is_empty = self.logic, self.solver.is_empty
        if rest is FALSE or is_empty(value):
            return []
        found = [Case(value, {}, rest)]
        for test in tests:
            split = []
            for case in found:
                part, outcomes, formula = case
                if test.atom not in logic.atoms(formula):
                    split.append(case)
                    continue
                logic.spend(10)
                passed = logic.substitute(formula, {test.atom: test.passed})
                failed = logic.substitute(formula, {test.atom: test.failed})
                inside = logic.both(part, test.value)
                none_inside = passed is not FALSE and is_empty(inside)
                if passed is not FALSE and not none_inside:
                    split.append(Case(inside, outcomes | {test.atom: test.passed}, passed))
                if failed is FALSE:
                    continue
                # A set of numbers also counts as empty when its numerals are only too long.
                if none_inside and logic.restrict(part, NUMBER) is FALSE:
                    split.append(Case(part, outcomes | {test.atom: test.failed}, failed))
                elif not is_empty(outside := logic.both(part, logic.negation(test.value))):
                    # Where failing the test can only do harm, a value may as well be taken to fail it.
                    if logic.atoms(formula)[test.atom] == POSITIVE and self._has_gaps(outside):
                        outside = part
                    split.append(Case(outside, outcomes | {test.atom: test.failed}, failed))
            found = split
        return found

    def _has_gaps(self, term: Term) -> bool:
        def inside(form: Form | None) -> list[Form | None]:
            states = (state for machine in (form.machines if form else ()) for state in machine.states)
            return [self.solver.finished_form(edge.value) for state in states for edge in state.edges]

        forms = filter(None, reached([self.solver.finished_form(term)], inside))
        return any(form.gaps or any(machine.gaps for machine in form.machines) for form in forms)
