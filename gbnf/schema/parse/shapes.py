"""What the value of each keyword must look like."""

import math
from collections.abc import Callable

from gbnf.schema.parse.locations import Json
from gbnf.schema.solve.terms import ARRAY, FALSE_VALUE, NULL, NUMBER, OBJECT, STRING, TRUE_VALUE

TYPES = {
    "object": OBJECT,
    "array": ARRAY,
    "string": STRING,
    "number": NUMBER,
    "integer": NUMBER,
    "boolean": TRUE_VALUE | FALSE_VALUE,
    "null": NULL,
}


def _is_number(value: Json) -> bool:
    return type(value) is int or (type(value) is float and not math.isnan(value))


def _is_count(value: Json) -> bool:
    return (type(value) is int or (type(value) is float and value.is_integer())) and value >= 0


def _is_schema(value: Json) -> bool:
    return isinstance(value, dict | bool)


def _is_names(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _is_type(value: Json) -> bool:
    return value in TYPES if isinstance(value, str) else _is_names(value) and all(n in TYPES for n in value)


def _is_finite(value: Json) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


_RULES: list[tuple[str, str, Callable[[Json], bool]]] = [
    ("type", f"one of {', '.join(TYPES)}, or a list of these", _is_type),
    ("enum", "a list of JSON values", lambda value: isinstance(value, list) and _is_finite(value)),
    ("const", "a JSON value", _is_finite),
    ("$ref $dynamicRef $recursiveRef pattern format", "a string", lambda value: isinstance(value, str)),
    ("uniqueItems nullable x-quote", "true or false", lambda value: isinstance(value, bool)),
    ("minimum maximum", "a number", _is_number),
    ("exclusiveMinimum exclusiveMaximum", "a number", lambda v: _is_number(v) or isinstance(v, bool)),
    ("multipleOf", "a number above 0", lambda value: _is_number(value) and 0 < value < math.inf),
    (
        "minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties",
        "a whole number, 0 or more",
        _is_count,
    ),
    ("required", "a list of property names, beside `properties`", _is_names),
    ("allOf anyOf oneOf", "a list of one or more schemas", lambda v: isinstance(v, list) and bool(v)),
    ("prefixItems", "a list of schemas", lambda value: isinstance(value, list)),
    ("items", "a schema", lambda value: isinstance(value, dict | bool | list)),
    (
        "not if then else contains additionalItems unevaluatedItems additionalProperties "
        "unevaluatedProperties propertyNames",
        "a schema (an object, true or false)",
        _is_schema,
    ),
    ("properties patternProperties dependentSchemas", "an object of schemas", lambda v: isinstance(v, dict)),
    (
        "dependentRequired",
        "an object of lists of property names",
        lambda value: isinstance(value, dict) and all(map(_is_names, value.values())),
    ),
    (
        "dependencies",
        "an object of schemas or lists of property names",
        lambda value: isinstance(value, dict) and all(_is_names(v) or _is_schema(v) for v in value.values()),
    ),
]

SHAPES = {keyword: (wanted, fits) for keywords, wanted, fits in _RULES for keyword in keywords.split()}
