"""Checks a finished value with jsonschema, taught the few things that the grammars read differently.

Those are ECMA-262 patterns, formats, decimal `multipleOf`, OpenAPI's words, and a mix of drafts.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import jsonschema
from jsonschema import Draft7Validator, Draft201909Validator, Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from referencing.jsonschema import DRAFT202012, lookup_recursive_ref

from gbnf.errors import GrammarError
from gbnf.regular.dialects import pattern_dialect
from gbnf.regular.regex import searching
from gbnf.schema.parse import discriminators, formats
from gbnf.schema.parse.dialects import UNDECLARED, Dialect, dialect_of
from gbnf.schema.parse.locations import Json
from gbnf.schema.parse.references import Documents, ensure_stack_room
from gbnf.schema.solve.numerals import exact

Errors = Iterator[ValidationError]
UNCHECKABLE = (GrammarError, ValueError, ArithmeticError)
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")


def first_error(documents: Documents, value: Json) -> ValidationError | None:
    validator = _at_root(_validator(documents.scope.dialect), documents)
    error: ValidationError | None = best_match(validator.iter_errors(value))
    return error


def passes_everywhere(documents: Documents, value: Json) -> bool:
    """Whether jsonschema accepts the value both as taught here and as it comes.

    As it comes, it knows only Python's patterns, and refuses 19.99 as a multiple of 0.01.
    """
    with suppress(*UNCHECKABLE):
        if first_error(documents, value) is None:
            with suppress(re.error, ArithmeticError, AttributeError, TypeError):
                return bool(_at_root(_stock(documents.scope.dialect), documents).is_valid(value))
            return True  # As it comes, it cannot read this schema at all.
    return False


def _stock(dialect: Dialect) -> Any:
    return getattr(jsonschema, f"{dialect.draft}Validator")


def _at_root(validator: Any, documents: Documents) -> Any:
    return validator(documents.root, _resolver=documents.resolver_in(documents.scope))


@cache
def _validator(dialect: Dialect) -> Any:
    keywords: dict[str, Callable[..., Errors]] = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": partial(_other_members, "Additional"),
        "format": _format,
        "multipleOf": _multiple_of,
        "additionalItems": _additional_items,
        "unevaluatedProperties": partial(_other_members, "Unevaluated"),
        **{keyword: partial(_bound, keyword) for keyword in _BOUNDS},
    }
    keywords = {name: check for name, check in keywords.items() if name in dialect.keywords}
    if dialect is UNDECLARED:
        keywords |= {name: partial(_discriminated, name) for name in ("oneOf", "anyOf")} | {"items": _items}
        for stock in (Draft202012Validator, Draft201909Validator, Draft7Validator):
            keywords = stock.VALIDATORS | keywords
        keywords = {name: partial(_nullable, name, check) for name, check in keywords.items()}
    validator: Any = jsonschema.validators.extend(_stock(dialect), keywords)  # type: ignore[no-untyped-call]

    def evolve(self: Any, **changes: Any) -> Any:
        """jsonschema's own goes back to its stock classes wherever it meets `$schema`."""
        ensure_stack_room()
        schema = changes.get("schema", self.schema)
        resolver = changes.get("_resolver", self._resolver)
        return _validator(dialect_of(schema, dialect))(schema, _resolver=resolver)

    validator.evolve = evolve
    return validator


def _nullable(keyword: str, check: Any, validator: Any, value: Json, instance: Json, schema: Json) -> Errors:
    is_excused = schema.get("nullable") is True and (keyword == "type" or "type" not in schema)
    if instance is not None or not is_excused:
        yield from check(validator, value, instance, schema) or ()


def _discriminated(keyword: str, validator: Any, branches: Json, instance: Json, schema: Json) -> Errors:
    key, names = discriminators.tags(schema, keyword, validator._resolver)
    tagged = list(branches)
    for index, values in names.items():
        tagged[index] = {"allOf": [branches[index]], "properties": {key: {"enum": values}}, "required": [key]}
    yield from Draft202012Validator.VALIDATORS[keyword](validator, tagged, instance, schema)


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


def _other_members(kind: str, validator: Any, others: Json, instance: Json, schema: Json) -> Errors:
    if not isinstance(instance, dict):
        return
    known = _named_keys(schema, instance)
    if kind == "Unevaluated":
        siblings = {keyword: value for keyword, value in schema.items() if keyword != "unevaluatedProperties"}
        known = _evaluated_keys(validator.evolve(schema=siblings), instance)
    for key in (key for key in instance if key not in known):
        if others is False:
            yield ValidationError(f"{kind} properties are not allowed ({key!r} was unexpected)")
        else:
            yield from validator.descend(instance[key], others, path=key)


def _named_keys(schema: Json, instance: dict[str, Json]) -> set[str]:
    patterns = [searching(pattern) for pattern in schema.get("patternProperties", ())]
    return {k for k in instance if k in schema.get("properties", ()) or any(p.matches(k) for p in patterns)}


def _evaluated_keys(validator: Any, instance: dict[str, Json]) -> set[str]:
    schema, resolver = validator.schema, validator._resolver
    if isinstance(schema, bool):
        return set()
    if "additionalProperties" in schema or "unevaluatedProperties" in schema:
        return set(instance)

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
        dependent = (inner for key, inner in known.get(keyword, {}).items() if key in instance)
        applied += [inside(inner) for inner in dependent if isinstance(inner, dict)]
    return _named_keys(schema, instance).union(*(_evaluated_keys(each, instance) for each in applied))


def _multiple_of(validator: Any, divisor: Json, instance: Json, _: Json) -> Errors:
    if validator.is_type(instance, "number") and exact(instance) % exact(divisor):
        yield ValidationError(f"{instance!r} is not a multiple of {divisor}")


def _bound(keyword: str, validator: Any, bound: Json, instance: Json, schema: Json) -> Errors:
    """Reads draft 4's flags and the later drafts' numbers alike."""
    if not isinstance(bound, bool):
        flag = f"exclusive{keyword.capitalize()}"
        stock = Draft7Validator.VALIDATORS[flag if schema.get(flag) is True else keyword]
        yield from stock(validator, bound, instance, schema)


def _items(validator: Any, items: Json, instance: Json, schema: Json) -> Errors:
    keyword = "prefixItems" if isinstance(items, list) else "items"
    yield from Draft202012Validator.VALIDATORS[keyword](validator, items, instance, schema)


def _additional_items(validator: Any, others: Json, instance: Json, schema: Json) -> Errors:
    if isinstance(schema.get("items"), list):  # jsonschema's own fails beside `"items": true`.
        yield from Draft7Validator.VALIDATORS["additionalItems"](validator, others, instance, schema)
