import json
import pickle
import random
from itertools import permutations

import jsonschema
import pytest

from gbnf.constraint import schema_constraint
from gbnf.grammar import grammar_of
from gbnf.matching.compiler import compile_tree
from gbnf.matching.endings import shortest_ending
from gbnf.matching.text import after_text, forced_bytes
from tests.support import stock

INT, STR = {"type": "integer"}, {"type": "string"}
TRIP = {
    "type": "object",
    "properties": {"end": INT, "start": INT, "stop": {"$ref": "#"}},
    "required": ["start"],
    "dependentRequired": {"stop": ["end"]},
}


def any_order(schema, **options):
    return schema_constraint(schema, key_order="any", **options)


def state_after(schema, text):
    return after_text(compile_tree(any_order(schema).tree).start, text)


def form(pairs):
    properties = {"thought": STR} | {f"has{n}": {"type": "boolean"} for n in range(pairs)}
    properties |= {f"why{n}": STR for n in range(pairs)}
    conditions = [
        {
            "if": {"properties": {f"has{n}": {"const": True}}, "required": [f"has{n}"]},
            "then": {"required": [f"why{n}"]},
        }
        for n in range(pairs)
    ]
    return {"type": "object", "properties": properties, "required": ["thought"], "allOf": conditions}


def test_each_order_of_a_valid_set_is_accepted():
    constraint = pickle.loads(pickle.dumps(any_order(TRIP, extra_keys=True)))
    members = {"end": 1, "start": 2, "stop": {"start": 3}, "st": None}
    for size in range(5):
        for value in map(dict, permutations(members.items(), size)):
            assert constraint.accepts(json.dumps(value)) == jsonschema.Draft202012Validator(TRIP).is_valid(
                value
            )
    assert not constraint.accepts('{"start": 1, "end": 1, "start": 1}')


def test_what_must_follow_is_forced_and_planned():
    assert forced_bytes(state_after(TRIP, '{"stop": {"start": 1}, "start": 1,')) == b' "end": '
    assert b"".join(shortest_ending(state_after(TRIP, '{"sto'))) == b'p": {"start": 0}, "end": 0, "start": 0}'


@pytest.mark.filterwarnings("ignore:the GBNF text")
def test_the_gbnf_keeps_the_declared_order_and_says_so():
    constraint = any_order(TRIP)
    assert "declared order" in constraint.export_notes[0]
    assert grammar_of(constraint).to_gbnf() == grammar_of(schema_constraint(TRIP)).to_gbnf()


def test_repeats_are_refused_unless_the_grammar_is_portable():
    schema = {"properties": {"tags": {"items": STR, "uniqueItems": True}}, "minProperties": 3}
    constraint = any_order(schema, portable=False, extra_keys=True)
    assert not constraint.schema.unenforced and "uniqueItems" in str(constraint.export_notes)
    assert constraint.accepts('{"a": 1, "tags": ["x", "y"], "b": 1}')
    assert not constraint.accepts('{"a": 1, "tags": ["x", "x"], "b": 1}')
    assert not constraint.accepts('{"a": 1, "tags": [], "a": 1}')


@pytest.mark.filterwarnings("ignore:the GBNF text")
@pytest.mark.parametrize("pairs", [12, 60])
def test_a_form_with_many_conditions_is_exact_and_small(pairs):
    schema, rng = form(pairs), random.Random(0)
    constraint, judge = schema_constraint(schema), jsonschema.Draft202012Validator(schema)
    assert not constraint.schema.unenforced
    verdicts = set()
    for _ in range(20):
        flags = {f"has{n}": rng.random() < 3 / pairs for n in range(pairs)}
        value = {"thought": "", **flags, **{f"why{n}": "" for n in range(pairs) if rng.random() < 0.7}}
        verdicts.add(judge.is_valid(value))
        assert constraint.accepts(json.dumps(value)) == judge.is_valid(value)
    assert verdicts == {True, False} and not constraint.accepts('{"has0": false, "thought": ""}')
    text, example = grammar_of(constraint).to_gbnf(), grammar_of(constraint).example(seed=1)
    assert len(text) < 400 * pairs and stock.accepts(text, example) and constraint.accepts(example)
