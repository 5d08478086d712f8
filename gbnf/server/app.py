"""The routes."""

from __future__ import annotations

import json
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, Response, StreamingResponse
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from gbnf.model import Model, runner_of
from gbnf.results import Chunk
from gbnf.server import completions
from gbnf.server.errors import ApiError, as_api_error
from gbnf.server.guard import Guard, error_response
from gbnf.server.requests import read_request
from gbnf.server.responses import ChatWriter, Json, ResponseWriter, TextWriter, model_id
from gbnf.server.settings import Settings

# The warnings for the request that a task or thread works on.
request_warnings: ContextVar[list[str]] = ContextVar("request_warnings")


def create_app(model: Model, settings: Settings) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.add_middleware(Guard, settings)
    if settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware, settings.allowed_origins, allow_methods=["GET", "POST"], allow_headers=["*"]
        )
    runner = runner_of(model)
    card = {"id": model_id(model), "object": "model", "created": int(time.time()), "owned_by": "gbnf"}

    async def complete(body: bytes, *, chat: bool) -> Response:
        request = read_request(body, settings, model, chat=chat)
        request_warnings.set([])
        started = await completions.start(runner, request, settings.grammar_timeout)
        writer = (ChatWriter if chat else TextWriter)(
            model, request, [*dict.fromkeys(request_warnings.get())]
        )
        chunks = completions.chunks(runner, request, started, settings.grammar_timeout)
        if request.stream:
            return _EventStream(_events(writer, chunks))
        return JSONResponse(writer.whole({index: each.result async for index, each in chunks if each.result}))

    @app.post("/v1/chat/completions")
    async def chat_completion(request: Request) -> Response:
        return await complete(request.state.body, chat=True)

    @app.post("/v1/completions")
    async def text_completion(request: Request) -> Response:
        return await complete(request.state.body, chat=False)

    @app.get("/v1/models")
    async def models() -> Response:
        return JSONResponse({"object": "list", "data": [card]})

    @app.get("/v1/models/{name:path}")
    async def one_model(name: str) -> Response:
        if name != card["id"]:
            raise ApiError(f"this server has only {card['id']}", "model", status=404, code="model_not_found")
        return JSONResponse(card)

    @app.get("/health")
    async def health() -> Response:
        return JSONResponse({"status": "ok"})

    @app.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        message = (
            f"there is no {request.method} {request.scope['path']}; this server has "
            "POST /v1/chat/completions, POST /v1/completions, GET /v1/models and GET /health"
        )
        return error_response(ApiError(message, status=error.status_code, headers=error.headers))

    return app


async def _events(
    writer: ResponseWriter, chunks: AsyncGenerator[tuple[int, Chunk[Any]]]
) -> AsyncGenerator[Json]:
    async with aclosing(chunks):
        async for index, chunk in chunks:
            for event in writer.events(index, chunk):
                yield event
    for event in writer.last_events():
        yield event


class _EventStream(StreamingResponse):
    """Server-sent events. The headers wait for the first, so that an error until then has its own status."""

    def __init__(self, events: AsyncGenerator[Json]) -> None:
        super().__init__((), media_type="text/event-stream", headers={"Cache-Control": "no-cache"})
        self._events = events

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._events):
            self.body_iterator = self._lines(await anext(self._events))
            await self.stream_response(send)

    async def _lines(self, first: Json) -> AsyncGenerator[str]:
        yield _line(first)
        try:
            async for event in self._events:
                yield _line(event)
        except Exception as error:
            yield _line(as_api_error(error).body)
        yield "data: [DONE]\n\n"


def _line(event: Json) -> str:
    """In ASCII, since some clients also end a line at U+2028."""
    return f"data: {json.dumps(event, separators=(',', ':'))}\n\n"
