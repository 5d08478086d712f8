"""Checks that steer, and reasoning on a model without thoughts."""

import json
import re
import threading
from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import AfterValidator, BaseModel, Field

import gbnf
from tests.support.chats import saying
from tests.support.scripted import preferring, scripted_model, writes


def refusing(*values):
    def check(value):
        check.seen.append(value)
        check.threads.add(threading.current_thread())
        if value in values:
            raise ValueError(f"{value} is taken")
        return value

    check.seen, check.threads = [], set()
    return check


def test_a_retry_keeps_what_came_before_the_field_and_bans_its_value(vocab):
    check = refusing("Rome", "Oslo")

    class Trip(BaseModel):
        note: str
        city: Annotated[str, AfterValidator(check)] | None

    replies = [json.dumps({"note": "a long note", "city": city}) for city in ("Rome", "Oslo", "Bern")]
    model = preferring(vocab, *replies)
    chunks = list(model.stream("Go", output=Trip, retries=3))
    assert (chunks[-1].result.value.city, check.seen) == ("Bern", ["Rome", "Oslo", "Bern"])
    assert "Oslo is taken" in vocab.detokenize(model.backend.prompts[-1])
    text = ""
    for chunk in chunks:
        if chunk.restarted:
            assert 0 < chunk.taken_back <= len(' "Rome"}')
            assert chunk.text.startswith(text[: -chunk.taken_back])
        text = chunk.text if chunk.restarted else text + chunk.text
    assert text == replies[2]
    first_rows = [
        spans[0].position + spans[0].outputs[0] for spans in model.backend.decodes if spans[0].outputs
    ]
    kept = len(model.backend.prompts[-1]) + len(vocab.tokenize('{"note": "a long note"'))
    assert sum(len(model.backend.prompts[-1]) <= row < kept for row in first_rows) == 0


@pytest.mark.parametrize(
    ("output", "replies", "values"),
    [
        (re.compile("[a-z ]+"), ["a red car", "a blue car"], ["a red car", "a blue car"]),
        (re.compile("a+"), ["a", "aaa"], ["a", "aaa"]),
        (None, ["Yes.", "No."], ["Yes.", "No."]),
        (int, [" 7}", " 72}"], [7, 72]),
        (Literal["yes", "no"], [' "yes"}', ' "Yes"}', ' "no"}'], ["yes", "no"]),
        (list[int], [" [1, 2]}", " [1, 2, 3]}"], [[1, 2], [1, 2, 3]]),
        ({"type": "object"}, ['{"a": 1, "b": 2}', '{"a": 1, "b": 3}'], [{"a": 1, "b": 2}, {"a": 1, "b": 3}]),
    ],
)
def test_a_check_steers_any_output_and_sees_each_candidate_once(vocab, output, replies, values):
    check = refusing(values[0])
    assert (
        preferring(vocab, *replies).generate("Go", output=output, check=check, retries=2).value == values[1]
    )
    assert (check.seen, check.threads) == (values, {threading.current_thread()})


def test_a_check_without_retries_raises_at_once(vocab):
    with pytest.raises(gbnf.GenerationError, match="failed the check: 7 is taken") as caught:
        preferring(vocab, " 7}").generate("Go", output=int, check=refusing(7))
    assert isinstance(caught.value.__cause__, ValueError)


def test_when_every_value_is_refused_none_is_checked_twice(vocab):
    check = refusing(True, False)
    with pytest.raises(gbnf.GenerationError, match="5 attempts"):
        preferring(vocab, " true}", " false}").generate("Go", output=bool, check=check, retries=4)
    assert check.seen == [True, False]


def test_another_exception_of_a_check_is_the_callers(vocab):
    with pytest.raises(ZeroDivisionError):
        preferring(vocab, " 0}").generate("Go", output=int, check=lambda number: 1 / number, retries=2)
    with pytest.raises(TypeError, match="check must be"):
        preferring(vocab, " 0}").generate("Go", output=int, check="even")


def test_a_check_sees_each_call_once():
    def book(city: str):
        """Book a room."""

    def calls(*cities):
        return "\n".join(
            f'<tool_call>\n{{"name": "book", "arguments": {{"city": "{c}"}}}}\n</tool_call>' for c in cities
        )

    check = refusing("Rome")
    model = saying("hermes", lambda prompt: calls("Oslo", "Bern" if "is taken" in prompt else "Rome"))
    result = model.generate("Go", tools=[book], check=lambda call: check(call.arguments["city"]), retries=1)
    assert [call.arguments["city"] for call in result.tool_calls] == ["Oslo", "Bern"]
    assert check.seen == ["Oslo", "Rome", "Bern"]


WORKING = "Three bags of 14 make 42."


def reckoning(vocab, frame, guesses, working=WORKING):
    """A model that works the answer out when it is free, and otherwise is torn between its guesses."""

    def script(prompt, reply):
        asked = vocab.detokenize(prompt)
        texts = (
            [working] if "JSON" not in asked else [frame % n for n in ([42] if working in asked else guesses)]
        )
        return np.max([writes(vocab, text)(prompt, reply) for text in texts], axis=0)

    return scripted_model(vocab, script)


class Sum(BaseModel):
    unit: str
    total: int


@pytest.mark.parametrize(("output", "frame"), [(int, " %d}"), (Sum, '{"unit": "eggs", "total": %d}')])
@pytest.mark.parametrize(
    ("guesses", "budget", "total"),
    [
        ([17, 28], None, 42),
        ([17], None, 17),
        ([14, 28], None, 14),
        ([14, 28, 35, 56, 70], None, 42),
        ([17, 28], 0, 17),
        ([17], 99, 42),
    ],
)
def test_a_model_reasons_when_asked_to_or_where_it_would_guess(vocab, output, frame, guesses, budget, total):
    model = reckoning(vocab, frame, guesses)
    chunks = list(model.stream("Three bags of 14?", output=output, reasoning_budget=budget))
    result = chunks[-1].result
    assert getattr(result.value, "total", result.value) == total
    assert "".join(chunk.text for chunk in chunks) == result.text
    assert "".join(chunk.reasoning for chunk in chunks) == (result.reasoning or "") == WORKING * (total == 42)
    assert result.usage.reasoning_tokens == len(vocab.tokenize(WORKING)) * (total == 42)
    assert result.usage.completion_tokens == result.usage.reasoning_tokens + len(result.tokens)
    assert not any(chunk.restarted for chunk in chunks)


def test_reasoning_without_a_number_does_not_change_the_first_answer(vocab):
    model = reckoning(vocab, " %d}", [17, 28], working="Sorry, I cannot look that up.")
    result, at_once = (model.generate("Which ID?", output=int, reasoning_budget=n) for n in (None, 0))
    assert result.reasoning.startswith("Sorry")
    assert (result.value, result.usage.prompt_tokens) == (17, at_once.usage.prompt_tokens)


def test_the_answer_follows_on_the_cache_of_the_reasoning(vocab):
    model = reckoning(vocab, " %d}", [17])
    model.generate("Three bags of 14? " * 20, output=int, reasoning_budget=99)
    assert model.backend.decoded_tokens < len(model.backend.prompts[-1]) + 15


def test_reasoning_leaves_room_for_the_answer(vocab):
    result = reckoning(vocab, " %d}", [17]).generate("Three?", output=int, reasoning_budget=99, max_tokens=12)
    assert WORKING.startswith(result.reasoning)
    assert result.usage.completion_tokens <= 12


def test_a_rating_is_never_reasoned_about_unasked(vocab):
    rating = Annotated[int, Field(ge=1, le=50)]
    assert reckoning(vocab, " %d}", [17, 28]).generate("How good?", output=rating).reasoning is None


def test_a_ban_holds_where_the_model_prefers_masked_tokens(vocab):
    check = refusing(True)

    def script(prompt, reply):
        logits = writes(vocab, " true}")(prompt, reply)
        logits[1000:1100] = 200
        return logits

    assert scripted_model(vocab, script).generate("Go", output=bool, check=check, retries=1).value is False
