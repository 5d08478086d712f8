"""The Responses API through OpenAI's client, which checks every reply and event against its types."""

import json
from typing import Literal

import openai
import pytest
from pydantic import BaseModel, Field

from tests.support.chats import family, saying
from tests.support.scripted import random_logits, scripted_model
from tests.support.serving import CALL, WEATHER, endless, serving

FLAT = {"type": "function", **WEATHER["function"]}
MOVE = {"type": "custom", "name": "move", "description": "Move."}
BUSY = f"<think>Two cities.</think>Let me look.\n{CALL % 'Oslo'}\n{CALL % 'Lima'}"


class Person(BaseModel):
    name: str = Field(max_length=30)
    age: int = Field(ge=0, le=120)
    job: Literal["mathematician", "baker"]


@pytest.fixture(scope="module")
def busy():
    with serving(saying("thinks", BUSY)) as served:
        yield served


@pytest.fixture(scope="module")
def noisy():
    with serving(scripted_model(family("hermes"), random_logits(family("hermes")))) as served:
        yield served


def respond(served, input="Hello", stream=False, **fields):
    return served.client.responses.create(model="any", input=input, stream=stream, extra_body=fields)


def without_ids(response):
    return [item.model_dump(exclude={"id"}) for item in response.output]


def test_parse_gives_a_pydantic_model(model):
    with serving(model) as served:
        text = "Ada Lovelace, 36, is a mathematician."
        reply = served.client.responses.parse(model="any", input=text, text_format=Person)
    assert "Ada" in reply.output_parsed.name and reply.output_parsed.age == 36
    assert reply.status == "completed"


def test_a_reply_has_an_item_for_each_part(busy):
    reply = respond(busy, tools=[FLAT])
    thought, message, *calls = reply.output
    assert (thought.content[0].text, message.content[0].text.strip()) == ("Two cities.", "Let me look.")
    assert [json.loads(call.arguments)["city"] for call in calls] == ["Oslo", "Lima"]
    assert len({item.id for item in reply.output}) == 4 and calls[0].call_id != calls[1].call_id
    assert reply.usage.total_tokens == reply.usage.input_tokens + reply.usage.output_tokens > 0
    assert len("Two cities.") // 2 <= reply.usage.output_tokens_details.reasoning_tokens < 25


def test_a_stream_opens_fills_and_closes_each_item_in_turn(busy):
    events = list(respond(busy, tools=[FLAT], stream=True))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    kinds = [event.type.removeprefix("response.") for event in events]
    steps = [kind for kind, before in zip(kinds, [None, *kinds], strict=False) if kind != before]

    def item(name, in_part):
        inner = [f"{name}.delta", f"{name}.done"]
        inner = ["content_part.added", *inner, "content_part.done"] if in_part else inner
        return ["output_item.added", *inner, "output_item.done"]

    items = (
        item("reasoning_text", True) + item("output_text", True) + 2 * item("function_call_arguments", False)
    )
    assert steps == ["created", "in_progress", *items, "completed"]
    final = events[-1].response
    assert without_ids(final) == without_ids(respond(busy, tools=[FLAT]))
    for index, output in enumerate(final.output):
        deltas = [each for each in events if each.type.endswith(".delta") and each.output_index == index]
        assert {each.item_id for each in deltas} == {output.id} and len(deltas) > 3
        whole = output.arguments if output.type == "function_call" else output.content[0].text
        assert "".join(each.delta for each in deltas) == whole
    with busy.client.responses.stream(model="any", input="Hello", tools=[FLAT]) as stream:
        assert stream.get_final_response().output_text == final.output_text


def test_items_sent_back_give_the_prompt_of_the_same_chat(busy):
    first = respond(busy, tools=[FLAT])
    ids = [item.call_id for item in first.output[2:]]
    outputs = [
        {"type": "function_call_output", "call_id": ids[0], "output": "cold"},
        {
            "type": "function_call_output",
            "call_id": ids[1],
            "output": [{"type": "input_text", "text": "mild"}],
        },
    ]
    question = {"role": "user", "content": [{"type": "input_text", "text": "Hello"}]}
    respond(busy, [question, *first.output, *outputs], tools=[FLAT], instructions="Be brief.")
    prompt = busy.model.backend.prompts[-1]
    message = busy.chat(tools=[WEATHER]).choices[0].message
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": text}
        for call, text in zip(message.tool_calls, ["cold", "mild"], strict=True)
    ]
    start = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
    busy.chat([*start, message, *results], tools=[WEATHER])
    assert prompt == busy.model.backend.prompts[-1]
    assert "mild" in busy.model.vocabulary.detokenize(prompt)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("syntax", "definition"), [("lark", 'start: "left" | "ri\\"ght"'), ("regex", 'left|ri"ght')]
)
def test_a_custom_tools_input_is_held_to_its_grammar(noisy, syntax, definition, stream):
    tool = MOVE | {"format": {"type": "grammar", "syntax": syntax, "definition": definition}}
    fields = {
        "tools": [tool],
        "tool_choice": {"type": "custom", "name": "move"},
        "parallel_tool_calls": False,
    }
    reply = respond(noisy, stream=stream, **fields)
    if stream:
        *events, last = reply
        reply = last.response
        deltas = [each.delta for each in events if each.type == "response.custom_tool_call_input.delta"]
        assert "".join(deltas) == reply.output[-1].input
    call = reply.output[-1]
    assert (call.type, call.name) == ("custom_tool_call", "move") and call.input in ("left", 'ri"ght')
    output = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "moved"}
    respond(noisy, [{"role": "user", "content": "Go"}, call, output], **fields)
    assert "moved" in noisy.model.vocabulary.detokenize(noisy.model.backend.prompts[-1])


def test_a_cut_reply_is_incomplete_and_has_its_logprobs(noisy):
    fields = {"max_output_tokens": 5, "top_logprobs": 2, "include": ["message.output_text.logprobs"]}
    reply, last = respond(noisy, **fields), list(respond(noisy, stream=True, **fields))[-1]
    assert (reply.status, reply.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert [len(each.top_logprobs) for each in reply.output[0].content[0].logprobs] == [2] * 5
    assert last.type == "response.incomplete" and without_ids(last.response) == without_ids(reply)


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores nothing"),
        ({"conversation": "conv_1"}, "conversation", "stores nothing"),
        ({"background": True}, "background", "stores nothing"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0]", "stores nothing"),
        ({"tools": [FLAT, {"type": "web_search"}]}, "tools", "hosts no web_search tool"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice", "tool_choice must be"),
        (
            {"input": [{"type": "function_call_output", "call_id": "x", "output": ""}]},
            "input[0].call_id",
            "'x'",
        ),
        (
            {"input": [{"role": "user", "content": [{"type": "input_file"}]}]},
            "input[0].content[0]",
            "input_file",
        ),
        ({"input": [{"role": "user"}]}, "input[0].content", "required"),
        ({"text": {"format": {"type": "json_schema", "schema": {"type": 1}}}}, "text.format", "type"),
        ({"text": {"format": {"type": "json_object"}}, "regex": "a"}, "regex", "text.format and regex"),
        ({"max_output_tokens": 0}, "max_output_tokens", "greater"),
        ({"input": []}, "input", "at least"),
    ],
)
def test_a_refusal_names_the_field(noisy, fields, param, words):
    with pytest.raises(openai.BadRequestError, match=words) as caught:
        respond(noisy, **fields)
    assert caught.value.param == param


def test_an_error_ends_a_stream():
    with serving(endless()) as served:
        with pytest.raises(openai.APIError, match="timeout"):
            list(respond(served, stream=True, timeout=1))
        text = served.fetch({"input": "Hello", "stream": True, "timeout": 1}, "/v1/responses").text
    *_, error, failed = (json.loads(event.partition("data: ")[2]) for event in text.strip().split("\n\n"))
    assert (error["type"], error["code"]) == ("error", "timeout") and "event: response.failed\n" in text
    assert openai.types.responses.ResponseFailedEvent.model_validate(failed).response.status == "failed"
