"""Checks a finished value with jsonschema, taught the few things that the grammars read differently.

Those are ECMA-262 patterns, formats, decimal `multipleOf`, OpenAPI's words, and a mix of drafts.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import jsonschema
from jsonschema import ValidationError
from jsonschema.exceptions import best_match
from referencing.jsonschema import DRAFT202012, lookup_recursive_ref

from gbnf.regular.dialects import pattern_dialect
from gbnf.regular.regex import searching
from gbnf.schema.parse import discriminators, formats
from gbnf.schema.parse.dialects import (
    DRAFT4,
    DRAFT6,
    DRAFT7,
    DRAFT2019,
    DRAFT2020,
    UNDECLARED,
    Dialect,
    dialect_of,
)
from gbnf.schema.parse.locations import Json
from gbnf.schema.parse.references import Documents, ensure_stack_room
from gbnf.schema.solve.numerals import exact

Errors = Iterator[ValidationError]

_STOCK: dict[Dialect, Any] = {
    DRAFT4: jsonschema.Draft4Validator,
    DRAFT6: jsonschema.Draft6Validator,
    DRAFT7: jsonschema.Draft7Validator,
    DRAFT2019: jsonschema.Draft201909Validator,
    DRAFT2020: jsonschema.Draft202012Validator,
    UNDECLARED: jsonschema.Draft202012Validator,
}


def first_error(documents: Documents, value: Json) -> ValidationError | None:
    validator = _at_root(_validator(documents.scope.dialect), documents)
    error: ValidationError | None = best_match(validator.iter_errors(value))
    return error


def passes_everywhere(documents: Documents, value: Json) -> bool:
    """Whether jsonschema accepts the value both as taught here and as it comes."""
    if first_error(documents, value) is not None:
        return False
    try:
        return bool(_at_root(_STOCK[documents.scope.dialect], documents).is_valid(value))
    except (re.error, ArithmeticError, AttributeError, TypeError):
        return True  # As it comes, it cannot read this schema at all.


def _at_root(validator: Any, documents: Documents) -> Any:
    return validator(documents.root, _resolver=documents.scope.resolver or documents.resolver)


@cache
def _validator(dialect: Dialect) -> Any:
    keywords: dict[str, Callable[..., Errors]] = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "format": _format,
        "multipleOf": _multiple_of,
        **{
            keyword: _bound(keyword)
            for keyword in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
        },
    }
    if "additionalItems" in dialect.keywords:
        keywords["additionalItems"] = _additional_items
    if "unevaluatedProperties" in dialect.keywords:
        keywords["unevaluatedProperties"] = _unevaluated_properties
    if dialect is UNDECLARED:
        older = _STOCK[DRAFT2019].VALIDATORS
        keywords |= {"items": _items, "$recursiveRef": older["$recursiveRef"]}
        keywords |= {"oneOf": _discriminated("oneOf"), "anyOf": _discriminated("anyOf")}
        keywords["dependencies"] = _STOCK[DRAFT7].VALIDATORS["dependencies"]
        keywords = {
            name: _nullable(name, check) for name, check in (_STOCK[dialect].VALIDATORS | keywords).items()
        }
    validator: Any = jsonschema.validators.extend(_STOCK[dialect], keywords)  # type: ignore[no-untyped-call]

    def evolve(self: Any, **changes: Any) -> Any:
        """jsonschema's own goes back to its stock classes wherever it meets `$schema`."""
        ensure_stack_room()
        schema = changes.get("schema", self.schema)
        return _validator(dialect_of(schema, dialect))(
            schema, _resolver=changes.get("_resolver", self._resolver)
        )

    validator.evolve = evolve
    return validator


def _nullable(keyword: str, check: Callable[..., Errors]) -> Callable[..., Errors]:
    def unless_null(validator: Any, value: Json, instance: Json, schema: Json) -> Errors:
        if (
            instance is not None
            or schema.get("nullable") is not True
            or (keyword != "type" and "type" in schema)
        ):
            yield from check(validator, value, instance, schema) or ()

    return unless_null


def _discriminated(keyword: str) -> Callable[..., Errors]:
    def check(validator: Any, branches: Json, instance: Json, schema: Json) -> Errors:
        key, names = discriminators.tags(schema, keyword, validator._resolver)
        tagged = list(branches)
        for index, values in names.items():
            tagged[index] = {
                "allOf": [branches[index]],
                "properties": {key: {"enum": values}},
                "required": [key],
            }
        yield from _STOCK[UNDECLARED].VALIDATORS[keyword](validator, tagged, instance, schema)

    return check


def _pattern(_: Any, pattern: str, instance: Json, schema: Json) -> Errors:
    if isinstance(instance, str) and not searching(pattern, pattern_dialect(schema)).matches(instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _format(_: Any, name: str, instance: Json, __: Json) -> Errors:
    if isinstance(instance, str) and not formats.conforms(name, instance):
        yield ValidationError(f"{instance!r} is not a {name!r}")


def _pattern_properties(validator: Any, schemas: Json, instance: Json, _: Json) -> Errors:
    for key, value in instance.items() if isinstance(instance, dict) else ():
        for pattern, schema in schemas.items():
            if searching(pattern).matches(key):
                yield from validator.descend(value, schema, path=key, schema_path=pattern)


def _additional_properties(validator: Any, others: Json, instance: Json, schema: Json) -> Errors:
    patterns = [searching(pattern) for pattern in schema.get("patternProperties", ())]
    for key, value in instance.items() if isinstance(instance, dict) else ():
        if key not in schema.get("properties", ()) and not any(pattern.matches(key) for pattern in patterns):
            if others is False:
                yield ValidationError(f"Additional properties are not allowed ({key!r} was unexpected)")
            else:
                yield from validator.descend(value, others, path=key)


def _unevaluated_properties(validator: Any, others: Json, instance: Json, schema: Json) -> Errors:
    if isinstance(instance, dict):
        siblings = {keyword: value for keyword, value in schema.items() if keyword != "unevaluatedProperties"}
        evaluated = _evaluated_keys(validator.evolve(schema=siblings), instance)
        for key in instance:
            if key not in evaluated and others is False:
                yield ValidationError(f"Unevaluated properties are not allowed ({key!r} was unexpected)")
            elif key not in evaluated:
                yield from validator.descend(instance[key], others, path=key)


def _evaluated_keys(validator: Any, instance: dict[str, Json]) -> set[str]:
    schema, resolver = validator.schema, validator._resolver
    if isinstance(schema, bool):
        return set()
    if "additionalProperties" in schema or "unevaluatedProperties" in schema:
        return set(instance)
    patterns = [searching(pattern) for pattern in schema.get("patternProperties", ())]
    keys = {k for k in instance if k in schema.get("properties", ()) or any(p.matches(k) for p in patterns)}

    def inside(inner: Json) -> Any:
        identifier = inner.get("$id") if isinstance(inner, dict) else None
        resource = DRAFT202012.create_resource({"$id": identifier} if isinstance(identifier, str) else {})
        return validator.evolve(schema=inner, _resolver=resolver.in_subresource(resource))

    known = {keyword: schema[keyword] for keyword in schema.keys() & validator.VALIDATORS.keys()}
    found = [resolver.lookup(known[keyword]) for keyword in ("$ref", "$dynamicRef") if keyword in known]
    found += [lookup_recursive_ref(resolver)] if "$recursiveRef" in known else []
    applied = [validator.evolve(schema=each.contents, _resolver=each.resolver) for each in found]
    applied += map(inside, known.get("allOf", ()))
    options = map(inside, (*known.get("anyOf", ()), *known.get("oneOf", ())))
    applied += [option for option in options if option.is_valid(instance)]
    if "if" in known:
        cases = ("if", "then") if inside(known["if"]).is_valid(instance) else ("else",)
        applied += [inside(schema[case]) for case in cases if case in schema]
    for keyword in ("dependentSchemas", "dependencies"):
        dependencies = known.get(keyword, {}).items()
        applied += [
            inside(inner) for key, inner in dependencies if key in instance and isinstance(inner, dict)
        ]
    return keys.union(*(_evaluated_keys(each, instance) for each in applied))


def _multiple_of(validator: Any, divisor: Json, instance: Json, _: Json) -> Errors:
    if validator.is_type(instance, "number") and exact(instance) % exact(divisor):
        yield ValidationError(f"{instance!r} is not a multiple of {divisor}")


def _bound(keyword: str) -> Callable[..., Errors]:
    """Reads draft 4's flags and the later drafts' numbers alike."""

    def check(validator: Any, bound: Json, instance: Json, schema: Json) -> Errors:
        if not isinstance(bound, bool):
            flag = f"exclusive{keyword.capitalize()}"
            stock = _STOCK[DRAFT7].VALIDATORS[flag if schema.get(flag) is True else keyword]
            yield from stock(validator, bound, instance, schema)

    return check


def _items(validator: Any, items: Json, instance: Json, schema: Json) -> Errors:
    keyword = "prefixItems" if isinstance(items, list) else "items"
    yield from _STOCK[DRAFT2020].VALIDATORS[keyword](validator, items, instance, schema)


def _additional_items(validator: Any, others: Json, instance: Json, schema: Json) -> Errors:
    if isinstance(schema.get("items"), list):  # jsonschema's own fails beside `"items": true`.
        yield from _STOCK[DRAFT7].VALIDATORS["additionalItems"](validator, others, instance, schema)
