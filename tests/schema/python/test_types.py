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
import pydantic.v1
import pytest
from annotated_types import Ge, Le, MaxLen
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from typing_extensions import TypeAliasType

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


def test_a_key_that_is_a_listed_number_is_read_back():
    tp = dict[Literal[1, 2] | None, int]
    with pytest.warns(UserWarning, match="validate_json refuses these keys"):
        grammar = gbnf.Grammar.from_type(tp)
    assert grammar.accepts('{"2": 0, "null": 0}')
    assert not grammar.accepts('{"3": 0}')
    assert type_schema(tp).convert('{"2": 0, "null": 1}') == {2: 0, None: 1}


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        (Literal[1, 2], "1"),
        (Annotated[Literal[1, 2], pydantic.AfterValidator(abs)], "2"),
        (Enum("Size", ["S", "M"]), "1"),
        (IntEnum("Size", ["S", "M"]), "1"),
        (Literal["a", True], "a"),
        (None, "null"),
        (int, "1"),
    ],
)
def test_keys_are_read_back_and_noted_just_where_pydantic_alone_refuses_them(keys, text):
    typed, written = type_schema(dict[keys, int]), f'{{"{text}": 0}}'
    assert len(typed.convert(written)) == 1
    try:
        pydantic.TypeAdapter(dict[keys, int]).validate_json(written)
    except pydantic.ValidationError:
        assert "x-checked-later" in typed.schema
    else:
        assert "x-checked-later" not in typed.schema


class Letter(BaseModel):
    town: str = Field(validation_alias=pydantic.AliasPath("address", "town"))
    first: str = Field(validation_alias=pydantic.AliasPath("names", 0))
    last: str = Field(validation_alias=pydantic.AliasChoices(pydantic.AliasPath("names", -1)))
    postcode: Decimal | None = Field(None, validation_alias=pydantic.AliasPath("address", "code"))
    date: int = Field(0, validation_alias=pydantic.AliasChoices(pydantic.AliasPath("a", "b"), "day"))


def test_alias_paths_are_nested():
    text = '{"address": {"town": "Oslo", "code": 1.50}, "names": ["Ada", "Byron"], "day": 3}'
    grammar = gbnf.Grammar.from_type(Letter)
    assert grammar.accepts(text)
    assert list(map(str, dict(type_schema(Letter).convert(text)).values())) == [
        "Oslo",
        "Ada",
        "Byron",
        "1.50",
        "3",
    ]
    for seed in range(10):
        Letter.model_validate_json(grammar.example(seed=seed))


def test_a_discriminating_function_gets_its_tag():
    options = Annotated[Cat, pydantic.Tag("cat")] | Annotated[Dog, pydantic.Tag("dog")]
    pet = Annotated[options, pydantic.Discriminator(lambda given: given.get("kind"))]
    assert accepts(pet, {"kind": "cat"})
    assert not accepts(pet, {"lives": 1})


def test_a_nested_model_without_fields_is_no_free_form_map():
    tp = list[pydantic.create_model("Empty")]
    assert accepts(tp, [{}])
    assert not accepts(tp, [{"a": 1}])


@pytest.mark.parametrize(
    ("tp", "words"),
    [
        (pydantic.Json[list[int]], "JSON inside a string"),
        (pydantic.IPvAnyNetwork, "bits after the prefix"),
        (pydantic.Base64Str, "UTF-8"),
        (pydantic.ImportString, "can import"),
        (pydantic.conbytes(max_length=3), "counted in bytes"),
        (dict[Annotated[int, Field(multiple_of=3)], int], "multiple of 3"),
    ],
)
def test_what_no_grammar_holds_is_refused_or_listed(tp, words):
    with pytest.raises(gbnf.SchemaError, match=words):
        gbnf.Grammar.from_type(tp)
    with pytest.warns(UserWarning, match=words):
        assert len(gbnf.Grammar.from_type(tp, strict=False).unenforced) == 1


@pytest.mark.parametrize("tp", [pydantic.PastDate, pydantic.FutureDatetime, pydantic.FilePath])
def test_a_check_against_the_clock_or_the_disk_is_listed_but_not_refused(tp):
    with pytest.warns(UserWarning, match="depends on the"):
        assert gbnf.Grammar.from_type(tp).unenforced


@pytest.mark.parametrize(
    ("tp", "words"),
    [
        (dict[tuple[int, int], int], "keys of a dict"),
        (type[int], "a class"),
        (list[pydantic.v1.create_model("Old", days=(int, ...))], r"pydantic\.v1"),
    ],
)
def test_what_pydantic_cannot_read_from_json_is_refused(tp, words):
    with pytest.raises(gbnf.SchemaError, match=words):
        type_schema(tp)


@pytest.mark.parametrize(
    "url",
    ["http://192.0.2.7:65535/a", "HTTPS://Example.COM", "https://bücher.example/Zoë", "http://[::1]:80"],
)
def test_a_url_can_be_copied_as_it_is_written(url):
    assert gbnf.Grammar.from_type(pydantic.HttpUrl).accepts(f'"{url}"')
    assert not any(
        accepts(pydantic.HttpUrl, bad) for bad in ("http://a:65536", "http://1.2.3.256", "ftp://a")
    )


def test_a_pattern_names_its_dialect_only_where_that_matters():
    assert type_schema(pydantic.constr(pattern="^[A-Z]+$")).schema == {
        "type": "string",
        "pattern": "^[A-Z]+$",
    }
    assert type_schema(pydantic.constr(pattern=r"^\w+$")).schema["x-pattern-dialect"] == "rust"


Day = TypeAliasType("Day", date)


def test_a_constraint_on_a_type_alias_holds_only_where_it_stands():
    tp = tuple[Annotated[Day, Field(ge=date(2020, 1, 1))], Day, Day]
    assert accepts(tp, ["2020-01-01", "2019-01-01", "2019-01-01"])
    assert not accepts(tp, ["2019-01-01"] * 3)
