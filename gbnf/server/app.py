"""The routes."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, Response, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from gbnf.model import Model, runner_of
from gbnf.results import Chunk
from gbnf.server import completions
from gbnf.server.apis.chat import ChatBody, ChatWriter
from gbnf.server.apis.responses import ResponsesBody, ResponsesWriter
from gbnf.server.apis.text import TextBody, TextWriter
from gbnf.server.body import Body
from gbnf.server.errors import ApiError, as_api_error
from gbnf.server.guard import Guard
from gbnf.server.monitoring import Metrics, Monitor
from gbnf.server.replies import Writer, model_id
from gbnf.server.settings import Settings

_APIS: dict[str, tuple[type[Body], type[Writer]]] = {
    "/v1/chat/completions": (ChatBody, ChatWriter),
    "/v1/responses": (ResponsesBody, ResponsesWriter),
    "/v1/completions": (TextBody, TextWriter),
}


def create_app(model: Model, settings: Settings) -> FastAPI:
    runner = runner_of(model)
    metrics = Metrics(runner.engine.scheduler)
    card = {"id": model_id(model), "object": "model", "created": int(time.time()), "owned_by": "gbnf"}
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.add_middleware(Guard, settings, metrics.open_requests)
    if settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware, settings.allowed_origins, allow_methods=["GET", "POST"], allow_headers=["*"]
        )
    app.add_middleware(Monitor, metrics)

    async def complete(request: Request) -> Response:
        reader, writer_class = _APIS[request.scope["route"].path]
        record, limit = request.state.record, settings.grammar_timeout
        asked = await completions.in_time(lambda: reader.read(request.state.body, settings, model), {}, limit)
        writer = writer_class(model, settings, asked, record)
        chunks = completions.chunks(runner, asked, record, limit)
        if asked.body.stream:
            return _EventStream(_events(writer, chunks), headers={"Cache-Control": "no-cache"})
        return JSONResponse(writer.whole({index: chunk async for index, chunk in chunks}))

    for path in _APIS:
        app.post(path)(complete)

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
        completions.check_engine(runner)
        return JSONResponse({"status": "ok"})

    @app.get("/metrics")
    async def figures() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        message = (
            f"there is no {request.method} {request.scope['path']}; this server stores nothing, and has "
            f"POST {', '.join(_APIS)} and GET /v1/models, /health, /metrics"
        )
        raise ApiError(message, status=error.status_code, headers=error.headers)

    return app


async def _events(writer: Writer, chunks: AsyncGenerator[tuple[int, Chunk[Any]]]) -> AsyncGenerator[str]:
    """Yields "" once the first chunk has come. An error before it is raised; a later one ends the stream."""
    async with aclosing(chunks):
        first = await anext(chunks)
        yield ""
        try:
            yield "".join(map(writer.encode, writer.events(*first)))
            async for index, chunk in chunks:
                yield "".join(map(writer.encode, writer.events(index, chunk)))
        except Exception as error:
            writer.record.error = as_api_error(error)
    yield "".join(map(writer.encode, writer.last_events(writer.record.error))) + writer.end_of_stream


class _EventStream(StreamingResponse):
    """Server-sent events. The headers wait for the first, so that an error until then has its own status."""

    media_type = "text/event-stream"
    body_iterator: AsyncGenerator[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self.body_iterator):
            await anext(self.body_iterator)
            await self.stream_response(send)
