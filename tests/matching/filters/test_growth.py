"""Ten times the quotes or distinct members take about ten times the work."""

import json
import math
import random
import sys

import pytest

from gbnf.constraints.constraint import MATCHERS
from gbnf.matching import caches
from gbnf.vocabulary import tokenizer_of
from tests.support.chats import family, request_of

QUOTE = {"type": "string", "x-quote": True}
INTEGER = {"type": "integer", "minimum": 0, "maximum": 9999}


def words(count):
    rng = random.Random(0)
    return list({"".join(rng.choices("abcdefghij", k=6)): 0 for _ in range(2 * count)})[:count]


def record(value, count, **more):
    keys = [f"k{number:03}" for number in range(count)]
    return {"type": "object", "properties": dict.fromkeys(keys, value), "required": keys, **more}


def filled(count):
    return {f"k{number:03}": word for number, word in enumerate(words(count))}


def set_of(items, count):
    return {"type": "array", "items": items, "uniqueItems": True, "minItems": count}


def free_keys(count, **more):
    return {"type": "object", "additionalProperties": {"const": 1}, "minProperties": count, **more}


CASES = {
    "quotes": lambda n: (record(QUOTE, n), filled(n)),
    "nullable quotes": lambda n: (record({**QUOTE, "type": ["string", "null"]}, n), filled(n)),
    "a list of quotes": lambda n: ({"type": "array", "items": QUOTE, "minItems": n}, words(n)),
    "a set of quotes": lambda n: (set_of(QUOTE, n), words(n)),
    "a set of integers": lambda n: (set_of(INTEGER, n), list(range(1000, 1000 + n))),
    "a set of strings": lambda n: (set_of({"type": "string"}, n), words(n)),
    "a set of records": lambda n: (
        set_of(record(INTEGER, 2), n),
        [{"k000": 1, "k001": 100 + i} for i in range(n)],
    ),
    "free keys": lambda n: (free_keys(n), dict.fromkeys(words(n), 1)),
    "quoted keys": lambda n: (free_keys(n, propertyNames=QUOTE), dict.fromkeys(words(n), 1)),
    "free keys after listed ones": lambda n: (
        free_keys(n, properties={"id": INTEGER}),
        dict.fromkeys(["id", *words(n)], 1),
    ),
    "fields beside free keys": lambda n: (
        record({"type": "string"}, n, additionalProperties=True),
        filled(n),
    ),
    "a set in an open object": lambda n: (
        record(set_of(INTEGER, n), 1, additionalProperties=True),
        {"k000": list(range(1000, 1000 + n))},
    ),
}


@pytest.fixture(autouse=True)
def without_budget_checks(monkeypatch):
    """A check weighs the caches of each vocabulary, and other tests keep hundreds of those."""
    monkeypatch.setattr(caches, "_CHECK_EVERY_BYTES", math.inf)


def calls_to_decode(schema, value, key_order):
    """The Python calls for what decoding asks of a guide at each token, and for one ending."""
    vocabulary, calls = family("plain"), 0
    request = request_of(
        "Go", vocabulary, output=schema, source=" ".join(words(400)), key_order=key_order, show_schema=False
    )
    MATCHERS.caches.clear()

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    sys.setprofile(count)
    try:
        guide = request.guide("numpy")
        tokens = tokenizer_of(vocabulary).tokenize_continuation(json.dumps(value).encode())
        for number, token in enumerate(tokens):
            assert guide.accept(token)
            bound = guide.ending_bound()
            if number == len(tokens) // 3:
                ended, ending = guide.copy(), guide.ending()
                assert len(ending) <= bound and all(map(ended.accept, ending)) and ended.is_complete
    finally:
        sys.setprofile(None)
    assert guide.is_complete
    return calls


@pytest.mark.parametrize("name", CASES)
def test_work_grows_linearly(name):
    order = "any" if "listed" in name else "declared"
    small, large = (calls_to_decode(*CASES[name](count), order) for count in (5, 50))
    assert large < 18 * small


def test_a_set_may_use_every_value_of_a_range():
    small, large = (
        calls_to_decode(set_of({**INTEGER, "maximum": count - 1}, count), list(range(count)), "declared")
        for count in (110, 440)
    )
    assert large < 7 * small
