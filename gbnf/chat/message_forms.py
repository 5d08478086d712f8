"""The forms in which chat templates want their messages. `ChatTemplate` finds out which ones it needs."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

Message: TypeAlias = dict[str, Any]
Form: TypeAlias = Callable[[Message], Message]


def as_is(message: Message) -> Message:
    return message


def as_parts(message: Message) -> Message:
    content = message["content"]
    return message | {"content": [{"type": "text", "text": content}]} if isinstance(content, str) else message


def with_calls(message: Message, *, as_text: bool, no_content: bool) -> Message:
    """With the arguments as JSON text, or with None for empty content."""
    calls = message["tool_calls"]
    if as_text:
        texts = (json.dumps(call["function"]["arguments"], ensure_ascii=False) for call in calls)
        calls = [
            call | {"function": call["function"] | {"arguments": text}}
            for call, text in zip(calls, texts, strict=True)
        ]
    return message | {"tool_calls": calls, "content": message["content"] or (None if no_content else "")}


def text_as_thought(message: Message) -> Message:
    thought = f"{message.get('reasoning_content', '')}\n\n{message['content']}".strip()
    return message | {"content": "", "reasoning_content": thought}


def with_text_as_thought(form: Form, message: Message) -> Message:
    """For templates that take a thought or text before calls, but not both."""
    return form(text_as_thought(message) if message["content"] and "tool_calls" in message else message)


def _thought_as_field(name: str, message: Message) -> Message:
    return message | {name: message["reasoning_content"]}


def _thought_as_part(message: Message) -> Message:
    thought = {"type": "thinking", "thinking": message["reasoning_content"]}
    return message | {"content": [thought, {"type": "text", "text": message["content"] or ""}]}


def _thought_as_block(message: Message) -> Message:
    thought = {"type": "thoughts", "text": message["reasoning_content"]}
    return message | {
        "content": {"blocks": [thought, {"type": "response", "text": message["content"] or ""}]}
    }


THOUGHT_FORMS: tuple[Form, ...] = (
    as_is,
    *(partial(_thought_as_field, name) for name in ("thinking", "reasoning", "thought", "tool_plan")),
    _thought_as_part,
    _thought_as_block,
)


def as_user(messages: Sequence[Message]) -> list[Message]:
    """The system messages among them as the user's."""
    return [message | {"role": "user"} if message["role"] == "system" else message for message in messages]


def alternating(messages: Sequence[Message]) -> list[Message]:
    """For templates that want the user and the assistant to speak in turn."""
    turns: list[Message] = []
    for message in messages:
        last, role = turns[-1] if turns else {}, message["role"]
        if last.get("role") == role != "tool" and "tool_calls" not in last:
            turns[-1] = message | {"content": f"{last['content']}\n\n{message['content']}".strip("\n")}
            continue
        if (last.get("role"), role) == ("tool", "user"):
            turns.append({"role": "assistant", "content": "OK."})
        turns.append(message)
    return turns
