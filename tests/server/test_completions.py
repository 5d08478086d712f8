"""Requests beside each other, and the limits on their time."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pytest

from gbnf.matching.matcher import TextMatcher
from tests.support.chats import saying
from tests.support.serving import HELLO, as_format, endless, metric, serving, wait_until


def test_concurrent_requests_share_decodes():
    with serving(endless()) as served, ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: served.chat(max_tokens=60), range(4)))
        assert max(map(len, served.model.backend.decodes)) == 4
    assert {reply.choices[0].message.content.strip("ab ") for reply in replies} == {""}


def test_a_short_call_overtakes_a_request_with_many_choices():
    with serving(endless()) as served, closing(served.send({"messages": HELLO, "n": 64, "max_tokens": 900})):
        decodes = served.model.backend.decodes
        wait_until(lambda: any(len(spans) > 3 for spans in decodes))
        before = len(decodes)
        assert served.chat(max_tokens=3).usage.completion_tokens == 3
        assert len(decodes) - before < 200


def test_a_request_has_a_time_limit():
    with serving(endless(), timeout=1) as served:
        with pytest.raises(openai.APIStatusError, match=r"timeout of 0\.1 s") as caught:
            served.chat(timeout=0.1)
        assert (caught.value.status_code, caught.value.code) == (504, "timeout")
        events = served.chat(stream=True)
        with pytest.raises(openai.APIError, match="timeout of 1 s"):
            list(events)


def test_a_slow_compile_is_stopped_and_others_go_on():
    properties = {
        f"p{n}": {"type": "string", "pattern": f"a[ab]{{13}}c{n}$", "maxLength": 99} for n in range(2000)
    }
    slow = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"properties": properties}}}

    def compiling():
        return any(thread.name == "gbnf" for thread in threading.enumerate())

    with serving(saying("plain", "Hi."), grammar_timeout=3) as served, ThreadPoolExecutor(1) as pool:
        refused = pool.submit(served.chat, response_format=slow)
        wait_until(compiling)
        assert served.chat().choices[0].message.content == "Hi." and compiling()
        error = refused.exception()
        assert (error.status_code, error.code, error.param) == (400, "too_slow", "response_format")
        assert "more than 3 s" in error.message
        wait_until(lambda: not compiling(), seconds=10)


def test_a_grammar_that_is_slow_at_every_step_is_refused(monkeypatch):
    accept = TextMatcher.accept

    def slowly(matcher, token):
        end = time.thread_time() + 0.4 * (threading.current_thread().name == "gbnf-engine")
        while time.thread_time() < end:
            pass
        return accept(matcher, token)

    with serving(endless(0), grammar_timeout=1) as served:
        monkeypatch.setattr(TextMatcher, "accept", slowly)
        with pytest.raises(openai.BadRequestError, match="held up the engine for more than 1 s") as caught:
            served.chat(regex="[ab ]*", max_tokens=100)
        assert caught.value.param == "regex"
        assert served.chat(max_tokens=2).choices[0].finish_reason == "length"


def record(**properties):
    return as_format({"type": "object", "properties": properties, "required": list(properties)})


def streamed(served, messages, key="content", **fields):
    events = served.chat(messages, stream=True, **fields)
    return "".join(getattr(choice.delta, key, None) or "" for event in events for choice in event.choices)


def test_a_value_that_does_not_fit_is_null_or_a_422():
    messages, adult = [{"role": "user", "content": "Noor is 9."}], {"type": "integer", "minimum": 21}
    with serving(saying("plain", '{"age": 9}')) as served:
        with pytest.raises(openai.UnprocessableEntityError) as whole:
            served.chat(messages, response_format=record(age=adult))
        with pytest.raises(openai.APIError) as in_stream:
            streamed(served, messages, response_format=record(age=adult))
        details = {"code": "mismatch", "param": "response_format", "pointer": "/age"}
        details |= {"wanted": "9", "keyword": "minimum"}
        assert details.items() <= whole.value.body.items() and in_stream.value.body == whole.value.body

        nullable = record(age=adult | {"type": ["integer", "null"]})
        (choice,) = served.chat(messages, response_format=nullable).choices
        assert (
            choice.message.content == streamed(served, messages, response_format=nullable) == '{"age": null}'
        )
        assert choice.fields["/age"]["wanted"] == "9"
        forced = served.chat(messages, response_format=record(age=adult), on_mismatch="force")
        assert json.loads(forced.choices[0].message.content)["age"] >= 21
        assert [metric(served, "mismatches_total", outcome=each) for each in ("error", "null")] == [2, 2]


def test_a_call_that_is_taken_back_is_never_streamed():
    amount = {"type": "object", "properties": {"amount": {"type": "integer", "minimum": 100}}}
    first = 'One moment.\n<tool_call>\n{"name": "send", "arguments": {"amount": 40}}\n</tool_call>'
    model = saying("hermes", lambda prompt: "That is too little." if "would be 40" in prompt else first)
    messages = [{"role": "user", "content": "Send 40 euros."}]
    with serving(model) as served:
        events = list(served.chat(messages, tools=[{"name": "send", "parameters": amount}], stream=True))
    news = [event.choices[0].delta for event in events]
    assert "".join(each.content or "" for each in news) == "One moment.\n\nThat is too little."
    assert not any(each.tool_calls for each in news) and events[-1].choices[0].finish_reason == "stop"


def test_any_model_reasons_within_a_budget():
    model = saying("plain", lambda prompt: '{"sum": 5}' if "Two and three" in prompt else "Two and three.")
    fields = {"response_format": record(sum={"type": "integer"}), "reasoning_budget": 50}
    with serving(model) as served:
        reply = served.chat(**fields)
        assert streamed(served, HELLO, "reasoning_content", **fields) == "Two and three."
        assert streamed(served, HELLO, **fields) == reply.choices[0].message.content == '{"sum": 5}'
        count = reply.usage.completion_tokens_details.reasoning_tokens
        assert 0 < count < reply.usage.completion_tokens
        assert metric(served, "tokens_total", kind="reasoning") == 3 * count
        assert served.chat(reasoning_effort="high").choices[0].message.content == "Two and three."
