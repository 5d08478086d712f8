"""Errors in OpenAI's shape."""

import logging
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from gbnf.errors import Error, GenerationTimeout, MismatchError

# What the library raises for arguments that it cannot use.
BAD_ARGUMENTS = (Error, TypeError, ValueError, OverflowError)
# The attributes of the library's errors that a client gets too.
_DETAILS = ("pointer", "wanted", "keyword", "line", "column")


@dataclass(eq=False)
class ApiError(Exception):
    """`param` is the request's field that is at fault. `details` say where in it, as a pointer does."""

    message: str
    param: str | None = None
    status: int = 400
    code: str | None = None
    headers: Mapping[str, str] | None = None
    details: Mapping[str, Any] | None = None

    @property
    def body(self) -> dict[str, Any]:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        error = {"message": self.message, "type": kind, "param": self.param, "code": self.code}
        return {"error": {**error, **(self.details or {})}}


def refusal(error: Exception, params: Mapping[str, str]) -> ApiError:
    """The library's error. `params` has the request's field for each option of the library."""
    message = str(error)
    if isinstance(error, GenerationTimeout):
        # OpenAI's clients send a request again after any 5xx, unless this header tells them not to.
        return ApiError(message, status=504, code="timeout", headers={"x-should-retry": "false"})
    if not isinstance(error, Error):
        return ApiError(message)
    details = {name: getattr(error, name) for name in _DETAILS if hasattr(error, name)}
    option = error.option
    if option is None and details:
        is_in_call = details.get("pointer", "").startswith("/tool_calls/") or "output" not in params
        option = "tools" if is_in_call else "output"
    if option and params.get(option) == "messages":
        message = message.replace("prompt[", "messages[", 1)
    status = 422 if isinstance(error, MismatchError) else 400
    return ApiError(message, option and params.get(option, option), status, error.code, details=details)


def invalid(error: ValidationError, fields: Mapping[str, Any], params: Mapping[str, str]) -> ApiError:
    """The first fault that pydantic found, at a place such as `messages[1].content`."""
    fault = error.errors(include_url=False, include_input=False)[0]
    name, *steps = fault["loc"]
    place = field = params.get(str(name), str(name))
    value = fields.get(str(name))
    for step in steps:  # Those that are not in the request name the branches of unions.
        if isinstance(value, list) and isinstance(step, int):
            place, value = f"{place}[{step}]", value[step]
        elif isinstance(value, dict) and (
            step in value or (fault["type"] == "missing" and step == steps[-1])
        ):
            place, value = f"{place}.{step:.100}", value.get(step)
    reason = fault["msg"].removeprefix("Value error, ")[:300]
    return ApiError(f"{place}: {reason}", place if field in ("messages", "input") else field)


def as_api_error(error: Exception) -> ApiError:
    """An unexpected error is logged without its message, which may quote a prompt."""
    if isinstance(error, ApiError):
        return error
    name, frames = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("uvicorn.error").error("%s in a request\n%s", name, frames)
    return ApiError(f"{name}: {error}", status=500)
