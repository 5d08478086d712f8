"""`unevaluatedProperties` and `unevaluatedItems`, as conditions on what the other keywords cover."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from gbnf.schema.parse.dialects import DRAFT2019
from gbnf.schema.parse.locations import Json, Location, Scope
from gbnf.schema.parse.reader import SchemaReader, first_covered
from gbnf.schema.solve.logic import Logic
from gbnf.schema.solve.terms import OBJECT, TRUE, Has, Items, Members, Property, Term

T = TypeVar("T")
_OTHER_ITEMS = ("items", "additionalItems")


def properties(reader: SchemaReader, at: Location) -> Term:
    logic, value = reader.logic, reader.child(at)
    listed: dict[str, list[Term]] = {}
    covers: list[tuple[Term, Term]] = []
    for condition, found in _applied(reader, at.schema, at.scope, TRUE, ()):
        if found.keyword == "properties":
            for key in found.value:
                listed.setdefault(key, []).append(condition)
        elif found.keyword == "patternProperties":
            covers += [(condition, reader.pattern(found, pattern)) for pattern in found.value]
        elif found.keyword == "additionalProperties" or _is_nested(found, at):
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


def items(reader: SchemaReader, at: Location) -> Term:
    logic, value = reader.logic, reader.child(at)
    covers: list[tuple[Term, int | Term]] = []  # A number of leading items, or the items of some term.
    for condition, found in _applied(reader, at.schema, at.scope, TRUE, ()):
        if found.keyword in ("items", "prefixItems") and isinstance(found.value, list):
            covers.append((condition, len(found.value)))
        elif _is_nested(found, at) or (found.keyword in _OTHER_ITEMS and first_covered(found) is not None):
            covers.append((condition, TRUE))
        elif found.keyword == "contains" and found.scope.dialect is not DRAFT2019:
            covers.append((condition, reader.child(found)))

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
) -> Iterator[tuple[Term, Location]]:
    """Every keyword that applies to the same value, with the condition under which it does."""
    if isinstance(schema, bool) or id(schema) in path:
        return
    logic = reader.logic
    logic.spend(30 + 2 * len(path))
    for at in reader.locations(schema, scope):
        yield condition, at
        inside: list[tuple[tuple[Json, Scope], Term]] = []
        if at.keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            inside = [(reader.target(at), TRUE)]
        elif at.keyword in ("allOf", "anyOf", "oneOf"):
            parts = [reader.inner(at, index) for index in range(len(at.value))]
            inside = [(part, TRUE if at.keyword == "allOf" else reader.read(*part)) for part in parts]
        elif at.keyword == "if":
            test = reader.child(at)
            cases = {"if": test, "then": test, "else": logic.negation(test)}
            inside = [(reader.inner(at.sibling(k)), case) for k, case in cases.items() if k in schema]
        elif at.keyword in ("dependentSchemas", "dependencies"):
            keys = [key for key in at.value if not isinstance(at.value[key], list)]
            inside = [(reader.inner(at, key), logic.of_kind(OBJECT, logic.make(Has, key))) for key in keys]
        for (inner, inner_scope), case in inside:
            yield from _applied(reader, inner, inner_scope, logic.both(condition, case), (*path, id(schema)))
