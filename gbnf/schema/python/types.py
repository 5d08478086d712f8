"""Python types to JSON Schema, and JSON back to instances, through pydantic."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, get_args, get_origin

import pydantic
from pydantic_core import core_schema as core

from gbnf.errors import SchemaError
from gbnf.schema.python import exact
from gbnf.schema.python.enums import json_validator
from gbnf.schema.python.generator import SchemaGenerator
from gbnf.schema.python.keywords import definition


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

    def plain(self, text: str) -> Any:
        """What `json.loads` gives, but with a Decimal for each number that stands for one."""
        return exact.load(text, self.schema)[0]


_building = threading.RLock()


@contextmanager
def standard_typeddicts() -> Iterator[None]:
    """Lets pydantic take `typing.TypedDict` before Python 3.12.

    It refuses them there only because they cannot inherit a pydantic configuration.
    """
    internals = getattr(getattr(pydantic, "_internal", None), "_generate_schema", None)
    settings = vars(internals) if internals else {}
    with _building:
        usual, settings["_SUPPORTS_TYPEDDICT"] = settings.get("_SUPPORTS_TYPEDDICT"), True
        try:
            yield
        finally:
            settings["_SUPPORTS_TYPEDDICT"] = usual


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
    # Unions and literals that differ only in order are equal, but give different prompts.
    return cached(_build, tp, repr(tp))


def cached(build: Callable[[Any], TypedSchema], source: Any, spelling: str = "") -> TypedSchema:
    """`build(source)`, which is remembered if the source is hashable."""
    try:
        hash(source)
    except TypeError:
        return build(source)
    return _remembered(build, source, spelling)


@lru_cache(maxsize=1024)
def _remembered(build: Callable[[Any], TypedSchema], source: Any, spelling: str) -> TypedSchema:
    return build(source)


def _build(tp: Any) -> TypedSchema:
    name = tp.__name__ if isinstance(tp, type) and not get_args(tp) else repr(tp)
    try:
        with standard_typeddicts():
            adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(tp)
            if not adapter.pydantic_complete and isinstance(tp, type):
                adapter.rebuild(_types_namespace={tp.__name__: tp})
            schema = adapter.json_schema(schema_generator=SchemaGenerator)
            validate = json_validator(adapter)
    except Exception as error:
        raise UnsupportedType(f"{name} cannot be written as JSON: {first_sentence(error)}") from None
    if schema.keys() == {"$ref", "$defs"}:  # A recursive class, whose properties prompts and tools want.
        schema = {**definition(schema["$ref"], schema), "$defs": schema["$defs"]}
    validate = exact.validator(validate, schema)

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


def _conversion_error(error: pydantic.ValidationError) -> ConversionError:
    built_in = set(get_args(core.ErrorType)) - {"value_error", "assertion_error"}
    faults = error.errors(include_url=False)
    lines = [": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]])) for fault in faults]
    return ConversionError("; ".join(lines), custom=any(fault["type"] not in built_in for fault in faults))
