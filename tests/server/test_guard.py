"""Who is let in, how much, and what happens when a client leaves."""

import json
import time
from contextlib import closing

import openai
import pytest

from gbnf.server import guard
from tests.support.chats import saying
from tests.support.serving import CHAT, HELLO, client_for, endless, serving, wait_until

BODY = {"messages": HELLO}
PAGE = "https://page.example"
PREFLIGHT = {
    "Origin": PAGE,
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "content-type",
}


@pytest.fixture(scope="module")
def served():
    with serving(saying("plain", "Hi."), max_body_mb=0.01, allowed_hosts=["Proxy.example"]) as running:
        yield running


def outcome(response):
    return response.status, json.loads(response.text)["error"]["code"]


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:80", "127.0.0.1:1", "[::1]:8080", "proxy.example:443"]
)
def test_hosts_that_are_taken(served, host):
    assert served.fetch(BODY, headers={"Host": host}).status == 200


@pytest.mark.parametrize("host", ["page.example", "127.0.0.1.page.example", "localhost.page.example:80", ""])
def test_a_foreign_host_is_refused(served, host):
    assert outcome(served.fetch(BODY, headers={"Host": host})) == (403, "invalid_host")
    assert served.fetch(None, "/health", method="GET", headers={"Host": host}).status == 403


def test_a_web_page_cannot_call_unless_it_is_allowed(served):
    assert served.fetch(BODY, headers={"Origin": PAGE, "Content-Type": "text/plain"}).status == 415
    assert (
        "Access-Control-Allow-Origin" not in served.fetch(None, method="OPTIONS", headers=PREFLIGHT).headers
    )
    with serving(served.model, allowed_origins=[PAGE], api_key="key") as allowing:
        preflight = allowing.fetch(None, method="OPTIONS", headers=PREFLIGHT)
        refused = allowing.fetch(BODY, headers={"Origin": PAGE})
        other = allowing.fetch(
            None, method="OPTIONS", headers=PREFLIGHT | {"Origin": "https://other.example"}
        )
    assert (preflight.status, refused.status) == (200, 401)
    assert {each.headers["Access-Control-Allow-Origin"] for each in (preflight, refused)} == {PAGE}
    assert "Access-Control-Allow-Origin" not in other.headers


def test_the_key_guards_everything_but_health(served):
    with serving(served.model, api_key="right") as locked, client_for(locked.port, "wrong") as stranger:
        assert locked.chat().choices[0].message.content == "Hi."
        with pytest.raises(openai.AuthenticationError):
            stranger.models.list()
        for headers in ({}, {"Authorization": "right"}, {"Authorization": "Bearer é"}):
            assert outcome(locked.fetch(BODY, headers=headers)) == (401, "invalid_api_key")
        assert locked.fetch(None, "/health", method="GET").status == 200


def test_other_routes_have_openais_errors(served):
    assert outcome(served.fetch(BODY, "/v1/embeddings")) == (404, None)
    assert outcome(served.fetch(None, "/docs", method="GET")) == (404, None)
    assert outcome(served.fetch(None, CHAT, method="GET")) == (405, None)


def test_a_body_is_limited_in_size_and_time(served, monkeypatch):
    assert served.fetch(None, headers={"Content-Length": str(2**40)}).status == 413
    assert served.fetch(iter([b" " * 4000] * 3)).status == 413
    assert served.fetch(iter([b" " * 4000, json.dumps(BODY).encode()])).status == 200
    monkeypatch.setattr(guard, "_BODY_SECONDS", 0.05)
    assert served.fetch(None, headers={"Content-Length": "10"}).status == 408


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_is_a_503_until_a_client_leaves(stream):
    with serving(endless(), max_requests=1) as served:
        decodes = served.model.backend.decodes
        decodes.clear()
        with closing(served.send(BODY | {"max_tokens": 8000, "n": 2, "stream": stream})):
            wait_until(lambda: len(decodes) > 3)
            refused = served.fetch(BODY)
            assert (outcome(refused), refused.headers["Retry-After"]) == ((503, "queue_full"), "1")
            assert served.fetch(None, "/health", method="GET").status == 200
        wait_until(lambda: served.fetch(BODY | {"max_tokens": 1}).status == 200)
        time.sleep(0.1)
        decodes.clear()
        served.chat(max_tokens=5)
        assert {len(spans) for spans in decodes} == {1}
