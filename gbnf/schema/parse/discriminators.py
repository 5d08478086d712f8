"""OpenAPI's `discriminator`: a property whose value names the branch of a `oneOf` or `anyOf`."""

from collections import Counter
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from referencing.exceptions import Unresolvable

from gbnf.schema.labels import listed_values
from gbnf.schema.parse.locations import Json


def tags(schema: dict[str, Json], keyword: str, resolver: Any) -> tuple[str, dict[int, list[str]]]:
    """The property, and by the index of each branch that it picks, the values that do so.

    A branch that already has values of its own for the property needs none.
    """
    given = schema.get("discriminator")
    if not isinstance(given, dict) or not isinstance(key := given.get("propertyName"), str):
        return "", {}
    mapping = given["mapping"] if isinstance(given.get("mapping"), dict) else {}
    branches = schema[keyword]
    listed = [_listed(branch, key, resolver, set()) for branch in branches]
    uses = Counter(value for values in listed for value in values)
    found = {}
    for index, (branch, values) in enumerate(zip(branches, listed, strict=True)):
        if isinstance(branch, dict) and isinstance(reference := branch.get("$ref"), str):
            name = unquote(reference.rpartition("/")[2]).lstrip("#")
            names = [value for value, target in mapping.items() if target in (reference, name)] or [name]
            is_shared = values.issuperset(map(repr, names)) and any(uses[value] > 1 for value in values)
            if not values or is_shared:
                found[index] = names
    return key, found


def _listed(schema: Json, key: str | None, resolver: Any, seen: set[int]) -> set[str]:
    """The `repr` of each constant that the schema lists for the key, or with None for its own value."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return set()
    seen.add(id(schema))
    found = set(map(repr, listed_values(schema))) if key is None else set()
    if key is not None and isinstance(schema.get("properties"), dict):
        found |= _listed(schema["properties"].get(key), None, resolver, seen)
    for parts in map(schema.get, ("allOf", "anyOf", "oneOf")):
        for part in parts if isinstance(parts, list) else ():
            found |= _listed(part, key, resolver, seen)
    if isinstance(schema.get("$ref"), str):
        with suppress(Unresolvable):
            target = resolver.lookup(schema["$ref"])
            found |= _listed(target.contents, key, target.resolver, seen)
    return found
