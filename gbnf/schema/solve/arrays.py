"""The machine for the arrays of one branch."""

import math
from contextlib import suppress

from gbnf import limits
from gbnf.json.values import identity
from gbnf.schema.parse.locations import Gap, Json
from gbnf.schema.solve.enumeration import TooMany, values_of
from gbnf.schema.solve.machines import Builder, Edge, Machine, Progress, Reordering, Solver, State, Test
from gbnf.schema.solve.terms import ARRAY, FALSE, TRUE, AtLeast, Contains, Items, Term, Unique, conjuncts

_NOT_UNIQUE = "a grammar can hold uniqueItems only over a small enum"
_MOST_VALUES = 100


def array_machine(solver: Solver, formula: Term) -> Machine:
    logic = solver.logic
    gaps = []
    atoms = logic.atoms(formula)
    if any(isinstance(atom, Contains) for atom in atoms):
        reason = f"beside contains, a grammar counts no more than {limits.CONTAINS_COUNT:,} items"
        most = limits.CONTAINS_COUNT + 1
        large = [atom for atom in atoms if isinstance(atom, AtLeast | Contains) and atom.count > most]
        gaps += [Gap(logic.locations[atom], reason) for atom in large]
        formula = logic.relax(formula, dict.fromkeys(large, TRUE))
    unique = [atom for atom in atoms if isinstance(atom, Unique)]
    always = dict.fromkeys(unique, TRUE)
    distinct = any(isinstance(part, Unique) for part in conjuncts(formula))
    loose = logic.substitute if distinct else logic.relax
    try:
        if distinct and not gaps and (subsets := _Arrays(solver, loose(formula, always)).as_set(formula)):
            return subsets
        machine = _Arrays(solver, formula).build()
    except TooMany:
        if solver.options.portable or not distinct:
            gaps += [Gap(atom.location, _NOT_UNIQUE) for atom in unique]
        machine = _Arrays(solver, loose(formula, always)).build()
        machine.distinct = distinct
        if distinct and machine.states and (loop := machine.states[0].loop) and loop[0] > 1:
            item = logic.any_of(edge.value for edge in machine.states[0].edges)
            with suppress(TooMany):
                values_of(solver, item, min(loop[0] - 1, 10_000))
                machine.states = []  # There are fewer values than the array needs.
    machine.gaps = gaps
    logic.note_bulk(formula, len(machine.states))
    return machine


def _subsets(size: int, most: int | None) -> int:
    """The number of sets of up to `most` of `size` values."""
    return sum(math.comb(size, count) for count in range(min(size, size if most is None else most) + 1))


class _Arrays(Builder):
    def __init__(self, solver: Solver, formula: Term) -> None:
        super().__init__(solver)
        self.at_index: dict[int, list[Term]] = {}
        self.from_index: list[Items] = []
        self._members: dict[Term, list[tuple[Json, Term]]] = {}
        others = []
        for part in conjuncts(formula):
            if not isinstance(part, Items):
                others.append(part)
            elif part.stop is None:
                self.from_index.append(part)
            else:
                self.at_index.setdefault(part.start, []).append(part.value)
        spans = [atom for atom in self.logic.atoms(formula) if isinstance(atom, Items)]
        # From this index on, all items are alike.
        self.last = max((atom.stop or atom.start for atom in spans), default=0)
        self.start = self.with_counts(Progress(0, self.logic.all_of(others)))

    def build(self) -> Machine:
        if self.start.rest is not FALSE:
            self.number(self.start)
        return Machine(ARRAY, [self.state(progress) for progress in self.reached]).trimmed()

    def as_set(self, blamed: Term) -> Machine | None:
        """For a plain set, a machine that takes or skips each possible value in turn. Otherwise None."""
        _, rest, low, high, _ = self.start
        if rest is not TRUE or self.last or (high is not None and high < 2):
            return None
        item = self.logic.all_of(atom.value for atom in self.from_index)
        members = [member for _, member in self.members(item, high and high - 1)]
        high = None if high is None or high >= len(members) else high
        self.logic.note_bulk(blamed, _subsets(len(members), high and high - 1))
        self.number(Progress(0, TRUE, low, high))
        states = []
        for progress in self.reached:
            states.append(state := State(accepts=progress.position == len(members) and not progress.low))
            if progress.position < len(members):
                onward = progress._replace(position=progress.position + 1)
                state.skip = self.number(onward)
                if progress.high != 0:
                    state.edges = [Edge(None, members[progress.position], self.number(self.counted(onward)))]
        names = list(map(str, range(len(members))))
        reordering = Reordering(names, names, required_in_order=False, counts=(low, high or len(members)))
        return Machine(ARRAY, states, reordering=reordering).trimmed()

    def members(self, item: Term, most: int | None) -> list[tuple[Json, Term]]:
        """Each value of the item, with its term. Raises if they form too many sets of up to `most`."""
        if item not in self._members:
            values = values_of(self.solver, item, _MOST_VALUES)
            terms = [(value, self.logic.both(self.logic.equal_to(value), item)) for value in values]
            self._members[item] = [(value, term) for value, term in terms if not self.solver.is_empty(term)]
        if max(len(self.reached), _subsets(len(self._members[item]), most)) > limits.UNIQUE_STATES:
            raise TooMany
        return self._members[item]

    def state(self, progress: Progress) -> State:
        logic, index, own = self.logic, progress.position, self.number(progress)
        onward = [atom.value for atom in self.from_index if atom.start <= index]
        value = logic.both(*self.at_index.get(index, ()), *onward)
        unique = [atom for atom in logic.atoms(progress.rest) if isinstance(atom, Unique)]
        if unique and not progress.seen and self.is_last(progress):
            progress = progress._replace(rest=logic.substitute(progress.rest, dict.fromkeys(unique, TRUE)))
            unique = []
        ends = logic.holds(progress.rest, lambda atom: not isinstance(atom, AtLeast | Contains))
        state = State(accepts=ends and progress.low == 0)
        if progress.rest is TRUE and index == self.last:
            if progress.high != 0 and not self.solver.is_empty(value):
                state.edges, state.loop = [Edge(None, value, own)], progress[2:4]
            return state
        after = self.counted(progress)._replace(position=min(index + 1, self.last))
        for part, _, rest in self.cases(value, after.rest, self.tests(after.rest, index)):
            for item, target in self.by_value(part, after._replace(rest=rest), unique):
                target = self.with_counts(target)
                if target.rest is not FALSE:
                    state.edges.append(Edge(None, item, self.number(target)))
        return state

    def is_last(self, progress: Progress) -> bool:
        """Whether at most one item is left."""
        closed = any(atom.value is FALSE and atom.start <= progress.position + 1 for atom in self.from_index)
        return closed or (progress.high is not None and progress.high <= 1)

    def tests(self, rest: Term, index: int) -> list[Test]:
        atoms = self.logic.atoms(rest)
        tests = [
            Test(atom, atom.value, atom if atom.stop is None else TRUE, FALSE)
            for atom in atoms
            if isinstance(atom, Items) and atom.start <= index
        ]
        # The lowest count goes first, so that no atom is counted down twice.
        for atom in sorted((a for a in atoms if isinstance(a, Contains)), key=lambda atom: atom.count):
            fewer = self.logic.make(Contains, atom.value, atom.count - 1) if atom.count > 1 else TRUE
            tests.append(Test(atom, atom.value, fewer, atom))
        return tests

    def by_value(self, part: Term, after: Progress, unique: list[Unique]) -> list[tuple[Term, Progress]]:
        """Under uniqueItems each value has its own edge, to a state that remembers it."""
        if not any(atom in self.logic.atoms(after.rest) for atom in unique):
            return [(part, after._replace(seen=frozenset()))]
        repeated = self.logic.substitute(after.rest, dict.fromkeys(unique, FALSE))
        edges = []
        for value, item in self.members(part, after.high):
            is_repeat = identity(value) in after.seen
            seen = frozenset() if is_repeat or after.high == 0 else after.seen | {identity(value)}
            edges.append((item, after._replace(rest=repeated if is_repeat else after.rest, seen=seen)))
        return edges
