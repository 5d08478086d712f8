"""Requests beside each other, and the limits on their time."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pytest

from gbnf.matching.matcher import TextMatcher
from tests.support.chats import saying
from tests.support.serving import HELLO, endless, serving, wait_until


def test_concurrent_requests_share_decodes():
    with serving(endless()) as served, ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: served.chat(max_tokens=60), range(4)))
        assert max(map(len, served.model.backend.decodes)) == 4
    assert {reply.choices[0].message.content.strip("a ") for reply in replies} == {""}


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
