from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import Field

import gbnf
from gbnf.schema.compiler import compile_schema
from gbnf.schema.parts import parts_of
from gbnf.schema.python.types import type_schema
from gbnf.values.keywords import broken_keyword

ADULT = Annotated[int, Field(ge=21)] | None


@pytest.mark.parametrize(
    ("value", "output", "keyword", "words"),
    [
        (9, ADULT, "minimum", "be at least 21"),
        ("9", ADULT, "minimum", "be at least 21"),
        (Decimal("21.5"), ADULT, "type", "be of the type integer or null"),
        (0.125, Annotated[Decimal, Field(decimal_places=2)], "multipleOf", "be a multiple of 0.01"),
        (5, {"maximum": 5, "exclusiveMaximum": True}, "maximum", "be less than 5"),
        (Decimal("1e999999999"), ADULT, "type", "be of the type integer or null"),
        ("1.5", int | Annotated[str, Field(max_length=2)], "maxLength", "have at most 2 characters"),
        ("2027-02-30", date, "format", "be a valid date"),
        ("2020-01-01", Annotated[date, Field(ge=date(2027, 1, 1))], "minimum", "be at least 2027-01-01"),
        ("nobody", {"type": "string", "format": "email"}, "format", "be a valid email"),
        (9021, Annotated[str, Field(pattern=r"^\d{5}$")], "pattern", r"match ^\d{5}$"),
        ("abcd", Annotated[str, Field(max_length=3)], "maxLength", "have at most 3 characters"),
        ("c", Literal["a", "b"], "enum", 'be one of "a", "b"'),
        (-1, {"enum": list(range(2000))}, "enum", "be one of the 2,000 listed values"),
        ("c", gbnf.Quote, "x-quote", "be copied from the text"),
        ("a" * 60 + "!", {"pattern": "^(a+)+$"}, "pattern", "match ^(a+)+$"),
        (3, {"not": {"type": "integer"}}, "not", "fit the schema"),
    ],
)
def test_the_keyword_is_the_one_that_a_user_would_name(value, output, keyword, words):
    schema = output if isinstance(output, dict) else type_schema(output).schema
    parts = [schema] if "not" in schema else list(parts_of(compile_schema(schema)))
    assert broken_keyword(value, parts) == (keyword, f"it must {words}")
