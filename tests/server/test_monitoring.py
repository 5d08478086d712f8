"""The metrics, and the log."""

import logging
from contextlib import closing

import openai
import pytest

from tests.support.chats import saying
from tests.support.serving import CHAT, HELLO, as_format, endless, metric, serving, wait_until


def test_requests_and_their_tokens_are_counted():
    with serving(saying("plain", '{"a": "%s"}' % ("x" * 99))) as served:
        messages = [{"role": "user", "content": "A long question. " * 5}]
        replies = [served.chat(messages), served.chat(messages, n=2)]
        replies.append(served.chat(response_format=as_format({"type": "object"}), max_tokens=20))
        served.fetch({"messages": []})
        served.fetch(None, "/anything", method="GET")
        assert [metric(served, "requests_total", route=CHAT, status=each) for each in ("200", "400")] == [
            3,
            1,
        ]
        assert metric(served, "requests_total", route="other", status="404") == 1
        for kind in ("prompt", "completion"):
            total = sum(getattr(reply.usage, f"{kind}_tokens") for reply in replies)
            assert metric(served, "tokens_total", kind=kind) == total
        cached = metric(served, "tokens_total", kind="cached")
        assert cached > 50 and cached % 16 == 0 and metric(served, "cache_hits_total") >= 1
        assert metric(served, "time_to_first_token_seconds_count") == 3
        assert metric(served, "closed_early_total") == 1


def test_the_queue_is_shown():
    with serving(endless()) as served:
        with closing(served.send({"messages": HELLO, "n": 20})):
            wait_until(lambda: metric(served, "running") > 0 and metric(served, "queue") >= 12)
            assert metric(served, "open_requests") == 1
        wait_until(lambda: metric(served, "requests_total", status="499") == 1)
        assert metric(served, "open_requests") == metric(served, "running") == metric(served, "queue") == 0


def test_a_request_is_one_line_without_its_text(caplog):
    secret = [{"role": "user", "content": "a quokka"}]
    with caplog.at_level(logging.INFO, "gbnf.server"), serving(endless()) as served:
        reply = served.chat(secret, max_tokens=3)
        refused = served.fetch({"messages": secret, "quokka": 1}, f"{CHAT}?quokka")
        with pytest.raises(openai.APIError):
            list(served.chat(secret, stream=True, timeout=1))
        served.fetch(None, "/a%0Ab%1B", method="GET")
    lines = [each.getMessage().split() for each in caplog.records if each.name == "gbnf.server"]
    assert [line[3] for line in lines] == ["200", "400", "504", "404"] and lines[3][2] == "/a%0Ab%1B"
    assert [line[0] for line in lines[:2]] == [reply.id, refused.headers["X-Request-ID"]]
    assert lines[0][5:] == [f"prompt_tokens={reply.usage.prompt_tokens}", "completion_tokens=3"]
    assert "quokka" not in str(lines)


def test_health_tells_that_the_back_end_has_failed():
    with serving(saying("plain", "Hi.")) as served:
        served.model.backend.failure = RuntimeError("lost")
        assert served.fetch(None, "/health", method="GET").status == 503
        assert served.fetch({"messages": HELLO}).status == 503
