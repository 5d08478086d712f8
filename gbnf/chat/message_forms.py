"""The forms in which chat templates want their messages. `ChatTemplate` finds out which ones it needs."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

Message: TypeAlias = dict[str, Any]
Form: TypeAlias = Callable[[Message], Message]


def as_message(
    role: str, content: str, thought: str = "", calls: Sequence[tuple[str, str, Any]] = ()
) -> Message:
    """A message in OpenAI's form, which the others are made from. A call is its id, name and arguments."""
    message: Message = {"role": role}
    if thought:
        message["reasoning_content"] = thought
    if calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in calls
        ]
    return message | {"content": content}


def as_tool(name: str, description: str, parameters: dict[str, Any]) -> Message:
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def as_is(message: Message) -> Message:
    return message


def as_parts(message: Message) -> Message:
    content = message["content"]
    return message | {"content": [{"type": "text", "text": content}]} if isinstance(content, str) else message


def with_calls(message: Message, *, as_text: bool, no_content: bool) -> Message:
    """With the arguments as JSON text, or with None for empty content."""
    calls = [call | {"function": dict(call["function"])} for call in message["tool_calls"]]
    for call in calls if as_text else ():
        call["function"]["arguments"] = json.dumps(call["function"]["arguments"], ensure_ascii=False)
    return message | {"tool_calls": calls, "content": message["content"] or (None if no_content else "")}


def text_as_thought(message: Message) -> Message:
    thought = f"{message.get('reasoning_content', '')}\n\n{message['content']}".strip()
    return message | {"content": "", "reasoning_content": thought}


def with_text_as_thought(form: Form, message: Message) -> Message:
    """For templates that take a thought or text before calls, but not both."""
    return form(text_as_thought(message) if message["content"] and "tool_calls" in message else message)


# Where templates look for a thought: in a field of the message, or in "parts" or "blocks" of its content.
THOUGHT_PLACES = ("reasoning_content", "thinking", "reasoning", "thought", "tool_plan", "parts", "blocks")


def with_thought_in(place: str, message: Message) -> Message:
    thought, text = message["reasoning_content"], message["content"] or ""
    contents = {
        "parts": [{"type": "thinking", "thinking": thought}, {"type": "text", "text": text}],
        "blocks": {"blocks": [{"type": "thoughts", "text": thought}, {"type": "response", "text": text}]},
    }
    return message | ({"content": contents[place]} if place in contents else {place: thought})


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
