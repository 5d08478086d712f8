"""A constrained result is never cut off."""

import json
import re
import warnings

import jsonschema
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import gbnf
from tests.support.grammars import grammar_texts
from tests.support.schemas import schemas
from tests.support.scripted import random_logits, scripted_model, writes
from tests.support.vocabularies import sentencepiece_gguf

NOTE = {
    "type": "object",
    "properties": {
        "text": {"type": "string"},
        "tags": {"type": "array", "items": {"type": "integer"}, "minItems": 1},
        "done": {"type": "boolean"},
    },
    "required": ["text", "tags", "done"],
}
WHOLE = '{"text": "buy some milk", "tags": [1, 2], "done": false}'


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return gbnf.Vocabulary.from_gguf(sentencepiece_gguf(tmp_path_factory.mktemp("spm") / "vocab.gguf"))


def generate_within(model, output, spare, **options):
    """Generate with `spare` tokens more than the least that the model asks for."""
    options = {"output": output, "show_schema": False, **options}
    try:
        budget = 1
        model.stream("Go", max_tokens=budget, **options)
    except gbnf.GenerationError as error:
        budget = int(re.search(r"needs (\d+) tokens", str(error))[1])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = model.generate("Go", max_tokens=budget + spare, **options)
    assert len(result.tokens) <= budget + spare
    assert any("closed early" in str(each.message) for each in caught) == (
        result.stop_reason == "out_of_tokens"
    )
    return result


OPTIONS = st.fixed_dictionaries(
    {
        "fast_forward": st.booleans(),
        "temperature": st.sampled_from([0.0, 1.5]),
        "seed": st.integers(0, 99),
        "engine": st.sampled_from(["numpy", "numpy", "llama.cpp"]),
    }
)


@settings(max_examples=150)
@given(schemas(), st.integers(0, 40), OPTIONS)
def test_any_schema_budget_and_logits_give_a_valid_result(small, schema, spare, options):
    try:
        grammar = gbnf.Grammar.from_json_schema(schema)
    except gbnf.SchemaError:
        reject()
    result = generate_within(
        scripted_model(small, random_logits(small, options["seed"])), grammar, spare, **options
    )
    jsonschema.validate(json.loads(result.text), schema)


@settings(max_examples=100)
@given(grammar_texts(), st.integers(0, 20), OPTIONS)
def test_any_grammar_budget_and_logits_give_a_match(small, text, spare, options):
    try:
        grammar = gbnf.Grammar.from_string(text)
        grammar.matcher(small)
    except gbnf.GrammarError:
        reject()
    result = generate_within(
        scripted_model(small, random_logits(small, options["seed"])), grammar, spare, **options
    )
    assert grammar.accepts(result.text)


@pytest.mark.parametrize("endless", ['{"text": "' + "again and " * 99, '{"text": "", "tags": [' + "1, " * 99])
def test_a_model_that_repeats_itself_still_ends(vocab, endless):
    with pytest.warns(UserWarning, match="closed early") as caught:
        result = scripted_model(vocab, writes(vocab, endless)).generate("Go", output=NOTE, max_tokens=40)
    assert caught[0].filename == __file__
    assert result.stop_reason == "out_of_tokens"
    assert result.text[:45] == endless[:45]
    assert result.value["tags"] in ([0], [1] * len(result.value["tags"]))
    assert 36 <= len(result.tokens) <= 40


def test_the_end_of_the_context_is_a_budget_too(vocab):
    model = scripted_model(vocab, writes(vocab, '{"text": "' + "again and " * 99), n_ctx=100)
    with pytest.warns(UserWarning, match="closed early"):
        result = model.generate("Go", output=NOTE)
    assert 95 <= result.usage.total_tokens <= 100


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fast_forward", [True, False])
def test_a_reply_that_just_fits_is_left_alone(vocab, fast_forward):
    model = scripted_model(vocab, writes(vocab, WHOLE))
    result = model.generate(
        "Go", output=NOTE, max_tokens=len(vocab.tokenize(WHOLE)), fast_forward=fast_forward
    )
    assert (result.text, result.stop_reason) == (WHOLE, "end_of_turn")


def test_the_model_still_chooses_among_what_fits(vocab):
    def script(prompt, reply):
        return writes_long(prompt, reply) + writes_short(prompt, reply) / 2

    writes_long, writes_short = writes(vocab, "a b c d e f g"), writes(vocab, "no")
    with pytest.warns(UserWarning, match="closed early"):
        result = scripted_model(vocab, script).generate(
            "Go", output=re.compile("a b c d e f g|x|no|y"), max_tokens=3
        )
    assert result.text == "no"


def test_a_budget_too_small_is_an_error_before_decoding(vocab):
    model = scripted_model(vocab, writes(vocab, WHOLE), n_ctx=64)
    with pytest.raises(gbnf.GenerationError, match=r"needs \d+ tokens, but max_tokens is 5"):
        model.generate("Go", output=NOTE, max_tokens=5, raw=True)
    with pytest.raises(gbnf.GenerationError, match=r"needs \d+ tokens, but the prompt of 60 leaves 4"):
        model.generate(" a" * 60, output=NOTE, raw=True)
    assert not model.backend.decodes
