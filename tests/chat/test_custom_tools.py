"""Tools whose one input is free text, or is held to a grammar."""

import re

import pytest

import gbnf
from tests.support.chats import family, prompt_text, request_of, saying
from tests.support.scripted import random_logits, scripted_model
from tests.support.templates import laid_out, model_writing, needs_templates, source_of, vocabulary_of

LARK = r"""
start: item (", " item)*
item: /'[a-zé]+'/ | "\"\\\n" | "(" start ")"
"""
NOTATIONS = ["Qwen-Qwen2.5-7B-Instruct", "Qwen3-Coder", "google-gemma-4-31B-it", "MiniMax-M2"]


def custom(syntax=None, definition=None):
    shape = {"type": "grammar", "grammar": {"syntax": syntax, "definition": definition}}
    return {"type": "custom", "custom": {"name": "run", "format": shape if syntax else {"type": "text"}}}


def calling(text):
    call = {"id": "call00000", "type": "function", "function": {"name": "run", "arguments": {"input": text}}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


@needs_templates
@pytest.mark.parametrize("name", NOTATIONS[:3])
@pytest.mark.parametrize("tool", [custom(), custom("lark", LARK), custom("regex", r"(?s)'é.{3,20}\)")])
def test_the_input_reads_back_and_streams_in_every_notation(name, tool):
    text = "'é', (\"\\\n, 'b')"
    written = laid_out(source_of(name), calling(text), ())[1]
    chunks = list(model_writing(source_of(name), written).stream("Go.", tools=[tool]))
    inputs = [chunk.tool_calls[0].arguments.get("input", "") for chunk in chunks if chunk.tool_calls]
    assert inputs[-1] == text and len(set(inputs)) > 8 and all(map(text.startswith, inputs))


@needs_templates
@pytest.mark.parametrize("name", [*NOTATIONS, "LFM2.5-8B-A1B"])
@pytest.mark.parametrize("engine", ["numpy", "llama.cpp"])
def test_any_logits_give_an_input_that_matches(name, engine):
    vocabulary, pattern = vocabulary_of(source_of(name), "user-defined"), r"""[a"'\\\n,]{6}|12"""
    options = {"tool_choice": {"type": "custom", "custom": {"name": "run"}}, "parallel_tool_calls": False}
    for seed in range(3):
        model = scripted_model(vocabulary, random_logits(vocabulary, seed), n_ctx=8192)
        result = model.generate(
            "Go.", tools=[custom("regex", pattern)], engine=engine, reasoning_budget=0, **options
        )
        assert re.fullmatch(pattern, result.tool_calls[0].arguments["input"])


def test_the_model_is_shown_the_grammar_and_its_earlier_calls():
    call = {"id": "a", "type": "custom", "custom": {"name": "run", "input": "left"}}
    messages = [{"role": "user", "content": "Go."}, {"role": "assistant", "tool_calls": [call]}]
    messages.append({"role": "tool", "tool_call_id": "a", "content": "Done."})
    text = prompt_text(family("hermes"), messages, tools=[custom("regex", "left|right")])
    assert "left|right" in text and '{"input": "left"}' in text


def test_the_flat_form_of_the_responses_api():
    tool = {
        "type": "custom",
        "name": "run",
        "format": {"type": "grammar", "syntax": "regex", "definition": "up"},
    }
    model = saying("hermes", '<tool_call>\n{"name": "run", "arguments": {"input": "up"}}\n</tool_call>')
    assert model.generate("Go.", tools=[tool]).tool_calls[0].arguments == {"input": "up"}


@pytest.mark.parametrize(
    ("tool", "kind", "words"),
    [
        (custom("lark", "start: missing"), gbnf.GrammarError, r"tools\[0\].*missing"),
        (custom("regex", "("), gbnf.GrammarError, r"tools\[0\]"),
        (custom("peg", "a"), ValueError, "format must be"),
        ({"type": "custom", "custom": {"name": "run", "format": "lark"}}, ValueError, "format must be"),
        ({"type": "custom", "custom": 3}, ValueError, "has no name"),
    ],
)
def test_a_wrong_definition(tool, kind, words):
    with pytest.raises(kind, match=f"(?s){words}") as raised:
        request_of("Go.", family("hermes"), tools=[tool])
    assert raised.value.option == "tools"
