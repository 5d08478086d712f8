import json
from pathlib import Path

import pytest

from gbnf import Grammar
from tests.support import stock

LINES = (Path(__file__).parents[1] / "data" / "field-cases.jsonl").read_text(encoding="utf-8").splitlines()
CASES = [case for case in map(json.loads, LINES) if case["kind"] == "schema"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_field_case(case):
    grammar = Grammar.from_json_schema(case["schema"], whitespace="flexible")
    portable = grammar.to_gbnf()
    for text in case["accept"] + case["reject"]:
        assert grammar.accepts(text) == stock.accepts(portable, text) == (text in case["accept"]), text
