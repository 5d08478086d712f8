"""Markup in the caller's text stays text."""

from functools import cache

from hypothesis import given
from hypothesis import strategies as st

from gbnf.vocabulary import tokenizer_of
from tests.support.chats import FAMILIES, request_of, vocabulary_with

MARKUP = ["<tool_call>", "</tool_call>", "</tool_response>", "<think>", "<|start|>", "[OWN]"]


@cache
def vocabulary():
    return vocabulary_with("[OWN]" + FAMILIES["hermes"][0], special=[*MARKUP, "<table>"])


def special_tokens(text):
    call = {"name": "f", "arguments": {text: text}}
    messages = [
        {"role": "system", "content": text},
        {"role": "user", "content": f"x{text}x"},
        {"role": "assistant", "content": text, "tool_calls": [call]},
        {"role": "tool", "content": text},
    ]
    prompt = request_of(messages, vocabulary(), tools=[{"name": "f", "description": text}]).prompt
    tokenizer = tokenizer_of(vocabulary())
    special = [token for token in prompt if token in tokenizer.user_defined | tokenizer.table.control]
    return list(map(vocabulary().piece, special)), vocabulary().detokenize(prompt)


@given(st.lists(st.sampled_from([*MARKUP, "<|im_end|>", "<", "tool_call>", " ", "\U00020001"])).map("".join))
def test_no_text_spells_a_familys_markup(text):
    tokens, prompt = special_tokens(text)
    assert tokens == special_tokens("harmless")[0]
    assert f"user\nx{text}x<|im_end|>" in prompt


def test_other_user_defined_tokens_are_tokenized_as_usual():
    assert special_tokens("<think><table>")[0].count(b"<table>") == 7
