"""Divides the keys that an object does not list into classes that its schema treats alike."""

from typing import NamedTuple

from gbnf.schema.parse.locations import Gap
from gbnf.schema.solve.logic import POSITIVE
from gbnf.schema.solve.machines import Solver
from gbnf.schema.solve.terms import FALSE, STRING, TRUE, Among, Members, Term
from gbnf.syntax.tree import Node


class FreeKeys(NamedTuple):
    """Unlisted keys that the schema treats alike."""

    text: Node
    value: Term
    rules: list[Members]  # Those of the remaining formula that apply.
    gaps: list[Gap]


def free_keys(
    solver: Solver, listed: dict[str, None], fixed_rules: list[Members], formula: Term, *, closed: bool
) -> list[FreeKeys]:
    """`fixed_rules` always hold, unlike the formula's. A `closed` object needs a rule to invite a key."""
    logic, strings = solver.logic, solver.strings
    open_rules = [atom for atom in logic.atoms(formula) if isinstance(atom, Members)]
    patterns = [rule for rule in fixed_rules if rule.role == "pattern"]
    if closed and not patterns and not open_rules:
        return []

    def unlisted(rule: Members) -> Term:
        keys = logic.restrict(rule.keys, STRING)
        gone = (a for a in logic.atoms(keys) if isinstance(a, Among) and a.members <= listed.keys())
        return logic.substitute(keys, dict.fromkeys(gone, FALSE))

    allowed: Term = TRUE
    if closed:
        signs = logic.atoms(formula)
        invited = [rule for rule in open_rules if signs[rule] & POSITIVE and rule.role != "names"]
        allowed = logic.any_of(map(unlisted, patterns + invited))
    forbidden = [unlisted(rule) for rule in fixed_rules if rule.value is FALSE]
    allowed = logic.both(allowed, *map(logic.negation, forbidden))
    classes: list[tuple[Term, list[Members]]] = [] if allowed is FALSE else [(allowed, [])]
    for rule in [rule for rule in fixed_rules if rule.value not in (TRUE, FALSE)] + open_rules:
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
        value = logic.all_of(rule.value for rule in rules if rule in fixed_rules)
        if not solver.is_empty(value) and (text := strings.keys(keys, list(listed), gaps)):
            found.append(FreeKeys(text, value, [rule for rule in rules if rule not in fixed_rules], gaps))
    return found
