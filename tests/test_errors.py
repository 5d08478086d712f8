"""An error says in its attributes which argument is at fault, and stays the built-in kind that it was."""

import pickle

import pytest

import gbnf
from tests.support.chats import saying

BAD_SCHEMA = {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}}


@pytest.mark.parametrize(
    ("arguments", "kind", "option", "code"),
    [
        ({"top_p": 2}, ValueError, "top_p", None),
        ({"top_p": "1"}, TypeError, "top_p", None),
        ({"stop": [""]}, ValueError, "stop", None),
        ({"logit_bias": {10**6: 1}}, ValueError, "logit_bias", None),
        ({"prompt": [{"role": "robot", "content": ""}]}, ValueError, "prompt", None),
        ({"prompt": "x" * 9000}, gbnf.GenerationError, "prompt", "context_length_exceeded"),
        ({"output": BAD_SCHEMA}, gbnf.SchemaError, "output", "invalid_schema"),
        ({"tools": [{"name": "f", "parameters": BAD_SCHEMA}]}, gbnf.SchemaError, "tools", "invalid_schema"),
        ({"tools": [{"name": "f"}], "tool_choice": "g"}, ValueError, "tool_choice", None),
        ({"output": {"const": "a long text"}, "max_tokens": 1}, gbnf.GenerationError, "max_tokens", None),
    ],
)
def test_an_error_names_its_option(arguments, kind, option, code):
    with pytest.raises(kind) as caught:
        saying("hermes", "Hi.").generate(**{"prompt": "Hello", **arguments})
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.option, error.code) == (option, code)
