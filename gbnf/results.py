"""What a completion returns."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import Enum
from typing import Any, Generic, TypeVar

from gbnf.support.result_html import result_html
from gbnf.support.tool_results import content_of, to_json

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
    """Token counts. `cached_tokens` and `decodes` depend on earlier calls, so equality ignores them.

    `truncated_tokens` is how many tokens `truncate=True` dropped.
    `reasoning_tokens` are among the `completion_tokens`.
    """

    prompt_tokens: int
    completion_tokens: int
    forced_tokens: int = 0
    cached_tokens: int = field(default=0, compare=False)
    decodes: int = field(default=0, compare=False)
    truncated_tokens: int = 0
    reasoning_tokens: int = 0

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
        """The message that gives the model this call's result.

        An exception tells the model that the tool failed, and an MCP result gives its text and images.
        Anything else but a string is sent as JSON.
        """
        return {
            "role": "tool",
            "tool_call_id": self.call_id,
            "name": self.name,
            "content": content_of(result),
        }

    @property
    def arguments_json(self) -> str:
        """The arguments as JSON text."""
        return to_json(self.arguments) if self._json is None else self._json


@dataclass(frozen=True)
class ResultField:
    """One leaf of a result's JSON: a string, number, truth value, null, or empty list or object.

    `span` is where a quote stands in the source. `confidence` needs `confidence=True`: it is the model's own
    probability of the value, which ranks values and is not calibrated. `overruled` tells that the model's
    first choice was not allowed, and `closed_early` that a limit ended the value. `wanted` is the model's own
    text, where the value differs from it.
    """

    value: Any
    span: tuple[int, int] | None = None
    confidence: float | None = None
    overruled: bool = False
    closed_early: bool = False
    wanted: str | None = None


@dataclass(frozen=True)
class Result(Generic[T_co]):
    """A finished completion. `value` is `text` parsed as the `output` that was asked for.

    `fields` has each leaf of the JSON by its pointer, and the arguments of calls under
    `/tool_calls/0/arguments`. `source` is the text that their spans refer to. `probabilities` has the values
    of a choice, likeliest first, if they were asked for. `captures` has what each rule of `rules=` matched.
    `looped` tells that the model began to repeat itself without end, and was made to go on differently.
    """

    text: str
    value: T_co
    tokens: tuple[Token, ...] = field(repr=False)
    stop_reason: StopReason
    usage: Usage
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str | None = None
    # Their last digits depend on what else was decoded, so equality ignores them.
    probabilities: Mapping[Any, float] | None = field(default=None, repr=False, compare=False)
    fields: Mapping[str, ResultField] = field(default_factory=dict, repr=False, compare=False)
    source: str | None = field(default=None, repr=False, compare=False)
    captures: dict[str, list[Any]] = field(default_factory=dict, repr=False, hash=False)
    looped: bool = False

    @property
    def message(self) -> dict[str, Any]:
        """This reply as an OpenAI-style message, to append to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [
                {
                    "id": call.call_id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments_json},
                }
                for call in self.tool_calls
            ]
        return message

    def to_dict(self) -> dict[str, Any]:
        """Everything but the tokens, as plain JSON data."""
        probabilities = self.probabilities and [
            {"value": value, "probability": probability} for value, probability in self.probabilities.items()
        ]
        data = {
            "text": self.text,
            "value": self.value,
            "reasoning": self.reasoning,
            "tool_calls": [
                {"call_id": call.call_id, "name": call.name, "arguments": json.loads(call.arguments_json)}
                for call in self.tool_calls
            ],
            "probabilities": probabilities,
            "fields": {pointer: asdict(each) for pointer, each in self.fields.items()},
            "captures": self.captures,
            "source": self.source,
            "looped": self.looped,
            "stop_reason": self.stop_reason,
            "usage": asdict(self.usage),
        }
        return dict(json.loads(to_json(data)))

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        return result_html(self.to_dict())


@dataclass(frozen=True)
class Chunk(Generic[T_co]):
    """One step of a stream. Only the last chunk has a `result`.

    `text` and `reasoning` are what is new. `value` and `tool_calls` are everything so far, unvalidated.
    `restarted` means that the reply so far was refused, and that this chunk has the new one from its start;
    only the last `taken_back` characters of the old text have changed. `provisional` means that this may yet
    happen. `tokens` are the new ones.
    """

    text: str = ""
    reasoning: str = ""
    value: Any = None
    tool_calls: tuple[ToolCall, ...] = ()
    restarted: bool = False
    result: Result[T_co] | None = None
    provisional: bool = field(default=False, compare=False)
    tokens: tuple[Token, ...] = field(default=(), repr=False, compare=False)
    taken_back: int = 0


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
