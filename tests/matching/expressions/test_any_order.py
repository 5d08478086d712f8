import json
import pickle
import random
from itertools import permutations

import jsonschema
import pytest

from gbnf.constraints.constraint import MATCHERS, schema_constraint
from gbnf.grammar import grammar_of
from gbnf.matching.expressions.endings import shortest_ending
from gbnf.matching.expressions.text import after_text, forced_bytes
from gbnf.vocabulary import tokenizer_of
from tests.support import stock
from tests.support.chats import family
from tests.support.matching import pick
from tests.support.scripted import random_logits, scripted_model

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
    return after_text(MATCHERS.compile(any_order(schema).tree).start, text)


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


@pytest.mark.parametrize("seed", range(2))
def test_a_mask_holds_just_the_tokens_that_are_accepted(spm, seed):
    short = {"a": {"const": ""}, "ab": {"enum": [[], 1]}, "": {"const": None}}
    schema = {"type": "object", "properties": short, "dependentRequired": {"a": [""]}, "minProperties": 2}
    matcher, rng = any_order(schema, whitespace="compact").matcher(tokenizer_of(spm)), random.Random(seed)
    pieces = enumerate(tokenizer_of(spm).table.pieces)
    tokens = [token for token, piece in pieces if set(piece) <= set(b'{}[]",:abnul1')]
    while not matcher.is_complete:
        mask = matcher.mask()
        assert [token for token in tokens if mask[token]] == [t for t in tokens if matcher.copy().accept(t)]
        assert matcher.accept(pick(mask, spm, rng))


@pytest.mark.filterwarnings("ignore:the result was closed early")
@pytest.mark.parametrize("schema", [TRIP, form(12)], ids=["any", "tangled"])
def test_a_reply_is_never_cut_off(engine, schema):
    grammar = grammar_of(any_order(schema) if schema is TRIP else schema_constraint(schema))
    for seed, budget in enumerate((25, 40, 70)):
        model = scripted_model(family("plain"), random_logits(family("plain"), seed))
        result = model.generate("hi", output=grammar, max_tokens=budget, engine=engine)
        jsonschema.validate(json.loads(result.text), schema)
