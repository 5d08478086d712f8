"""What an operator sees of each request: one line in the log, and its share of `/metrics`."""

import logging
import time
import uuid
from collections import Counter as Tally
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gbnf.decoding.sequence import Sequence
from gbnf.runtime.completion import Completion
from gbnf.runtime.scheduler import Scheduler
from gbnf.server.errors import ApiError
from gbnf.support import notices

_log = logging.getLogger("gbnf.server")
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 150, 600)
_CLIENT_LEFT = 499
# Cached tokens are counted in whole blocks. An exact count would tell whoever reads the metrics whether
# the next token of a guess is that of another client's prompt.
_CACHE_BLOCK = 16


@dataclass
class Record:
    """What is known of one request, in `request.state.record`. `sequences` are those that it began with."""

    warnings: list[str]
    id: str = field(default_factory=lambda: f"req_{uuid.uuid4().hex}")
    start: float = field(default_factory=time.monotonic)
    status: int = _CLIENT_LEFT
    error: ApiError | None = None
    sequences: list[Sequence] = field(default_factory=list)
    tokens: Tally[str] = field(default_factory=Tally)
    nulled_values: int = 0
    closed_early: int = 0

    def add(self, completion: Completion, *, with_prompt: bool) -> None:
        """Count a choice that has ended. A prompt counts once, however many choices it has."""
        result = completion.result()
        usage, fields = result.usage, result.fields.values()
        self.tokens.update(completion=usage.completion_tokens, forced=usage.forced_tokens)
        self.tokens.update(reasoning=usage.reasoning_tokens)
        self.nulled_values += sum(each.value is None and each.wanted is not None for each in fields)
        self.closed_early += completion.was_closed_early or any(each.closed_early for each in fields)
        if result.looped:
            self.warnings.append("the model began to repeat itself, and was made to go on differently")
        if with_prompt:
            self.tokens.update(prompt=usage.prompt_tokens, cached=usage.cached_tokens)
            self.tokens.update(truncated=usage.truncated_tokens)
            if dropped := usage.truncated_tokens:
                self.warnings.append(
                    f"the prompt was truncated: {dropped} tokens were dropped to fit the context"
                )


def _live(sequences: Iterable[Sequence]) -> int:
    """The scheduler keeps cancelled sequences until its next step, and changes them in its own thread."""
    return sum(not sequence.is_finished for sequence in list(sequences))


class Metrics:
    def __init__(self, scheduler: Scheduler) -> None:
        self.registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "gbnf", "registry": self.registry}
        self.open_requests = Gauge("open_requests", "Requests that have no answer yet.", **ours)
        Gauge("queue", "Replies that wait for a slot.", **ours).set_function(lambda: _live(scheduler.waiting))
        Gauge("running", "Replies that have a slot.", **ours).set_function(lambda: _live(scheduler.running))
        self._requests = Counter("requests", "Requests that have ended.", ["route", "status"], **ours)
        self._seconds = Histogram("request_seconds", "Time to the end.", ["route"], buckets=_SECONDS, **ours)
        self._first_token = Histogram(
            "time_to_first_token_seconds", "Time to a request's first token.", buckets=_SECONDS, **ours
        )
        self._tokens = Counter("tokens", "Tokens of finished replies and their prompts.", ["kind"], **ours)
        self._cache_hits = Counter("cache_hits", "Requests whose prompt began with cached tokens.", **ours)
        self._mismatches = Counter("mismatches", "Values that did not fit.", ["outcome"], **ours)
        self._closed_early = Counter("closed_early", "Replies with a value that a limit ended.", **ours)

    def count(self, record: Record, route: str, seconds: float) -> None:
        self._requests.labels(route, record.status).inc()
        self._seconds.labels(route).observe(seconds)
        if begun := [each.began_at for each in record.sequences if each.began_at]:
            self._first_token.observe(min(begun) - record.start)
        cached = record.tokens["cached"] // _CACHE_BLOCK * _CACHE_BLOCK
        for kind, count in {**record.tokens, "cached": cached}.items():
            self._tokens.labels(kind).inc(count)
        self._cache_hits.inc(cached > 0)
        self._mismatches.labels("error").inc(record.error is not None and record.error.code == "mismatch")
        self._mismatches.labels("null").inc(record.nulled_values)
        self._closed_early.inc(record.closed_early)


class Monitor:
    """ASGI middleware. The log has no text of a request: not its query, nor the message of its error."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = _CLIENT_LEFT

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)["X-Request-ID"] = record.id
            elif not message.get("more_body"):
                record.status = record.error.status if record.error else status
            await send(message)

        with notices.collecting() as warnings:
            record = scope.setdefault("state", {})["record"] = Record(warnings)
            try:
                await self._app(scope, receive, send_with_id)
            finally:
                seconds = time.monotonic() - record.start
                self._metrics.count(record, getattr(scope.get("route"), "path", "other"), seconds)
                tokens = " ".join(f"{kind}_tokens={record.tokens[kind]}" for kind in ("prompt", "completion"))
                request = f"{scope['method']} {quote(scope['path'][:100])}"
                _log.info("%s %s %d %.3fs %s", record.id, request, record.status, seconds, tokens)
