"""A value that the model is inventing does not raise, though the conversation has some of it."""

import re
from datetime import timedelta
from typing import Annotated

import pytest
from pydantic import Field, create_model

import gbnf
from tests.support.scripted import scripted_model, writes


def value_for(vocab, said, written, kind):
    model = scripted_model(vocab, writes(vocab, f'{{"x": {written}}}'))
    return model.generate(said, output=create_model("Row", x=(kind, ...)), max_tokens=60).value.x


def test_an_echo_of_the_request_is_chosen_again(vocab):
    ticker = Annotated[str, Field(pattern="^[A-Z]{3,4}$")]
    assert re.fullmatch("[A-Z]{3,4}", value_for(vocab, "Make up a ticker for a bakery.", '"BAKERY"', ticker))
    with pytest.raises(gbnf.MismatchError):
        value_for(vocab, "Its ticker is BAKERY.", '"BAKERY"', ticker)


def test_the_stated_duration_stands_in_for_an_echo_of_the_notation(vocab):
    assert value_for(vocab, "A timer for 10 minutes", '"PnDTnHnMnS"', timedelta) == timedelta(minutes=10)
