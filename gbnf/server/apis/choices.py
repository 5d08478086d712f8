"""What the writers of chat and text completions share: a response is a list of choices."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

from gbnf.results import Chunk, Result, Token
from gbnf.server.errors import ApiError
from gbnf.server.parts import Json
from gbnf.server.replies import Delta, Writer, is_cut, model_id


class ChoicesWriter(Writer):
    whole_object: ClassVar[str]
    event_object: ClassVar[str]
    end_of_stream = "data: [DONE]\n\n"

    def whole(self, chunks: dict[int, Chunk[Any]]) -> Json:
        choices = [
            self._choice(index, self._news(self._deltas(index, chunk), True), chunk.tokens, chunk.result)
            for index, chunk in sorted(chunks.items())
        ]
        return self._object(choices) | {"usage": self._usage("prompt", "completion")}

    def events(self, index: int, chunk: Chunk[Any]) -> Iterator[Json]:
        is_first, deltas = index not in self._sent, list(self._deltas(index, chunk))
        if is_first or deltas or (chunk.tokens and self._has_logprobs):
            yield self._object([self._choice(index, self._news(deltas, is_first), chunk.tokens)])
        if chunk.result:
            yield self._object([self._choice(index, self._news([], False), (), chunk.result)])

    def last_events(self, error: ApiError | None) -> Iterator[Json]:
        if error:
            yield error.body
        elif self._request.body.stream_options.include_usage:
            yield self._object([]) | {"usage": self._usage("prompt", "completion")}

    @abstractmethod
    def _news(self, deltas: Iterable[Delta], is_first: bool) -> Json:
        """The fields of a choice that hold its whole reply, or in a stream what an event adds to it."""

    @abstractmethod
    def _choice_logprobs(self, index: int, tokens: Sequence[Token]) -> Json: ...

    def _object(self, choices: list[Json]) -> Json:
        body = self._request.body
        head = {"id": self.record.id, "created": self._created, "model": model_id(self._model)}
        head |= {"object": self.event_object if body.stream else self.whole_object, "choices": choices}
        return head | ({"usage": None} if body.stream_options.include_usage else {}) | self._new_warnings()

    def _choice(
        self, index: int, reply: Json, tokens: Sequence[Token], result: Result[Any] | None = None
    ) -> Json:
        logprobs = self._choice_logprobs(index, tokens) if self._has_logprobs and tokens else None
        choice = {"index": index, **reply, "logprobs": logprobs, "finish_reason": None}
        if result is None:
            return choice
        reason = "length" if is_cut(result) else "tool_calls" if result.tool_calls else "stop"
        return choice | {"finish_reason": reason} | self._findings(result)
