"""One completion on a scripted model: stopping, streaming, log-probabilities, the context and retries."""

import math
import re

import numpy as np
import pytest
from pydantic import BaseModel, field_validator

import gbnf
from gbnf.model import runner_of
from tests.support.scripted import random_logits, scripted_model, writes

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
ADA = '{"name": "Ada Lovelace", "age": 36}'


def saying(vocab, text, **options):
    return scripted_model(vocab, writes(vocab, text), **options)


def test_free_text(vocab):
    result = saying(vocab, "Grüße, 世界 🙂!").generate("Hi")
    assert result.text == result.value == "".join(token.text for token in result.tokens) == "Grüße, 世界 🙂!"
    assert result.stop_reason == "end_of_turn"
    assert result.usage.total_tokens == result.usage.prompt_tokens + len(result.tokens)
    assert result.message == {"role": "assistant", "content": result.text}


def test_max_tokens_cuts_free_text_without_a_spare_decode(vocab):
    model = saying(vocab, "one two three four")
    result = model.generate("Hi", max_tokens=2)
    assert (result.text, result.stop_reason) == ("one two", "out_of_tokens")
    assert model.backend.logit_rows == 2


@pytest.mark.parametrize(
    ("stop", "text"),
    [("two", "one "), ("ne tw", "o"), (["four", "e t"], "on"), (["two!", "e f"], "one two thre"), ("o", "")],
)
def test_stop_strings_also_across_tokens(vocab, stop, text):
    model = saying(vocab, "one two three four")
    result = model.generate("Hi", stop=stop)
    assert (result.text, result.value, result.stop_reason) == (text, text, "stop_string")
    assert "".join(chunk.text for chunk in model.stream("Hi", stop=stop)) == text


def test_the_start_of_a_stop_string_is_streamed_in_the_end(vocab):
    chunks = list(saying(vocab, "one two").stream("Hi", stop="two three"))
    assert "".join(chunk.text for chunk in chunks[:-1]) == "one "
    assert chunks[-1].text == "two"


def test_a_stream_never_splits_a_character_and_ends_with_the_result(vocab):
    model = saying(vocab, '{"name": "𝔄𝔡𝔞 🙂", "age": 36}')
    chunks = list(model.stream("Who?", output=PERSON))
    assert "".join(chunk.text for chunk in chunks) == '{"name": "𝔄𝔡𝔞 🙂", "age": 36}'
    assert {"name": "𝔄"} in [chunk.value for chunk in chunks]
    assert [chunk.result for chunk in chunks[:-1]] == [None] * (len(chunks) - 1)
    assert chunks[-1].result == model.generate("Who?", output=PERSON)


def test_a_stream_checks_its_arguments_before_the_first_chunk(vocab):
    with pytest.raises(ValueError, match="max_tokens"):
        saying(vocab, "").stream("Hi", max_tokens=0)


@pytest.mark.parametrize("options", [{}, {"fast_forward": False}, {"drafts": False}])
def test_log_probabilities_are_the_models_own_for_forced_tokens_too(vocab, options):
    script = random_logits(vocab)
    model = scripted_model(vocab, script, n_batch=7)
    output = re.compile("The answer is (yes|no), and that is all there is to say about it")
    result = model.generate("Well?", output=output, top_logprobs=3, **options)
    ids = [token.id for token in result.tokens]
    for index, token in enumerate(result.tokens):
        logits = script(model.backend.prompts[0], ids[:index]).astype(float)
        logprobs = logits - math.log(np.exp(logits).sum())
        assert token.logprob == pytest.approx(logprobs[token.id])
        assert [each.id for each in token.top_logprobs] == np.argsort(-logits)[:3].tolist()
    assert result.tokens[-1].forced == options.get("fast_forward", True)
    assert ids == [token.id for token in model.generate("Well?", output=output, **options).tokens]


def test_a_trace_shows_what_the_grammar_removed(vocab):
    result, steps, _ = runner_of(saying(vocab, "maybe")).trace(
        "Well?", {"output": re.compile("(yes|no), thanks")}
    )
    assert [step.token for step in steps] == [token.id for token in result.tokens]
    assert (steps[0].top[0].text, steps[0].top[0].allowed, steps[0].forced) == ("maybe", False, False)
    assert steps[0].removed_mass == pytest.approx(1)
    assert steps[-1].forced


def test_a_prompt_too_long_is_an_error_with_both_sizes(vocab):
    model = saying(vocab, "ok", n_ctx=64)
    with pytest.raises(gbnf.GenerationError, match=r"100 tokens and the context holds 64.*truncate=True"):
        model.generate(" a" * 100, raw=True)
    assert not model.backend.decodes


def test_the_reply_ends_where_the_context_does(vocab):
    result = saying(vocab, " b" * 50, n_ctx=64).generate(" a" * 60, raw=True, max_tokens=None)
    assert (result.text, result.stop_reason) == (" b" * 4, "out_of_tokens")


@pytest.mark.parametrize("logprobs", [False, True])
def test_truncate_drops_the_oldest_tokens_and_slides_the_window(vocab, logprobs):
    model = scripted_model(vocab, random_logits(vocab), n_ctx=64)
    prompt = " old" * 100 + " new" * 20
    output = re.compile("[a-z]{200}" + " fixed" * 100)
    result = model.generate(prompt, raw=True, truncate=True, output=output, logprobs=logprobs)
    assert vocab.detokenize(model.backend.prompts[0]) == " old" * 28 + " new" * 20
    assert output.fullmatch(result.text)
    assert result.stop_reason == "end_of_turn"


def doubled_letter():
    with pytest.warns(UserWarning, match="does not enforce"):
        return gbnf.Grammar.from_json_schema({"type": "string", "pattern": r"^(a|b)\1$"}, strict=False)


def test_a_reply_that_fails_validation_is_tried_again(vocab):
    first, second = writes(vocab, '"ab"'), writes(vocab, '"bb"')
    model = scripted_model(vocab, lambda *read: np.maximum(first(*read), second(*read) - 9))
    chunks = list(model.stream("Go", output=doubled_letter(), show_schema=False))
    restart = max(index for index, chunk in enumerate(chunks) if chunk.restarted)
    assert "".join(chunk.text for chunk in chunks[restart:]) == chunks[-1].result.text == '"bb"'


def test_retries_are_bounded(vocab):
    with pytest.warns(UserWarning, match="does not enforce"):
        doubled = gbnf.Grammar.from_json_schema({"type": "string", "pattern": r"^(\w+)\1$"}, strict=False)
    model = scripted_model(vocab, random_logits(vocab))
    with pytest.raises(gbnf.GenerationError, match="3 attempts") as caught:
        model.generate("Go", output=doubled, max_tokens=9)
    assert not re.fullmatch(r'"(\w+)\1"', caught.value.text)


def test_a_failing_validator_leaves_the_model_usable(vocab):
    class Minor(BaseModel):
        name: str
        age: int

        @field_validator("age")
        @classmethod
        def check(cls, age):
            raise ValueError("too old")

    model = saying(vocab, ADA)
    with pytest.raises(gbnf.GenerationError, match="too old"):
        model.generate("Who?", output=Minor)
    assert model.generate("Who?", output=PERSON).text == ADA


def test_a_filter_with_the_default_temperature_warns_at_the_call(vocab):
    with pytest.warns(UserWarning, match="top_p will have no effect") as caught:
        saying(vocab, "ok").generate("Hi", top_p=0.9)
    assert caught[0].filename == __file__


def test_nan_logits_are_an_error(vocab):
    model = scripted_model(vocab, lambda prompt, reply: np.full(len(vocab), np.nan))
    with pytest.raises(gbnf.GenerationError, match="nan"):
        model.generate("Hi")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"stop": [""]}, ValueError, "empty"),
        ({"stop": 3}, TypeError, "stop must be"),
        ({"max_token": 3}, TypeError, "did you mean 'max_tokens'"),
        ({"schema": PERSON}, TypeError, "did you mean 'output'"),
        ({"max_tokens": 2.5}, TypeError, "max_tokens"),
        ({"engine": "torch"}, ValueError, "engine"),
        ({"logprobs": 3}, TypeError, "logprobs"),
        ({"temperature": -1}, ValueError, "temperature"),
    ],
)
def test_bad_options(vocab, options, error, message):
    with pytest.raises(error, match=message):
        saying(vocab, "").generate("Hi", **options)
