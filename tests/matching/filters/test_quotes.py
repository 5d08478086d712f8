"""Quotes as keys, in sets and under patterns."""

import json
import random
from typing import Annotated

import numpy as np
import pytest
from pydantic import Field

import gbnf
from gbnf.matching.filters.source import Source
from gbnf.vocabulary import tokenizer_of
from tests.support.chats import family, request_of

QUOTE = {"type": "string", "x-quote": True}
SET = {"type": "array", "items": QUOTE, "uniqueItems": True}


def guide_after(text, source, output, vocabulary=None):
    vocabulary = vocabulary or family("plain")
    guide = request_of("Go", vocabulary, output=output, source=source, show_schema=False).guide("numpy")
    assert all(map(guide.accept, tokenizer_of(vocabulary).tokenize_continuation(text.encode())))
    return guide


def next_pieces(guide):
    return {family("plain").piece(token) for token in np.flatnonzero(guide.mask())}


@pytest.mark.parametrize(
    "output",
    [
        dict[gbnf.Quote, bool],
        Annotated[dict[gbnf.Quote, bool], Field(min_length=3)],
        {
            "type": "object",
            "propertyNames": {"x-quote": True, "pattern": "^[A-Z][a-z]{2}$"},
            "minProperties": 2,
        },
        set[gbnf.Quote],
        {**SET, "minItems": 6},
        {**SET, "minItems": 2, "items": {**QUOTE, "pattern": "b$"}},
        {**SET, "items": {**QUOTE, "enum": ["Ann", "Bob", "Zed"]}},
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_any_walk_writes_different_spans(output, seed):
    source, vocabulary, rng = "Ann met Bob", family("plain"), random.Random(seed)
    guide, tokens = guide_after("", source, output), []
    for _ in range(rng.randrange(40)):
        allowed = np.flatnonzero(guide.mask()).tolist()
        assert allowed == [token for token in range(len(vocabulary)) if guide.allows(token)]
        if guide.is_complete:
            break
        tokens.append(rng.choice(allowed))
        assert guide.accept(tokens[-1])
    ending = guide.ending()
    assert len(ending) <= guide.ending_bound() and all(map(guide.accept, ending)) and guide.is_complete
    text = b"".join(map(vocabulary.piece, tokens + ending))
    quotes = json.loads(text, object_pairs_hook=lambda pairs: [key for key, _ in pairs])
    assert len(set(quotes)) == len(quotes) == len(guide.quote_starts)
    assert all(any(Source(source).spans(quote)) for quote in quotes)


def test_no_comma_once_every_span_is_used():
    assert next_pieces(guide_after('["Ann"', "Ann", SET)) == {b"]"}
    assert next_pieces(guide_after('["Bo", "', "Ann Bo", SET)) == {b"A"}


def test_more_different_quotes_than_spans_is_an_error():
    with pytest.raises(gbnf.GenerationError, match="more different quotes"):
        guide_after("", "Ann", {**SET, "minItems": 2})


@pytest.mark.parametrize("kind", ["array", "object", ["integer", "null"]])
def test_only_a_string_can_be_a_quote(kind):
    with pytest.raises(gbnf.SchemaError, match="only a string") as caught:
        gbnf.Grammar.from_json_schema({"properties": {"a": {"type": kind, "x-quote": True}}})
    assert caught.value.pointer == "/properties/a/x-quote"


def test_a_pattern_may_be_met_far_from_the_start_of_the_quote():
    source, output = "some words " * 500 + "12345", {**QUOTE, "pattern": r"\d{5}$"}
    piece = family("plain").piece
    assert b"".join(map(piece, guide_after("", source, output).ending())) == b'"12345"'
    assert b"".join(map(piece, guide_after('"some', source, output).ending())) == b' words 12345"'


def test_an_early_ending_makes_up_no_quote():
    guide = guide_after("", "a b", {**QUOTE, "type": ["string", "null"]})
    assert b"".join(map(family("plain").piece, guide.ending())) == b"null"


def test_a_token_may_run_from_free_text_into_a_quote(vocab):
    output = {"type": "array", "prefixItems": [{"type": "string"}, QUOTE], "minItems": 2, "items": False}
    for text in ('["a', '["a", "', '["a", "Ann'):
        guide = guide_after(text, "Ann met Bob.", output, vocab)
        judged = [token for token in range(len(vocab)) if token % 50 == 0 or b'"' in vocab.piece(token)]
        assert guide.mask()[judged].tolist() == [guide.allows(token) for token in judged]


def test_a_guide_tells_of_its_quotes():
    guide = guide_after('["Ann", "me', "Ann met Bob", {"type": "array", "items": QUOTE})
    assert (guide.quote_starts, guide.continuation()) == ((2, 9), b"t Bob")
    [other] = tokenizer_of(family("plain")).tokenize_continuation(b"x")
    assert not guide.allows(other)
    plain = guide_after('"me', "", {"type": "string"})
    assert (plain.quote_starts, plain.continuation()) == ((), b"")
