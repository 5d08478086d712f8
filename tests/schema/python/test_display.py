from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Literal

import pydantic
import pytest

from gbnf.schema.compiler import compile_schema
from gbnf.schema.outline import sketch
from gbnf.schema.python.display import for_prompt
from gbnf.schema.python.functions import function_schema
from gbnf.schema.python.types import type_schema


def test_a_prompt_gets_formats_and_the_users_own_patterns():
    def pay(amount: Decimal, day: date, who: pydantic.constr(pattern=r"^\w+$"), when: pydantic.PastDate): ...

    assert for_prompt(function_schema(pay).schema)["properties"] == {
        "amount": {"type": "number", "format": "decimal"},
        "day": {"type": "string", "format": "date"},
        "who": {"type": "string", "pattern": r"^\w+$"},
        "when": {"type": "string", "format": "date"},
    }


Level = Enum("Level", ["LOW", "MID", "HIGH"])


@pytest.mark.parametrize(
    ("tp", "shown"),
    [
        (Level, "1 (LOW) | 2 (MID) | 3 (HIGH)"),
        (Literal[Level.LOW, Level.HIGH, "none"], '1 (LOW) | 3 (HIGH) | "none"'),
        (dict[Level, str], '{<key: "1" (LOW) | "2" (MID) | "3" (HIGH)>: string}'),
    ],
)
def test_the_members_of_an_enum_of_numbers_are_named_wherever_they_stand(tp, shown):
    schema = type_schema(tp).schema
    assert sketch(compile_schema(schema)) == shown
    assert "LOW = 1" in str(for_prompt(schema))
