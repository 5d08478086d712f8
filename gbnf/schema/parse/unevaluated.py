"""`unevaluatedProperties` and `unevaluatedItems`, as conditions on what the other keywords cover."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

from gbnf.schema.parse.dialects import DRAFT2019
from gbnf.schema.parse.locations import Json, Location
from gbnf.schema.parse.reader import SchemaReader
from gbnf.schema.parse.references import Scope
from gbnf.schema.solve.logic import Logic
from gbnf.schema.solve.terms import OBJECT, TRUE, Has, Items, Members, Property, Term

T = TypeVar("T")


def properties(reader: SchemaReader, location: Location, _: Json, scope: Scope) -> Term:
    logic, value = reader.logic, reader.child(location, scope)
    listed: dict[str, list[Term]] = {}
    covers: list[tuple[Term, Term]] = []
    for condition, found, _scope in _applied(reader, location.schema, scope, TRUE, ()):
        if found.keyword == "properties":
            for key in found.schema["properties"]:
                listed.setdefault(key, []).append(condition)
        elif found.keyword == "patternProperties":
            covers += [(condition, reader.pattern(found, pattern)) for pattern in found.schema[found.keyword]]
        elif found.keyword == "additionalProperties" or _is_nested(found, location):
            covers.append((condition, TRUE))

    def uncovered(key_sets: list[Term]) -> Term:
        others = logic.negation(logic.any_of([*key_sets, logic.words(listed)]))
        parts: list[Term] = [logic.make(Members, others, value, "others")]
        for key, conditions in listed.items():
            this_key = logic.both(logic.words([key]), logic.negation(logic.any_of(key_sets)))
            rule = (
                logic.make(Members, this_key, value, "names")
                if key_sets
                else logic.make(Property, key, value)
            )
            parts.append(logic.if_else(logic.any_of(conditions), TRUE, rule))
        return logic.all_of(parts)

    return _by_cases(logic, covers, [], uncovered)


def items(reader: SchemaReader, location: Location, _: Json, scope: Scope) -> Term:
    logic, value = reader.logic, reader.child(location, scope)
    covers: list[tuple[Term, int | Term]] = []  # A number of leading items, or the items of some term.
    for condition, found, inner_scope in _applied(reader, location.schema, scope, TRUE, ()):
        if found.keyword in ("items", "prefixItems") and isinstance(found.schema[found.keyword], list):
            covers.append((condition, len(found.schema[found.keyword])))
        elif found.keyword in ("items", "additionalItems"):
            if reader.first_covered(found, inner_scope) is not None:
                covers.append((condition, TRUE))
        elif found.keyword == "contains" and inner_scope.dialect is not DRAFT2019:
            covers.append((condition, reader.child(found, inner_scope)))
        elif _is_nested(found, location):
            covers.append((condition, TRUE))

    def uncovered(found: list[int | Term]) -> Term:
        start = max((cover for cover in found if isinstance(cover, int)), default=0)
        allowed = logic.any_of([value, *(cover for cover in found if isinstance(cover, Term))])
        return logic.make(Items, start, None, allowed)

    return _by_cases(logic, covers, [], uncovered)


def _is_nested(found: Location, location: Location) -> bool:
    return found.keyword == location.keyword and found.schema is not location.schema


def _by_cases(
    logic: Logic, covers: list[tuple[Term, T]], held: list[T], rule: Callable[[list[T]], Term]
) -> Term:
    """`rule` of the covers whose conditions hold."""
    logic.spend(50 + 10 * len(covers))
    held = held + [cover for condition, cover in covers if condition is TRUE]
    covers = [(condition, cover) for condition, cover in covers if condition is not TRUE]
    if not covers or any(cover is TRUE for cover in held):
        return rule(held)
    first = covers[0][0]
    rest = [(condition, cover) for condition, cover in covers if condition is not first]
    granted = [cover for condition, cover in covers if condition is first]
    return logic.if_else(
        first, _by_cases(logic, rest, held + granted, rule), _by_cases(logic, rest, held, rule)
    )


def _applied(
    reader: SchemaReader, schema: Json, scope: Scope, condition: Term, path: tuple[int, ...]
) -> Iterator[tuple[Term, Location, Scope]]:
    """Every keyword that applies to the same value, with the condition under which it does."""
    if isinstance(schema, bool) or id(schema) in path:
        return
    logic = reader.logic
    logic.spend(30 + 2 * len(path))
    for location in reader.locations(schema, scope):
        yield condition, location, scope
        inside: list[tuple[tuple[Json, Scope], Term]] = []
        if location.keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            inside = [(reader.target(location, scope), TRUE)]
        elif location.keyword in ("allOf", "anyOf", "oneOf"):
            parts = [reader.inner(location, scope, index) for index in range(len(schema[location.keyword]))]
            inside = [(part, TRUE if location.keyword == "allOf" else reader.read(*part)) for part in parts]
        elif location.keyword == "if":
            test = reader.child(location, scope)
            cases = {"if": test, "then": test, "else": logic.negation(test)}
            inside = [
                (reader.inner(Location(schema, k), scope), case) for k, case in cases.items() if k in schema
            ]
        elif location.keyword in ("dependentSchemas", "dependencies"):
            inside = [
                (reader.inner(location, scope, key), logic.of_kind(OBJECT, logic.make(Has, key)))
                for key, dependency in schema[location.keyword].items()
                if not isinstance(dependency, list)
            ]
        for (inner, inner_scope), case in inside:
            yield from _applied(reader, inner, inner_scope, logic.both(condition, case), (*path, id(schema)))
