"""POST /v1/chat/completions."""

from collections.abc import Iterable, Sequence

from pydantic import Field

from gbnf.model import Model
from gbnf.results import Token
from gbnf.server.apis.choices import ChoicesWriter
from gbnf.server.conversations import MOST_MESSAGES, ConversationBody
from gbnf.server.parts import Json, Message
from gbnf.server.replies import Delta
from gbnf.server.settings import Settings


class ChatBody(ConversationBody):
    prompt_field = "messages"

    messages: list[Message] = Field(min_length=1, max_length=MOST_MESSAGES)
    continue_final_message: bool = False
    add_generation_prompt: bool = True

    def conversation(self) -> list[Message]:
        return self.messages

    def options(self, settings: Settings, model: Model) -> Json:
        continues = self.continue_final_message or self.messages[-1].prefix or not self.add_generation_prompt
        return super().options(settings, model) | {"continue_final_message": continues}


class ChatWriter(ChoicesWriter):
    id_prefix, whole_object, event_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def _news(self, deltas: Iterable[Delta], is_first: bool) -> Json:
        news: Json = {"role": "assistant"} if is_first else {}
        is_streamed = self._request.body.stream
        for kind, text, call, index, opens in deltas:
            if call is None:
                news["content" if kind == "text" else "reasoning_content"] = text
                continue
            place = {"index": index} if is_streamed else {}
            head, name = ({"id": call.call_id, "type": kind}, {"name": call.name}) if opens else ({}, {})
            body = name | {"arguments" if kind == "function" else "input": text}
            news.setdefault("tool_calls", []).append({**place, **head, kind: body})
        return {"delta": news} if is_streamed else {"message": {"content": None, "refusal": None} | news}

    def _choice_logprobs(self, index: int, tokens: Sequence[Token]) -> Json:
        return {"content": self._logprobs(tokens), "refusal": None}
