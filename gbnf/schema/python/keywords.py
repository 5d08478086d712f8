"""Small builders of the schemas that Python types become."""

from typing import Any

Schema = dict[str, Any]

# Marks a pattern that only spells out the format named by its value, so that prompts can leave it out.
FORMAT_NAME = "x-format"


def spelled_out(name: str, pattern: str) -> Schema:
    return {"type": "string", FORMAT_NAME: name, "pattern": pattern}


def both(schema: Schema, more: Schema) -> Schema:
    """A schema that demands what these two do."""
    if schema.keys().isdisjoint(more) or more.items() <= schema.items():
        return schema | more
    return schema | {"allOf": [*schema.get("allOf", ()), more]}


def narrowed(schema: Schema, pattern: str) -> Schema:
    """A spelled-out schema whose whole text must match this pattern too."""
    return schema | {"pattern": f"^(?=(?:{pattern})$){schema['pattern'].removeprefix('^')}"}


def definition(reference: str, root: Schema) -> Schema:
    found: Schema = root.get("$defs", {}).get(reference.rpartition("/")[2], {})
    return found


def options(schema: Schema, root: Schema) -> list[Schema]:
    """The alternatives of a schema, through its references and unions."""
    if "$ref" in schema:
        return options(definition(schema["$ref"], root), root)
    if "anyOf" in schema and "type" not in schema:
        return [option for branch in schema["anyOf"] for option in options(branch, root)]
    return [schema]
