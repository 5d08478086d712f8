"""Reads back the `Literal` and `Enum` values that are not JSON values themselves.

Pydantic writes `Literal[Colour.red]` into a schema as "red", and then refuses "red". Likewise it writes
the key `Literal[1]` as "1".
"""

from collections.abc import Callable
from typing import Any

import pydantic
from pydantic_core import SchemaValidator, to_jsonable_python
from pydantic_core import core_schema as core

from gbnf.schema.labels import MEMBER_NAMES
from gbnf.schema.python import exact

# These hold the caller's values or other uses of the schema, not parts of the validator.
_NOT_VALIDATION = ("default", "metadata", "serialization", "config", "custom_error_context")
_MAY_LIST_VALUES = ("literal", "enum", "definition-ref", "nullable", "union", "none")
ODD_KEYS = (
    "pydantic's own validate_json refuses these keys, as JSON makes strings of them; generate() reads them"
)


def lists_odd_keys(keys: Any) -> bool:
    """Whether the core schema of a dict's keys lists a value that pydantic does not find by its JSON text."""
    keys = _unwrapped(keys)
    members = () if keys.get("sub_type") else keys.get("members", ())
    values = [*keys.get("expected", ()), *(member.value for member in members)]
    return keys.get("type") in ("none", "nullable") or any(not isinstance(v, str | bool) for v in values)


def _unwrapped(schema: Any) -> Any:
    """The core schema inside the caller's validators."""
    return _unwrapped(schema["schema"]) if "function" in schema and "schema" in schema else schema


def without_notes(schema: Any) -> Any:
    """The schema less the names of members and the note on keys, which change no valid value."""
    if isinstance(schema, dict):
        return {k: without_notes(v) for k, v in schema.items() if k != MEMBER_NAMES and v != ODD_KEYS}
    return [without_notes(item) for item in schema] if isinstance(schema, list) else schema


def json_validator(adapter: pydantic.TypeAdapter[Any]) -> Callable[[str], Any]:
    schema = _mended(adapter.core_schema)
    if schema is adapter.core_schema:
        return adapter.validate_json
    make: Callable[..., SchemaValidator] = SchemaValidator
    try:
        # Otherwise each model's own validator would stand in for its mended schema.
        return make(schema, _use_prebuilt=False).validate_json
    except TypeError:
        return make(schema).validate_json


def _mended(node: Any) -> Any:
    """The core schema with such values looked up first, or the same object if it has none."""
    if isinstance(node, list | tuple):
        items = [_mended(item) for item in node]
        return node if all(new is old for new, old in zip(items, node, strict=True)) else type(node)(items)
    if not isinstance(node, dict):
        return node
    kind = node.get("type")
    if kind == "literal":
        return _looking_up(node, [(value, value) for value in node["expected"]])
    if kind == "enum":
        return _looking_up(node, [(member.value, member) for member in node["members"]])
    skipped = _NOT_VALIDATION if isinstance(kind, str) else ()
    parts = {key: part if key in skipped else _mended(part) for key, part in node.items()}
    if skipped and "keys_schema" in node and _unwrapped(node["keys_schema"])["type"] in _MAY_LIST_VALUES:
        keys = parts["keys_schema"]
        parts["keys_schema"] = core.union_schema([keys, core.json_schema(keys)], mode="left_to_right")
    if kind == "union":
        parts["choices"] = exact.union_choices(parts["choices"])
    if kind == "tagged-union" and parts["choices"] is not node["choices"]:
        parts["choices"] = {_as_written(tag): option for tag, option in parts["choices"].items()}
    return node if all(parts[key] is node[key] for key in node) else parts


def _as_written(tag: Any) -> Any:
    written = to_jsonable_python(tag)
    return tag if isinstance(written, list | dict) else written


def _looking_up(schema: dict[str, Any], values: list[tuple[Any, Any]]) -> Any:
    spelled = ((to_jsonable_python(value), value, meaning) for value, meaning in values)
    odd = [(written, meaning) for written, value, meaning in spelled if written != value]
    if not odd:
        return schema

    def look_up(given: Any) -> Any:
        return next((meaning for written, meaning in odd if written == given), given)

    inner: Any = {key: part for key, part in schema.items() if key != "ref"}
    return core.no_info_before_validator_function(look_up, inner, ref=schema.get("ref"))
