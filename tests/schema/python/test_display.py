from datetime import date
from decimal import Decimal

import pydantic

from gbnf.schema.python.display import for_prompt
from gbnf.schema.python.functions import function_schema


def test_a_prompt_gets_formats_and_the_users_own_patterns():
    def pay(amount: Decimal, day: date, who: pydantic.constr(pattern=r"^\w+$"), when: pydantic.PastDate): ...

    assert for_prompt(function_schema(pay).schema)["properties"] == {
        "amount": {"type": "number", "format": "decimal"},
        "day": {"type": "string", "format": "date"},
        "who": {"type": "string", "pattern": r"^\w+$"},
        "when": {"type": "string", "format": "date"},
    }
