"""The model is told what its values mean, and how they are written."""

import enum
from datetime import datetime, time, timedelta

import pydantic
import pytest

from gbnf.chat.request import make_request
from gbnf.options import checked
from gbnf.vocabulary import tokenizer_of
from tests.support.chats import family, prompt_text

Colour = enum.Enum("Colour", ["RED", "GREEN"])
Size = enum.Enum("Size", {"SMALL": "s", "LARGE": "l"})
Mood = enum.Enum("Mood", {"GLAD": "glad", "SAD": "sad"})
Access = enum.Flag("Access", ["READ", "WRITE"])
TITLED = {"oneOf": [{"const": "a1", "title": "Refund"}, {"const": "b2", "title": "Delivery"}]}


def shown(output):
    return prompt_text(family("plain"), "hi", output=output)


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (Colour, "1 (RED) | 2 (GREEN)"),
        (Size, '"s" (SMALL) | "l" (LARGE)'),
        (Mood, '"glad" | "sad"'),
        (Access, "0 (none) | 1 (READ) | 2 (WRITE) | 3 (READ+WRITE)"),
        (TITLED, '"a1" (Refund) | "b2" (Delivery)'),
        ({"enum": [1, 2], "x-enum-varnames": ["On", "Off"]}, "1 (On) | 2 (Off)"),
        ({"enum": [1, 2], "enumNames": "odd", "title": "Switch"}, "1 | 2}"),
        (timedelta, "PnDTnHnMnS"),
        (time, "(HH:MM:SS)"),
        (datetime, "(YYYY-MM-DDTHH:MM:SS)"),
        (pydantic.AwareDatetime, "THH:MM:SS+HH:MM or Z"),
        ({"type": "string", "format": "time"}, "HH:MM:SS+HH:MM or Z"),
    ],
)
def test_the_outline_has_names_and_notations(output, words):
    assert words in shown(output)


@pytest.mark.parametrize("name", ["plain", "hermes"])
def test_tools_have_them_too(name):
    def paint(colour: Colour, drying: timedelta, start: pydantic.AwareDatetime): ...

    text = prompt_text(family(name), "hi", tools=[paint])
    assert all(words in text for words in ("GREEN", "PnDTnHnMnS", "or Z")) and "x-" not in text


@pytest.mark.parametrize("as_tool", [False, True])
def test_all_labels_are_shown_while_they_fit(as_tool):
    def last_is_shown(count, n_ctx):
        labels = {"enum": [f"label {n:05}" for n in range(count)]}
        tool = {"name": "file", "parameters": {"type": "object", "properties": {"label": labels}}}
        options = checked({"tools": [tool]} if as_tool else {})
        vocabulary = family("hermes")
        request = make_request(
            "hi", None if as_tool else labels, options, tokenizer_of(vocabulary), None, n_ctx
        )
        assert len(request.prompt) < n_ctx
        return labels["enum"][-1] in vocabulary.detokenize(request.prompt)

    assert last_is_shown(700, 16_384)
    for count in (700, 5_000):
        with pytest.warns(UserWarning, match="labels, as the context has no room"):
            assert not last_is_shown(count, 4_096)
