"""Fast-forward and drafts: fewer decodes, and the tokens that the model would have written."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbnf
from gbnf.vocabulary import tokenizer_of
from tests.support.scripted import random_logits, scripted_model, writes
from tests.support.vocabularies import sentencepiece_gguf

RECORD = {
    "customer_name": "Ada Lovelace",
    "account_balance": -12.5,
    "price": "$5",
    "größe": "é🙂",
    "delivery_address": {"postal_code": 12345, "notes": ""},
    "tags": ["a", "b"],
    "is_active": True,
}


def schema_of(value):
    if isinstance(value, dict):
        properties = {key: schema_of(child) for key, child in value.items()}
        return {"type": "object", "properties": properties, "required": list(value)}
    if isinstance(value, list):
        return {"type": "array", "items": schema_of(value[0])}
    return {"type": {str: "string", int: "integer", float: "number", bool: "boolean"}[type(value)]}


def ids(result):
    return [token.id for token in result.tokens]


@pytest.fixture(scope="module")
def sentencepiece(tmp_path_factory):
    return gbnf.Vocabulary.from_gguf(sentencepiece_gguf(tmp_path_factory.mktemp("spm") / "vocab.gguf"))


@pytest.mark.parametrize("engine", ["numpy", "llama.cpp"])
@pytest.mark.parametrize("vocabulary", ["vocab", "sentencepiece"])
def test_forced_text_has_the_usual_tokens(request, vocabulary, engine):
    vocabulary = request.getfixturevalue(vocabulary)
    text = json.dumps(RECORD, ensure_ascii=False)
    model = scripted_model(vocabulary, writes(vocabulary, text))
    fast = model.generate("Go", output=schema_of(RECORD), engine=engine, show_schema=False)
    slow = model.generate("Go", output=schema_of(RECORD), fast_forward=False, drafts=False, show_schema=False)
    assert ids(fast) == ids(slow) == tokenizer_of(vocabulary).tokenize_continuation(text.encode())
    assert slow.usage.forced_tokens == 0
    assert fast.usage.decodes < 0.6 * slow.usage.decodes


WORDS = st.sampled_from(
    ["in", "inter", "internal", "internet", "car", "cars", "carpet", "$ref", "été", "x2", "a_b"]
)
FIELDS = st.one_of(
    st.lists(WORDS, min_size=1, max_size=3, unique=True).map(lambda words: ({"enum": words}, words[0])),
    st.sampled_from(["", "$5", "Hi.", "(x)"]).map(lambda text: ({"type": "string"}, text)),
    st.sampled_from([-1, 20.5]).map(lambda number: ({"type": "number"}, number)),
    st.just(({"type": "array", "items": {"enum": ["on", "one"]}}, ["one", "on"])),
)


@settings(max_examples=25)
@given(st.dictionaries(WORDS, FIELDS, max_size=4), st.integers(0, 4))
def test_any_forced_text_has_the_usual_tokens(vocab, fields, required):
    properties = {key: schema for key, (schema, _) in fields.items()}
    schema = {"type": "object", "properties": properties, "required": list(fields)[:required]}
    value = {key: value for key, (_, value) in fields.items()}
    text = json.dumps(value, ensure_ascii=False)
    assert ids(scripted_model(vocab, writes(vocab, text)).generate("Go", output=schema)) == vocab.tokenize(
        text
    )


def test_a_space_meant_for_a_number_merges_with_the_quote(vocab):
    model = scripted_model(vocab, writes(vocab, '{"code": 5'))
    result = model.generate("Go", output=re.compile('{"code": "[$5]"}'))
    assert result.tokens[3].text == ' "'


def test_a_sampled_token_merges_with_the_text_that_it_forces(vocab):
    model = scripted_model(vocab, writes(vocab, vocab.tokenize("app")))
    result = model.generate("Pick:", raw=True, output=re.compile("application|banana"))
    assert [token.text for token in result.tokens] == ["application"]


def test_a_token_that_could_run_on_is_left_to_the_model(vocab):
    model = scripted_model(vocab, writes(vocab, "I like carpet"))
    result = model.generate("Go", output=re.compile("I like car(pet|rot)?"))
    assert [(token.text, token.forced) for token in result.tokens] == [
        ("I", True),
        (" like", True),
        (" carpet", False),
    ]


@pytest.mark.parametrize("pattern", ["two coffees?", "two (tea|coffee)s?"])
@pytest.mark.parametrize("text", ["two coffee", "two coffees"])
def test_a_word_that_could_go_on_is_cut_as_the_model_cuts_it(vocab, pattern, text):
    assert vocab.tokenize(" coffee")[0] != vocab.tokenize(" coffees")[0]
    result = scripted_model(vocab, writes(vocab, text)).generate("Go", output=re.compile(pattern))
    assert ids(result) == vocab.tokenize(text)


def test_text_that_is_all_forced_needs_no_decode(vocab):
    model = scripted_model(vocab, random_logits(vocab))
    result = model.generate("Go", output={"const": {"a": [1, "two"]}})
    assert (result.value, result.stop_reason) == ({"a": [1, "two"]}, "end_of_turn")
    assert not model.backend.decodes
    assert [chunk.result for chunk in model.stream("Go", output={"const": {"a": [1, "two"]}})] == [result]


def test_logits_are_computed_only_where_a_token_is_sampled(vocab):
    model = scripted_model(vocab, writes(vocab, json.dumps(RECORD, ensure_ascii=False)))
    result = model.generate("Go", output=schema_of(RECORD), drafts=False)
    assert model.backend.logit_rows == len(result.tokens) - result.usage.forced_tokens


def test_forced_text_that_spells_a_control_token_stays_text(vocab):
    model = scripted_model(vocab, random_logits(vocab))
    result = model.generate("Go", output={"const": "<|im_end|>"})
    assert result.value == "<|im_end|>"
    assert tokenizer_of(vocab).table.control.isdisjoint(ids(result))


def test_a_span_copied_from_the_prompt_is_drafted(vocab):
    quote = "the quick brown fox jumps over a lazy dog while seven wizards box with jolly queens"
    quote += " and five dozen liquor jugs are packed in my old red van"  # Drafts grow as the copy goes on.
    model = scripted_model(vocab, writes(vocab, json.dumps({"quote": quote})))
    options = {"output": schema_of({"quote": ""})}
    drafted = model.generate(f"Quote this: {quote}.", **options)
    plain = model.generate(f"Quote this: {quote}.", drafts=False, **options)
    assert drafted == plain
    assert drafted.usage.decodes <= plain.usage.decodes / 2


def test_the_next_optional_key_is_drafted(vocab):
    record = dict.fromkeys(["red", "green", "blue", "black", "white"], True)
    output = {**schema_of(record), "required": []}
    shown, hidden = (
        scripted_model(vocab, writes(vocab, json.dumps(record))).generate(
            "Go", output=output, show_schema=flag
        )
        for flag in (True, False)
    )
    assert shown.value == hidden.value == record
    assert shown.usage.decodes <= hidden.usage.decodes - 3


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([0.0, 1.0]), st.booleans())
@pytest.mark.filterwarnings("ignore:the result was closed early")
def test_drafts_change_no_token(sentencepiece, seed, temperature, logprobs):
    model = scripted_model(sentencepiece, random_logits(sentencepiece, seed, scale=1))
    options = {
        "output": re.compile(r'(("name": "(ab|ba|aa)*", )|("age": [12]{1,3}, )){6}'),
        "temperature": temperature,
        "seed": seed,
        "logprobs": logprobs,
        "max_tokens": 70,
    }
    prompt = '"name": "abba", "age": 12, "name": "aaab", '
    assert model.generate(prompt, **options) == model.generate(prompt, drafts=False, **options)
