"""What a model is made to write is what its template lays out, and reads back as the same call."""

import json
import re

import pytest

from gbnf.chat.formats.derive import format_of
from tests.support.chats import prompt_text
from tests.support.templates import (
    WITH_CALLS,
    laid_out,
    model_writing,
    needs_templates,
    source_of,
    template_in,
    vocabulary_of,
)

pytestmark = [needs_templates, pytest.mark.filterwarnings("error")]
each_template = pytest.mark.parametrize("name", WITH_CALLS)
each_kind = pytest.mark.parametrize(
    "name",
    [
        *(
            "Qwen-Qwen3-0.6B",
            "Qwen3.5-4B",
            "GLM-4.7-Flash",
            "deepseek-ai-DeepSeek-V4",
            "MiniMax-M3",
            "Kimi-K3",
        ),
        *("google-gemma-4-31B-it", "LFM2.5-8B-A1B", "Cohere2MoE", "Mistral-Small-3.2-24B-Instruct-2506"),
    ],
)


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {
        "type": "function",
        "function": {"name": name, "description": f"About {name}.", "parameters": parameters},
    }


STOP = {"type": "object", "properties": {"at": {"type": "string"}, "late": {"type": "boolean"}}}
TOOLS = [
    tool(
        "trip.book",
        city={"type": "string"},
        code={"type": "string", "maxLength": 9},
        days={"type": "integer"},
        fares={"type": "object", "additionalProperties": {"type": "number"}},
        paid={"type": "boolean"},
        stops={"type": "array", "items": STOP},
    ),
    tool("trip"),
]
BOOKING = {
    "city": 'Été "Nord" <b>\n日本',
    "code": "123",
    "days": 123,
    "fares": {"adult": 1.5, "child": -2},
    "paid": False,
    "stops": [{"at": "true", "late": True}, {"at": "it's"}],
}


def calling(*calls, **fields):
    listed = [
        {"id": f"call0000{n}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for n, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": "", "tool_calls": listed, **fields}


def reply_with(source, message):
    """The template's own text for the message, after the end of a thought if the prompt has opened one."""
    unwritten, text = laid_out(source, message, TOOLS)
    thinking = format_of(template_in(source)).thinking
    if thinking and unwritten.endswith(thinking.end):
        return text.removeprefix(thinking.end)
    is_open = thinking and unwritten.strip().endswith(thinking.start) and thinking.end not in text
    return thinking.end + text if is_open else text


def assert_round_trip(source, calls, tags, **options):
    text = reply_with(source, calling(*calls))
    chunks = list(model_writing(source, text, tags).stream("Go.", tools=TOOLS, **options))
    result = chunks[-1].result
    assert "".join(token.text for token in result.tokens).strip() == text.strip()
    assert json.dumps([(call.name, call.arguments) for call in result.tool_calls]) == json.dumps(calls)
    assert result.text == "".join(chunk.text for chunk in chunks) == ""
    forming = [chunk.tool_calls[0] for chunk in chunks if chunk.tool_calls]
    assert {call.name for call in forming} == {calls[0][0]}
    assert any(call.arguments.get("city") == "Été" for call in forming)
    return result


@each_template
def test_calls_with_nested_values_and_strings_that_look_like_others(name):
    source = source_of(name)
    calls = [("trip.book", BOOKING), ("trip", {})]
    calls = calls if format_of(template_in(source)).shows_parallel_calls else calls[:1]
    for tags, choice in [("user-defined", "auto"), ("control", "required")]:
        assert_round_trip(source, calls, tags, tool_choice=choice)


@each_kind
def test_a_string_may_hold_the_closing_tag(name):
    source = source_of(name)
    after_value = reply_with(source, calling(("trip.book", {"city": "Oslo"}))).partition("Oslo")[2]
    closing = re.search(r"</?[^<>]+>|$", after_value.replace("]<]minimax[>[", ""))[0]
    assert_round_trip(source, [("trip.book", {"city": f"Été {closing} b"})], "spelled")


@each_kind
def test_a_template_whose_tags_are_renamed(name):
    source = source_of(name)
    for old, new in [
        ("call", "deed"),
        ("CALL", "DEED"),
        ("think", "muse"),
        ("parameter", "slot"),
        ("arg_", "v_"),
    ]:
        source = re.sub(r"""<[^<>\s'"{}]+[>=]|\[[A-Z_]+\]""", lambda tag: tag[0].replace(old, new), source)  # noqa: B023
    source = source.replace("<|deed|>", "<|call|>").replace("<|deeds|>", "<|calls|>")
    assert_round_trip(source, [("trip.book", BOOKING)], "user-defined")


@each_template
def test_a_whole_exchange_is_shown(name):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "developer", "content": "Be kind."},
        {"role": "user", "content": "Oslo or Rome?"},
        calling(("trip.book", {"city": "Bergen"}), ("trip.book", {"city": "Milan"}), reasoning_content="Hm."),
        {"role": "tool", "tool_call_id": "call00000", "content": "sleet"},
        {"role": "tool", "tool_call_id": "call00001", "content": "haze"},
        {"role": "user", "content": "And then?"},
    ]
    text = prompt_text(vocabulary_of(source_of(name), "spelled"), messages, tools=TOOLS)
    shown = [
        "About trip.book.",
        "Be brief.",
        "Be kind.",
        "Oslo or Rome?",
        "Bergen",
        "Milan",
        "sleet",
        "haze",
        "And then?",
    ]
    assert [words for words in shown if words not in text] == []


@pytest.mark.parametrize(
    "name",
    [
        *("Kimi-K3", "thinkingmachines-Inkling", "meetkai-functionary-medium-v3.2", "muse-spark"),
        *("GigaChat3-10B-A1.8B", "deepseek-ai-DeepSeek-V4", "MiniMax-M3"),
    ],
)
@pytest.mark.parametrize("calls", [[], [("trip", {})]])
def test_text_alone_or_before_a_call(name, calls):
    message = (
        calling(*calls, content="One moment.") if calls else {"role": "assistant", "content": "One moment."}
    )
    model = model_writing(source_of(name), reply_with(source_of(name), message), "control")
    chunks = list(model.stream("Go.", tools=TOOLS))
    result = chunks[-1].result
    assert result.text == "".join(chunk.text for chunk in chunks) == "One moment."
    assert [(call.name, call.arguments) for call in result.tool_calls] == calls
