"""What every request passes: checks of its sender and its size, the queue, and a watch on its client."""

import asyncio
import secrets

from prometheus_client import Gauge
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from gbnf.server.errors import ApiError, as_api_error
from gbnf.server.settings import Settings, is_loopback

_BODY_SECONDS = 60


class Guard:
    """ASGI middleware. It leaves a POST's body in `request.state.body`, and answers every error."""

    def __init__(self, app: ASGIApp, settings: Settings, open_requests: Gauge) -> None:
        self._app = app
        self._settings = settings
        self._requests = 0
        open_requests.set_function(lambda: self._requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            self._check_host(request)
            if scope["path"] != "/health":
                self._check_key(request)
            if request.method == "POST":
                await self._post(request, send)
            else:
                await self._app(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as failure:
            error = request.state.record.error = as_api_error(failure)
            await JSONResponse(error.body, error.status, error.headers)(scope, receive, send)

    def _check_host(self, request: Request) -> None:
        """A web page can reach loopback under a name of its own (DNS rebinding), which this header shows."""
        host = request.headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        allowed = [each.lower() for each in self._settings.allowed_hosts]
        if is_loopback(self._settings.host) and not is_loopback(name) and name not in allowed:
            message = f"the Host header names {name!r}, not this machine; for a proxy, pass --allow-host"
            raise ApiError(message, status=403, code="invalid_host")

    def _check_key(self, request: Request) -> None:
        key = self._settings.api_key
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if key and not (scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), key.encode())):
            message = "the API key is missing or wrong; send it as `Authorization: Bearer KEY`"
            raise ApiError(
                message, status=401, code="invalid_api_key", headers={"WWW-Authenticate": "Bearer"}
            )

    async def _post(self, request: Request, send: Send) -> None:
        # Any web page may post a form or plain text here without asking first, but not JSON.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise ApiError("the request needs the header `Content-Type: application/json`", status=415)
        if self._requests >= self._settings.max_requests:
            message = f"the server has its limit of {self._requests} requests (--max-requests); try again"
            raise ApiError(message, status=503, code="queue_full", headers={"Retry-After": "1"})
        self._requests += 1
        try:
            try:
                request.state.body = await asyncio.wait_for(self._body(request), _BODY_SECONDS)
            except asyncio.TimeoutError:
                raise ApiError(f"the body did not arrive within {_BODY_SECONDS} s", status=408) from None
            await self._while_connected(request, send)
        finally:
            self._requests -= 1

    async def _body(self, request: Request) -> bytes:
        body, megabytes = bytearray(), self._settings.max_body_mb
        announced = int(request.headers.get("content-length", 0))
        parts = request.stream()
        while max(announced, len(body)) <= megabytes * 2**20:
            if not (part := await anext(parts, b"")):
                return bytes(body)
            body += part
        raise ApiError(f"the body is larger than {megabytes:g} MB (--max-body-mb)", status=413)

    async def _while_connected(self, request: Request, send: Send) -> None:
        """Runs the route, and cancels it if the client disconnects, which is all that can follow the body."""
        answering = asyncio.ensure_future(self._app(request.scope, request.receive, send))
        leaving = asyncio.ensure_future(request.receive())
        # The engine ends a request at its timeout. This ends one whose client does not read.
        patience = self._settings.grammar_timeout + self._settings.timeout + _BODY_SECONDS
        try:
            await asyncio.wait([answering, leaving], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            leaving.cancel()
