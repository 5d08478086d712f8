"""What OpenAI's client gets, from a real model where that can show it and from a scripted one elsewhere."""

import base64
import io
import json
import math
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import jsonschema
import openai
import pytest
from PIL import Image
from pydantic import BaseModel, Field

import gbnf
from tests.conftest import THREADS
from tests.support.chats import family, saying
from tests.support.scripted import random_logits, scripted_model
from tests.support.serving import CALL, HELLO, WEATHER, as_format, serving


class Person(BaseModel):
    name: str = Field(max_length=30)
    age: int = Field(ge=0, le=120)
    job: Literal["mathematician", "baker"]


@pytest.fixture(scope="module")
def real(model):
    with serving(model, show_cached_tokens=True) as served:
        yield served


@pytest.fixture(scope="module")
def noisy():
    with serving(scripted_model(family("hermes"), random_logits(family("hermes")))) as served:
        yield served


def user(text):
    return [{"role": "user", "content": text}]


def deltas(stream, key="content"):
    found = (getattr(choice.delta, key, None) for event in stream for choice in event.choices)
    return [each for each in found if each]


def test_parse_gives_a_pydantic_model(real):
    messages = user("Ada Lovelace, 36, is a mathematician.")
    reply = real.client.chat.completions.parse(model="any", messages=messages, response_format=Person)
    person = reply.choices[0].message.parsed
    assert "Ada" in person.name and person.age == 36
    assert reply.choices[0].finish_reason == "stop"


def test_a_reply_is_the_librarys(real, model):
    reply, result = real.chat(max_completion_tokens=6), model.generate(HELLO, max_tokens=6)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (result.text, "length")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (result.usage.prompt_tokens, 6)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_text_completion_continues_the_raw_prompt(real, model):
    prompts = ["The capital of France is", "One, two, three,"]
    reply = real.client.completions.create(model="any", prompt=prompts, max_tokens=3, logprobs=2)
    for prompt, choice in zip(prompts, reply.choices, strict=True):
        assert (
            choice.text
            == model.generate(prompt, raw=True, max_tokens=3).text
            == "".join(choice.logprobs.tokens)
        )
        assert choice.logprobs.text_offset[0] == len(prompt)
        assert [len(each) for each in choice.logprobs.top_logprobs] == [2, 2, 2]


def test_a_streamed_tool_loop(real, model):
    messages = user("What is the weather in Paris?")
    options = {"model": "any", "messages": messages, "tools": [WEATHER], "parallel_tool_calls": False}
    with real.client.chat.completions.stream(**options, tool_choice="required") as stream:
        choice = stream.get_final_completion().choices[0]
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, json.loads(call.function.arguments)) == ("tool_calls", {"city": "Paris"})
    first = model.generate(messages, tools=[WEATHER], tool_choice="required", parallel_tool_calls=False)
    history = [*messages, first.message, first.tool_calls[0].reply("17 degrees")]
    expected = model.generate(history, tools=[WEATHER], tool_choice="none", max_tokens=12)
    messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": "17 degrees"}]
    with real.client.chat.completions.stream(**options, tool_choice="none", max_tokens=12) as stream:
        assert "".join(event.delta for event in stream if event.type == "content.delta") == expected.text


def test_concurrent_requests_share_a_prefix(real):
    def ask(word):
        messages = [{"role": "system", "content": "You repeat words. " * 10}, *user(word)]
        return real.chat(messages, max_tokens=2).usage.prompt_tokens_details.cached_tokens

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(ask, ["one", "two", "three", "four"]))[1] >= 40


@pytest.mark.model
def test_an_image_comes_as_a_data_url():
    file = io.BytesIO()
    Image.new("RGB", (48, 48), "blue").save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    parts = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": "What colour is this?"},
    ]
    with (
        gbnf.load("HuggingFaceTB/SmolVLM-256M-Instruct", n_ctx=512, n_threads=THREADS) as model,
        serving(model) as served,
    ):
        reply = served.chat(user(parts), response_format=as_format({"enum": ["Red", "Green", "Blue"]}))
    assert reply.choices[0].message.content == '"Blue"'


def test_models_and_health(noisy):
    (listed,) = noisy.client.models.list()
    assert listed == noisy.client.models.retrieve("scripted")
    assert noisy.chat(max_tokens=1).model == listed.id
    assert json.loads(noisy.fetch(None, "/health", method="GET").text) == {"status": "ok"}
    with pytest.raises(openai.NotFoundError):
        noisy.client.models.retrieve("another")


@pytest.mark.parametrize("seed", range(6))
def test_a_stream_adds_up_to_the_whole_reply(noisy, seed):
    constraint = [{}, {"response_format": as_format(Person.model_json_schema())}, {"regex": "[aé日]{3,9}"}][
        seed % 3
    ]
    options = {"n": 2, "seed": seed, "max_tokens": 70, "logprobs": True, "top_logprobs": 2, **constraint}
    whole = noisy.chat(**options)
    *events, last = noisy.chat(**options, stream=True, stream_options={"include_usage": True})
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
    assert {(event.id, event.usage) for event in events} == {(last.id, None)}
    for choice in whole.choices:
        parts = [part for event in events for part in event.choices if part.index == choice.index]
        assert (
            [part.delta.role for part in parts if part.delta.role] == ["assistant"] == [parts[0].delta.role]
        )
        assert "".join(part.delta.content or "" for part in parts) == choice.message.content
        assert [part.finish_reason for part in parts] == [None] * (len(parts) - 1) + [choice.finish_reason]
        tokens = [token for part in parts if part.logprobs for token in part.logprobs.content]
        assert tokens == choice.logprobs.content


def test_a_text_stream_adds_up_and_ends_with_done(noisy):
    body = {"prompt": "a", "regex": "[a-z]{9}", "logprobs": 0}
    (whole,) = json.loads(noisy.fetch(body, "/v1/completions").text)["choices"]
    response = noisy.fetch(body | {"stream": True}, "/v1/completions")
    *lines, done = response.text.removesuffix("\n\n").split("\n\n")
    assert (response.headers.get_content_type(), done) == ("text/event-stream", "data: [DONE]")
    parts = [json.loads(line.removeprefix("data: "))["choices"][0] for line in lines]
    assert "".join(part["text"] for part in parts) == whole["text"]
    offsets = [offset for part in parts[:-1] for offset in part["logprobs"]["text_offset"]]
    assert offsets == whole["logprobs"]["text_offset"]


def test_choices_differ_and_a_seed_repeats_them(noisy):
    first, again, other = (noisy.chat(n=3, seed=seed, regex="[a-z]{12}") for seed in (-2, -2, 0))
    texts = [choice.message.content for reply in (first, other) for choice in reply.choices]
    assert first.choices == again.choices and len(set(texts)) == 6
    assert first.usage.prompt_tokens == noisy.chat(max_tokens=1).usage.prompt_tokens


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"grammar": 'root ::= "x" [0-9]{2}'}, r"x\d\d"),
        ({"regex": "[A-C]{3}", "response_format": {"type": "text"}}, "[A-C]{3}"),
        ({"response_format": {"type": "json_object"}}, r"(?s)\{.*\}"),
        ({"response_format": {"type": "json_object", "schema": {"const": [1]}}}, r"\[1\]"),
        ({"response_format": {"type": "json_schema", "json_schema": {"name": "any"}}}, r"(?s).+"),
        ({"json_schema": {"const": [1]}}, r"\[1\]"),
        ({"guided_json": '{"const": [1]}', "guided_decoding_backend": "xgrammar"}, r"\[1\]"),
        ({"guided_regex": "[A-C]{3}"}, "[A-C]{3}"),
        ({"guided_choice": ["a+b (c)", "é-\n"]}, r"a\+b \(c\)|é-\n"),
        ({"guided_grammar": 'start: "x" /[0-9]/'}, r"x\d"),
        ({"structured_outputs": {"json": {"const": [1]}, "regex": None}}, r"\[1\]"),
        ({"structured_outputs": {"json_object": True}}, r"(?s)\{.*\}"),
        ({"structured_outputs": {"choice": ["red", "blue"]}}, "red|blue"),
        ({"structured_outputs": {"grammar": 'root ::= "x"'}}, "x"),
        ({"logit_bias": {str(family("hermes").tokenize("(")[-1]): 100}}, r"\({40}"),
    ],
)
def test_fields_shape_the_reply(noisy, fields, pattern):
    assert re.fullmatch(pattern, noisy.chat(**fields, max_tokens=40).choices[0].message.content)


@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty", "repeat_penalty"])
def test_penalties_reach_the_sampler(noisy, penalty):
    options = {"regex": "[0-9]{40}"}
    assert noisy.chat(**options).choices != noisy.chat(**options, **{penalty: 2}).choices


def test_a_result_that_was_closed_early_is_valid_and_says_so():
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    with serving(saying("plain", json.dumps({"a": "x" * 99}))) as served:
        (choice,) = served.chat(response_format=as_format(schema), max_tokens=20).choices
    jsonschema.validate(json.loads(choice.message.content), schema)
    assert choice.finish_reason == "length"


def test_stop_strings_and_reasoning():
    with serving(saying("thinks", "<think>Let me see.</think>one two three")) as served:
        (choice,) = served.chat(stop=" three").choices
        events = list(served.chat(stop=[" three"], stream=True))
        unthinking = served.chat(reasoning_effort="none", max_tokens=30).choices[0].message
    assert (choice.message.reasoning_content, choice.message.content) == ("Let me see.", "one two")
    assert ("".join(deltas(events, "reasoning_content")), "".join(deltas(events))) == (
        "Let me see.",
        "one two",
    )
    assert choice.finish_reason == "stop" and "reasoning_content" not in unthinking.model_extra


def test_parallel_calls_stream_their_arguments():
    with serving(saying("hermes", CALL % "Oslo" + "\n" + CALL % "Lima")) as served:
        message = served.chat(tools=[WEATHER]).choices[0].message
        parts = [
            part
            for calls in deltas(served.chat(tools=[WEATHER], stream=True), "tool_calls")
            for part in calls
        ]
        assert len(served.chat(tools=[WEATHER], parallel_tool_calls=False).choices[0].message.tool_calls) == 1
    assert message.content is None and len({call.id for call in message.tool_calls}) == 2
    for index, call in enumerate(message.tool_calls):
        first, *rest = own = [part for part in parts if part.index == index]
        assert (first.id, first.type, first.function.name) == (call.id, "function", "get_weather")
        assert len(rest) > 3 and not any(part.id or part.function.name for part in rest)
        assert "".join(part.function.arguments for part in own) == call.function.arguments


def test_a_stream_holds_back_a_reply_that_may_be_generated_again():
    schema = {
        "type": "array",
        "items": {"type": "string", "pattern": r"^(\w)\1$", "maxLength": 2},
        "minItems": 1,
    }
    vocabulary, refused = family("plain"), []
    wrong, right = (saying("plain", text).backend.script for text in ('["ab"]', '["aa"]'))

    def script(prompt, reply):
        refused.extend([reply] * (vocabulary.detokenize(reply).strip() == '["ab"]'))
        return (right if refused and len(reply) < len(refused[0]) else wrong)(prompt, reply)

    with serving(scripted_model(vocabulary, script)) as served:
        events = served.chat(response_format=as_format(schema), stream=True)
        assert "".join(deltas(events)) == '["aa"]'
    assert refused


def test_probabilities_and_confidence_stand_beside_the_message(noisy):
    (choice,) = noisy.chat(response_format=as_format({"enum": ["a", "b"]}), probabilities=True).choices
    assert choice.probabilities[0]["value"] == json.loads(choice.message.content)
    assert math.isclose(sum(each["probability"] for each in choice.probabilities), 1)
    options = {"response_format": as_format(Person.model_json_schema()), "confidence": True}
    (choice,) = noisy.chat(**options).choices
    assert {key[1:]: each["value"] for key, each in choice.fields.items()} == json.loads(
        choice.message.content
    )
    assert all(0 <= each["confidence"] <= 1 for each in choice.fields.values())
    assert list(noisy.chat(**options, stream=True))[-1].choices[0].fields == choice.fields


def test_a_seed_of_minus_one_is_random(noisy):
    replies = [noisy.chat(seed=-1, temperature=1, regex="[a-z]{20}") for _ in range(3)]
    assert len({reply.choices[0].message.content for reply in replies}) == 3


def test_a_prompt_may_be_token_ids(noisy):
    def complete(prompt):
        body = {"prompt": prompt, "max_tokens": 4, "logprobs": 0}
        return [each["text"] for each in json.loads(noisy.fetch(body, "/v1/completions").text)["choices"]]

    texts, ids = [], []
    for prompt in ("one", "two"):
        texts += complete(prompt)
        ids.append(noisy.model.backend.prompts[-1])
    assert complete(ids) == texts and complete(ids[0]) == texts[:1]


@pytest.mark.parametrize("stream", [False, True])
def test_a_custom_tool_is_called_and_answered(noisy, stream):
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": 'le"ft|right'}}
    tool = {"type": "custom", "custom": {"name": "move", "format": grammar}}
    fields = {"tools": [tool], "tool_choice": "required", "parallel_tool_calls": False}
    message = noisy.chat(**fields).choices[0].message
    (call,) = message.tool_calls
    assert call.custom.input in ('le"ft', "right")
    noisy.chat([*HELLO, message, {"role": "tool", "tool_call_id": call.id, "content": "moved"}], **fields)
    if stream:  # The client has no type for these events.
        lines = noisy.fetch({"messages": HELLO, "stream": True, **fields}).text.split("\n\n")[:-2]
        news = [json.loads(line.removeprefix("data: "))["choices"][0]["delta"] for line in lines]
        parts = [part["custom"] for each in news for part in each.get("tool_calls", ())]
        assert (parts[0]["name"], "".join(part["input"] for part in parts)) == ("move", call.custom.input)


@pytest.mark.parametrize(
    ("more", "fields"),
    [({}, {"continue_final_message": True, "add_generation_prompt": False}), ({"prefix": True}, {})],
)
def test_a_final_message_is_continued(more, fields):
    messages = [*HELLO, {"role": "assistant", "content": "Good", **more}]
    with serving(saying("plain", "bye.")) as served:
        assert served.chat(messages, **fields).choices[0].message.content == "bye."
        assert "".join(deltas(served.chat(messages, stream=True, **fields))) == "bye."
        assert served.model.vocabulary.detokenize(served.model.backend.prompts[-1]).endswith("\nGood")
        with pytest.raises(openai.BadRequestError, match="assistant"):
            served.chat(continue_final_message=True)


def test_a_long_argument_under_a_pattern_is_streamed(noisy):
    page = {"properties": {"page": {"type": "string", "pattern": "^[a-z]{200}$"}}, "required": ["page"]}
    fields = {"tools": [{"name": "write", "parameters": page}], "parallel_tool_calls": False}
    events = noisy.chat(**fields, tool_choice="required", stream=True)
    parts = [call.function.arguments for calls in deltas(events, "tool_calls") for call in calls]
    assert len(parts) > 5 and re.fullmatch("[a-z]{200}", json.loads("".join(parts))["page"])
