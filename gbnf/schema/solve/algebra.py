"""The normal form of a term: for each kind of value, exactly the values that satisfy it.

Intersection, union and complement are operations on terms; the normal form decides emptiness.
"""

from gbnf.schema.emit import json_text
from gbnf.schema.solve.arrays import array_machine
from gbnf.schema.solve.logic import POSITIVE, Logic
from gbnf.schema.solve.machines import Form, Machine, Options
from gbnf.schema.solve.numbers import number_values
from gbnf.schema.solve.objects import object_machines
from gbnf.schema.solve.strings import Strings
from gbnf.schema.solve.tags import Tags
from gbnf.schema.solve.terms import (
    ARRAY,
    FALSE,
    FALSE_VALUE,
    KINDS,
    NULL,
    NUMBER,
    OBJECT,
    STRING,
    TRUE,
    TRUE_VALUE,
    AllOf,
    AnyOf,
    ExactlyOne,
    Items,
    Members,
    Property,
    Term,
    Unique,
)
from gbnf.syntax.tree import Literal

_CONSTANTS = {TRUE_VALUE: Literal("true"), FALSE_VALUE: Literal("false"), NULL: Literal("null")}
# Up to this many combinations, alternatives under one allOf are multiplied out, so that each keeps
# its own order of keys. The others stay in the formula that the machine reads.
_MOST_COMBINATIONS = 64


class Algebra:
    def __init__(self, logic: Logic, options: Options) -> None:
        self.logic = logic
        self.options = options
        self.strings = Strings(logic)
        self.tags = Tags(logic)
        self._forms: dict[Term, Form | None] = {}  # None while it is being worked out.
        self._by_content: dict[tuple[Term, ...], Form | None] = {}
        self._machines: dict[tuple[Term, int], list[Machine]] = {}
        self._finished: list[Form] = []
        self._is_recursive = False

    def solve(self, root: Term) -> Form:
        """The form of the root. Afterwards `form` knows every value that its machines name."""
        self.finished_form(root)
        if self._is_recursive:
            self._drop_endless_values()
        return self.form(root)

    def form(self, term: Term) -> Form:
        form = self.finished_form(term)
        assert form is not None
        return form

    def is_empty(self, term: Term) -> bool:
        """Whether no value fits. A recursive term counts as not empty until `solve` has finished."""
        form = None if term is TRUE else self.finished_form(term)
        return form is not None and form.is_empty

    def finished_form(self, term: Term) -> Form | None:
        form = self._forms.get(term)
        if form is not None:
            return form
        # Terms that differ only in references or in the order of their kinds have one content.
        content = tuple([self.logic.restrict(term, kind) for kind in KINDS])
        if content not in self._by_content:
            self._by_content[content] = None
            self._by_content[content] = form = self._work_out(content)
            self._finished.append(form)
        form = self._forms[term] = self._by_content[content]
        self._is_recursive |= form is None
        return form

    def _work_out(self, content: tuple[Term, ...]) -> Form:
        self.logic.spend(20)
        form = Form()
        for kind, formula in zip(KINDS, content, strict=True):
            if formula is FALSE:
                continue
            if kind in (OBJECT, ARRAY):
                form.machines += self.machines(formula, kind)
            elif kind == STRING:
                form.scalars += self.strings.values(formula, form.gaps)
            elif kind == NUMBER:
                form.scalars += number_values(self.logic, formula, form.gaps, self.options)
            elif kind == FALSE_VALUE and form.scalars and form.scalars[-1] is _CONSTANTS[TRUE_VALUE]:
                form.scalars[-1] = json_text.BOOLEAN
            else:
                form.scalars.append(_CONSTANTS[kind])
        return form

    def machines(self, formula: Term, kind: int) -> list[Machine]:
        """One machine for each branch of a formula about objects or arrays that some value takes."""
        found = []
        for branch in dict.fromkeys(self._branches(formula, set())):
            if branch is not FALSE and (branch, kind) not in self._machines:
                self.logic.spend(40)
                built = object_machines(self, branch) if kind == OBJECT else [array_machine(self, branch)]
                self._machines[branch, kind] = [machine for machine in built if machine.states]
            found += self._machines.get((branch, kind), [])
        return found

    def _branches(self, formula: Term, required: set[str]) -> list[Term]:
        """Conjunctions whose union is the formula, among the objects that have the `required` keys."""
        logic = self.logic
        if type(formula) is AllOf:
            if not any(isinstance(part, AnyOf | ExactlyOne) for part in formula.parts):
                return [formula]
            required = required | self.tags.outline(formula)[0]
            rows: list[list[Term]] = [[]]
            for part in formula.parts:
                options = self._branches(part, required)
                if len(rows) > 1 and len(options) > 1 and len(rows) * len(options) > _MOST_COMBINATIONS:
                    options = [part]
                logic.spend(len(rows) * len(options) * (1 + len(rows[0]) // 8))
                rows = [[*row, option] for row in rows for option in options]
            return [logic.all_of(row) for row in rows]
        if not isinstance(formula, AnyOf | ExactlyOne) or not self._describes_members(formula):
            return [formula]
        logic.spend(len(formula.parts))
        if type(formula) is AnyOf:
            return [branch for part in formula.parts for branch in self._branches(part, required)]
        opposites = [logic.negation(part) for part in formula.parts]
        branches = []
        for part, rivals in zip(formula.parts, self.tags.rivals(formula.parts, required), strict=True):
            for branch in self._branches(part, required):
                logic.spend(len(rivals) // 2)
                branches.append(logic.both(branch, *(opposites[index] for index in rivals)))
        return branches

    def _describes_members(self, formula: AnyOf | ExactlyOne) -> bool:
        return any(
            sign & POSITIVE and isinstance(atom, Property | Members | Items | Unique)
            for part in formula.parts
            for atom, sign in self.logic.atoms(part).items()
        )

    def _drop_endless_values(self) -> None:
        """Removes what only an infinitely deep value could satisfy."""
        finite = {form for form in self._finished if form.scalars}

        def is_possible(term: Term) -> bool:
            return term is TRUE or self.form(term) in finite

        doubtful = [form for form in self._finished if form.machines and form not in finite]
        while doubtful:
            for form in doubtful:
                self.logic.spend(sum(len(machine.states) for machine in form.machines))
                if any(machine.trimmed(is_possible).states for machine in form.machines):
                    finite.add(form)
            if finite.isdisjoint(doubtful):
                for form in self._finished:
                    machines = (machine.trimmed(is_possible) for machine in form.machines)
                    form.machines = [machine for machine in machines if machine.states]
                return
            doubtful = [form for form in doubtful if form not in finite]
