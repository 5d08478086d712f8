"""uniqueItems over a few values, which the grammar itself holds."""

import itertools
import json

import pytest

from gbnf import Grammar
from gbnf.schema.compiler import compile_schema
from gbnf.syntax.analysis import walk
from tests.support import stock

VALUES = [1, 12, "a", [1]]


@pytest.mark.parametrize(("low", "high"), [(0, 9), (1, 2), (2, 3), (4, 4), (3, 9)])
def test_both_engines_take_every_order_and_no_repeat(low, high):
    schema = {
        "type": "array",
        "items": {"enum": VALUES},
        "uniqueItems": True,
        "minItems": low,
        "maxItems": high,
    }
    grammar = Grammar.from_json_schema(schema)
    text = grammar.to_gbnf()
    for count in range(5):
        for indexes in itertools.product(range(4), repeat=count):
            value = json.dumps([VALUES[index] for index in indexes])
            is_valid = low <= count <= high and len(set(indexes)) == count
            assert grammar.accepts(value) == is_valid
            assert count > 3 or stock.accepts(text, value) == is_valid


def test_sets_are_written_out_only_for_gbnf():
    items = {"enum": [f"t{number}" for number in range(27)]}
    compiled = compile_schema({"type": "array", "items": items, "uniqueItems": True, "maxItems": 4})
    assert not compiled.unenforced and len(walk(*compiled.tree.rules.values())) < 2000


def test_a_set_of_sets_tells_orders_apart():
    inner = {"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True}
    grammar = Grammar.from_json_schema({"type": "array", "items": inner, "uniqueItems": True})
    assert grammar.accepts("[[1, 2], [2, 1], []]") and not grammar.accepts("[[2, 1], [2, 1]]")
