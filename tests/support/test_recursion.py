"""Deeply nested input works through every entry point, on every platform."""

import sys
import threading

import pytest

import gbnf
from tests.support.chats import family
from tests.support.scripted import random_logits, scripted_model

GROUPS = "root ::= " + '("a" ' * 900 + ")?" * 900


def nested(depth):
    schema = {"type": "string", "x-quote": True}
    for _ in range(depth):
        schema = {"type": "object", "properties": {"a": schema}, "required": ["a"]}
    return schema


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "output",
    [
        lambda: nested(200),
        lambda: gbnf.Grammar.from_string(GROUPS),
        lambda: gbnf.Grammar.from_string(GROUPS + " number", rules={"number": int}),
    ],
)
def test_a_deep_constraint_is_generated(output):
    model = scripted_model(family("plain"), random_logits(family("plain")), n_ctx=8192)
    limit = sys.getrecursionlimit()
    assert model.generate("x", output=output(), show_schema=False, on_mismatch="force").stop_reason
    assert sys.getrecursionlimit() == limit


def test_the_stack_is_of_a_size_that_windows_takes(monkeypatch):
    sizes, stack_size = [], threading.stack_size
    monkeypatch.setattr(threading, "stack_size", lambda size: sizes.append(size) or stack_size(size))
    assert gbnf.Grammar.from_string(GROUPS).accepts("aa")
    assert 0 < max(sizes) < 256 << 20
