import csv
import json

import jsonschema
import pytest

import gbnf
from gbnf.debug.lint import lint
from gbnf.support import files
from tests.support import stock

CASES = {
    "json": (
        ['{"a": [123456789012345678901e-300, -2.5e3, null], "b": {}}', '{\n  "é": "\\ud83d\\ude00"\n}'],
        ["[1]", '{"a": 01}', '{"a": 1,}'],
    ),
    "arithmetic": (
        [
            "(2 + x) * 3.5 = 21",
            "-2^8",
            "1,250 * 4 = 5,000",
            "2x^2 - 15% of price × 2",
            "A = max(π * r², 7%2 % -3)",
        ],
        ["2 +", "(1", "1 = 2 = 3", "1,25"],
    ),
    "list": (["- tea\n- thé\n", "- tea", "- fruit\n  - pear\n\n- leek"], ["- \n", "* tea\n", "- tea\nmilk"]),
    "chess": (
        ["1. e4 e5 2. Nf3 Nc6 3. O-O", "1. d4 exd8=Q# 1-0", "1. e4\n2. Nf3", "12...d5 13.0-0?! *"],
        ["1. e9", "e4", "1. e4 e5 d4"],
    ),
    "csv": (['a,b\n"x, ""y""",\n', "a,b"], ['a"b\n', "\n", "a\n\nb"]),
    "sql": (
        ["SELECT a, COUNT(*) AS n\nFROM t JOIN u ON t.id = u.id WHERE b IN (1, 2) GROUP BY a LIMIT 5;"],
        ["DROP TABLE t;", "SELECT FROM t;", "SELECT * FROM t; SELECT * FROM t;"],
    ),
}


def examples(name):
    grammar = gbnf.Grammar.from_file(name)
    return [grammar.example(seed=seed) for seed in range(40)]


@pytest.mark.parametrize("name", files.shipped_names("grammar"))
def test_each_grammar_is_clean_and_runs_in_stock_llama_cpp(name):
    text = files.read_text(files.shipped_path(name))
    accepted, refused = CASES[name]
    assert lint(text) == []
    assert [each for each in accepted + refused if stock.accepts(text, each)] == accepted


def test_json_examples_are_json():
    assert all(isinstance(json.loads(text), dict) for text in examples("json"))


def test_csv_examples_are_csv():
    assert all(list(csv.reader(text.splitlines(keepends=True), strict=True)) for text in examples("csv"))


@pytest.mark.parametrize("name", files.shipped_names("schema"))
def test_each_schema_compiles_strictly_and_gives_valid_examples(name):
    schema = json.loads(files.read_text(files.shipped_path(name)))
    for text in examples(name):
        jsonschema.validate(json.loads(text), schema)
