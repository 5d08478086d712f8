"""Lists the values of a term, where there are only a few."""

import json
from collections.abc import Iterator
from itertools import chain, islice, permutations

from gbnf.json.values import identity
from gbnf.regular import charsets
from gbnf.schema.parse.locations import Json
from gbnf.schema.solve.machines import Machine, Solver
from gbnf.schema.solve.terms import ARRAY, Term
from gbnf.syntax.analysis import walk
from gbnf.syntax.traversal import Stage, ways
from gbnf.syntax.tree import Chars, Except, Literal, Node, Quoted, Repeat, Sequence

_DEEPEST = 12


class TooMany(Exception):
    """There are more values than were asked for, or they cannot be listed."""


def values_of(solver: Solver, term: Term, most: int) -> list[Json]:
    """The distinct values. Raises if there are more than `most`."""
    found = _distinct(_values(solver, term, 2 * most + 2, 0))
    if len(found) > most:
        raise TooMany
    return found


def scalars_of(nodes: list[Node], most: int) -> list[Json] | None:
    """The distinct values that the nodes spell, or None if one of them has more than `most` texts."""
    try:
        return _distinct([json.loads(text) for node in nodes for text in _texts(node, most)])
    except TooMany:
        return None


def keys_of(text: Node, most: int) -> list[str] | None:
    is_quote = any(isinstance(node, Quoted) for node in walk(text))
    return None if is_quote else scalars_of([Sequence((Literal('"'), text))], most)


def _distinct(values: list[Json]) -> list[Json]:
    """The first of those that JSON Schema takes for equal, such as 1 and 1.0."""
    firsts: dict[object, Json] = {}
    for value in values:
        firsts.setdefault(identity(value), value)
    return list(firsts.values())


def _values(solver: Solver, term: Term, most: int, depth: int) -> list[Json]:
    form = solver.finished_form(term)
    if form is None or form.gaps or depth > _DEEPEST:
        raise TooMany
    solver.logic.spend(most)
    scalars = (json.loads(text) for node in form.scalars for text in _texts(node, most))
    containers = (value for machine in form.machines for value in _containers(solver, machine, most, depth))
    found = list(islice(chain(scalars, containers), most + 1))
    if len(found) > most:
        raise TooMany
    return found


def _containers(solver: Solver, machine: Machine, most: int, depth: int) -> Iterator[Json]:
    if machine.gaps or machine.distinct:
        raise TooMany
    pending: list[tuple[int, tuple[tuple[Json, Json], ...], int]] = [(0, (), 0)]
    while pending:
        number, members, looped = pending.pop()
        state = machine.states[number]
        low, high = state.loop or (0, None)
        if len(pending) > most or len(members) > most or (state.loop and high is None):
            raise TooMany
        if state.accepts or (state.loop and looped >= low):
            for order in permutations(members) if machine.kind == ARRAY and machine.reordering else [members]:
                yield [value for _, value in order] if machine.kind == ARRAY else dict(order)
        if state.skip is not None:
            pending.append((state.skip, members, 0))
        for key, term, target in state.edges if looped != high else ():
            if isinstance(key, Node):
                raise TooMany
            values = _values(solver, term, most, depth + 1)
            pending += [(target, (*members, (key, value)), looped + bool(state.loop)) for value in values]


def _texts(start: Node, most: int) -> list[str]:
    """Each text comes before those that it is a prefix of."""
    found: list[str] = []
    pending: list[tuple[str, tuple[Stage, ...]]] = [("", ((start, 0),))]
    while pending:
        text, stages = pending.pop()
        if not stages:
            found.append(text)
            continue
        (node, index), rest = stages[0], stages[1:]
        if isinstance(node, Literal):
            pending.append((text + node.text, rest))
        elif isinstance(node, Chars) and not node.negated and charsets.size(node.ranges) <= most:
            codes = [code for low, high in node.ranges for code in range(low, high + 1)]
            pending += [(text + chr(code), rest) for code in reversed(codes)]
        elif (onward := ways(node, index)) is None or isinstance(node, Except):
            raise TooMany
        else:
            pending += [(text, way + rest) for way in sorted(onward, key=bool)[::-1]]
        if len(found) + len(pending) > most or (isinstance(node, Repeat) and index > most):
            raise TooMany
    return found
