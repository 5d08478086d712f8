"""Drafting adapts to the model and the machine, and a result never depends on it."""

import json
from itertools import pairwise
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel

from benchmarks.extraction import tasks
from gbnf.decoding.drafts.estimates import Estimates, Guess
from tests.support.scripted import scripted_model, writes


class Ticket(BaseModel):
    kind: Literal["bug", "question", "praise"]
    urgent: bool
    team: Literal["north", "south"]


REPLY = '{"kind": "question", "urgent": false, "team": "south"}'


@pytest.fixture
def model(vocab, monkeypatch):
    """Its decodes are taken to cost what they are assumed to."""
    monkeypatch.setattr(Estimates, "note_decode", lambda *_: None)
    return scripted_model(vocab, writes(vocab, REPLY))


def test_values_that_a_model_tends_to_choose_are_drafted(model):
    results = [model.generate(f"Ticket {number}", output=Ticket) for number in range(8)]
    assert {result.text for result in results} == {REPLY}
    assert results[0].usage.decodes >= 3
    assert results[-1].usage.decodes == 1


def test_a_call_that_is_repeated_at_once_drafts_as_before(model):
    def ends_of_decodes(prompt):
        model.backend.decodes.clear()
        model.generate(prompt, output=Ticket)
        return [span.position + len(span.tokens) for [span] in model.backend.decodes if span.outputs]

    for number in range(8):
        assert ends_of_decodes(f"Ticket {number}") == ends_of_decodes(f"Ticket {number}")


def test_a_seeded_call_drafts_the_same_whatever_ran_before_where_drafts_change_the_rounding(model):
    model.backend.n_exact_batch = 0
    options = {"output": Ticket, "temperature": 1.0, "seed": 1}
    assert len({model.generate(f"Ticket {number}", **options).usage.decodes for number in range(8)}) == 1


@pytest.mark.parametrize(("fixed", "each"), [(0.004, 0.00003), (0.1, 0.05)])
def test_the_time_of_decodes_is_learned(fixed, each):
    estimates = Estimates()
    for size in [1, 2, 5, 1, 8, 3, 1, 20] * 8:
        estimates.note_decode(size, fixed + each * size)
    estimates.learn()
    for size in (1, 4, 12):
        assert estimates.seconds(size) == pytest.approx(fixed + each * size, rel=0.1)


def test_drafts_cost_little_on_free_text_where_a_lone_token_is_cheap(vocab, monkeypatch):
    def seconds(tokens):
        return np.interp(tokens, [1, 2, 4, 8, 16, 32, 128], [20, 58, 82, 89, 135, 243, 707]) / 1000

    def time_of_replies(drafts):
        replies = {each["text"]: other["text"] for each, other in pairwise(ticket.examples)}

        def reply(prompt):
            [(text, other)] = [pair for pair in replies.items() if pair[0] in prompt]
            return json.dumps(
                {"summary": " ".join(text.split()[::-1][:9] + other.split() + text.split()[:5])}
            )

        model = scripted_model(vocab, writes(vocab, reply))
        output = {"properties": {"summary": {"type": "string"}}, "type": "object"}
        for text in [*replies][:4]:
            model.generate(text, output=output, drafts=drafts)
        return sum(seconds(len(span.tokens)) for [span] in model.backend.decodes)

    ticket, note = tasks()[-1], Estimates.note_decode
    monkeypatch.setattr(Estimates, "note_decode", lambda self, size, _: note(self, size, seconds(size)))
    assert time_of_replies(drafts=True) < 1.03 * time_of_replies(drafts=False)


def test_a_kind_of_guess_that_keeps_failing_loses_its_chance():
    estimates, guess = Estimates(), Guess(7, "kind", 0.9)
    for place in range(100):
        estimates.note_outcome(place, [guess], 8)
    assert estimates.chance(guess, "elsewhere") == pytest.approx(0.9)
    estimates.learn()
    assert estimates.chance(guess, "elsewhere") < 0.1
