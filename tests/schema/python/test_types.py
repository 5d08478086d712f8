import json
import operator
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType, TypedDict
from uuid import UUID

import pydantic
import pytest
from annotated_types import Ge, Le, MaxLen
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

import gbnf
from gbnf.schema.python.types import ConversionError, type_schema


class Colour(Enum):
    red = "red"
    blue = "blue"


class Level(IntEnum):
    low = 1
    high = 2


class Address(TypedDict):
    city: str
    since: date


@dataclass
class Person:
    name: str
    address: Address
    colour: Colour | None = None


class Node(BaseModel):
    label: str = Field(alias="Label", description="A name.")
    children: list["Node"] = Field([], max_length=2)


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Point(NamedTuple):
    x: int
    y: float


TYPES = [
    int,
    bool,
    float,
    str,
    date,
    time,
    datetime,
    timedelta,
    Decimal,
    UUID,
    Path,
    IPv4Address,
    Colour,
    Level,
    Address,
    Person,
    Node,
    Point,
    Any,
    NewType("UserId", int),
    Literal["a", 1, None],
    int | str | None,
    list[Person],
    set[Colour],
    tuple[int, str],
    tuple[date, ...],
    dict[str, int],
    dict[int, bool],
    dict[Colour, int],
    dict[date, int],
    Annotated[int, Ge(3), Le(5)],
    Annotated[list[int], MaxLen(2)],
    Annotated[str, Field(pattern=r"^[A-Z]{2}[0-9]$")],
    Annotated[Decimal, Field(max_digits=5, decimal_places=2, gt=0)],
    Annotated[Cat | Dog, Field(discriminator="kind")],
    pydantic.AwareDatetime,
    pydantic.NaiveDatetime,
    pydantic.UUID4,
    pydantic.HttpUrl,
    pydantic.IPvAnyAddress,
    pydantic.PositiveInt,
    pydantic.RootModel[list[int]],
]


@pytest.mark.parametrize("tp", TYPES, ids=lambda tp: str(tp)[:50])
def test_whatever_the_grammar_writes_the_type_accepts(tp):
    typed = type_schema(tp)
    grammar = gbnf.Grammar.from_json_schema(typed.schema)
    for seed in range(15):
        text = grammar.example(seed=seed)
        assert typed.convert(text) is not None or text == "null"


def test_values_are_instances_all_the_way_down():
    text = '{"name": "Ada", "address": {"city": "London", "since": "1835-07-08"}, "colour": "blue"}'
    assert type_schema(Person).convert(text) == Person(
        "Ada", {"city": "London", "since": date(1835, 7, 8)}, Colour.blue
    )


@given(st.integers(0, 9999), st.integers(0, 13), st.integers(0, 32) | st.just(29))
def test_the_date_pattern_is_pythons_calendar(year, month, day):
    for m in (month, 2):
        try:
            real = bool(date(year, m, day))
        except ValueError:
            real = False
        assert bool(re.search(type_schema(date).schema["pattern"], f"{year:04}-{m:02}-{day:02}")) == real


def test_a_datetime_needs_no_time_zone_and_has_no_leap_second():
    grammar = gbnf.Grammar.from_type(datetime)
    assert grammar.accepts('"2000-02-29T10:00:00"')
    assert grammar.accepts('"2024-02-29T10:00:00.5+01:00"')
    assert not grammar.accepts('"1900-02-29T10:00:00"')
    assert not grammar.accepts('"2016-12-31T23:59:60Z"')


def test_equal_unions_keep_their_own_order():
    assert type_schema(Literal["a", "b"]).schema["enum"] == ["a", "b"]
    assert type_schema(Literal["b", "a"]).schema["enum"] == ["b", "a"]


def test_a_recursive_model_shows_its_properties_at_the_root():
    assert list(type_schema(Node).schema["properties"]) == ["Label", "children"]


def test_pydantic_is_left_as_it_was():
    class Local(TypedDict):
        x: int

    def pydantic_takes_it():
        try:
            return bool(pydantic.TypeAdapter(Local))
        except pydantic.PydanticUserError:
            return False

    before = pydantic_takes_it()
    assert type_schema(Local).convert('{"x": 1}') == {"x": 1}
    assert pydantic_takes_it() == before


def test_a_type_without_a_json_form_is_named():
    class Socket:
        pass

    with pytest.raises(gbnf.SchemaError, match="Socket cannot be written as JSON"):
        type_schema(Socket)
    with pytest.raises(TypeError, match="expected a Python type"):
        type_schema(3)


@pytest.mark.parametrize("fault", [ValueError("odd"), AssertionError("odd"), KeyError("odd")])
def test_a_custom_validator_is_told_from_a_built_in_check(fault):
    def refuse(value):
        raise fault

    with pytest.raises(ConversionError, match="odd") as custom:
        type_schema(Annotated[int, pydantic.AfterValidator(refuse)]).convert("1")
    with pytest.raises(ConversionError, match="past") as built_in:
        type_schema(pydantic.PastDate).convert(json.dumps("9999-01-01"))
    assert (custom.value.custom, built_in.value.custom) == (True, False)


def accepts(tp, value):
    return gbnf.Grammar.from_type(tp).accepts(json.dumps(value))


@pytest.mark.parametrize("relation", ["ge", "gt", "le", "lt"])
@pytest.mark.parametrize(
    ("limit", "step"),
    [(date(2020, 2, 29), timedelta(days=1)), (datetime(2019, 12, 31, 23, 59, 59), timedelta(seconds=1))],
)
def test_bounds_on_dates_are_in_the_grammar(relation, limit, step):
    grammar = gbnf.Grammar.from_type(Annotated[type(limit), Field(**{relation: limit})])
    for steps in (-90_000, -400, -31, -1, 0, 1, 31, 400, 90_000):
        moment = limit + steps * step
        assert grammar.accepts(f'"{moment.isoformat()}"') == getattr(operator, relation)(moment, limit)


def test_bounds_on_dates_hold_for_keys():
    diary = dict[Annotated[date, Ge(date(2020, 1, 1))], int]
    assert accepts(diary, {"2020-01-01": 1})
    assert not any(accepts(diary, {key: 1}) for key in ("2019-12-31", "soon"))


def test_bounds_on_times_hold_for_fractions_of_a_second():
    opening_hours = Annotated[time | None, Field(ge=time(9), le=time(17, 30))]
    assert all(accepts(opening_hours, value) for value in ("09:00:00.5", "17:30:00", None))
    assert not any(accepts(opening_hours, value) for value in ("08:59:59.9", "17:30:00.5"))


@pytest.mark.parametrize(
    ("tp", "good", "bad"),
    [
        (Annotated[int | float, Field(ge=3, lt=5)], 4.5, 5),
        (Annotated[int, pydantic.BeforeValidator(int), Ge(3), Le(5)], 5, 6),
        (Annotated[int, Le(5), pydantic.AfterValidator(int), Le(9)], 5, 6),
        (Annotated[date, pydantic.AfterValidator(lambda day: day), Ge(date.max)], "9999-12-31", "2020-01-01"),
    ],
)
def test_bounds_on_a_union_or_after_a_validator_are_in_the_grammar(tp, good, bad):
    assert accepts(tp, good)
    assert not accepts(tp, bad)


class Size(Enum):
    small = (1, 2)
    large = (3, 4)


class Red(BaseModel):
    colour: Literal[Colour.red]
    default: Size


class Blue(BaseModel):
    colour: Literal[Colour.blue]


@pytest.mark.parametrize(
    ("tp", "text", "value"),
    [
        (Literal[Colour.red, "other"], '"red"', Colour.red),
        (list[Size], "[[3, 4]]", [Size.large]),
        (Red | Blue, '{"colour": "red", "default": [1, 2]}', Red(colour=Colour.red, default=Size.small)),
        (
            Annotated[Red | Blue, Field(discriminator="colour")],
            '{"colour": "blue"}',
            Blue(colour=Colour.blue),
        ),
    ],
)
def test_values_that_are_not_json_themselves_are_read_back(tp, text, value):
    assert gbnf.Grammar.from_type(tp).accepts(text)
    assert type_schema(tp).convert(text) == value
