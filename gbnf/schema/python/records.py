"""Changes to the schemas of records that can be made only once every reference has its target."""

from typing import Any, NamedTuple

from gbnf.schema.parse.dialects import subschemas, walk
from gbnf.schema.python.keywords import Schema, both, options

# Marks that the generator leaves, and that `finish` removes.
ALIAS_PATH = "x-alias-path"  # On a field: the keys and indexes under which pydantic looks for it.
PICKED_BY_FUNCTION = "x-picked-by-function"  # On a union whose discriminator is a function: its tags.


class _Field(NamedTuple):
    path: list[str | int]
    schema: Schema
    required: bool


def finish(root: Schema) -> None:
    parts = [part for _, part in walk(root)]
    for part in parts:
        if any(ALIAS_PATH in field for _, field in subschemas(part)):
            _nest_aliases(part)
        if part.get("properties") == {} and part is not root:  # It would be taken for a free-form map.
            part.setdefault("additionalProperties", False)
    for part in parts:
        if tags := part.pop(PICKED_BY_FUNCTION, None):
            part["anyOf"] = [_with_tags(branch, tags, root) for branch in part["anyOf"]]


def _with_tags(branch: Schema, tags: list[str], root: Schema) -> Schema:
    """The function sees the JSON before defaults are filled in, so a field that may be a tag is required."""

    def may_be_tag(field: Schema) -> bool:
        return "const" in field or "enum" in field or field.get("default") in tags

    records = [record.get("properties", {}) for record in options(branch, root)]
    names = [name for name in records[0] if all(may_be_tag(fields.get(name, {})) for fields in records)]
    return both(branch, {"required": names}) if names else branch


def _nest_aliases(record: Schema) -> None:
    required = record.pop("required", ())
    fields = [
        _Field(field.pop(ALIAS_PATH, [name]), field, name in required)
        for name, field in record["properties"].items()
    ]
    record.update(_holding(fields))


def _holding(fields: list[_Field]) -> Schema:
    """The schema of a value that has each of these fields at its path."""
    demands = [field.schema for field in fields if not field.path]
    members: dict[Any, list[_Field]] = {}
    for field in fields:
        if field.path:
            members.setdefault(field.path[0], []).append(field._replace(path=field.path[1:]))
    needed = [step for step, inner in members.items() if any(field.required for field in inner)]
    if members and all(isinstance(step, int) for step in members):
        length = max(max(members) + 1, 0) + max(-min(members), 0)
        at = {step % length: _holding(inner) for step, inner in members.items()}
        shortest = length if min(members) < 0 else max(needed, default=-1) + 1
        items = [at.get(index, {}) for index in range(length)]
        demands.append({"type": "array", "prefixItems": items, "minItems": shortest, "maxItems": length})
    elif members:
        properties = {step: _holding(inner) for step, inner in members.items()}
        demands.append({"type": "object", "properties": properties, "required": needed})
    return demands[0] if len(demands) == 1 else {"allOf": demands}
