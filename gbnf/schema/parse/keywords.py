"""What each keyword means, as a term."""

from __future__ import annotations

from gbnf.regular.dialects import pattern_dialect
from gbnf.schema.parse import formats, unevaluated
from gbnf.schema.parse.dialects import DRAFT2020
from gbnf.schema.parse.locations import Json, Location
from gbnf.schema.parse.reader import Handler, SchemaReader, is_nullable
from gbnf.schema.parse.references import Scope
from gbnf.schema.parse.shapes import TYPES
from gbnf.schema.solve.terms import (
    ARRAY,
    FALSE,
    INTEGER,
    LISTING,
    NULL,
    OBJECT,
    QUOTE,
    STRING,
    TRUE,
    Above,
    AtLeast,
    Contains,
    Has,
    Items,
    Kinds,
    Matches,
    Members,
    MultipleOf,
    Property,
    Term,
    Unique,
)

_COUNTED = {"Length": STRING, "Items": ARRAY, "Properties": OBJECT}


# Any value


def _type(reader: SchemaReader, location: Location, value: Json, scope: Scope) -> Term:
    names = [value] if isinstance(value, str) else value
    mask = NULL if is_nullable(location.schema, scope) else 0
    for name in names:
        mask |= TYPES[name]
    if "integer" in names and "number" not in names:
        return reader.logic.of_kind(mask, reader.at(location, INTEGER))
    return reader.logic.make(Kinds, mask)


def _combination(reader: SchemaReader, location: Location, schemas: list[Json], scope: Scope) -> Term:
    if location.keyword == "allOf":
        return reader.logic.all_of([reader.child(location, scope, index) for index in range(len(schemas))])
    combine = reader.logic.exactly_one if location.keyword == "oneOf" else reader.logic.any_of
    return combine(reader.branches(location, scope))


def _if(reader: SchemaReader, location: Location, _: Json, scope: Scope) -> Term:
    then, otherwise = (
        reader.child(Location(location.schema, keyword), scope) if keyword in location.schema else TRUE
        for keyword in ("then", "else")
    )
    return reader.logic.if_else(reader.child(location, scope), then, otherwise)


def _count(reader: SchemaReader, location: Location, value: Json, _: Scope) -> Term:
    kind, is_minimum = _COUNTED[location.keyword[3:]], location.keyword.startswith("min")
    count = int(value) if is_minimum else int(value) + 1
    if count == 0:
        return TRUE
    may_be_reported = count > (1 if kind == OBJECT else 256)
    atom = reader.at(location, reader.logic.make(AtLeast, kind, count, location if may_be_reported else None))
    return atom if is_minimum else reader.logic.unless(atom)


# Numbers and strings


def _bound(reader: SchemaReader, location: Location, value: Json, _: Scope) -> Term:
    if isinstance(value, bool):  # Dialect 4's flag, which `minimum` or `maximum` reads.
        return TRUE
    flag = location.schema.get(f"exclusive{location.keyword.capitalize()}")
    exclusive = location.keyword.startswith("exclusive") or flag is True
    if location.keyword.endswith("inimum"):
        return reader.logic.make(Above, value, not exclusive)
    return reader.logic.unless(reader.logic.make(Above, value, exclusive))


def _format(reader: SchemaReader, location: Location, name: str, _: Scope) -> Term:
    regex = formats.regex_of(name)
    if regex is None:
        return TRUE
    matches = reader.at(location, reader.logic.make(Matches, regex))
    if name not in formats.LONGEST:
        return matches
    too_long = reader.logic.make(AtLeast, STRING, formats.LONGEST[name] + 1, None)
    return reader.logic.both(matches, reader.logic.unless(reader.at(location, too_long)))


# Arrays


def _items(reader: SchemaReader, location: Location, value: Json, scope: Scope) -> Term:
    if isinstance(value, list):
        if location.keyword == "items" and scope.dialect is DRAFT2020:
            raise reader.logic.error(location, "in draft 2020-12 a list of schemas belongs under prefixItems")
        items = (
            reader.logic.make(Items, i, i + 1, reader.child(location, scope, i)) for i in range(len(value))
        )
        return reader.logic.all_of(items)
    start = reader.first_covered(location, scope)
    return TRUE if start is None else reader.logic.make(Items, start, None, reader.child(location, scope))


def _contains(reader: SchemaReader, location: Location, _: Json, scope: Scope) -> Term:
    value = reader.child(location, scope)
    bounds = location.schema if "minContains" in scope.dialect.keywords else {}
    least, most = int(bounds.get("minContains", 1)), bounds.get("maxContains")
    parts: list[Term] = [reader.at(location, reader.logic.make(Contains, value, least))] if least else []
    if most is not None:
        parts.append(
            reader.logic.unless(reader.at(location, reader.logic.make(Contains, value, int(most) + 1)))
        )
    return reader.logic.all_of(parts)


# Objects


def _properties(reader: SchemaReader, location: Location, schemas: dict[str, Json], scope: Scope) -> Term:
    if not schemas and location.schema is not reader.documents.root:
        return TRUE  # That is how many generators write a free-form map.
    make = reader.logic.make
    return reader.logic.all_of(
        [LISTING, *(make(Property, key, reader.child(location, scope, key)) for key in schemas)]
    )


def _pattern_properties(
    reader: SchemaReader, location: Location, schemas: dict[str, Json], scope: Scope
) -> Term:
    return reader.logic.all_of(
        reader.logic.make(
            Members, reader.pattern(location, pattern), reader.child(location, scope, pattern), "pattern"
        )
        for pattern in schemas
    )


def _additional_properties(reader: SchemaReader, location: Location, _: Json, scope: Scope) -> Term:
    patterns = Location(location.schema, "patternProperties")
    known = [reader.pattern(patterns, pattern) for pattern in location.schema.get("patternProperties", ())]
    known.append(reader.logic.words(location.schema.get("properties", ())))
    others = reader.logic.negation(reader.logic.any_of(known))
    return reader.logic.make(Members, others, reader.child(location, scope), "others")


def _property_names(reader: SchemaReader, location: Location, _: Json, scope: Scope) -> Term:
    return reader.logic.make(Members, reader.logic.negation(reader.child(location, scope)), FALSE, "names")


def _required(reader: SchemaReader, location: Location, keys: list[str], _: Scope) -> Term:
    return reader.logic.all_of([reader.at(location, reader.logic.make(Has, key)) for key in keys])


def _dependencies(
    reader: SchemaReader, location: Location, dependencies: dict[str, Json], scope: Scope
) -> Term:
    parts = []
    for key, value in dependencies.items():
        is_names = isinstance(value, list) and location.keyword != "dependentSchemas"
        then = _required(reader, location, value, scope) if is_names else reader.child(location, scope, key)
        parts.append(
            reader.logic.if_else(reader.logic.of_kind(OBJECT, reader.logic.make(Has, key)), then, TRUE)
        )
    return reader.logic.all_of(parts)


_HANDLED_BY: dict[str, Handler] = {
    "$ref $dynamicRef $recursiveRef": SchemaReader.reference,
    "type": _type,
    "enum": lambda reader, _, values, __: reader.logic.among(values),
    "const": lambda reader, _, value, __: reader.logic.equal_to(value),
    "allOf anyOf oneOf": _combination,
    "not": lambda reader, location, _, scope: reader.logic.negation(reader.child(location, scope)),
    "if": _if,
    "minLength maxLength minItems maxItems minProperties maxProperties": _count,
    "minimum maximum exclusiveMinimum exclusiveMaximum": _bound,
    "multipleOf": lambda reader, location, value, _: reader.at(
        location, reader.logic.make(MultipleOf, value)
    ),
    "pattern": lambda reader, at, pattern, _: reader.pattern(at, pattern, pattern_dialect(at.schema)),
    "format": _format,
    "x-quote": lambda _, __, wanted, ___: QUOTE if wanted else TRUE,
    "items prefixItems additionalItems": _items,
    "contains": _contains,
    "uniqueItems": lambda reader, location, wanted, _: (
        reader.at(location, Unique(location)) if wanted else TRUE
    ),
    "unevaluatedItems": unevaluated.items,
    "properties": _properties,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "propertyNames": _property_names,
    "required": _required,
    "dependencies dependentRequired dependentSchemas": _dependencies,
    "unevaluatedProperties": unevaluated.properties,
}
# The other keywords are read by a sibling: then, else, minContains, maxContains and nullable.
HANDLERS = {keyword: handler for keywords, handler in _HANDLED_BY.items() for keyword in keywords.split()}
