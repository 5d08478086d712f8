"""The numbers of a formula: single values, and ranges that each have conditions on their divisors."""

import json
import math
from functools import lru_cache
from itertools import groupby, pairwise, product

from gbnf import limits
from gbnf.regular.dfa import TooLarge
from gbnf.regular.lengths import dfa_node
from gbnf.regular.nodes import plain
from gbnf.schema.emit import json_text
from gbnf.schema.parse.locations import Gap
from gbnf.schema.solve import numerals
from gbnf.schema.solve.logic import Logic
from gbnf.schema.solve.machines import Options
from gbnf.schema.solve.numerals import Divisors, Number, Range, Table, exact
from gbnf.schema.solve.strings import TOO_MANY_STATES
from gbnf.schema.solve.terms import FALSE, INTEGER, TRUE, Above, Among, MultipleOf, Term
from gbnf.syntax.tree import Automaton, Literal, Node

_MOST_DIVISORS = 10
_FEW_MULTIPLES = 1_000
_COMMON: dict[tuple[Range, Term], Node] = {
    (Range(), TRUE): json_text.NUMBER,
    (Range(0, True), TRUE): json_text.UNSIGNED,
    (Range(), INTEGER): json_text.INTEGER,
    (Range(0, True), INTEGER): json_text.NATURAL,
    (Range(0, False), INTEGER): json_text.POSITIVE,
    (Range(1, True), INTEGER): json_text.POSITIVE,
}


def number_values(logic: Logic, formula: Term, gaps: list[Gap], options: Options) -> list[Node]:
    """The JSON texts of the numbers."""
    if isinstance(formula, Among):
        spellings = (_spellings(value, as_float=value in formula.floats) for value in formula.values)
        return [Literal(text) for texts in spellings for text in texts]
    lists = [atom for atom in logic.atoms(formula) if isinstance(atom, Among)]
    nodes: list[Node] = []
    for span, condition in _ranges(logic, formula, lists):
        if span.low == span.high:
            as_float = not lists or any(span.low in atom.floats for atom in lists)
            nodes += _single(logic, span.low, condition, as_float=as_float)
        else:
            nodes += _range_nodes(logic, span, condition, gaps, options)
    return nodes


def _ranges(logic: Logic, formula: Term, lists: list[Among]) -> list[tuple[Range, Term]]:
    """Cuts the number line at every bound and listed value, and joins the pieces that are alike."""
    bounds = [atom for atom in logic.atoms(formula) if isinstance(atom, Above)]
    listed = (value for atom in lists for value in atom.values)
    cuts = sorted({*listed, *(atom.bound for atom in bounds), -math.inf, math.inf})
    pieces = []
    for low, high in pairwise(cuts):
        if low != -math.inf:
            pieces.append(Range(low, True, low, True))
        pieces.append(Range(low, False, high, False))

    def holds(atom: Among | Above, piece: Range) -> bool:
        if isinstance(atom, Among):
            return piece.low_included and piece.low in atom.members
        return atom.bound < piece.low or (
            atom.bound == piece.low and (atom.or_equal or not piece.low_included)
        )

    def condition(piece: Range) -> Term:
        atoms: list[Among | Above] = [*lists, *bounds]
        logic.spend(len(atoms))
        return logic.substitute(formula, {atom: TRUE if holds(atom, piece) else FALSE for atom in atoms})

    runs = [(term, list(run)) for term, run in groupby(pieces, condition)]
    return [(Range(*run[0][:2], *run[-1][2:]), term) for term, run in runs if term is not FALSE]


def _spellings(value: Number, *, as_float: bool) -> list[str]:
    if isinstance(value, float) and not (value.is_integer() and abs(value) < 1e16):
        return [json.dumps(value)]
    return [str(int(value)), *([f"{int(value)}.0"] if as_float and abs(value) < 2**53 else [])]


def _single(logic: Logic, value: Number, condition: Term, *, as_float: bool) -> list[Node]:
    def holds(term: Term) -> bool:
        return logic.holds(term, lambda atom: exact(value) % exact(atom.divisor) == 0)

    if not holds(condition):
        return []
    if not holds(logic.substitute(condition, {INTEGER: FALSE})):
        return [Literal(str(int(value)))]
    return [Literal(text) for text in _spellings(value, as_float=as_float)]


def _range_nodes(logic: Logic, span: Range, condition: Term, gaps: list[Gap], options: Options) -> list[Node]:
    """One automaton if that is small enough. Else the multiples are listed, or a divisor is given up."""
    if (span, condition) in _COMMON:
        return [_COMMON[span, condition]]
    atoms = [atom for atom in logic.atoms(condition) if isinstance(atom, MultipleOf)]
    if len(atoms) <= _MOST_DIVISORS:
        divisors = tuple(exact(atom.divisor) for atom in atoms)
        node, too_large = _node(span, divisors, _table(logic, condition, atoms), options.exponents)
        states = len(node.edges) if isinstance(node, Automaton) else 0
        logic.spend(limits.SCHEMA_STEPS // 8 if too_large else 1000 + 20 * states)
        if not too_large:
            logic.note_bulk(condition, states)
            return [node] if node else []
    hardest = max(atoms, key=lambda atom: exact(atom.divisor).numerator)
    step = exact(hardest.divisor)
    needed = logic.substitute(condition, {hardest: FALSE}) is FALSE
    if needed and -math.inf < span.low and span.high < math.inf:
        first, last = math.ceil(exact(span.low) / step), math.floor(exact(span.high) / step)
        if last - first < _FEW_MULTIPLES:
            multiples = (step * index for index in range(first, last + 1))
            values = (int(value) if value.denominator == 1 else float(value) for value in multiples)
            inside = (value for value in values if value in span)
            return [node for value in inside for node in _single(logic, value, condition, as_float=True)]
    gaps.append(Gap(logic.locations[hardest], TOO_MANY_STATES))
    return _range_nodes(logic, span, logic.relax(condition, {hardest: TRUE}), gaps, options)


def _table(logic: Logic, condition: Term, atoms: list[MultipleOf]) -> Table:
    # Draft 4 does not count 1.0 as an integer, so that spelling must be right either way.
    if_no_integer = logic.substitute(condition, {INTEGER: FALSE})
    allowed = []
    for divides in product((False, True), repeat=len(atoms)):
        truth = dict(zip(atoms, divides, strict=True)).__getitem__
        if logic.holds(condition, truth):
            allowed.append((divides, False))
            if logic.holds(if_no_integer, truth):
                allowed.append((divides, True))
    return frozenset(allowed)


@lru_cache(maxsize=512)
def _node(span: Range, divisors: Divisors, table: Table, exponents: bool) -> tuple[Node | None, bool]:
    """The node, and whether it is too large. Grammars that share the node share its token masks."""
    try:
        automaton = numerals.automaton(span, divisors, table, exponents=exponents)
    except TooLarge:
        return None, True
    return dfa_node("number" if any(point for _, point in table) else "integer", automaton, plain), False
