import operator
import random
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
import pytest
from pydantic import BaseModel, Field

import gbnf
from gbnf.schema.python import bounds
from gbnf.schema.python.functions import function_schema
from gbnf.schema.python.types import type_schema

NUMERALS = ["12345678901234567.89", "1199.00", "0.10", "7"]


@pytest.mark.parametrize("numeral", NUMERALS)
@pytest.mark.parametrize(
    "tp",
    [
        Decimal,
        Decimal | None,
        str | Decimal | None,
        int | Decimal | Literal["free"],
        pydantic.condecimal(max_digits=20, decimal_places=2, ge=0),
        pydantic.condecimal(max_digits=19, strict=True),
        Annotated[Decimal, pydantic.BeforeValidator(str)],
        Annotated[Decimal, pydantic.WithJsonSchema({"type": "number"})],
    ],
)
def test_a_decimal_comes_back_as_it_was_written(tp, numeral):
    assert gbnf.Grammar.from_type(tp).accepts(numeral)
    assert str(type_schema(tp).convert(numeral)) == numeral


@dataclass
class Exact:
    kind: Literal["exact"]
    amount: Decimal


@dataclass
class Rough:
    kind: Literal["rough"]
    amount: float


class Bill(BaseModel):
    lines: list[Exact | Rough]
    by_year: dict[int, tuple[float, Decimal]]
    extra: Any
    parts: list["Bill"] = []


def test_only_the_numbers_that_stand_for_decimals_are_read_as_such():
    text = """{"lines": [], "by_year": {"1": [1.0, 1.00]}, "extra": 1.50, "parts": [{"lines":
        [{"kind": "exact", "amount": 1.50}, {"kind": "rough", "amount": 1.50}],
        "by_year": {}, "extra": 0}]}"""
    bill = type_schema(Bill).convert(text)
    assert repr([bill.by_year, bill.extra]) == "[{1: (1.0, Decimal('1.00'))}, 1.5]"
    assert repr([line.amount for line in bill.parts[0].lines]) == "[Decimal('1.50'), 1.5]"


def test_the_arguments_of_a_function_are_exact():
    def pay(amount: Annotated[Decimal, Field(gt=0)], rate: float): ...

    typed, text = function_schema(pay), '{"amount": 1199.00, "rate": 0.10}'
    assert (
        repr(typed.convert(text)) == repr(typed.plain(text)) == "{'amount': Decimal('1199.00'), 'rate': 0.1}"
    )


def test_patterns_for_bounds_compare_as_numbers_do():
    rng = random.Random(0)

    def numeral():
        fraction = "".join(rng.choices("0059", k=rng.randint(0, 3)))
        return f"{rng.choice(['', '-'])}{rng.choice([0, 0, 1, 9, 10, 19, 90, 109])}.{fraction}".rstrip(".")

    for _ in range(200):
        name, limit = rng.choice(list(bounds.SIGNS)), Decimal(numeral())
        pattern = re.compile(bounds.signed(bounds.SIGNS[name], limit, bounds.numerals))
        for text in [str(limit), *(numeral() for _ in range(40))]:
            assert bool(pattern.fullmatch(text)) == getattr(operator, name)(Decimal(text), limit), (
                name,
                limit,
                text,
            )


def test_in_a_union_with_str_a_number_is_a_decimal_and_a_string_is_a_string():
    assert repr(type_schema(list[str | Decimal]).convert('[1.50, "1.50"]')) == "[Decimal('1.50'), '1.50']"
