"""Errors in OpenAI's shape."""

import logging
import traceback
from collections.abc import Container, Mapping
from typing import Any

from gbnf.errors import Error, GenerationTimeout, GrammarError, SchemaError


class ApiError(Exception):
    """`param` is the request's field that is at fault. `place` is a pointer, line or column inside it."""

    def __init__(
        self,
        message: str,
        param: str | None = None,
        *,
        status: int = 400,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
        place: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.body = {
            "error": {"message": message, "type": kind, "param": param, "code": code, **(place or {})}
        }


# What the library raises for arguments that it cannot use.
BAD_ARGUMENTS = (Error, TypeError, ValueError, OverflowError)


def refusal(error: Exception, fields: Container[str], constraint: str | None = None) -> ApiError:
    """The library's error, for a request with these fields, of which `constraint` has the output."""
    message = str(error)
    if isinstance(error, GenerationTimeout):
        return timed_out(message)
    if not isinstance(error, Error):
        return ApiError(message)
    param = constraint if error.option == "output" else error.option
    if param == "prompt" and "messages" in fields:
        param, message = "messages", message.replace("prompt[", "messages[", 1)
    place: dict[str, Any] = {}
    if isinstance(error, SchemaError):
        param, place = param or constraint, {"pointer": error.pointer}
    if isinstance(error, GrammarError):
        param, place = param or constraint, {"line": error.line, "column": error.column}
    return ApiError(message, param, code=error.code, place=place)


def timed_out(message: str) -> ApiError:
    # OpenAI's clients send a request again after any 5xx, unless this header tells them not to.
    return ApiError(message, status=504, code="timeout", headers={"x-should-retry": "false"})


def as_api_error(error: Exception) -> ApiError:
    """An unexpected error is logged without its message, which may quote a prompt."""
    if isinstance(error, ApiError):
        return error
    name, frames = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("uvicorn.error").error("%s in a request\n%s", name, frames)
    return ApiError(f"{name}: {error}", status=500)
