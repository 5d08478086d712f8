"""The machine for the objects of one branch: the listed keys in order, and then the free ones."""

from collections import Counter
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from gbnf.schema.parse.locations import Gap
from gbnf.schema.solve.enumeration import keys_of
from gbnf.schema.solve.logic import NEGATIVE, POSITIVE
from gbnf.schema.solve.machines import Builder, Case, Edge, Machine, Progress, Reordering, Solver, State, Test
from gbnf.schema.solve.regrouping import regrouped
from gbnf.schema.solve.terms import (
    FALSE,
    LISTING,
    OBJECT,
    STRING,
    TRUE,
    Among,
    AtLeast,
    Atom,
    Has,
    Members,
    Not,
    Property,
    Term,
    conjuncts,
)
from gbnf.support.threads import cached_property
from gbnf.syntax.tree import Node

_REPEATS = "a grammar cannot keep unlisted keys from repeating, and a repeat would count twice"
_FEW_KEYS = 200
_MANY_CONDITIONS = 5


class FreeKeys(NamedTuple):
    """Unlisted keys that the schema treats alike."""

    text: Node
    value: Term
    rules: list[Members]  # Those of the remaining formula that apply.
    gaps: list[Gap]


def object_machines(solver: Solver, formula: Term) -> list[Machine]:
    parts = conjuncts(formula)
    speaks_of_others = any(type(part) is Members and part.role == "others" for part in parts)
    if solver.options.extra_keys or LISTING not in parts or speaks_of_others:
        return _Objects(solver, parts, closed=False).build()
    machines = _Objects(solver, parts, closed=True).build()
    if any(machine.states for machine in machines):
        return machines
    return [replace(machine, forced_open=True) for machine in _Objects(solver, parts, closed=False).build()]


def _verdicts(atoms: list[Has | Property]) -> tuple[dict[Atom, Term], dict[Atom, Term], list[Test]]:
    """Of one key's atoms: what its presence decides, what its absence does, and the tests of its value."""
    if_present: dict[Atom, Term] = {atom: TRUE for atom in atoms if isinstance(atom, Has)}
    tests = [Test(atom, atom.value, TRUE, FALSE) for atom in atoms if isinstance(atom, Property)]
    return if_present, {atom: FALSE if atom in if_present else TRUE for atom in atoms}, tests


class _Objects(Builder):
    def __init__(self, solver: Solver, parts: tuple[Term, ...], *, closed: bool) -> None:
        super().__init__(solver)
        self.closed = closed
        self.declared: dict[str, list[Term]] = {}
        self.required: dict[str, None] = {}
        self.rules: list[Members] = []
        self._values: dict[str, Term] = {}
        self.parts = parts
        others = []
        for part in parts:
            if type(part) is Property:
                self.declared.setdefault(part.key, []).append(part.value)
            elif type(part) is Has:
                self.required[part.key] = None
            elif type(part) is Members:
                self.rules.append(part)
            elif part is not LISTING:
                others.append(part)
        self.formula = self.logic.all_of(part for part in others if not self.goes_without_saying(part))
        self.others = set(others)
        self.named = [a for a in self.logic.atoms(self.formula) if isinstance(a, Has | Property)]
        self.keys = list(self.ordered_keys())
        self.by_key: dict[str | int, list[Has | Property]] = {}
        self.reordering: Reordering | None = None
        self._classes: dict[str | int, list[Case]] = {}  # By the key, or the id of free keys.

    def value(self, key: str) -> Term:
        if key not in self._values:
            parts = self.declared.get(key, []) + [r.value for r in self.rules if self.applies(r, key)]
            self._values[key] = parts[0] if len(parts) == 1 else self.logic.all_of(parts)
        return self._values[key]

    def applies(self, rule: Members, key: str) -> bool:
        return self.solver.strings.holds(rule.keys, key)

    def goes_without_saying(self, part: Term) -> bool:
        """Whether a `not` can be dropped, since a tag already rules out what it forbids, as in a oneOf."""
        if type(part) is not Not:
            return False
        self.logic.spend(2)
        required, values = self.solver.tags.outline(part.part)
        present = (key for key in values if key in required or key in self.required)
        differs = any(self.solver.tags.plainly_differ(self.value(key), values[key]) for key in present)
        return differs or any(self.value(key) is FALSE for key in required)

    def ordered_keys(self) -> dict[str, None]:
        atoms = self.logic.atoms(self.formula)
        keys = dict.fromkeys(self.declared)
        keys.update((a.key, None) for a in self.named if isinstance(a, Property) and atoms[a] & POSITIVE)
        keys.update(self.required)
        patterns = [rule for rule in self.rules if rule.role == "pattern"]
        for atom in self.named:
            if not self.closed or atoms[atom] & POSITIVE or any(self.applies(r, atom.key) for r in patterns):
                keys[atom.key] = None
        return keys

    def simplified(self) -> Term:
        """The formula without the atoms whose truth is known from the start."""
        known: dict[Atom, Term] = {LISTING: TRUE}
        keys = set(self.keys)
        for atom in self.logic.atoms(self.formula):
            if isinstance(atom, Has | Property):
                if atom.key not in keys or self.value(atom.key) is FALSE:
                    known[atom] = FALSE if isinstance(atom, Has) else TRUE
                elif atom.key in self.required if isinstance(atom, Has) else self.implies(atom):
                    known[atom] = TRUE
                else:
                    self.by_key.setdefault(atom.key, []).append(atom)
            elif isinstance(atom, Members) and (atom.value is TRUE or atom in self.rules):
                known[atom] = TRUE
        return self.logic.substitute(self.formula, known)

    def implies(self, atom: Property) -> bool:
        return atom.value is TRUE or atom.value in self.declared.get(atom.key, ())

    def build(self) -> list[Machine]:
        if any(self.solver.is_empty(self.value(key)) for key in self.required):
            return []
        if self.formula is not TRUE:
            whole, self.formula = self.formula, self.simplified()
            if (tag := self.tag()) is not None:
                return [m for case in self.by_tag(tag, whole) for m in self.solver.machines(case, OBJECT)]
        start = self.with_counts(Progress(0, self.formula))
        if start.low > len(self.required) + 1:
            self.list_few_free_keys()
        self.choose_order()
        is_required = (key in self.required for key in reversed(self.keys))
        self.required_from = list(accumulate(is_required, initial=0))[::-1]
        self.reach(start)
        machine = Machine(OBJECT, [self.state(progress) for progress in self.reached]).trimmed()
        machine.distinct = any(s.edges and type(s.edges[0].key) is not str for s in machine.states)
        self.logic.note_bulk(self.formula, len(machine.states) - len(self.keys))
        if len(self.keys) + machine.distinct > 1:
            machine.reordering = self.reordering
        return [machine]

    def choose_order(self) -> None:
        """Where conditions are too tangled for the declared order, the machine reads the keys in another."""
        declared = self.keys
        conditions = [
            [atom.key for atom in self.logic.atoms(part) if isinstance(atom, Has | Property)]
            for part in conjuncts(self.formula)
        ]
        self.keys = regrouped(declared, conditions) or declared
        in_order = not self.solver.options.any_order
        if not in_order or self.keys is not declared:
            self.reordering = Reordering(self.keys, declared, required_in_order=in_order)

    def tag(self) -> str | None:
        """The key that the `if`s test, if one machine for each of its values is better than one for all.

        That is so if many values before it depend on the answer, or if each answer lists its own keys.
        """
        signs = self.logic.atoms(self.formula)
        asked: Counter[str] = Counter()
        dependent: Counter[str] = Counter()
        for atom, sign in signs.items():
            if isinstance(atom, Property):
                is_question = sign & NEGATIVE and self.solver.tags.is_listed(atom.value)
                (asked if is_question else dependent)[atom.key] += 1
        if not asked:
            return None
        tag = max(asked, key=asked.__getitem__)
        earlier = sum(dependent[key] for key in self.keys[: self.keys.index(tag)])
        if earlier >= _MANY_CONDITIONS and asked[tag] > 2:
            return tag
        has_own_keys = self.closed and not dependent.keys() <= self.declared.keys()
        return tag if has_own_keys and asked[tag] == asked.total() else None

    def by_tag(self, key: str, formula: Term) -> list[Term]:
        logic = self.logic
        plain = [part for part in self.parts if part not in self.others]
        atoms = [a for a in logic.atoms(formula) if isinstance(a, Has | Property) and a.key == key]
        if_present, if_absent, tests = _verdicts(atoms)
        present, absent = logic.substitute(formula, if_present), logic.substitute(formula, if_absent)
        cases = [
            logic.both(*plain, logic.make(Property, key, value), logic.make(Has, key), rest)
            for value, _, rest in self.cases(self.value(key), present, tests)
        ]
        return [*cases, logic.both(*plain, logic.make(Property, key, FALSE), absent)]

    def list_few_free_keys(self) -> None:
        """If only a few free keys are possible, lists them: listed keys cannot repeat, so counts hold."""
        found = [keys_of(free.text, _FEW_KEYS) for free in self.free]
        if all(keys is not None for keys in found) and not any(free.gaps for free in self.free):
            self.keys += [key for keys in found for key in keys or ()]
            self.free = []

    def reach(self, progress: Progress) -> int | None:
        if progress.rest is not TRUE or progress.low or progress.high is not None:
            position, rest, low, high, _ = self.with_counts(progress)
            listed, required = len(self.keys) - position, self.required_from[position]
            if rest is FALSE or (high is not None and high < required) or (low > listed and not self.free):
                return None
            if high is not None and high >= listed and not self.free:
                high = None
            progress = Progress(position, rest, low if low > required else 0, high)
        return self.number(progress)

    def state(self, progress: Progress) -> State:
        if progress.position == len(self.keys):
            return self.free_state(progress)
        logic, key = self.logic, self.keys[progress.position]
        onward = Progress(progress.position + 1, *progress[1:])
        if_present, if_absent, tests = _verdicts(self.by_key.get(key, []))
        state = State()
        after = self.counted(onward, if_present)
        tests += [Test(rule, rule.value, rule, FALSE) for rule in self.open_rules if self.applies(rule, key)]
        for value, rest in self.outcomes(key, self.value(key), after.rest, tests):
            if (target := self.reach(after._replace(rest=rest))) is not None:
                state.edges.append(Edge(key, value, target))
        if key not in self.required:
            state.skip = self.reach(onward._replace(rest=logic.substitute(onward.rest, if_absent)))
        return state

    def outcomes(self, key: str | int, value: Term, rest: Term, tests: list[Test]) -> list[tuple[Term, Term]]:
        """The classes of a key's values, each with the formula that remains after it."""
        if not tests:
            return [] if rest is FALSE or self.solver.is_empty(value) else [(value, rest)]
        if not self.reordering:
            return [(case.value, case.rest) for case in self.cases(value, rest, tests)]
        if key not in self._classes:
            present, _, _ = _verdicts(self.by_key.get(key, []))
            self._classes[key] = self.cases(value, self.logic.substitute(self.formula, present), tests)
        self.logic.spend(5 * len(self._classes[key]))
        found = [(case.value, self.logic.substitute(rest, case.outcomes)) for case in self._classes[key]]
        return [(part, remains) for part, remains in found if remains is not FALSE]

    def free_state(self, progress: Progress) -> State:
        ends = self.logic.holds(progress.rest, lambda atom: not isinstance(atom, AtLeast))
        state = State(accepts=ends and progress.low == 0)
        after = self.counted(progress)
        for free in self.free:
            tests = [Test(rule, rule.value, rule, FALSE) for rule in free.rules]
            for value, rest in self.outcomes(id(free), free.value, after.rest, tests):
                onward = after._replace(rest=rest)
                target = self.number(progress) if progress.rest is TRUE else self.reach(onward)
                if target is not None:
                    state.edges.append(Edge(free.text, value, target))
                    state.gaps += free.gaps
        if state.edges and progress.rest is TRUE:
            state.loop = (progress.low, progress.high)
        signs = self.logic.atoms(progress.rest)
        needs_two = any(isinstance(a, AtLeast) and a.count > 1 and signs[a] & POSITIVE for a in signs)
        if state.edges and (progress.low > 1 or needs_two) and self.solver.options.portable:
            signs = self.logic.atoms(self.formula)
            wanted = [atom for atom in signs if isinstance(atom, AtLeast) and signs[atom] & POSITIVE]
            state.gaps += [Gap(atom.location, _REPEATS) for atom in wanted if atom.location]
        return state

    @cached_property
    def open_rules(self) -> list[Members]:
        return [atom for atom in self.logic.atoms(self.formula) if isinstance(atom, Members)]

    @cached_property
    def free(self) -> list[FreeKeys]:
        """The unlisted keys, in classes. A closed object needs a rule to invite a key."""
        logic, strings = self.logic, self.solver.strings
        patterns = [rule for rule in self.rules if rule.role == "pattern"]
        if self.closed and not patterns and not self.open_rules:
            return []
        listed = dict.fromkeys([*self.keys, *(atom.key for atom in self.named)])

        def unlisted(rule: Members) -> Term:
            keys = logic.restrict(rule.keys, STRING)
            gone = (a for a in logic.atoms(keys) if isinstance(a, Among) and a.members <= listed.keys())
            return logic.substitute(keys, dict.fromkeys(gone, FALSE))

        allowed: Term = TRUE
        if self.closed:
            signs = logic.atoms(self.formula)
            invited = [rule for rule in self.open_rules if signs[rule] & POSITIVE and rule.role != "names"]
            allowed = logic.any_of(map(unlisted, patterns + invited))
        forbidden = [unlisted(rule) for rule in self.rules if rule.value is FALSE]
        allowed = logic.both(allowed, *map(logic.negation, forbidden))
        classes: list[tuple[Term, list[Members]]] = [] if allowed is FALSE else [(allowed, [])]
        for rule in [rule for rule in self.rules if rule.value not in (TRUE, FALSE)] + self.open_rules:
            covered, split = unlisted(rule), []
            for keys, rules in classes:
                logic.spend(20)
                inside, outside = logic.both(keys, covered), logic.both(keys, logic.negation(covered))
                if outside is FALSE or strings.is_empty(outside):
                    split.append((keys, [*rules, rule]))
                elif inside is FALSE or strings.is_empty(inside):
                    split.append((keys, rules))
                else:
                    split += [(inside, [*rules, rule]), (outside, rules)]
            classes = split
        found = []
        for keys, rules in classes:
            gaps: list[Gap] = []
            value = logic.all_of(rule.value for rule in rules if rule in self.rules)
            if not self.solver.is_empty(value) and (text := strings.keys(keys, list(listed), gaps)):
                found.append(FreeKeys(text, value, [r for r in rules if r not in self.rules], gaps))
        return found
