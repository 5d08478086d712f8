import functools
from collections.abc import Callable
from datetime import date
from enum import Enum
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import NotRequired, Unpack
from typing_extensions import TypedDict as ExtendedTypedDict

import gbnf
from gbnf.schema.python.functions import function_schema


class Seat(Enum):
    aisle = "aisle"
    window = "window"


class Traveller(BaseModel):
    name: str


class Bag(TypedDict):
    kilos: float


def book(who: Traveller, day: date, bags: list[Bag], seat: Seat = Seat.aisle, *, meals: int = 1):
    """Book a flight.

    It is charged at once.

    Args:
        day: The day of
            departure.

    Returns:
        A reference.
    """
    return who, day, bags, seat, meals


def test_types_defaults_and_descriptions():
    typed = function_schema(book)
    assert (typed.name, typed.description) == ("book", "Book a flight. It is charged at once.")
    assert typed.schema["required"] == ["who", "day", "bags"]
    assert typed.schema["properties"]["day"]["description"] == "The day of departure."
    assert typed.schema["properties"]["meals"] == {"type": "integer", "default": 1}


def test_arguments_are_python_values():
    text = '{"who": {"name": "Ada"}, "day": "2027-01-02", "bags": [{"kilos": 2}], "seat": "window"}'
    assert gbnf.Grammar.from_function(book).accepts(text)
    assert book(**function_schema(book).convert(text)) == (
        Traveller(name="Ada"),
        date(2027, 1, 2),
        [{"kilos": 2.0}],
        Seat.window,
        1,
    )


@pytest.mark.parametrize(
    "docstring",
    [
        "Do it.\n\n:param x: The x.",
        "Do it.\n\nParameters\n----------\nx : int\n    The x.",
        "Do it.\n\nArgs:\n  x (int): The x.",
    ],
)
def test_docstring_styles(docstring):
    def function(x: int): ...

    function.__doc__ = docstring
    typed = function_schema(function)
    assert (typed.description, typed.schema["properties"]["x"]["description"]) == ("Do it.", "The x.")


def test_annotated_and_field_defaults():
    def function(
        a: Annotated[int, "The a."],
        b: Annotated[int, Field(ge=1, description="The b.")] = 2,
        c: int = Field(3, le=5),
    ):
        return a, b, c

    typed = function_schema(function)
    assert typed.schema["properties"] == {
        "a": {"type": "integer", "description": "The a."},
        "b": {"type": "integer", "minimum": 1, "description": "The b.", "default": 2},
        "c": {"type": "integer", "maximum": 5, "default": 3},
    }
    assert function(**typed.convert('{"a": 1}')) == (1, 2, 3)


def test_names_that_pydantic_reserves():
    def function(_id: int, json: str, model_config: bool, größe: float, *rest, **more): ...

    arguments = {"_id": 1, "json": "x", "model_config": True, "größe": 1.5}
    typed = function_schema(function)
    assert list(typed.schema["properties"]) == list(arguments)
    assert typed.convert('{"_id": 1, "json": "x", "model_config": true, "größe": 1.5}') == arguments


def test_methods_partials_wrappers_and_callable_objects():
    class Shop:
        def order(self, count: "int", day: "date") -> "Unknown":  # noqa: F821
            """Order."""

        async def __call__(self, count: "int"): ...

    @functools.wraps(Shop().order)
    def wrapper(*args, **kwargs): ...

    partial = functools.partial(Shop().order, day=date.today())
    found = [function_schema(each) for each in (Shop().order, wrapper, partial, Shop())]
    assert [(typed.name, list(typed.schema["properties"])) for typed in found] == [
        ("order", ["count", "day"]),
        ("order", ["count", "day"]),
        ("order", ["count"]),
        ("Shop", ["count"]),
    ]


def test_without_annotations_a_default_gives_the_type():
    grammar = gbnf.Grammar.from_function(lambda query, limit=10: None)
    assert grammar.accepts('{"query": [1], "limit": 3}')
    assert not grammar.accepts('{"query": "a", "limit": "3"}')


def test_no_parameters():
    grammar = gbnf.Grammar.from_function(lambda: None)
    assert grammar.accepts("{}")
    assert not grammar.accepts('{"a": 1}')


class Connection:
    pass


def opaque(fine: int, link: Connection): ...
def unresolved(fine: int, link: "Missing"): ...  # noqa: F821
def positional(link, /): ...


@pytest.mark.parametrize("function", [opaque, unresolved, positional])
def test_an_error_names_the_function_and_the_parameter(function):
    with pytest.raises(gbnf.SchemaError, match=f"{function.__name__}, parameter 'link'"):
        function_schema(function)


class Loan(ExtendedTypedDict):
    isbn: str
    days: "NotRequired[Annotated[int, Field(le=30)]]"


def test_the_keys_of_an_unpacked_typeddict_are_parameters():
    def lend(who: str, **loan: Unpack[Loan]): ...

    typed = function_schema(lend)
    assert typed.schema["required"] == ["who", "isbn"]
    assert typed.schema["properties"]["days"] == {"type": "integer", "maximum": 30}
    assert typed.convert('{"who": "Ada", "isbn": "1"}') == {"who": "Ada", "isbn": "1"}
    assert list(function_schema(functools.partial(lend, isbn="1")).schema["properties"]) == ["who", "days"]


def test_a_parameter_with_a_default_and_no_json_form_is_not_offered():
    def lend(
        isbn: str,
        link: Connection | None = None,
        log: Callable[[str], None] = print,
        hidden: SkipJsonSchema[int] = 1,
        pool: Connection = Field(default_factory=Connection),  # noqa: B008
    ): ...

    typed = function_schema(lend)
    assert list(typed.schema["properties"]) == ["isbn"]
    assert list(map(type, typed.convert('{"isbn": "1"}').values())) == [str, Connection]


def test_an_optional_parameter_of_an_unknown_type_is_left_out_with_a_warning():
    def lend(isbn: str, link: "Missing" = None): ...  # noqa: F821

    with pytest.warns(UserWarning, match="lend, parameter 'link'"):
        assert list(function_schema(lend).schema["properties"]) == ["isbn"]


def test_a_required_parameter_with_no_json_form_can_be_bound():
    with pytest.raises(gbnf.SchemaError, match=r"functools\.partial\(opaque, link=\.\.\.\)"):
        function_schema(opaque)
    for function in (opaque, unresolved):
        assert list(function_schema(functools.partial(function, link=1)).schema["properties"]) == ["fine"]
