"""Confidence, probabilities, and null against the string "null"."""

import json
import math
from enum import Enum
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel

import gbnf
from gbnf.vocabulary import tokenizer_of
from tests.support.scripted import scripted_model


def believing(vocab, replies):
    """A model that gives each whole reply its probability."""
    tokenizer = tokenizer_of(vocab)
    paths = [
        ([*tokenizer.tokenize_continuation(text.encode()), tokenizer.eos], p) for text, p in replies.items()
    ]

    def script(prompt, reply):
        chances = np.full(len(vocab), 1e-16)
        chances[tokenizer.eos] = 1e-9
        for tokens, probability in paths:
            if tokens[: len(reply)] == reply and len(tokens) > len(reply):
                chances[tokens[len(reply)]] += probability
        return np.log(chances)

    return scripted_model(vocab, script)


class Row(BaseModel):
    kind: Literal["row"]
    count: int
    name: str | None
    tags: list[str]


def row(count=12, name="Ann", tags=()):
    return json.dumps({"kind": "row", "count": count, "name": name, "tags": tags})


@pytest.mark.parametrize(
    "options", [{}, {"fast_forward": False}, {"drafts": False, "logprobs": True}], ids=str
)
def test_each_leaf_has_the_probability_of_its_own_tokens(vocab, options):
    replies = {row(): 0.42, row(tags=["x"]): 0.08, row(name=None): 0.1, row(name="Bo"): 0.1, row(123): 0.3}
    result = believing(vocab, replies).generate("hi", output=Row, confidence=True, **options)
    confidences = {pointer: field.confidence for pointer, field in result.fields.items()}
    assert confidences == pytest.approx({"/kind": 1, "/count": 0.7, "/name": 5 / 7, "/tags": 0.84}, abs=1e-3)
    assert not any(field.overruled or field.closed_early for field in result.fields.values())
    assert bool(result.usage.forced_tokens) == options.get("fast_forward", True)


def test_fields_are_there_without_confidence(vocab):
    result = believing(vocab, {row(name=None): 1}).generate("hi", output=Row)
    assert result.fields["/name"] == gbnf.ResultField(None)


def test_a_value_that_the_model_fought_says_so(vocab):
    result = believing(vocab, {' "many"}': 0.9, " 3}": 0.1}).generate("hi", output=int, confidence=True)
    assert result.fields[""] == gbnf.ResultField(
        3, None, pytest.approx(0.1, abs=1e-3), overruled=True, wanted="many"
    )


def test_a_value_that_was_closed_early_says_so(vocab):
    model = believing(vocab, {' ["a", "one two three four five six seven"]}': 1})
    with pytest.warns(UserWarning, match="closed early"):
        whole, cut = model.generate("hi", output=list[str], confidence=True, max_tokens=8).fields.values()
    assert (whole.closed_early, cut.closed_early, cut.confidence) == (False, True, 0)
    assert whole.confidence > 0.99


@pytest.mark.parametrize(
    ("prompt", "null", "word", "value"),
    [
        ("hi", 0.45, 0.2, None),
        ("hi", 0.05, 0.9, None),
        ("hi", 0, 0.9, "null"),
        ("Write null if there is none", 0.45, 0.2, None),
        ("My password is null", 0.2, 0.7, "null"),
    ],
)
def test_the_string_null_stands_only_where_it_is_meant(vocab, prompt, null, word, value):
    others = {row(name=name): (1 - null - word) / 3 for name in ("Ann", "Bo", "Cy")}
    model = believing(vocab, {row(name=None): null, row(name="null"): word, **others})
    chunks = list(model.stream(prompt, output=Row))
    assert "".join(chunk.text for chunk in chunks) == chunks[-1].result.text == row(name=value)


class Ticket(Enum):
    refund = "refund"
    request = "refund request"
    status = "refund status"
    other = "other"


BELIEFS = {
    ' "refund"}': 0.1,
    ' "refund request"}': 0.3,
    ' "refund status"}': 0.2,
    ' "other"}': 0.25,
    ' "Other"}': 0.15,
}


def test_probabilities_are_of_whole_labels_and_the_likeliest_is_the_value(vocab):
    model = believing(vocab, BELIEFS)
    assert model.generate("hi", output=Ticket).value is Ticket.request
    result = model.generate("hi", output=Ticket, probabilities=True, confidence=True)
    assert (result.value, result.text) == (Ticket.other, '"other"')
    assert list(result.probabilities) == [Ticket.other, Ticket.request, Ticket.status, Ticket.refund]
    assert list(result.probabilities.values()) == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=1e-3)
    assert result.fields[""].confidence == result.probabilities[Ticket.other]
    assert result.to_dict()["probabilities"][0]["value"] == "other"
    sampled = {
        model.generate("hi", output=Ticket, probabilities=True, temperature=1, seed=n).value for n in range(9)
    }
    assert len(sampled) > 1


@pytest.mark.parametrize(
    ("output", "replies", "expected"),
    [
        (bool, {" true}": 0.3, ' "yes"}': 0.3, " false}": 0.4}, {True: 0.6, False: 0.4}),
        (Literal[1, 10], {" 1}": 0.3, " 10}": 0.7}, {10: 0.7, 1: 0.3}),
        ({"enum": ["a", None]}, {" null}": 0.8, ' "a"}': 0.2}, {None: 0.8, "a": 0.2}),
        (Literal["only"], {}, {"only": 1}),
    ],
)
def test_probabilities_of_other_choices(vocab, output, replies, expected):
    result = believing(vocab, replies).generate("hi", output=output, probabilities=True)
    assert result.probabilities == pytest.approx(expected, abs=1e-3)
    assert result.value == next(iter(expected))


@pytest.mark.parametrize("options", [{}, {"output": Row}, {"output": int}, {"output": bool, "prefill": "t"}])
def test_probabilities_need_a_choice(vocab, options):
    with pytest.raises(ValueError, match="needs a choice"):
        believing(vocab, {}).generate("hi", probabilities=True, **options)


def test_probabilities_of_a_real_model_in_a_batch(model):
    prompts, output = (
        ["What colour is grass?", "What colour is a clear sky?"],
        Literal["Red", "Blue", "Green"],
    )
    results = model.batch(prompts, output=output, probabilities=True)
    assert [result.value for result in results] == ["Green", "Blue"]
    alone = model.generate(prompts[0], output=output, probabilities=True).probabilities
    assert results[0].probabilities == pytest.approx(alone, abs=0.05)
    assert math.fsum(alone.values()) == pytest.approx(1)
