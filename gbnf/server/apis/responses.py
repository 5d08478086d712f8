"""POST /v1/responses, without stored state. A conversation and a reply are both lists of items."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from gbnf.model import Model
from gbnf.results import Chunk, Token
from gbnf.server.conversations import MOST_MESSAGES, ConversationBody
from gbnf.server.errors import ApiError
from gbnf.server.parts import Call, Content, Json, Message, Part, at, or_string
from gbnf.server.replies import Delta, Writer, is_cut, model_id
from gbnf.server.settings import Settings


class MessageItem(Part):
    type: Literal["message"]
    role: Literal["system", "developer", "user", "assistant"]
    content: Content


class ReasoningItem(Part):
    type: Literal["reasoning"]
    content: Content = at("content", "summary", default=[])


class CallItem(Call):
    type: Literal["function_call", "custom_tool_call"]


class OutputItem(Part):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str
    content: Content = at("output")


def _typed(item: object) -> object:
    if not isinstance(item, dict):
        raise ValueError("must be an object")
    kind = item.get("type") or ("message" if "role" in item or "id" not in item else "item_reference")
    if kind == "item_reference":
        raise ValueError("this server stores nothing, so send the item itself in place of its id")
    return item | {"type": kind}


_OR_QUESTION = or_string(lambda text: {"role": "user", "content": text})
Item = Annotated[
    MessageItem | ReasoningItem | CallItem | OutputItem, Field(discriminator="type"), BeforeValidator(_typed)
]


class ResponsesBody(ConversationBody):
    prompt_field = "input"

    input: Annotated[list[Item], Field(max_length=MOST_MESSAGES), _OR_QUESTION]
    instructions: str = ""
    n: Literal[1] = 1
    include: list[str] = Field([])
    truncation: Literal["auto", "disabled"] = "disabled"

    def conversation(self) -> list[Message]:
        """Items that the model wrote one after another are one message."""
        messages = [Message.model_validate({"role": "system", "content": self.instructions})]
        calls: set[str] = set()
        for index, item in enumerate(self.input):
            if isinstance(item, OutputItem):
                if item.call_id not in calls:
                    message = f"input[{index}]: no earlier call has the call_id {item.call_id!r:.100}"
                    raise ApiError(message, f"input[{index}].call_id")
                messages.append(Message(role="tool", content=item.content, tool_call_id=item.call_id))
            elif isinstance(item, MessageItem) and item.role != "assistant":
                messages.append(Message(role=item.role, content=item.content))
            else:
                if messages[-1].role != "assistant":
                    messages.append(Message(role="assistant", content=[]))
                if isinstance(item, CallItem):
                    calls.add(item.id)
                    messages[-1].tool_calls.append(item)
                else:
                    messages[-1].content = [*(messages[-1].content or ()), *item.content]
        return messages if self.instructions else messages[1:]

    def options(self, settings: Settings, model: Model) -> Json:
        logprobs = "message.output_text.logprobs" in self.include
        own = {"truncate": self.truncation == "auto", "logprobs": logprobs}
        return own | super().options(settings, model)


class _Kind(NamedTuple):
    """How one kind of output is written. `key` holds its text, in a content `part` or else in the item."""

    item: str
    id_prefix: str
    event: str
    key: str
    part: str = ""


_KINDS = {
    "reasoning": _Kind("reasoning", "rs", "reasoning_text", "text", "reasoning_text"),
    "text": _Kind("message", "msg", "output_text", "text", "output_text"),
    "function": _Kind("function_call", "fc", "function_call_arguments", "arguments"),
    "custom": _Kind("custom_tool_call", "ctc", "custom_tool_call_input", "input"),
}


@dataclass
class _Output:
    """An output item as it grows."""

    first: Delta
    kind: _Kind
    place: Json  # What an event about the item's text says of its place.
    text: str = ""
    logprobs: list[Json] = field(default_factory=list)
    status: str = "in_progress"

    def part(self) -> Json:
        part: Json = {"type": self.kind.part, "text": self.text}
        return part | {"annotations": [], "logprobs": [*self.logprobs]} if self.first.kind == "text" else part

    def item(self) -> Json:
        item: Json = {"id": self.place["item_id"], "type": self.kind.item, "status": self.status}
        if call := self.first.call:
            return item | {"call_id": call.call_id, "name": call.name, self.kind.key: self.text}
        item["content"] = [] if self.status == "in_progress" else [self.part()]
        return item | {"role": "assistant"} if self.first.kind == "text" else item | {"summary": []}


class ResponsesWriter(Writer):
    """A whole response is the one that its stream would end with."""

    id_prefix = "resp_"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._outputs: list[_Output] = []
        self._growing: dict[str, _Output] = {}
        self._ended: Json = {}  # The response, once it is whole.
        self._unsent: list[Token] = []
        self._numbers = count()

    def whole(self, chunks: dict[int, Chunk[Any]]) -> Json:
        list(self.events(0, chunks[0]))
        return self._ended

    def events(self, index: int, chunk: Chunk[Any]) -> Iterator[Json]:
        if index not in self._sent:
            yield self._event("created", response=self._response("in_progress"))
            yield self._event("in_progress", response=self._response("in_progress"))
        self._unsent += chunk.tokens if self._has_logprobs else ()
        for delta in self._deltas(index, chunk):
            if delta.opens or delta.kind not in self._growing:
                if delta.kind != "reasoning":  # A model may stop to reason in the middle of its JSON.
                    yield from self._close("completed")
                yield from self._open(delta)
            output = self._growing[delta.kind]
            output.text += delta.text
            event = self._event(f"{output.kind.event}.delta", **output.place, delta=delta.text)
            if delta.kind == "text":
                event["logprobs"], self._unsent = self._logprobs(self._unsent), []
                output.logprobs += event["logprobs"]
            yield event
        if chunk.result:
            status = "incomplete" if is_cut(chunk.result) else "completed"
            yield from self._close(status)
            self._ended = self._response(status) | {"usage": self._usage("input", "output")}
            self._ended |= self._findings(chunk.result) | self._new_warnings()

    def last_events(self, error: ApiError | None) -> Iterator[Json]:
        if error:  # The event's own keys are the documented ones; OpenAI's client raises on "error".
            yield error.body["error"] | self._event("error") | {"type": "error"} | error.body
            code = "invalid_prompt" if error.status < 500 else "server_error"
            self._ended = self._response("failed") | {"error": {"code": code, "message": error.message}}
        yield self._event(self._ended["status"], response=self._ended)

    def encode(self, event: Json) -> str:
        return f"event: {event['type']}\n{super().encode(event)}"

    def _open(self, delta: Delta) -> Iterator[Json]:
        kind = _KINDS[delta.kind]
        place = {"item_id": f"{kind.id_prefix}_{uuid.uuid4().hex}", "output_index": len(self._outputs)}
        output = self._growing[delta.kind] = _Output(delta, kind, place)
        self._outputs.append(output)
        yield self._event("output_item.added", output_index=place["output_index"], item=output.item())
        if kind.part:
            place["content_index"] = 0
            yield self._event("content_part.added", **output.place, part=output.part())

    def _close(self, status: str) -> Iterator[Json]:
        while self._growing:
            _, output = self._growing.popitem()
            output.status, kind, call = status, output.kind, output.first.call
            more = {"name": call.name} if call else {"logprobs": output.logprobs}
            yield self._event(f"{kind.event}.done", **output.place, **{kind.key: output.text}, **more)
            if kind.part:
                yield self._event("content_part.done", **output.place, part=output.part())
            index = output.place["output_index"]
            yield self._event("output_item.done", output_index=index, item=output.item())

    def _event(self, kind: str, **fields: Any) -> Json:
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}

    def _response(self, status: str) -> Json:
        options, body = self._request.options, self._request.body
        return {
            "id": self.record.id,
            "object": "response",
            "created_at": self._created,
            "model": model_id(self._model),
            "status": status,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
            "output": [output.item() for output in self._outputs],
            "usage": None,
            "store": False,
            "metadata": body.metadata,
            "instructions": getattr(body, "instructions", None) or None,
            "max_output_tokens": options["max_tokens"],
            "temperature": options.get("temperature", 0),
            "top_p": options.get("top_p", 1),
            "truncation": "auto" if options["truncate"] else "disabled",
            "tools": options["tools"],
            "tool_choice": options.get("tool_choice", "auto"),
            "parallel_tool_calls": options.get("parallel_tool_calls", True),
        }
