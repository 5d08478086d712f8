"""Random JSON Schemas and values over a small vocabulary, so that the two often meet."""

import json

from hypothesis import strategies as st

from gbnf.errors import SchemaError
from gbnf.schema.compiler import compile_schema

DRAFTS = {
    4: "http://json-schema.org/draft-04/schema#",
    6: "http://json-schema.org/draft-06/schema#",
    7: "http://json-schema.org/draft-07/schema#",
    2019: "https://json-schema.org/draft/2019-09/schema",
    2020: "https://json-schema.org/draft/2020-12/schema",
}
KEYS = ["a", "b", "ab", "x1", 'é"']
STRINGS = ["", "a", "b", "ab", "ba", "abc", "x1", "12", 'é"', "\\"]
NUMBERS = [0, 1, 2, 3, -1, -4, 6, 10, 15, 120, 0.5, 1.5, -2.25, 9.75]
PATTERNS = ["^a", "b$", "a", "^[a-c]+$", "[0-9]", "^.{2}$", "^(?!ab)", "^(a|ba)*$", "^x[0-9]$"]
TYPES = ["object", "object", "array", "string", "number", "integer", "boolean", "null"]


def random_value(rng, depth=2):
    roll = rng.random()
    if depth and roll < 0.35:
        return {key: random_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randint(0, 3))}
    if depth and roll < 0.55:
        return [random_value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    return rng.choice(rng.choice([STRINGS, NUMBERS, NUMBERS, [True, False, None]]))


def random_object(rng):
    return {key: rng.choice([0, 1, "a", "b", None]) for key in rng.sample(KEYS, rng.randint(0, 5))}


def random_object_schema(rng, depth=2):
    """Conditions on the keys of one object, of the kind that `random_object` gives."""

    def value():
        return rng.choice([{}, {"const": 1}, {"enum": ["a", 0]}, {"type": "string"}, {"type": "integer"}])

    def keys(most):
        return rng.sample(KEYS, rng.randint(1, most))

    def inner():
        return random_object_schema(rng, depth - 1)

    makers = {
        "required": lambda: keys(2),
        "minProperties": lambda: rng.randint(1, 4),
        "maxProperties": lambda: rng.randint(1, 4),
        "dependentRequired": lambda: {key: keys(2) for key in keys(2)},
        "patternProperties": lambda: {rng.choice(PATTERNS): value()},
        "additionalProperties": lambda: rng.choice([False, value()]),
    }
    schema = {"properties": {key: value() for key in keys(4)}} if rng.random() < 0.8 else {}
    schema |= {keyword: make() for keyword, make in makers.items() if rng.random() < 0.22}
    for keyword in ("oneOf", "anyOf", "not", "if", "then", "else") if depth else ():
        if rng.random() < 0.15 * depth:
            schema[keyword] = [inner(), inner()] if keyword.endswith("Of") else inner()
    return schema


def random_schema(rng, draft=2020, depth=3):
    """A well-formed schema. It may allow nothing, or need more than a grammar."""
    definition = _schema(rng, draft, depth - 1, None, ["#"])
    root = _schema(rng, draft, depth, "#/definitions/d", ["#", "#/definitions/d"])
    root = root if isinstance(root, dict) else {}
    return {"$schema": DRAFTS[draft], **root, "definitions": {"d": definition}}


def _schema(rng, draft, depth, in_place, below):
    """`in_place` and `below` are the references allowed here and inside a member, so that none loops."""
    if rng.random() < 0.08:
        return rng.random() < 0.6 if draft > 4 else {}
    if in_place and rng.random() < 0.07:
        return {"$ref": in_place}

    def same():
        return _schema(rng, draft, depth - 1, in_place, below)

    def inner():
        return _schema(rng, draft, depth - 1, rng.choice(below), below)

    def some(make):
        return [make() for _ in range(rng.randint(1, 3))]

    def keyed(keys, make):
        return {key: make() for key in rng.sample(keys, rng.randint(1, 3))}

    def names():
        return rng.sample(KEYS, rng.randint(1, 2))

    def count():
        return rng.randint(0, 3)

    def number():
        return rng.choice(NUMBERS)

    groups = {
        "string": {"minLength": count, "maxLength": count, "pattern": lambda: rng.choice(PATTERNS)},
        "number": {
            "minimum": number,
            "maximum": number,
            "multipleOf": lambda: rng.choice([1, 2, 3, 0.5, 1.5]),
        },
        "array": {"minItems": count, "maxItems": count, "uniqueItems": lambda: True},
        "object": {"required": names, "minProperties": count, "maxProperties": count},
    }
    general = {"enum": lambda: list({json.dumps(v): v for v in some(lambda: random_value(rng, 1))}.values())}
    if draft > 4:
        groups["number"] |= {"exclusiveMinimum": number, "exclusiveMaximum": number}
        general["const"] = lambda: random_value(rng, 1)
    if depth > 0:
        general |= {"allOf": lambda: some(same), "anyOf": lambda: some(same), "oneOf": lambda: some(same)}
        general["not"] = same
        groups["array"]["items"] = lambda: some(inner) if draft < 2020 and rng.random() < 0.4 else inner()
        groups["array"] |= (
            {"prefixItems": lambda: some(inner)} if draft == 2020 else {"additionalItems": inner}
        )
        groups["object"] |= {
            "properties": lambda: keyed(KEYS, inner),
            "patternProperties": lambda: keyed(PATTERNS, inner),
            "additionalProperties": lambda: rng.choice([False, inner()]),
        }
        if draft >= 6:
            groups["array"]["contains"] = inner
            groups["object"]["propertyNames"] = inner
        if draft >= 7:
            general["if"] = same
        if draft < 2019:
            groups["object"]["dependencies"] = lambda: keyed(KEYS, rng.choice([names, same]))
        else:
            groups["object"]["dependentRequired"] = lambda: keyed(KEYS, names)
            groups["object"]["dependentSchemas"] = lambda: keyed(KEYS, same)
        if draft == 2020:  # jsonschema departs from draft 2019-09 on these two.
            groups["array"]["unevaluatedItems"] = lambda: rng.choice([False, inner()])
            groups["object"]["unevaluatedProperties"] = lambda: rng.choice([False, inner()])

    kind = rng.choice(TYPES)
    schema = (
        {"type": rng.choice([kind, kind, sorted({kind, rng.choice(TYPES)})])} if rng.random() < 0.6 else {}
    )
    own = groups.get(kind.replace("integer", "number"), {})
    chosen = rng.sample(sorted(own), min(len(own), rng.randint(0, 3)))
    if "properties" in own and rng.random() < 0.5:
        chosen.append("properties")
    if rng.random() < 0.5:
        chosen += rng.sample(sorted(general), 1)
    schema |= {keyword: (own | general)[keyword]() for keyword in chosen}
    if isinstance(schema.get("items"), bool):  # jsonschema fails on this pair.
        schema.pop("additionalItems", None)
    if "if" in schema:
        schema |= {keyword: same() for keyword in ("then", "else") if rng.random() < 0.7}
    if "contains" in schema and draft >= 2019:
        schema |= {keyword: count() for keyword in ("minContains", "maxContains") if rng.random() < 0.4}
    return schema


def _is_held_by_a_grammar(schema):
    try:
        return not compile_schema(schema).unenforced
    except SchemaError:
        return False


def schemas():
    """Schemas that allow some value, and that a grammar holds in full."""
    return st.randoms(use_true_random=True).map(random_schema).filter(_is_held_by_a_grammar)
