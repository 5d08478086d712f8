"""Decoding without repeated items or keys."""

import json
import random

import jsonschema
import numpy as np
import pytest

import gbnf
from gbnf.constraints.constraint import MATCHERS, schema_constraint
from gbnf.matching.filters.distinct import Seen
from gbnf.matching.filters.distinct_guide import DistinctGuide
from gbnf.vocabulary import tokenizer_of
from tests.support.matching import feed, pick

LARGE_ENUM = {"enum": [f"{letter}{digit}" for letter in "abc" for digit in range(9)]}
SCHEMAS = [
    {"type": "array", "items": {"type": "string"}, "minItems": 5},
    {"type": "array", "items": {"type": "string", "pattern": "^[ab]{1,2}$"}, "minItems": 4},
    {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": 14}, "minItems": 12},
    {"type": "array", "items": {"type": "number"}, "minItems": 3},
    {"type": "array", "items": LARGE_ENUM, "minItems": 8},
    {"type": "array", "items": {"type": "array", "items": {"type": "boolean"}, "maxItems": 2}, "minItems": 6},
    {"type": "array", "items": {"properties": {"a": LARGE_ENUM}, "required": ["a"], "type": "object"}},
    {"type": "array", "minItems": 4},
    {"type": "object", "propertyNames": {"pattern": "^[a-c]{1,2}$"}, "additionalProperties": {"const": 1}},
]


def guide_for(schema, vocab, engine="numpy", whitespace="spaced"):
    constraint = schema_constraint({**schema, "uniqueItems": True}, whitespace=whitespace)
    return constraint.guide(tokenizer_of(vocab), engine)


def without_repeated_keys(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.parametrize("whitespace", ["spaced", "flexible"])
def test_any_walk_ends_without_a_repeat(spm, schema, whitespace):
    for walk_seed in range(3):
        rng, guide, tokens = random.Random(walk_seed), guide_for(schema, spm, whitespace=whitespace), []
        for _ in range(rng.randrange(50)):
            mask = guide.mask()
            assert mask.any()
            if (token := pick(mask, spm, rng)) is not None:
                assert guide.accept(token)
                tokens.append(token)
        ending = guide.ending()
        assert len(ending) <= guide.ending_bound()
        assert all(guide.accept(token) for token in ending) and guide.is_complete
        value = json.loads(spm.detokenize(tokens + ending), object_pairs_hook=without_repeated_keys)
        jsonschema.validate(value, {**schema, "uniqueItems": True})


@pytest.mark.parametrize(
    ("items", "prefix", "refused", "allowed"),
    [
        ({"type": "string"}, '["ab", "ab', '"', "c"),
        ({"type": "string"}, '["a", "\\u0061', '"', "b"),
        ({"type": "number"}, "[1, 1.0", "]", "5"),
        ({}, "[1, tru", "x", "e"),
        ({}, '[{"a": 1, "b": 2}, {"b": 2, "a": 1', "}", "0"),
        (LARGE_ENUM, '["a1", "a', "1", "2"),
        ({"type": "string", "pattern": "^[a-z]{2}$"}, '["ab", "a', "b", "c"),
    ],
)
def test_repeats_and_dead_ends_are_refused(spm, engine, items, prefix, refused, allowed):
    guide = feed(guide_for({"type": "array", "items": items}, spm, engine), spm, prefix)
    mask = guide.mask()
    assert (
        not mask[tokenizer_of(spm).token_spelled(refused)] and mask[tokenizer_of(spm).token_spelled(allowed)]
    )
    assert mask.tolist() == [guide.allows(token) for token in range(len(spm))]


def test_the_mask_is_exact_on_a_real_vocabulary(vocab):
    schema = {"type": "array", "items": {"type": "string", "pattern": "^[a-z]{3}$"}}
    guide = feed(guide_for(schema, vocab), vocab, '["the", "and", "')
    plain = guide.inner.mask()
    assert {vocab.piece(token) for token in np.flatnonzero(plain & ~guide.mask())} == {b"the", b"and"}


WORDS = {"type": "string"}
DOCUMENTS = [
    ({"type": "array", "items": WORDS}, ["a.", "a", 'a"', "é\n", ""]),
    ({"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": 120}}, [12, 120, 1, 0]),
    ({"type": "array", "items": {"type": "integer"}}, [0, 120, 1, 12]),
    ({"type": "array", "items": {"type": "number"}}, [0, 1.5, 1]),
    ({"type": "array", "items": {"type": "string", "maxLength": 3}}, ["the", "th", "and"]),
    ({"type": "array", "items": {"type": "array", "items": WORDS}}, [["a", "."], ["a"], ["a", ")"]]),
    ({"type": "object", "additionalProperties": {"type": "array", "uniqueItems": True}}, {"a": [""], "": []}),
]


@pytest.mark.parametrize(("schema", "value"), DOCUMENTS)
def test_a_mask_holds_the_tokens_that_are_accepted(vocab, schema, value):
    guide = guide_for(schema, vocab, whitespace="flexible")
    judged = [
        token
        for token in range(len(vocab))
        if len(piece := vocab.piece(token)) < 4 and (b'"' in piece or piece in b"the and 120, 1.5e]}\n\\")
    ]
    for token in vocab.tokenize(json.dumps(value, ensure_ascii=False)):
        assert guide.mask()[judged].tolist() == [guide.allows(each) for each in judged]
        assert guide.accept(token)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "array", "items": WORDS}, [f"item {number}" for number in range(200)]),
        ({"type": "array", "items": {"type": "integer"}}, list(range(200))),
        ({"type": "object", "additionalProperties": WORDS}, {f"k{number}": "v" for number in range(200)}),
        ({"type": "array", "items": WORDS}, ["a", "long " * 1500]),
    ],
)
def test_a_mask_tries_few_tokens_however_much_was_written(vocab, monkeypatch, schema, value):
    guide, tokens, tried, allows = (
        guide_for(schema, vocab),
        vocab.tokenize(json.dumps(value)),
        [],
        DistinctGuide.allows,
    )
    MATCHERS.caches.clear()
    assert all(map(guide.accept, tokens[:-20]))
    assert MATCHERS.caches.weight() < 10_000 * len(tokens)
    monkeypatch.setattr(
        DistinctGuide, "allows", lambda self, token: tried.append(token) or allows(self, token)
    )
    for token in tokens[-20:]:
        assert guide.mask()[token] and guide.accept(token)
    assert len(tried) < 20 * 25


def test_a_mask_in_a_set_of_integers_does_not_go_through_its_items(vocab, monkeypatch):
    guide = guide_for({"type": "array", "items": {"type": "integer"}}, vocab)
    feed(guide, vocab, json.dumps(list(range(200)))[:-1] + ", ")
    monkeypatch.delattr(Seen, "__iter__")
    mask, spelled = guide.mask(), tokenizer_of(vocab).token_spelled
    assert mask[spelled("1")] and not mask[spelled("0")]


def test_no_comma_once_every_value_is_used(spm):
    schema = {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": 29}}
    guide = feed(guide_for(schema, spm), spm, json.dumps(list(range(30)))[:-1])
    assert {spm.piece(token) for token in np.flatnonzero(guide.mask())} == {b"]"}


def test_a_branch_that_allows_repeats_keeps_them(spm):
    unique = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
    schema = {"anyOf": [unique, {"type": "array", "items": {"type": "string"}, "maxItems": 2}]}
    guide = feed(schema_constraint(schema).guide(tokenizer_of(spm), "numpy"), spm, '["a", "a"')
    assert {spm.piece(token) for token in np.flatnonzero(guide.mask())} == {b"]"}


def test_too_few_different_values_is_an_error(spm):
    schema = {"type": "array", "items": {"type": "string", "pattern": "^[a-c]$"}, "minItems": 4}
    with pytest.raises(gbnf.Error, match="minItems"):
        guide_for(schema, spm)
