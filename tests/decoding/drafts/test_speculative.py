"""Drafting adapts to the model and the machine, and a result never depends on it."""

from typing import Literal

import pytest
from pydantic import BaseModel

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


def test_a_kind_of_guess_that_keeps_failing_loses_its_chance():
    estimates, guess = Estimates(), Guess(7, "kind", 0.9)
    for place in range(100):
        estimates.note_outcome(place, [guess], 8)
    assert estimates.chance(guess, "elsewhere") == pytest.approx(0.9)
    estimates.learn()
    assert estimates.chance(guess, "elsewhere") < 0.1
