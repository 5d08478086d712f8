"""A Python function's signature and docstring to the JSON Schema of its arguments."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Annotated, Any, get_origin

import docstring_parser
import pydantic
from pydantic.fields import FieldInfo
from typing_extensions import get_type_hints

from gbnf.schema.python.types import (
    TypedSchema,
    UnsupportedType,
    first_sentence,
    standard_typeddicts,
    type_schema,
)

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_PLAIN_DEFAULTS = (bool, int, float, str)


def function_schema(function: Callable[..., Any]) -> TypedSchema:
    """The schema of the arguments. `convert` gives a dict that can be passed as `**arguments`."""
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")
    try:
        hash(function)
    except TypeError:
        return _build(function)
    return _cached(function)


def _build(function: Callable[..., Any]) -> TypedSchema:
    inner = _innermost(function)
    name = getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
    docstring = docstring_parser.parse(inspect.getdoc(inner) or "")
    notes = {note.arg_name: " ".join((note.description or "").split()) for note in docstring.params}
    parameters = _parameters(function, name)
    fields = {
        # Stand-in names, because a parameter may be called `_id`, `json` or `model_config`.
        f"field_{index}": _field(parameter, inner, name, notes.get(parameter.name))
        for index, parameter in enumerate(parameters)
    }
    typed = _arguments_type(fields, parameters, name)

    def convert(text: str) -> dict[str, Any]:
        arguments = typed.convert(text)
        return {
            parameter.name: getattr(arguments, field)
            for field, parameter in zip(fields, parameters, strict=True)
            if field in arguments.model_fields_set or _lacks_plain_default(parameter)
        }

    schema = {keyword: value for keyword, value in typed.schema.items() if keyword != "title"}
    description = " ".join(f"{docstring.short_description or ''} {docstring.long_description or ''}".split())
    return TypedSchema(schema, convert, name, description)


_cached = functools.lru_cache(maxsize=1024)(_build)


def _innermost(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _lacks_plain_default(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty or isinstance(parameter.default, FieldInfo)


def _parameters(function: Callable[..., Any], name: str) -> list[inspect.Parameter]:
    try:
        signature = inspect.signature(function)
    except ValueError:
        raise UnsupportedType(f"{name} has no signature to read; wrap it in a function of your own") from None
    bound = function.keywords if isinstance(function, functools.partial) else {}
    chosen = []
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            if parameter.default is parameter.empty:
                raise UnsupportedType(
                    f"{name}, parameter {parameter.name!r}: it is positional-only, but arguments go by name"
                )
        elif parameter.kind not in _VARIADIC and parameter.name not in bound:
            chosen.append(parameter)
    return chosen


def _field(parameter: inspect.Parameter, function: Any, name: str, note: str | None) -> tuple[Any, Any]:
    try:
        annotation = _annotation(parameter, function)
    except Exception as error:
        raise UnsupportedType(
            f"{name}, parameter {parameter.name!r}: its annotation cannot be resolved: {error}"
        ) from None
    extras = list(annotation.__metadata__) if get_origin(annotation) is Annotated else []
    default = parameter.default
    if isinstance(default, FieldInfo):
        extras.append(default)
    described = [extra.description if isinstance(extra, FieldInfo) else extra for extra in extras]
    description = next((text for text in described if isinstance(text, str)), note or None)
    naming = pydantic.Field(alias=parameter.name, description=description)
    if isinstance(default, FieldInfo):
        return Annotated[annotation, default], naming
    return Annotated[annotation, naming], ... if default is parameter.empty else default


def _annotation(parameter: inspect.Parameter, function: Any) -> Any:
    if parameter.annotation is parameter.empty:
        return type(parameter.default) if type(parameter.default) in _PLAIN_DEFAULTS else Any
    function = inspect.unwrap(function)
    module = inspect.getmodule(function)
    names = getattr(function, "__globals__", vars(module) if module else {})
    enclosing = {}
    if isinstance(parameter.annotation, str) and inspect.isfunction(function):
        enclosing = dict(inspect.getclosurevars(function).nonlocals)
    # One at a time, so that a return type imported only for type checkers does no harm.
    alone = SimpleNamespace(__annotations__={"it": parameter.annotation})
    return get_type_hints(alone, names, enclosing, include_extras=True)["it"]


def _arguments_type(fields: dict[str, Any], parameters: list[inspect.Parameter], name: str) -> TypedSchema:
    def model(fields: dict[str, Any]) -> TypedSchema:
        with standard_typeddicts():
            return type_schema(pydantic.create_model("Arguments", **fields))

    try:
        return model(fields)
    except Exception as error:
        fault = error
    for (field, definition), parameter in zip(fields.items(), parameters, strict=True):
        try:
            model({field: definition})
        except Exception:
            shown = inspect.formatannotation(parameter.annotation)
            raise UnsupportedType(
                f"{name}, parameter {parameter.name!r}: {shown} cannot be written as JSON"
            ) from None
    raise UnsupportedType(f"{name}: {first_sentence(fault)}")
