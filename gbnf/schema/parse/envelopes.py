"""Takes a schema out of the wrappers that chat APIs put around it."""

from gbnf.errors import SchemaError
from gbnf.schema.parse.dialects import UNDECLARED
from gbnf.schema.parse.locations import Json, brief

_WRAPPERS = ("response_format", "json_schema", "function", "format", "text", "toolSpec")
_SCHEMAS = ("schema", "parameters", "input_schema", "inputSchema")
_TYPES = ("json_schema", "json_object", "function", "custom")


def unwrapped(schema: Json) -> Json:
    """The schema inside OpenAI's `response_format` or a tool definition, or else the schema itself."""
    is_tool = is_inside = False
    while isinstance(schema, dict) and _may_be_envelope(schema):
        kind = schema.get("type")
        is_tool |= kind == "function"
        for key in _SCHEMAS:
            inner = schema.get(key)
            if isinstance(inner, dict | bool) and (kind or is_tool or _is_bare(schema)):
                return inner["json"] if isinstance(inner, dict) and inner.keys() == {"json"} else inner
            if inner is not None and (kind or is_tool or ("name" in schema and _is_bare(schema))):
                raise SchemaError(
                    f'"{key}" must hold a schema, not {brief(inner)}', pointer=f"/{key}", keyword=key
                )
        wrapper = next((key for key in _WRAPPERS if _is_wrapper(key, schema.get(key))), None)
        if wrapper:
            is_tool |= wrapper in ("function", "toolSpec")
            schema, is_inside = schema[wrapper], True
        elif is_tool:
            return {"type": "object", "properties": {}, "additionalProperties": False}
        elif kind == "json_object":
            return {"type": "object"}
        elif kind or (is_inside and "name" in schema) or schema.keys() >= {"name", "strict"}:
            raise SchemaError('this envelope holds no schema; put one under "schema"')
        elif isinstance(schema.get("tools"), list) and _is_bare(schema):
            raise SchemaError(
                "this is a list of tools, not a schema; pass one of them, or pass them as tools"
            )
        else:
            break
    return schema


def _may_be_envelope(schema: dict[str, Json]) -> bool:
    """Nothing in it constrains a value as a schema would."""
    constraints = schema.keys() & UNDECLARED.keywords
    if schema.get("type") in _TYPES:
        constraints.discard("type")
    if isinstance(schema.get("format"), dict):
        constraints.discard("format")
    return not constraints


def _is_bare(schema: dict[str, Json]) -> bool:
    return not schema.keys() & {"$schema", "$defs", "definitions"}


def _is_wrapper(key: str, inner: Json) -> bool:
    if not isinstance(inner, dict):
        return False
    return key in ("response_format", "json_schema") or bool(inner.keys() & {"name", "schema", "format"})
