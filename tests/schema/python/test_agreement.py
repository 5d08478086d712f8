"""A grammar against pydantic, both ways: its examples validate, and what pydantic dumps is accepted."""

import collections
import dataclasses
import enum
import ipaddress
import random
import re
import zoneinfo
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal
from uuid import UUID

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter

import gbnf
from gbnf.schema.python.types import type_schema

pytestmark = pytest.mark.filterwarnings("ignore:Possible nested set")  # jsonschema meets a Rust pattern.
SAME = AfterValidator(lambda value: value)


class Floor(enum.IntEnum):
    ground = 0
    first = 1


class Access(enum.Flag):
    read = 1
    write = 4


class Configured(BaseModel):
    model_config = ConfigDict(regex_engine="python-re", val_json_bytes="hex", ser_json_bytes="hex")
    word: str = Field(pattern=r"^(?!x)\w{,3}$")
    data: bytes


def where(tp, *before, **constraints):
    return Annotated[(tp, *before, Field(**constraints))]


def keys(tp, values):
    return dict[tp, int], st.dictionaries(values, st.just(1), min_size=1, max_size=1)


def matching(pattern):
    return st.from_regex(re.compile(pattern, re.ASCII), fullmatch=True)


WORDS = st.text("aZë7\u0663_ -", max_size=4)
SMALL = st.integers(-130, 130)
NUMERALS = matching(r"-?(0|[1-9][0-9]{0,2})(\.[0-9]{1,3})?")
NOON = datetime(2020, 2, 29, 12, 0, 0, 500_000)
NEAR_NOON = st.sampled_from([1, 10**5, 10**7, 10**11]).flatmap(
    lambda unit: SMALL.map(lambda count: NOON + timedelta(microseconds=unit * count))
)
SPANS = st.sampled_from([0.25, 60, 3600, 86_400 * 7]).flatmap(
    lambda unit: SMALL.map(lambda count: timedelta(seconds=unit * count))
)
HOSTS = r"([A-Za-z0-9ü]{1,5}[-.]){0,2}[a-zé]{2,5}|192\.0\.2\.[1-9]|\[2001:db8::[1-9]\]"
URLS = matching(
    rf"(https?|ftp|redis|postgres)://(me(:pw)?@)?({HOSTS})(:[1-9][0-9]{{0,4}})?([/?#][ -~é]{{0,6}})?"
)
EMAILS = matching(r"[A-Za-zø0-9+_]{1,5}(\.[a-z]{1,3})?@([a-z0-9ü]{1,4}[-.])?[A-Za-z]{1,5}\.[a-z]{2,3}")
PREFIXED = st.tuples(st.ip_addresses(), st.integers(0, 32))

# Each type, with values of which pydantic takes some.
CASES = [
    (where(str, pattern=r"^\w+$"), WORDS),
    (where(str, pattern=r"^[[:alpha:]\d]+\b.?$"), WORDS),
    (where(str, pattern=re.compile(r"^ z \d? $", re.X | re.I)), st.sampled_from(["Z", "z\u0663", " z "])),
    (where(str, SAME, pattern=r"^\w+$", max_length=3), WORDS),
    (where(where(str, pattern="a"), BeforeValidator(str), pattern=r"^\S+$"), WORDS),
    (pydantic.constr(strip_whitespace=True, min_length=1, max_length=5000), WORDS),
    (pydantic.constr(strip_whitespace=True, min_length=2, max_length=3), WORDS),
    (Configured, st.fixed_dictionaries({"word": WORDS, "data": st.binary(max_size=3)})),
    (where(list[int] | tuple[bool, ...], SAME, max_length=1), st.lists(SMALL, max_size=2)),
    (where(dict[str, int], SAME, min_length=1), st.dictionaries(WORDS, SMALL, max_size=2)),
    (Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
    (where(Decimal, ge=Decimal("-1.5"), lt=Decimal("10.25")), NUMERALS),
    (where(Decimal, max_digits=3), NUMERALS),
    (where(Decimal, multiple_of=Decimal("0.05")), SMALL.map(lambda count: count * Decimal("0.05"))),
    (where(Decimal, SAME, max_digits=4, decimal_places=2, gt=Decimal("0.5")), NUMERALS),
    (Fraction, st.fractions()),
    (complex, st.builds(complex, SMALL, st.floats(-1e9, 1e9).map(lambda part: round(part, 6)))),
    (Access, st.sampled_from([0, 1, 4, 5])),
    (datetime, st.datetimes(timezones=st.none() | st.just(timezone(timedelta(hours=-3.5))))),
    (where(pydantic.NaiveDatetime, gt=NOON), NEAR_NOON),
    (where(pydantic.NaiveDatetime, le=NOON), NEAR_NOON),
    (where(date, SAME, ge=date(2020, 1, 1)), st.dates()),
    (time, st.times()),
    (timedelta, SPANS),
    (where(timedelta, gt=timedelta(0), le=timedelta(hours=1.5)), SPANS),
    (where(timedelta, SAME, ge=timedelta(days=-1), lt=timedelta(days=400)), SPANS),
    (pydantic.HttpUrl, URLS),
    (pydantic.AnyUrl, URLS | st.sampled_from(["mailto:a@b.no", "urn:isbn:1", "file:///a", "sqlite:///a.db"])),
    (pydantic.FileUrl, matching(r"file://(host)?/[a-z/ ]{0,5}")),
    (pydantic.PostgresDsn, URLS | st.just("postgres://a:1,b:2/db")),
    (pydantic.MongoDsn, st.just("mongodb+srv://a.b/c")),
    (pydantic.EmailStr, EMAILS),
    (pydantic.NameEmail, st.tuples(st.sampled_from(["Zoë Li", '"Li, Bo"']), EMAILS).map("%s <%s>".__mod__)),
    (ipaddress.IPv4Network, PREFIXED.map(lambda pair: ipaddress.ip_network(pair, strict=False))),
    (pydantic.IPvAnyInterface, PREFIXED.map(ipaddress.ip_interface)),
    (pydantic.Base64Bytes, matching("([A-Za-z0-9+/]{4}){0,2}([a-z]{2}==)?")),
    (pydantic.ByteSize, st.sampled_from(["1.5 GiB", "3kb", 7])),
    (zoneinfo.ZoneInfo, st.sampled_from(["Europe/Oslo", "UTC", "Etc/GMT+1"])),
    keys(Floor, st.sampled_from(Floor)),
    keys(int, st.integers(-(2**64), 2**64)),
    keys(where(int, gt=-12, le=105), SMALL),
    keys(where(float, ge=0.25, lt=7), NUMERALS),
    keys(where(Decimal, decimal_places=1), NUMERALS),
    keys(bool, st.booleans()),
    keys(UUID, st.uuids()),
    keys(int | Literal["all"], SMALL | st.just("all")),
    keys(where(str, pattern=r"^\w+$"), WORDS),
    (collections.Counter[int], st.dictionaries(SMALL, SMALL, max_size=2)),
]
IDS = [re.sub(r"typing\.|pydantic\.| at 0x\w+", "", str(tp))[:60] for tp, _ in CASES]


@pytest.mark.parametrize(("tp", "values"), CASES, ids=IDS)
def test_a_type_and_its_grammar_agree(tp, values):
    adapter, grammar = TypeAdapter(tp), gbnf.Grammar.from_type(tp, whitespace="compact")
    for seed in range(8):
        adapter.validate_json(grammar.example(seed=seed))
    dumps = []

    @settings(max_examples=25, derandomize=True, database=None, deadline=None)
    @given(values)
    def dump(value):
        try:
            text = adapter.dump_json(adapter.validate_python(value)).decode()
            adapter.validate_json(text)
        except pydantic.ValidationError:
            return
        dumps.append(text)

    dump()
    assert dumps
    assert [text for text in dumps if not grammar.accepts(text)] == []


def nested(rng, depth):
    if depth == 0:
        return rng.choice([tp for tp, _ in CASES[:26]])
    inner = nested(rng, depth - 1)
    return rng.choice(
        [
            lambda: list[inner],
            lambda: Annotated[inner, SAME] | None,
            lambda: dict[Floor, inner],
            lambda: tuple[inner, int],
            lambda: pydantic.create_model("Model", it=(inner, ...), more=(nested(rng, 0), ...)),
            lambda: dataclasses.make_dataclass("Record", [("it", inner)]),
        ]
    )()


@pytest.mark.parametrize("seed", range(12))
def test_nested_types_come_back_as_pydantic_dumps_them(seed):
    tp = nested(random.Random(seed), 2)
    adapter, grammar = TypeAdapter(tp), gbnf.Grammar.from_type(tp, whitespace="compact")
    for draw in range(3):
        value = type_schema(tp).convert(grammar.example(seed=draw))
        text = adapter.dump_json(value).decode()
        assert grammar.accepts(text), (tp, text)
        assert type_schema(tp).convert(text) == value
