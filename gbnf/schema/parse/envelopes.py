"""Takes schemas out of what surrounds them: the wrappers of chat APIs, tools, and larger documents."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

from gbnf.errors import SchemaError
from gbnf.json.pointers import JsonPath, pointer_to
from gbnf.schema.parse.dialects import UNDECLARED
from gbnf.schema.parse.locations import Finding, Json, brief
from gbnf.schema.parse.repairs import repaired, type_named

_WRAPPERS = ("response_format", "json_schema", "function", "format", "text", "toolSpec")
# Where OpenAI, Anthropic, MCP and Gemini keep a tool's schema.
_PARAMETERS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema")
_TYPES = ("json_schema", "json_object", "function", "custom")
_HARMLESS = {"type", "title", "description", "$schema"}
_STRUCTURE = {"properties", "$ref", "anyOf", "oneOf", "allOf", "if"}
_NO_FIELDS = {
    "type",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "not",
    "const",
    "default",
}
_NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}


class Unwrapped(NamedTuple):
    """A schema, as its `pointer` in the `document` that its references start from.

    `envelope` is the pointer to that document in what was given.
    """

    document: Json
    pointer: str = ""
    envelope: str = ""
    notices: tuple[Finding, ...] = ()


class ToolDefinition(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Json]


def unwrapped(given: Json, pointer: str = "") -> Unwrapped:
    """The schema in `given`, which may be one, or wrap one, or have one at `pointer`."""
    if not pointer:
        return _inside(given, ())
    if not pointer.startswith("/"):
        raise SchemaError(f"{pointer!r} is no JSON pointer, which starts with a slash, as in #/$defs/Name")
    for path, tool in tools_in(given) or ():
        if f"{pointer}/".startswith(f"{pointer_to(path)}/"):
            return _part_of(_inside(tool, path), pointer)
    if isinstance(given, list) or _is_openapi(given) or tools_in(given):
        return Unwrapped(given, pointer)
    return _part_of(_inside(given, ()), pointer)


def _part_of(found: Unwrapped, pointer: str) -> Unwrapped:
    if f"{pointer}/".startswith(f"{found.envelope}/"):
        return found._replace(pointer=pointer.removeprefix(found.envelope))
    if not found.envelope.startswith(f"{pointer}/"):
        raise SchemaError(f"there is no schema here; it is at #{found.envelope}", pointer=pointer)
    return found


def tools_in(document: Json) -> list[tuple[JsonPath, Json]] | None:
    """Each tool with its path, if the document is a list of tools, a request or an MCP listing."""
    if isinstance(document, list):
        is_tools = all(isinstance(tool, dict) and tool.keys() & {"name", *_WRAPPERS} for tool in document)
        return [((index,), tool) for index, tool in enumerate(document)] if is_tools else None
    if isinstance(document, dict) and _may_be_envelope(document) and _is_bare(document):
        for key in ("tools", "result"):  # The second is JSON-RPC's.
            inner = document.get(key)
            if key == "tools" and isinstance(inner, list):
                return [((key, index), tool) for index, tool in enumerate(inner)]
            if isinstance(inner, dict) and (found := tools_in(inner)) is not None:
                return [((key, *path), tool) for path, tool in found]
    return None


def read_tool(tool: Mapping[str, Json], where: str) -> ToolDefinition:
    """Reads a tool's dict, and warns of any repairs. Errors call a tool without a name `where`."""
    inner = tool.get("function", tool.get("toolSpec", tool))
    name = inner.get("name") if isinstance(inner, Mapping) else None
    if not isinstance(name, str) or not name:
        raise ValueError(
            f'{where} has no name. A tool dict is {{"name": ..., "description": ..., "parameters": schema}}, '
            'bare or under "function"'
        )
    description = inner.get("description") or ""
    if not isinstance(description, str):
        raise TypeError(f"tool {name!r}: description must be a string, not {type(description).__name__}")
    key = next((key for key in _PARAMETERS if inner.get(key) is not None), None)
    if key and not isinstance(inner[key], Mapping):
        raise TypeError(f"tool {name!r}: {key} must be a JSON Schema dict, not {type(inner[key]).__name__}")
    try:
        found = _parameters(inner, key, ())
    except SchemaError as error:
        raise ValueError(error.reason) from None
    for notice in found.notices:
        warnings.warn(notice.message, stacklevel=2)
    return ToolDefinition(name, description, arguments_schema(name, found.document))


def arguments_schema(name: str, schema: Mapping[str, Json]) -> dict[str, Json]:
    """A tool's schema as that of an object, which is empty if the schema says nothing of it."""
    kind = schema.get("type", "object")
    if kind != "object" and not (isinstance(kind, list) and "object" in kind):
        raise SchemaError(
            f"tool {name!r}: the arguments must be an object, not {kind!r}", pointer="/type", keyword="type"
        )
    arguments = {"type": "object", **{key: value for key, value in schema.items() if key != "type"}}
    if all(key in _HARMLESS or value in ({}, []) for key, value in arguments.items()):
        return {"properties": {}, "additionalProperties": False, **arguments}
    return arguments


def _inside(schema: Json, path: JsonPath) -> Unwrapped:
    """Takes off one wrapper after another, from the value at `path`."""
    is_tool = False
    start = path
    while isinstance(schema, dict) and _may_be_envelope(schema):
        kind = schema.get("type")
        is_tool |= kind == "function"
        is_named = "name" in schema and _is_bare(schema)
        if _is_openapi(schema):
            raise SchemaError(_about_openapi(schema))
        for key in ("schema", *_PARAMETERS):
            inner = schema.get(key)
            if isinstance(inner, dict | bool) and (kind or is_tool or _is_bare(schema)):
                if key == "schema" or not (is_tool or is_named):
                    return Unwrapped(inner, envelope=pointer_to((*path, key)))
                return _parameters(schema, key, path)
            if inner is not None and (kind or is_tool or is_named):
                raise SchemaError(
                    f'"{key}" must hold a schema, not {brief(inner)}', pointer=f"/{key}", keyword=key
                )
        wrapper = next((key for key in _WRAPPERS if _is_wrapper(key, schema.get(key))), None)
        if wrapper:
            is_tool |= wrapper in ("function", "toolSpec")
            schema, path = schema[wrapper], (*path, wrapper)
        elif is_tool or (is_named and isinstance(schema["name"], str) and (start or _stray_schema(schema))):
            return _parameters(schema, None, path)
        elif kind == "json_object":
            return Unwrapped({"type": "object"}, envelope=pointer_to(path))
        elif kind or (path and "name" in schema) or schema.keys() >= {"name", "strict"}:
            raise SchemaError('this envelope holds no schema; put one under "schema"')
        elif tools_in(schema) is not None:
            raise SchemaError(
                "this is a list of tools, not a schema; pass one of them, or pass them as tools"
            )
        else:
            break
    return Unwrapped(schema, envelope=pointer_to(path))


def _parameters(tool: Mapping[str, Json], key: str | None, path: JsonPath) -> Unwrapped:
    """The repaired schema that a tool has under `key`."""
    subject = f"tool {tool.get('name')!r}"
    if key is None:
        if stray := _stray_schema(tool):
            raise SchemaError(f'{subject}: its schema must be under "parameters", not {stray!r}')
        return Unwrapped(dict(_NO_ARGUMENTS), envelope=pointer_to(path))
    schema, path = tool[key], (*path, key)
    if isinstance(schema, Mapping) and schema.keys() == {"json"}:  # Bedrock's.
        schema, path = schema["json"], (*path, "json")
    if not isinstance(schema, Mapping):
        return Unwrapped(schema, envelope=pointer_to(path))
    if fields := _bare_fields(schema):
        raise SchemaError(
            f"{subject}: {key} must be a JSON Schema, with {', '.join(map(repr, fields))} inside "
            '{"type": "object", "properties": {...}}'
        )
    schema, repairs = repaired(dict(schema))
    message = f"{subject} has an invalid schema, which was repaired: {'; '.join(repairs)}"
    notices = (Finding("repaired", "", message, "tell the tool's author"),) if repairs else ()
    return Unwrapped(schema, envelope=pointer_to(path), notices=notices)


def _stray_schema(tool: Mapping[str, Json]) -> str | None:
    """The key under which a tool seems to have its schema, though no API keeps it there."""
    for key, value in tool.items():
        if isinstance(value, Mapping) and not str(key).startswith(("output", "response", "return")):
            if key == "properties" or "properties" in value or value.get("type") == "object":
                return key
            if _bare_fields(value) and not str(key).startswith(("_", "x-", "meta", "annotations")):
                return key
    return None


def _bare_fields(schema: Mapping[str, Json]) -> list[str]:
    """Parameters that stand where keywords should, and that JSON Schema would ignore."""
    if schema.keys() & _STRUCTURE:
        return []
    return [
        key
        for key, value in schema.items()
        if key not in _NO_FIELDS
        and not str(key).startswith("x-")
        and (
            isinstance(value.get("type"), str)
            if isinstance(value, Mapping)
            else key not in _HARMLESS and type_named(value)
        )
    ]


def _is_openapi(document: Json) -> bool:
    return isinstance(document, dict) and any(
        isinstance(document.get(key), str | float) for key in ("openapi", "swagger", "asyncapi")
    )


def _about_openapi(document: dict[str, Json]) -> str:
    components = document.get("components")
    place, schemas = "/definitions", document.get("definitions")
    if isinstance(components, dict) or "swagger" not in document:
        place, schemas = "/components/schemas", isinstance(components, dict) and components.get("schemas")
    name = next(iter(schemas)) if isinstance(schemas, dict) and schemas else "Name"
    return (
        "this is a whole OpenAPI document, not a schema; pick a part of it with a pointer after "
        f"the file's name, as in FILE#{place}{pointer_to([name])}"
    )


def _may_be_envelope(schema: dict[str, Json]) -> bool:
    """Whether nothing in it constrains a value as a schema would."""
    constraints = schema.keys() & UNDECLARED.keywords
    if schema.get("type") in _TYPES:
        constraints.discard("type")
    if isinstance(schema.get("format"), dict):
        constraints.discard("format")
    return not constraints


def _is_bare(schema: dict[str, Json]) -> bool:
    """Whether it lacks the keys that only a schema document has."""
    return not schema.keys() & {"$schema", "$defs", "definitions"}


def _is_wrapper(key: str, inner: Json) -> bool:
    if not isinstance(inner, dict):
        return False
    return key in ("response_format", "json_schema") or bool(inner.keys() & {"name", "schema", "format"})
