"""Python types to JSON Schema, and JSON back to instances, through pydantic."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, get_args, get_origin

import pydantic
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema as core

from gbnf.errors import SchemaError
from gbnf.schema.python import datetimes as moments
from gbnf.schema.python.enums import json_validator

_KEY_PATTERNS = {
    "int": "^(?:0|-?[1-9][0-9]{0,17})$",
    "float": r"^-?(?:0|[1-9][0-9]{0,15})(?:\.[0-9]{1,16})?$",
    "bool": "^(?:true|false)$",
}
_NUMERIC_KEYWORDS = {
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "multiple_of": "multipleOf",
}

# Marks a pattern that only spells out the format named by its value, so that prompts can leave it out.
FORMAT_NAME = "x-format"


class ConversionError(Exception):
    """Valid JSON that the type refuses. `custom` tells that the caller's own validator did."""

    def __init__(self, message: str, *, custom: bool) -> None:
        super().__init__(message)
        self.custom = custom


@dataclass(frozen=True)
class TypedSchema:
    """A schema, and the way from JSON text that fits it to a Python value."""

    schema: dict[str, Any]
    convert: Callable[[str], Any]
    name: str = ""
    description: str = ""


def _spelled_out(name: str, pattern: str) -> JsonSchemaValue:
    return {"type": "string", FORMAT_NAME: name, "pattern": pattern}


def _moment(kind: str, pattern: str, schema: Mapping[str, Any]) -> JsonSchemaValue:
    bounds = {name: schema[name] for name in moments.SIGNS if schema.get(name) is not None}
    return {**_spelled_out(kind, f"^{pattern}$"), **bounds}


def _with_standard_bounds(schema: JsonSchemaValue) -> JsonSchemaValue:
    """Pydantic writes `gt` and the like, which no validator knows, after a validator or on a union."""
    bounds = {name: schema[name] for name in _NUMERIC_KEYWORDS if name in schema}
    if not bounds:
        return schema
    result = {key: value for key, value in schema.items() if key not in bounds}
    if (kind := schema.get(FORMAT_NAME)) in moments.KINDS:
        notes: JsonSchemaValue = {key: result.pop(key) for key in ("description", "default") if key in result}
        within = [_spelled_out(*moments.bound(kind, name, limit)) for name, limit in bounds.items()]
        return {"type": "string", "allOf": [result, *within], **notes}
    for name, limit in bounds.items():
        if isinstance(limit, int | float):
            keyword = _NUMERIC_KEYWORDS[name]
            if keyword in result:
                result["allOf"] = [*result.get("allOf", ()), {keyword: limit}]
            else:
                result[keyword] = limit
    return result


class _Generator(GenerateJsonSchema):
    """Writes schemas that allow only what pydantic will then accept."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        result = super().generate_inner(schema)
        if result.get("format") == "ipvanyaddress":
            return {**result, "anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]}
        return _with_standard_bounds(result)

    def date_schema(self, schema: core.DateSchema) -> JsonSchemaValue:
        return {**_moment("date", moments.DATE, schema), "format": "date"}

    def time_schema(self, schema: core.TimeSchema) -> JsonSchemaValue:
        return _moment("time", moments.TIME + moments.zone(schema), schema)

    def datetime_schema(self, schema: core.DatetimeSchema) -> JsonSchemaValue:
        return _moment("date-time", f"{moments.DATE}T{moments.TIME}{moments.zone(schema)}", schema)

    def timedelta_schema(self, schema: core.TimedeltaSchema) -> JsonSchemaValue:
        return _spelled_out("duration", moments.DURATION)

    def uuid_schema(self, schema: core.UuidSchema) -> JsonSchemaValue:
        if "version" not in schema:
            return super().uuid_schema(schema)
        digit = "[0-9a-f]"
        pattern = (
            f"^{digit}{{8}}-{digit}{{4}}-{schema['version']}{digit}{{3}}-[89ab]{digit}{{3}}-{digit}{{12}}$"
        )
        return _spelled_out("uuid", pattern)

    def url_schema(self, schema: core.UrlSchema) -> JsonSchemaValue:
        schemes = "|".join(name.replace("+", r"\+") for name in schema.get("allowed_schemes") or ())
        host = r"(?:[a-z0-9]+(?:-[a-z0-9]+)*\.)*[a-z][a-z0-9]*(?:-[a-z0-9]+)*(?::[0-9]{1,4})?"
        if not schemes or "file" in schemes:
            return super().url_schema(schema)
        path = r"(?:[/?#][-A-Za-z0-9._~:/?#@!$&'()*+,;=%]*)?"
        return _spelled_out("uri", f"^(?:{schemes})://{host}{path}$")

    def decimal_schema(self, schema: core.DecimalSchema) -> JsonSchemaValue:
        given: dict[str, Any] = dict(schema)
        result: JsonSchemaValue = {"type": "number"}
        if (places := given.get("decimal_places")) is not None:
            result["multipleOf"] = float(f"1e-{places}")
        if (digits := given.get("max_digits")) is not None:
            result["exclusiveMaximum"] = 10 ** (digits - (places or 0))
            result["exclusiveMinimum"] = -result["exclusiveMaximum"]
        for name, keyword in _NUMERIC_KEYWORDS.items():
            if given.get(name) is not None:
                result[keyword] = float(given[name])
        return result

    def dict_schema(self, schema: core.DictSchema) -> JsonSchemaValue:
        result = super().dict_schema(schema)
        if pattern := _KEY_PATTERNS.get(schema.get("keys_schema", {}).get("type", "")):
            result["propertyNames"] = {"pattern": pattern}
        elif "patternProperties" in result:
            result["additionalProperties"] = False
        return result

    def tagged_union_schema(self, schema: core.TaggedUnionSchema) -> JsonSchemaValue:
        """The tag must be written even where it has a default, and it makes the choices disjoint."""
        result = super().tagged_union_schema(schema)
        if "oneOf" in result:
            result["anyOf"] = result.pop("oneOf")
        if discriminator := result.pop("discriminator", None):
            result["required"] = [discriminator["propertyName"]]
        return result


_building = threading.RLock()


@contextmanager
def standard_typeddicts() -> Iterator[None]:
    """Lets pydantic take `typing.TypedDict` before Python 3.12.

    It refuses them there only because they cannot inherit a pydantic configuration.
    """
    internals = getattr(getattr(pydantic, "_internal", None), "_generate_schema", None)
    with _building:
        usual = getattr(internals, "_SUPPORTS_TYPEDDICT", True)
        if not usual:
            vars(internals)["_SUPPORTS_TYPEDDICT"] = True
        try:
            yield
        finally:
            if not usual:
                vars(internals)["_SUPPORTS_TYPEDDICT"] = False


def is_type(candidate: object) -> bool:
    """Whether this is a class or an annotation, such as `list[int]` or a `NewType`."""
    return (
        isinstance(candidate, type)
        or get_origin(candidate) is not None
        or type(candidate).__module__ in ("typing", "typing_extensions")
    )


def type_schema(tp: Any) -> TypedSchema:
    if not is_type(tp):
        raise TypeError(f"expected a Python type, such as a class or list[int], not {tp!r:.80}")
    try:
        hash(tp)
    except TypeError:
        return _build(tp)
    # Unions and literals that differ only in order are equal, but give different prompts.
    return _cached(tp, repr(tp))


@lru_cache(maxsize=256)
def _cached(tp: Any, spelling: str) -> TypedSchema:
    return _build(tp)


def _build(tp: Any) -> TypedSchema:
    name = tp.__name__ if isinstance(tp, type) and not get_args(tp) else repr(tp)
    try:
        with standard_typeddicts():
            adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(tp)
            if not adapter.pydantic_complete and isinstance(tp, type):
                adapter.rebuild(_types_namespace={tp.__name__: tp})
            schema = adapter.json_schema(schema_generator=_Generator)
            validate = json_validator(adapter)
    except Exception as error:
        raise UnsupportedType(f"{name} cannot be written as JSON: {first_sentence(error)}") from None
    schema = _with_root_inline(schema)

    def convert(text: str) -> Any:
        try:
            return validate(text)
        except pydantic.ValidationError as error:
            raise _conversion_error(error) from error
        except Exception as error:
            raise ConversionError(f"a validator raised {error!r}", custom=True) from error

    return TypedSchema(schema, convert, name, schema.get("description", ""))


class UnsupportedType(SchemaError, TypeError):
    """A Python type has no JSON form."""

    def __str__(self) -> str:
        return self.reason


def first_sentence(error: Exception) -> str:
    return re.split(r"\.\s|\n", str(error), maxsplit=1)[0]


def _with_root_inline(schema: JsonSchemaValue) -> JsonSchemaValue:
    """A recursive class gives a bare `$ref`, where prompts and tools want its properties."""
    if schema.keys() != {"$ref", "$defs"}:
        return schema
    return {**schema["$defs"][schema["$ref"].rpartition("/")[2]], "$defs": schema["$defs"]}


def _conversion_error(error: pydantic.ValidationError) -> ConversionError:
    built_in = set(get_args(core.ErrorType)) - {"value_error", "assertion_error"}
    faults = error.errors(include_url=False)
    lines = [": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]])) for fault in faults]
    return ConversionError("; ".join(lines), custom=any(fault["type"] not in built_in for fault in faults))
