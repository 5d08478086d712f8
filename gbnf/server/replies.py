"""What the writers of all APIs share: the parts of a growing reply, usage, and warnings."""

import json
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from gbnf.model import Model
from gbnf.results import Chunk, Result, StopReason, Token, ToolCall
from gbnf.server.body import ApiRequest
from gbnf.server.errors import ApiError
from gbnf.server.monitoring import Record
from gbnf.server.parts import Json
from gbnf.server.settings import Settings

# OpenAI's stand-in for a log-probability that JSON cannot hold.
_LEAST_LOGPROB = -9999.0


class Delta(NamedTuple):
    """New text in one part of a reply. A call has its `number` among the calls, and `opens` once."""

    kind: Literal["reasoning", "text", "function", "custom"]
    text: str
    call: ToolCall | None = None
    number: int = 0
    opens: bool = False


def model_id(model: Model) -> str:
    return model.path.stem


def logprob_of(token: Token) -> float:
    assert token.logprob is not None
    return max(_LEAST_LOGPROB, token.logprob)


def is_cut(result: Result[Any]) -> bool:
    return result.stop_reason is StopReason.out_of_tokens


class Writer(ABC):
    """Writes the response to one request, whole or as events."""

    id_prefix: ClassVar[str]
    end_of_stream: ClassVar[str] = ""

    def __init__(self, model: Model, settings: Settings, request: ApiRequest, record: Record) -> None:
        record.id = record.id.replace("req_", self.id_prefix)
        self.record = record
        self._model = model
        self._shows_cached_tokens = settings.show_cached_tokens
        self._request = request
        self._created = int(time.time())
        self._has_logprobs = bool(request.options.get("logprobs") or request.options.get("top_logprobs"))
        custom = (tool for tool in request.options.get("tools", ()) if tool["type"] == "custom")
        self._custom_tools = [tool.get("custom", tool).get("name") for tool in custom]
        # For each choice, how much of each call's arguments has been sent.
        self._sent: defaultdict[int, list[int]] = defaultdict(list)

    @abstractmethod
    def whole(self, chunks: dict[int, Chunk[Any]]) -> Json:
        """The response to a request that is not streamed, from the only chunk of each choice."""

    @abstractmethod
    def events(self, index: int, chunk: Chunk[Any]) -> Iterable[Json]:
        """What is new in the chunk, and then the end of its choice if that has come."""

    @abstractmethod
    def last_events(self, error: ApiError | None) -> Iterable[Json]:
        """The end of a stream, after all choices or after an error."""

    def encode(self, event: Json) -> str:
        """As a server-sent event. In ASCII, since some clients also end a line at U+2028."""
        return f"data: {json.dumps(event, separators=(',', ':'))}\n\n"

    def _deltas(self, index: int, chunk: Chunk[Any]) -> Iterator[Delta]:
        """What is new in a chunk: the rest of a call under way, then reasoning, text and further calls."""
        sent, new = self._sent[index], []
        for number, call in enumerate(chunk.tool_calls):
            is_custom = call.name in self._custom_tools
            text = call.arguments.get("input", "") if is_custom else call.arguments_json
            delta = Delta("custom" if is_custom else "function", text, call, number)
            if number == len(sent):
                new.append(delta._replace(opens=True))
            elif len(text) > sent[number]:
                yield delta._replace(text=text[sent[number] :])
            sent[number : number + 1] = [len(text)]
        if chunk.reasoning:
            yield Delta("reasoning", chunk.reasoning)
        if chunk.text or (chunk.result and not chunk.result.text and not sent):
            yield Delta("text", chunk.text)
        yield from new

    def _usage(self, prompt: str, completion: str) -> Json:
        """The token counts. `prompt` and `completion` are this API's words for those two kinds."""
        tokens = self.record.tokens
        cached = tokens["cached"] if self._shows_cached_tokens else 0
        return {
            f"{prompt}_tokens": tokens["prompt"],
            f"{completion}_tokens": tokens["completion"],
            "total_tokens": tokens["prompt"] + tokens["completion"],
            f"{prompt}_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            f"{completion}_tokens_details": {"reasoning_tokens": tokens["reasoning"]},
            "truncated_tokens": tokens["truncated"],
        }

    def _new_warnings(self) -> Json:
        """The warnings that the client has not been sent yet."""
        warnings, self.record.warnings[:] = [*dict.fromkeys(self.record.warnings)], []
        return {"warnings": warnings} if warnings else {}

    def _findings(self, result: Result[Any]) -> Json:
        """Our additions to a reply. `fields` comes unasked if a value is a quote or was changed."""
        options, fields = self._request.options, result.fields.values()
        is_marked = any(each.span or each.closed_early or each.wanted is not None for each in fields)
        wanted = {
            "probabilities": options.get("probabilities"),
            "fields": options.get("confidence") or is_marked,
        }
        return {name: result.to_dict()[name] for name, is_wanted in wanted.items() if is_wanted}

    def _logprobs(self, tokens: Sequence[Token]) -> list[Json]:
        def entry(token: Token) -> Json:
            piece = self._model.vocabulary.piece(token.id)
            return {"token": token.text, "logprob": logprob_of(token), "bytes": list(piece)}

        return [entry(token) | {"top_logprobs": list(map(entry, token.top_logprobs))} for token in tokens]
