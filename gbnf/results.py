"""What a completion returns."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Generic, TypeVar

T_co = TypeVar("T_co", covariant=True)


class StopReason(str, Enum):
    """Why a completion ended. Each member equals its name as a string."""

    end_of_turn = "end_of_turn"
    end_of_message = "end_of_message"
    stop_string = "stop_string"
    out_of_tokens = "out_of_tokens"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Token:
    """One generated token. A character that is split over tokens is in the `text` of the last of them.

    `logprob` and `top_logprobs` are the model's own, before the grammar and the sampler's options.
    `forced` means that the grammar supplied the token, so it was not sampled.
    """

    id: int
    text: str
    logprob: float | None = None
    top_logprobs: tuple[Token, ...] = ()
    forced: bool = False


@dataclass(frozen=True)
class Usage:
    """Token counts. `cached_tokens` and `decodes` depend on earlier calls, so equality ignores them."""

    prompt_tokens: int
    completion_tokens: int
    forced_tokens: int = 0
    cached_tokens: int = field(default=0, compare=False)
    decodes: int = field(default=0, compare=False)

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


@dataclass(frozen=True)
class ToolCall:
    """The model's request to run a tool. For a Python function, `function(**call.arguments)` works."""

    call_id: str
    name: str
    arguments: dict[str, Any]
    # The arguments as the model wrote them, which conversion to Python values may not preserve.
    _json: str | None = field(default=None, repr=False, compare=False)

    def reply(self, result: object) -> dict[str, Any]:
        """The message that gives the model this call's result. Anything but a string is sent as JSON."""
        content = result if isinstance(result, str) else _to_json(result)
        return {"role": "tool", "tool_call_id": self.call_id, "name": self.name, "content": content}

    def _as_message_part(self) -> dict[str, Any]:
        function = {"name": self.name, "arguments": self._json or _to_json(self.arguments)}
        return {"id": self.call_id, "type": "function", "function": function}


@dataclass(frozen=True)
class Result(Generic[T_co]):
    """A finished completion. `value` is `text` parsed as the `output` that was asked for."""

    text: str
    value: T_co
    tokens: tuple[Token, ...] = field(repr=False)
    stop_reason: StopReason
    usage: Usage
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str | None = None

    @property
    def message(self) -> dict[str, Any]:
        """This reply as an OpenAI-style message, to append to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [call._as_message_part() for call in self.tool_calls]
        return message


@dataclass(frozen=True)
class Chunk(Generic[T_co]):
    """One step of a stream. Only the last chunk has a `result`.

    `text` and `reasoning` are what is new. `value` and `tool_calls` are everything so far, unvalidated.
    `restarted` means that the reply so far failed validation and a new one begins with this chunk.
    """

    text: str = ""
    reasoning: str = ""
    value: Any = None
    tool_calls: tuple[ToolCall, ...] = ()
    restarted: bool = False
    result: Result[T_co] | None = None


@dataclass(frozen=True)
class TraceStep:
    """One token of a traced completion, beside what the model would have liked."""

    token: int
    text: str
    forced: bool
    probability: float
    top: tuple[TraceChoice, ...]
    removed_mass: float


@dataclass(frozen=True)
class TraceChoice:
    """One of the model's likeliest tokens, with its probability before the grammar."""

    token: int
    text: str
    probability: float
    allowed: bool


def _to_json(value: object) -> str:
    from pydantic_core import to_jsonable_python

    return json.dumps(to_jsonable_python(value, fallback=_plain), ensure_ascii=False)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
