"""Real models leave their templates. What has one meaning is read, and no call is forced."""

import json

import numpy as np
import pytest

from tests.chat.formats.test_arguments import NOTATIONS
from tests.chat.formats.test_round_trip import calling, reply_with
from tests.support.chats import family, request_of
from tests.support.scripted import scripted_model, writes
from tests.support.templates import model_writing, needs_templates, source_of, vocabulary_of

pytestmark = needs_templates
TEXT = {"type": "string"}
PROPERTIES = {"path": TEXT, "line": {"type": "integer"}, "data": {"type": "object"}}
ODD = dict.fromkeys(["dc:title", "a>b", 'say"x', "x=y", "p<q", "a,b"], TEXT)
TOOLS = [{"name": "read", "parameters": {"properties": PROPERTIES | ODD}}]
QWEN, CODER, GEMMA, GPT = "Qwen3.5-4B", "Qwen3-Coder", "google-gemma-4-31B-it", "openai-gpt-oss-120b"
INNER = "<function=read>\n<parameter=path>\na\n</parameter>\n</function>"
CALL = f"<tool_call>\n{INNER}\n</tool_call>"
JSON_CALL = '<tool_call>\n{"name": "read", "arguments": {"path": "a"}}\n</tool_call>'
NEXT = "<|end|><|start|>assistant"
A = {"path": "a"}
each_kind_of_tag = pytest.mark.parametrize("tags", ["user-defined", "control"])


def read(name, text, tags="user-defined", **options):
    """The reasoning, text and arguments of a reply. Checks that it is not changed, and streams."""
    chunks = list(model_writing(source_of(name), text, tags).stream("Go.", **{"tools": TOOLS} | options))
    result = chunks[-1].result
    assert "".join(token.text for token in result.tokens) == text
    assert "".join(chunk.text for chunk in chunks) == result.text
    assert "".join(chunk.reasoning for chunk in chunks) == (result.reasoning or "")
    for chunk in chunks:
        for partial, whole in zip(chunk.tool_calls, result.tool_calls[: len(chunk.tool_calls)], strict=True):
            assert whole.arguments_json.startswith(partial.arguments_json)
    return result.reasoning, result.text, [call.arguments for call in result.tool_calls]


@each_kind_of_tag
@pytest.mark.parametrize(
    "options", [{}, {"tool_choice": "required"}, {"output": int}, {"engine": "llama.cpp"}]
)
@pytest.mark.parametrize(
    ("name", "text", "count"),
    [
        (QWEN, f"Hm.\n\n{CALL}", 1),
        (QWEN, f"Hm.\n{CALL}\n{CALL}\n", 2),
        ("Qwen-Qwen3-0.6B", f"<think>\nHm.\n{JSON_CALL}", 1),
    ],
)
def test_calls_that_end_an_unclosed_thought(name, text, count, tags, options):
    assert read(name, text, tags, **options) == ("Hm.", "", [A] * count)


def test_prose_after_a_call_is_not_turned_into_another_call():
    vocabulary = family("hermes")
    prose, twice = (writes(vocabulary, f"{JSON_CALL}\n{rest}") for rest in ("Please wait.", JSON_CALL))
    model = scripted_model(
        vocabulary, lambda *so_far: np.maximum(prose(*so_far), twice(*so_far) - 5), n_ctx=8192
    )
    result = model.generate("Go.", tools=TOOLS)
    assert (result.text, [call.arguments for call in result.tool_calls]) == ("", [A])


def test_a_call_that_the_thought_goes_on_from_is_a_draft():
    assert read(QWEN, f"Hm. {CALL} No.</think>Hello.") == (f"Hm. {CALL} No.", "Hello.", [])
    assert read(QWEN, f"{CALL}\n</think>Hello.") == (CALL, "Hello.", [])
    draft = CALL.replace("\na\n", "\nb\n")
    assert read(QWEN, f"{draft} No.\n{CALL}") == (f"{draft} No.", "", [A])


@pytest.mark.parametrize(
    ("name", "text", "said", "count"),
    [
        (CODER, f"{INNER}\n</tool_call>", "", 1),
        (CODER, f"Well.\n\n{INNER}\n</tool_call>\n{INNER}\n</tool_call>", "Well.", 2),
        (
            "MiniMax-M2",
            '</think>Well. <invoke name="read">\n<parameter name="path">a</parameter>\n</invoke>\n'
            "</minimax:tool_call>",
            "Well.",
            1,
        ),
    ],
)
def test_a_call_without_its_wrapper(name, text, said, count):
    assert read(name, text)[1:] == (said, [A] * count)


@pytest.mark.parametrize(
    ("name", "start", "text"),
    [
        (CODER, "", "Write <function=read> or <function=other>\n<parameter=a>."),
        ("CohereForAI-c4ai-command-r-plus-tool_use", "", "Action: none is needed."),
        ("meetkai-functionary-medium-v3.2", "all\n", "Type:\n>>> 1 + 1"),
    ],
)
def test_prose_that_looks_like_the_start_of_a_call_forces_none(name, start, text):
    assert read(name, start + text) == (None, text, [])


@pytest.mark.parametrize(
    "closing",
    ["</parameter>\n", "</parameter>", "\n</parameter>", "\n</parameter>\n\n", "</parameter> ", "\n"],
)
def test_a_closing_tag_with_other_white_space_or_none_at_all(closing):
    members = f"<parameter=line>\n12{closing}<parameter=path>\na\n\nb{closing}<parameter=x=y>\nc{closing}"
    text = f"<tool_call>\n<function=read>\n{members}</function>\n</tool_call>"
    assert read(CODER, text)[2] == [{"line": 12, "path": "a\n\nb", "x=y": "c"}]


@pytest.mark.parametrize(("name", "before", "gap"), [("GLM-4.7-Flash", "", "\n"), ("GLM-4.6", "\n", "")])
def test_the_line_breaks_of_a_sibling_model(name, before, gap):
    member = f"<arg_key>KEY</arg_key>{before}<arg_value>a</arg_value>{gap}"
    text = f"<tool_call>read{before}{member.replace('KEY', 'path')}{member.replace('KEY', 'x=y')}</tool_call>"
    assert read(name, text, reasoning_budget=0)[2] == [{"path": "a", "x=y": "a"}]


@each_kind_of_tag
def test_keys_in_quotes(tags):
    text = '<|tool_call>call:read{<|"|>line<|"|>:1, data:{<|"|>4:2<|"|>:1,"b":2, c:3}}<tool_call|>'
    assert read(GEMMA, text, tags)[2] == [{"line": 1, "data": {"4:2": 1, "b": 2, "c": 3}}]


@pytest.mark.parametrize("name", [CODER, GEMMA, "GLM-4.7-Flash", "MiniMax-M2", "MiniMax-M3", "LFM2.5-8B-A1B"])
def test_declared_keys_that_hold_the_notations_punctuation(name):
    arguments = dict.fromkeys(sorted(ODD), "a")
    assert read(name, written(name, arguments))[2] == [arguments]


def written(name, arguments):
    return reply_with(source_of(name), calling(("read", arguments)))


@pytest.mark.parametrize("name", NOTATIONS)
def test_arguments_stream_as_json_that_only_grows(name):
    arguments = {"line": 12, "path": 'None of 12 "é" \\ 😀\n' * 3, "data": {"k": [1, True, "v"]}}
    text = written(name, arguments)
    assert read(name, text)[2] == [arguments]
    chunks = model_writing(source_of(name), text).stream("Go.", tools=TOOLS)
    texts = {chunk.tool_calls[0].arguments_json for chunk in chunks if chunk.tool_calls}
    assert len([each for each in texts if '"path"' in each]) > 20
    assert json.loads(max(texts, key=len)) == arguments


@each_kind_of_tag
@pytest.mark.parametrize("tools", [TOOLS, None])
def test_a_thought_that_comes_though_thinking_is_off(tools, tags):
    assert read(GEMMA, "<|channel>thought\nHm.\n<channel|>Hello.", tags, tools=tools) == ("Hm.", "Hello.", [])


@each_kind_of_tag
@pytest.mark.parametrize("tools", [TOOLS, None])
def test_messages_in_any_order(tools, tags):
    channels = [("analysis", "One."), ("analysis", "Two."), ("commentary", "Well."), ("analysis", "Three.")]
    text = NEXT.join(
        f"<|channel|>{channel}<|message|>{words}" for channel, words in [*channels, ("final", "Hi.")]
    )
    assert read(GPT, text, tags, tools=tools) == ("One.\n\nTwo.\n\nThree.", "Well.\n\nHi.", [])


def test_a_second_thought_is_allowed_unless_there_is_a_budget_and_never_becomes_a_call():
    thought = f"<|channel|>analysis<|message|>xxxx{NEXT}"
    text = f"{thought}{thought}<|channel|>final<|message|>5"
    assert read(GPT, text, output=int) == ("xxxx\n\nxxxx", "5", [])
    request = request_of("Go.", vocabulary_of(source_of(GPT), "spelled"), tools=TOOLS, reasoning_budget=50)
    for channel, is_allowed in [("analysis", False), ("final", True)]:
        tokens = request.tokenizer.tokenize_continuation(f"{thought}<|channel|>{channel}".encode())
        assert all(map(request.guide("numpy").accept, tokens)) == is_allowed
