import json
import re

import numpy as np
import pytest

from tests.support.scripted import scripted_model, writes

ROWS = {"type": "array", "items": {"type": "object"}}


def looping(vocab, start, unit, way_out=""):
    """A model that repeats `unit` for ever. Its second choice after the first is `way_out`."""
    loop, other = writes(vocab, start + unit * 160), writes(vocab, start + unit + way_out)
    return scripted_model(vocab, lambda *read: np.maximum(loop(*read), other(*read) - 9), n_ctx=1024)


def test_free_text_goes_on_differently_where_it_began_to_repeat(vocab):
    result = looping(vocab, "Well.", " I agree.", " Goodbye.").generate("Hi")
    assert (result.text, result.looped, result.stop_reason) == (
        "Well. I agree. Goodbye.",
        True,
        "end_of_turn",
    )


def test_a_list_of_copies_ends_after_the_first(vocab):
    result = looping(vocab, ' [{"a": "x"}, ', '{"a": "y"}, {"a": "z"}, ').generate("Hi", output=ROWS)
    assert (result.value, result.looped) == ([{"a": "x"}, {"a": "y"}, {"a": "z"}], True)


def test_a_loop_is_found_however_long_its_round(vocab):
    row = json.dumps({"a": " ".join(map(str, range(10_000, 10_100)))})
    assert len(vocab.tokenize(row)) > 300
    model = scripted_model(vocab, writes(vocab, " [" + f"{row}, " * 7), n_ctx=8192)
    result = model.generate("Hi", output=ROWS)
    assert (result.value, result.looped) == ([json.loads(row)], True)


def test_a_stream_leaves_a_loop_and_takes_nothing_back(vocab):
    chunks = list(looping(vocab, ' [{"a": "x"}, ', '{"a": "y"}, ').stream("Hi", output=ROWS))
    result = chunks[-1].result
    assert "".join(chunk.text for chunk in chunks) == result.text
    assert (result.looped, result.usage.completion_tokens < 200) == (True, True)


def test_a_model_that_always_finds_a_loop_is_ended(vocab):
    words = [vocab.tokenize(f" {word}")[0] for word in ("one", "two", "three", "four", "five", "six", "ten")]

    def script(prompt, reply):
        logits = np.zeros(len(vocab))
        logits[words] = 9
        logits[reply[-1:]] = 20
        return logits

    result = scripted_model(vocab, script).generate("Hi")
    assert (result.looped, result.stop_reason, len(result.tokens) < 200) == (True, "out_of_tokens", True)


@pytest.mark.parametrize(
    ("prompt", "output"),
    [
        ("Readings: " + "7 " * 90, list[int]),
        ("Write 90 sevens.", list[int]),
        ("Go", {"type": "array", "items": {"type": "integer"}, "maxItems": 90}),
    ],
)
def test_data_that_truly_repeats_passes(vocab, prompt, output):
    result = scripted_model(vocab, writes(vocab, f" {json.dumps([7] * 90)}}}")).generate(
        prompt, output=output
    )
    assert (result.value, result.looped) == ([7] * 90, False)


def test_a_repetition_that_the_grammar_demands_passes(vocab):
    result = looping(vocab, "", "ab ").generate("Go", output=re.compile("(ab ){150}"), fast_forward=False)
    assert (result.text, result.looped) == ("ab " * 150, False)
