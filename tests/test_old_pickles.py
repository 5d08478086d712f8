"""What version 0.1 pickled still opens."""

import base64
import json
import pickle
import zlib
from pathlib import Path

import pytest

from gbnf import Result
from tests.support.chats import saying

STORED = json.loads((Path(__file__).parent / "data" / "pickles-0.1.json").read_text())


def opened(name):
    return pickle.loads(zlib.decompress(base64.b64decode(STORED[name])))


@pytest.mark.parametrize(
    ("name", "matching", "other"),
    [("gbnf", "bcaa", "ab"), ("regex", "abx", "ax"), ("schema", '{"a":[1,2],"b":3}', '{"a": [1]}')],
)
def test_a_grammar(name, matching, other):
    grammar = pickle.loads(pickle.dumps(opened(name)))
    assert grammar.accepts(matching) and not grammar.accepts(other)
    assert grammar.accepts(grammar.example(seed=0)) and "root ::=" in grammar.to_gbnf()
    assert [gap.keyword for gap in grammar.unenforced] == ["uniqueItems"] * (name == "schema")
    assert saying("plain", matching).generate("Go", output=grammar).text == matching


def test_a_result():
    from gbnf.generation.results import Token

    result = opened("result")
    assert isinstance(result, Result) and result == opened("result")
    assert result.tokens == (Token(1, "hi", -0.5),)
    assert result.message["tool_calls"][0]["function"] == {"name": "f", "arguments": '{"a":1}'}
    assert result.to_dict()["fields"] == {}
