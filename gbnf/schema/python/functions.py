"""A Python function's signature and docstring to the JSON Schema of its arguments."""

import functools
import inspect
import warnings
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin

import docstring_parser
import pydantic
from pydantic.fields import FieldInfo
from typing_extensions import NotRequired, ReadOnly, Required, get_type_hints

from gbnf.schema.python import types
from gbnf.schema.python.types import TypedSchema, UnsupportedType

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL)
_QUALIFIERS: tuple[Any, ...] = (Required, NotRequired, ReadOnly, Annotated)
_EMPTY = inspect.Parameter.empty
_ABSENT = object()  # The default of a key that is not required. Having no JSON form, it is not shown.
_PLAIN_DEFAULTS = (bool, int, float, str)


def function_schema(function: Callable[..., Any]) -> TypedSchema:
    """The schema of the arguments. `convert` gives a dict that can be passed as `**arguments`."""
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")
    return types.cached(_build, function)


@dataclass(frozen=True)
class _Parameter:
    """A parameter that is passed by name, or a key of `**kwargs: Unpack[...]`."""

    name: str
    annotation: Any
    default: Any

    @property
    def has_field(self) -> bool:
        """Whether its default is a `Field(...)`, which a call must replace by a value."""
        return isinstance(self.default, FieldInfo)

    @property
    def is_required(self) -> bool:
        return self.default.is_required() if self.has_field else self.default is _EMPTY


def _build(function: Callable[..., Any]) -> TypedSchema:
    inner = _innermost(function)
    name = getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
    docstring = docstring_parser.parse(inspect.getdoc(inner) or "")
    notes = {note.arg_name: " ".join((note.description or "").split()) for note in docstring.params}
    bound = function.keywords if isinstance(function, functools.partial) else {}
    parameters = [p for p in _parameters(function, name, bound) if p.name not in bound]
    offered, typed = _offered(parameters, notes, name)
    withheld = [p for p in parameters if not any(p is other for other in offered.values())]

    def convert(text: str) -> dict[str, Any]:
        model = typed.convert(text)
        given = {
            parameter.name: getattr(model, field)
            for field, parameter in offered.items()
            if field in model.model_fields_set or parameter.has_field
        }
        return given | {
            p.name: p.default.get_default(call_default_factory=True, validated_data=given)
            for p in withheld
            if p.has_field
        }

    schema = {keyword: value for keyword, value in typed.schema.items() if keyword != "title"}
    description = " ".join(f"{docstring.short_description or ''} {docstring.long_description or ''}".split())
    return TypedSchema(schema, convert, name, description)


def _innermost(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _parameters(function: Callable[..., Any], name: str, bound: Container[str]) -> Iterator[_Parameter]:
    try:
        signature = inspect.signature(function)
    except ValueError:
        raise UnsupportedType(f"{name} has no signature to read; wrap it in a function of your own") from None
    for parameter in signature.parameters.values():
        where = f"{name}, parameter {parameter.name!r}"
        if parameter.kind is parameter.POSITIONAL_ONLY and parameter.default is _EMPTY:
            raise UnsupportedType(f"{where}: it is positional-only, but arguments go by name")
        is_keywords = parameter.kind is parameter.VAR_KEYWORD
        has_no_keys = is_keywords and "Unpack[" not in str(parameter.annotation)
        if parameter.kind in _POSITIONAL or parameter.name in bound or has_no_keys:
            continue
        try:
            annotation = _annotation(parameter, _innermost(function))
            if is_keywords:
                yield from _keys(annotation)
            else:
                yield _Parameter(parameter.name, annotation, parameter.default)
        except Exception as error:
            fault = f"{where}: its annotation cannot be resolved: {error}"
            if parameter.default is _EMPTY or isinstance(parameter.default, FieldInfo):
                raise UnsupportedType(fault) from None
            warnings.warn(f"{fault}. It keeps its default, and is not offered to the model.", stacklevel=2)


def _keys(unpacked: Any) -> Iterator[_Parameter]:
    """The keys of the TypedDict in `Unpack[...]`."""
    (record,) = get_args(unpacked)
    for key, annotation in get_type_hints(record, include_extras=True).items():
        required = key in record.__required_keys__  # It overlooks qualifiers that are written as strings.
        extras: list[Any] = []
        while get_origin(annotation) in _QUALIFIERS:
            origin: Any = get_origin(annotation)
            required = origin is Required or (required and origin is not NotRequired)
            annotation, *more = get_args(annotation)
            extras = more + extras
        annotation = Annotated[(annotation, *extras)] if extras else annotation
        yield _Parameter(key, annotation, _EMPTY if required else _ABSENT)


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


def _offered(
    parameters: list[_Parameter], notes: dict[str, str], name: str
) -> tuple[dict[str, _Parameter], TypedSchema]:
    """The parameters that have a JSON form, by their names as fields, and the model of those fields."""

    def model(chosen: dict[str, _Parameter]) -> TypedSchema:
        fields: dict[str, Any] = {key: _field(p, notes.get(p.name)) for key, p in chosen.items()}
        with types.standard_typeddicts():
            typed = types.type_schema(pydantic.create_model("Arguments", **fields))
        if any(p.is_required and p.name not in typed.schema["properties"] for p in chosen.values()):
            raise UnsupportedType("SkipJsonSchema hides a required parameter")
        return typed

    # Stand-in names, because a parameter may be called `_id`, `json` or `model_config`.
    offered = {f"field_{index}": parameter for index, parameter in enumerate(parameters)}
    with suppress(Exception):
        return offered, model(offered)
    for field, parameter in list(offered.items()):
        try:
            model({field: parameter})
        except Exception:
            if parameter.is_required:
                raise UnsupportedType(
                    f"{name}, parameter {parameter.name!r}: {inspect.formatannotation(parameter.annotation)} "
                    f"cannot be written as JSON. Give it a default, or pass it with "
                    f"functools.partial({name}, {parameter.name}=...)"
                ) from None
            del offered[field]
    try:
        return offered, model(offered)
    except Exception as error:
        raise UnsupportedType(f"{name}: {types.first_sentence(error)}") from None


def _field(parameter: _Parameter, note: str | None) -> tuple[Any, Any]:
    annotation, default = parameter.annotation, parameter.default
    extras = list(annotation.__metadata__) if get_origin(annotation) is Annotated else []
    if isinstance(default, FieldInfo):
        extras.append(default)
    described = [extra.description if isinstance(extra, FieldInfo) else extra for extra in extras]
    description = next((text for text in described if isinstance(text, str)), note or None)
    naming = pydantic.Field(alias=parameter.name, description=description)
    if isinstance(default, FieldInfo):
        return Annotated[annotation, default], naming
    return Annotated[annotation, naming], ... if default is _EMPTY else default
