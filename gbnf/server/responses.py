"""Results and chunks in OpenAI's shapes."""

from __future__ import annotations

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, ClassVar

from gbnf.model import Model
from gbnf.results import Chunk, Result, StopReason, Token, ToolCall
from gbnf.server.requests import ApiRequest

Json = dict[str, Any]

# OpenAI's stand-in for a log-probability that JSON cannot hold.
_LEAST_LOGPROB = -9999.0


def model_id(model: Model) -> str:
    return model.path.stem


class ResponseWriter(ABC):
    """Writes the response to one request, whole or as events. `warnings` go into its first object."""

    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    event_object: ClassVar[str]

    def __init__(self, model: Model, request: ApiRequest, warnings: list[str]) -> None:
        self._vocabulary = model.vocabulary
        self._request = request
        self._warnings = warnings
        self._head = {
            "id": f"{self.id_prefix}-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": model_id(model),
        }
        self._results: dict[int, Result[Any]] = {}

    def whole(self, results: dict[int, Result[Any]]) -> Json:
        self._results = results
        choices = [
            self._choice(index, self._reply(result), result.tokens, result)
            for index, result in sorted(results.items())
        ]
        return self._object(self.whole_object, choices) | {"usage": self._usage()}

    def events(self, index: int, chunk: Chunk[Any]) -> Iterator[Json]:
        """What is new in the chunk, and then the end of its choice if that has come."""
        news = self._news(index, chunk)
        if news != self._nothing() or (chunk.tokens and self._request.options.get("logprobs")):
            yield self._event(self._choice(index, news, chunk.tokens))
        if chunk.result:
            self._results[index] = chunk.result
            yield self._event(self._choice(index, self._nothing(), (), chunk.result))

    def last_events(self) -> Iterator[Json]:
        if self._request.include_usage:
            yield self._object(self.event_object, []) | {"usage": self._usage()}

    @abstractmethod
    def _reply(self, result: Result[Any]) -> Json:
        """The fields of a choice that hold a whole reply."""

    @abstractmethod
    def _news(self, index: int, chunk: Chunk[Any]) -> Json:
        """The fields of a choice that hold what the chunk adds."""

    @abstractmethod
    def _nothing(self) -> Json:
        """The same for a chunk that adds nothing."""

    @abstractmethod
    def _logprobs(self, index: int, tokens: Sequence[Token]) -> Json: ...

    def _event(self, choice: Json) -> Json:
        return self._object(self.event_object, [choice]) | (
            {"usage": None} if self._request.include_usage else {}
        )

    def _object(self, kind: str, choices: list[Json]) -> Json:
        warnings, self._warnings = self._warnings, []
        return (
            self._head | {"object": kind, "choices": choices} | ({"warnings": warnings} if warnings else {})
        )

    def _choice(
        self, index: int, reply: Json, tokens: Sequence[Token], result: Result[Any] | None = None
    ) -> Json:
        options = self._request.options
        logprobs = self._logprobs(index, tokens) if options.get("logprobs") and tokens else None
        choice = {
            "index": index,
            **reply,
            "logprobs": logprobs,
            "finish_reason": result and _finish_reason(result),
        }
        if result and options.get("probabilities"):
            choice["probabilities"] = result.to_dict()["probabilities"]
        if result and (options.get("confidence") or any(each.span for each in result.fields.values())):
            choice["fields"] = result.to_dict()["fields"]
        return choice

    def _usage(self) -> Json:
        """A prompt counts once, however many choices it has."""
        prompts = [result.usage for index, result in self._results.items() if index % self._request.n == 0]
        read = sum(usage.prompt_tokens for usage in prompts)
        written = sum(result.usage.completion_tokens for result in self._results.values())
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": sum(usage.cached_tokens for usage in prompts)},
        }


class ChatWriter(ResponseWriter):
    id_prefix, whole_object, event_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def __init__(self, model: Model, request: ApiRequest, warnings: list[str]) -> None:
        super().__init__(model, request, warnings)
        # For each choice that has begun, how much of each call's arguments has been sent.
        self._sent: dict[int, list[int]] = {}

    def _reply(self, result: Result[Any]) -> Json:
        content = result.text if result.text or not result.tool_calls else None
        return {"message": result.message | {"content": content, "refusal": None}}

    def _news(self, index: int, chunk: Chunk[Any]) -> Json:
        role = None if index in self._sent else "assistant"
        calls = list(_call_deltas(chunk.tool_calls, self._sent.setdefault(index, [])))
        delta = {
            "role": role,
            "reasoning_content": chunk.reasoning,
            "content": chunk.text,
            "tool_calls": calls,
        }
        delta = {key: value for key, value in delta.items() if value}
        if chunk.result and not chunk.result.text and not chunk.result.tool_calls:
            delta["content"] = ""
        return {"delta": delta}

    def _nothing(self) -> Json:
        return {"delta": {}}

    def _logprobs(self, index: int, tokens: Sequence[Token]) -> Json:
        def entry(token: Token) -> Json:
            piece = self._vocabulary.piece(token.id)
            return {"token": token.text, "logprob": _logprob(token), "bytes": list(piece)}

        content = [entry(token) | {"top_logprobs": list(map(entry, token.top_logprobs))} for token in tokens]
        return {"content": content, "refusal": None}


class TextWriter(ResponseWriter):
    id_prefix, whole_object, event_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, model: Model, request: ApiRequest, warnings: list[str]) -> None:
        super().__init__(model, request, warnings)
        # Where each choice's next token starts, counted from the start of its prompt.
        self._offsets = [len(prompt) for prompt in request.prompts for _ in range(request.n)]

    def _reply(self, result: Result[Any]) -> Json:
        return {"text": result.text} | ({"reasoning_content": result.reasoning} if result.reasoning else {})

    def _news(self, index: int, chunk: Chunk[Any]) -> Json:
        return {"text": chunk.text} | ({"reasoning_content": chunk.reasoning} if chunk.reasoning else {})

    def _nothing(self) -> Json:
        return {"text": ""}

    def _logprobs(self, index: int, tokens: Sequence[Token]) -> Json:
        lengths = (len(token.text) for token in tokens)
        *offsets, self._offsets[index] = accumulate(lengths, initial=self._offsets[index])
        return {
            "tokens": [token.text for token in tokens],
            "token_logprobs": list(map(_logprob, tokens)),
            "top_logprobs": [
                {each.text: _logprob(each) for each in (*token.top_logprobs, token)} for token in tokens
            ],
            "text_offset": offsets,
        }


def _call_deltas(calls: Sequence[ToolCall], sent: list[int]) -> Iterator[Json]:
    """A call's id and name come once, and its arguments as they grow. Updates `sent`."""
    for index, call in enumerate(calls):
        text = call.arguments_json
        if index == len(sent):
            sent.append(0)
            function = {"name": call.name, "arguments": text}
            yield {"index": index, "id": call.call_id, "type": "function", "function": function}
        elif len(text) > sent[index]:
            yield {"index": index, "function": {"arguments": text[sent[index] :]}}
        sent[index] = len(text)


def _finish_reason(result: Result[Any]) -> str:
    if result.stop_reason is StopReason.out_of_tokens:
        return "length"
    return "tool_calls" if result.tool_calls else "stop"


def _logprob(token: Token) -> float:
    assert token.logprob is not None
    return max(_LEAST_LOGPROB, token.logprob)
