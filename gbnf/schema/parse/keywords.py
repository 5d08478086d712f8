"""What each keyword means, as a term."""

from gbnf.regular.dialects import pattern_dialect
from gbnf.schema.parse import formats, unevaluated
from gbnf.schema.parse.dialects import DRAFT2020
from gbnf.schema.parse.locations import Location
from gbnf.schema.parse.reader import Handler, SchemaReader, first_covered, is_nullable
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


def _type(reader: SchemaReader, at: Location) -> Term:
    names = [at.value] if isinstance(at.value, str) else at.value
    mask = NULL if is_nullable(at.schema, at.scope) else 0
    for name in names:
        mask |= TYPES[name]
    if "integer" in names and "number" not in names:
        reader.logic.locations.setdefault(INTEGER, at)
        return reader.logic.of_kind(mask, INTEGER)
    return reader.logic.make(Kinds, mask)


def _if(reader: SchemaReader, at: Location) -> Term:
    then, otherwise = (reader.child(at.sibling(k)) if k in at.schema else TRUE for k in ("then", "else"))
    return reader.logic.if_else(reader.child(at), then, otherwise)


def _count(reader: SchemaReader, at: Location) -> Term:
    kind, is_minimum = _COUNTED[at.keyword[3:]], at.keyword.startswith("min")
    count = int(at.value) if is_minimum else int(at.value) + 1
    if count == 0:
        return TRUE
    may_be_reported = count > (1 if kind == OBJECT else 256)
    atom = reader.atom(at, AtLeast, kind, count, at if may_be_reported else None)
    return atom if is_minimum else reader.logic.unless(atom)


# Numbers and strings


def _bound(reader: SchemaReader, at: Location) -> Term:
    if isinstance(at.value, bool):  # Draft 4's flag, which `minimum` or `maximum` reads.
        return TRUE
    flag = at.schema.get(f"exclusive{at.keyword.capitalize()}")
    exclusive = at.keyword.startswith("exclusive") or flag is True
    if at.keyword.endswith("inimum"):
        return reader.logic.make(Above, at.value, not exclusive)
    return reader.logic.unless(reader.logic.make(Above, at.value, exclusive))


def _format(reader: SchemaReader, at: Location) -> Term:
    if at.value not in formats.NAMES:
        return TRUE
    matches = reader.atom(at, Matches, formats.regex_of(at.value))
    if at.value not in formats.LONGEST:
        return matches
    too_long = reader.atom(at, AtLeast, STRING, formats.LONGEST[at.value] + 1, None)
    return reader.logic.both(matches, reader.logic.unless(too_long))


# Arrays


def _items(reader: SchemaReader, at: Location) -> Term:
    logic = reader.logic
    if isinstance(at.value, list):
        if at.keyword == "items" and at.scope.dialect is DRAFT2020:
            raise logic.error(at, "in draft 2020-12 a list of schemas belongs under prefixItems")
        return logic.all_of(logic.make(Items, i, i + 1, reader.child(at, i)) for i in range(len(at.value)))
    start = first_covered(at)
    return TRUE if start is None else logic.make(Items, start, None, reader.child(at))


def _contains(reader: SchemaReader, at: Location) -> Term:
    value = reader.child(at)
    bounds = at.schema if "minContains" in at.scope.dialect.keywords else {}
    least, most = int(bounds.get("minContains", 1)), bounds.get("maxContains")
    parts: list[Term] = [reader.atom(at, Contains, value, least)] if least else []
    if most is not None:
        parts.append(reader.logic.unless(reader.atom(at, Contains, value, int(most) + 1)))
    return reader.logic.all_of(parts)


# Objects


def _properties(reader: SchemaReader, at: Location) -> Term:
    if not at.value and at.schema is not reader.documents.root:
        return TRUE  # That is how many generators write a free-form map.
    properties = [reader.logic.make(Property, key, reader.child(at, key)) for key in at.value]
    return reader.logic.both(LISTING, *properties)


def _pattern_properties(reader: SchemaReader, at: Location) -> Term:
    return reader.logic.all_of(
        reader.logic.make(Members, reader.pattern(at, pattern), reader.child(at, pattern), "pattern")
        for pattern in at.value
    )


def _additional_properties(reader: SchemaReader, at: Location) -> Term:
    patterns = at.sibling("patternProperties")
    known = [reader.pattern(patterns, pattern) for pattern in at.schema.get("patternProperties", ())]
    known.append(reader.logic.words(at.schema.get("properties", ())))
    others = reader.logic.negation(reader.logic.any_of(known))
    return reader.logic.make(Members, others, reader.child(at), "others")


def _property_names(reader: SchemaReader, at: Location) -> Term:
    return reader.logic.make(Members, reader.logic.negation(reader.child(at)), FALSE, "names")


def _required(reader: SchemaReader, at: Location, keys: list[str]) -> Term:
    return reader.logic.all_of([reader.atom(at, Has, key) for key in keys])


def _dependencies(reader: SchemaReader, at: Location) -> Term:
    logic, parts = reader.logic, []
    for key, value in at.value.items():
        is_names = isinstance(value, list) and at.keyword != "dependentSchemas"
        then = _required(reader, at, value) if is_names else reader.child(at, key)
        parts.append(logic.if_else(logic.of_kind(OBJECT, logic.make(Has, key)), then, TRUE))
    return logic.all_of(parts)


_HANDLED_BY: dict[str, Handler] = {
    "$ref $dynamicRef $recursiveRef": SchemaReader.reference,
    "type": _type,
    "enum": lambda reader, at: reader.logic.among(at.value),
    "const": lambda reader, at: reader.logic.equal_to(at.value),
    "allOf": lambda reader, at: reader.logic.all_of([reader.child(at, i) for i in range(len(at.value))]),
    "anyOf": lambda reader, at: reader.logic.any_of(reader.branches(at)),
    "oneOf": lambda reader, at: reader.logic.exactly_one(reader.branches(at)),
    "not": lambda reader, at: reader.logic.negation(reader.child(at)),
    "if": _if,
    "minLength maxLength minItems maxItems minProperties maxProperties": _count,
    "minimum maximum exclusiveMinimum exclusiveMaximum": _bound,
    "multipleOf": lambda reader, at: reader.atom(at, MultipleOf, at.value),
    "pattern": lambda reader, at: reader.pattern(at, at.value, pattern_dialect(at.schema)),
    "format": _format,
    "x-quote": lambda _, at: QUOTE if at.value else TRUE,
    "items prefixItems additionalItems": _items,
    "contains": _contains,
    "uniqueItems": lambda reader, at: reader.atom(at, Unique, at) if at.value else TRUE,
    "unevaluatedItems": unevaluated.items,
    "properties": _properties,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "propertyNames": _property_names,
    "required": lambda reader, at: _required(reader, at, at.value),
    "dependencies dependentRequired dependentSchemas": _dependencies,
    "unevaluatedProperties": unevaluated.properties,
}
# The other keywords are read by a sibling: then, else, minContains, maxContains and nullable.
HANDLERS = {keyword: handler for keywords, handler in _HANDLED_BY.items() for keyword in keywords.split()}
