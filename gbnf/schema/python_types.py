"""Python types to JSON Schema, and JSON back to instances, through pydantic."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, get_args, get_origin

import pydantic
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema as core

from gbnf.errors import SchemaError

# JSON Schema's formats allow year 0 and leap seconds, which Python does not, and they demand a
# time zone, which Python does not either.
_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_DATE = (
    f"(?:{_YEAR}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    f"|(?:[0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
)
_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](?:\.[0-9]{{1,6}})?"
_ZONE = f"(?:Z|[+-]{_CLOCK})"
_ZONES = {"aware": _ZONE, "naive": "", None: f"{_ZONE}?"}
_NUMBER = "[0-9]{1,6}"
_HOURS_ON = (
    rf"T(?:{_NUMBER}H(?:{_NUMBER}M)?(?:{_NUMBER}S)?|{_NUMBER}M(?:{_NUMBER}S)?|{_NUMBER}(?:\.{_NUMBER})?S)"
)
_DURATION = f"^-?P(?:{_NUMBER}[WD](?:{_HOURS_ON})?|{_HOURS_ON})$"
_KEY_PATTERNS = {
    "int": "^(?:0|-?[1-9][0-9]{0,17})$",
    "float": r"^-?(?:0|[1-9][0-9]{0,15})(?:\.[0-9]{1,16})?$",
    "bool": "^(?:true|false)$",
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


def _zone(schema: core.DatetimeSchema | core.TimeSchema) -> str:
    wanted = schema.get("tz_constraint")
    return _ZONE if isinstance(wanted, int) else _ZONES[wanted]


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
        return result

    def date_schema(self, schema: core.DateSchema) -> JsonSchemaValue:
        return {**_spelled_out("date", f"^{_DATE}$"), "format": "date"}

    def time_schema(self, schema: core.TimeSchema) -> JsonSchemaValue:
        return _spelled_out("time", f"^{_TIME}{_zone(schema)}$")

    def datetime_schema(self, schema: core.DatetimeSchema) -> JsonSchemaValue:
        return _spelled_out("date-time", f"^{_DATE}T{_TIME}{_zone(schema)}$")

    def timedelta_schema(self, schema: core.TimedeltaSchema) -> JsonSchemaValue:
        return _spelled_out("duration", _DURATION)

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
        bounds = {"le": "maximum", "lt": "exclusiveMaximum", "ge": "minimum", "gt": "exclusiveMinimum"}
        given: dict[str, Any] = dict(schema)
        result: JsonSchemaValue = {"type": "number"}
        if (places := given.get("decimal_places")) is not None:
            result["multipleOf"] = float(f"1e-{places}")
        if (digits := given.get("max_digits")) is not None:
            result["exclusiveMaximum"] = 10 ** (digits - (places or 0))
            result["exclusiveMinimum"] = -result["exclusiveMaximum"]
        for name, keyword in {**bounds, "multiple_of": "multipleOf"}.items():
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
    except Exception as error:
        raise UnsupportedType(f"{name} cannot be written as JSON: {first_sentence(error)}") from None
    schema = _with_root_inline(schema)

    def convert(text: str) -> Any:
        try:
            return adapter.validate_json(text)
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
