"""Checks OpenAI-style messages and brings them into one form."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

from pydantic_core import to_json

from gbnf.errors import about
from gbnf.support.tool_results import content_of, is_mcp_result

ROLES = ("system", "user", "assistant", "tool")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "reasoning_text", "summary_text")
_PARTS = ("text", "image", "image_url", *_THOUGHTS)
_ROLE_ALIASES = {"ipython": "tool", "function": "tool", "developer": "system"}


@dataclass(frozen=True)
class Picture:
    """An image as the caller gave it. `where` names its place in the prompt, for errors."""

    source: Any
    where: str


@dataclass(frozen=True)
class Markup:
    """Text of ours that a model must read as its own markup. No line break stands beside it."""

    text: str


Part: TypeAlias = str | Picture | Markup


class PastCall(NamedTuple):
    call_id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Turn:
    role: str
    parts: tuple[Part, ...] = ()
    calls: tuple[PastCall, ...] = ()
    reasoning: str = ""
    call_id: str = ""
    name: str = ""

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))


def pictures_in(turns: list[Turn]) -> list[Picture]:
    return [part for turn in turns for part in turn.parts if isinstance(part, Picture)]


def read_images(images: Any) -> tuple[Picture, ...]:
    if images is None:
        return ()
    if isinstance(images, str | bytes | PathLike) or not isinstance(images, Sequence):
        raise TypeError(f"images must be a list, not {type(images).__name__}: write images=[...]")
    return tuple(Picture(image, f"images[{index}]") for index, image in enumerate(images))


@about("prompt")
def read_conversation(prompt: Any, pictures: tuple[Picture, ...]) -> list[Turn]:
    """The prompt's turns, with `pictures` at the start of the last user message."""
    if isinstance(prompt, str):
        return [Turn("user", (*pictures, prompt))]
    if isinstance(prompt, bytes) or not isinstance(prompt, Sequence):
        raise TypeError(f"prompt must be a string or a list of messages, not {type(prompt).__name__}")
    if not prompt:
        raise ValueError("prompt is an empty list; it needs at least one message")
    turns = [_read_message(message, f"prompt[{index}]") for index, message in enumerate(prompt)]
    turns = _pair_replies(turns)
    while len(turns) > 1 and turns[0].role == turns[1].role == "system":
        turns[:2] = [replace(turns[0], parts=(*turns[0].parts, "", *turns[1].parts))]
    if pictures:
        last = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=None)
        if last is None:
            raise ValueError("images= needs a user message to attach the images to")
        turns[last] = replace(turns[last], parts=(*pictures, *turns[last].parts))
    return turns


def _read_message(message: Any, where: str) -> Turn:
    if not isinstance(message, Mapping):
        raise TypeError(
            f'{where} must be a message such as {{"role": "user", "content": "..."}}, '
            f"not {type(message).__name__}. For several prompts, use model.batch; for token ids, raw=True"
        )
    role = message.get("role")
    role = _ROLE_ALIASES.get(role, role) if isinstance(role, str) else role
    if role not in ROLES:
        raise ValueError(f"{where} has the role {role!r}; the roles are {', '.join(ROLES)}")
    listed = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else ())
    if listed and (role != "assistant" or not isinstance(listed, list | tuple)):
        raise ValueError(f"{where}: tool_calls must be a list, in a message with the role 'assistant'")
    calls = tuple(_read_call(call, f"{where}.tool_calls[{index}]") for index, call in enumerate(listed))
    content = message.get("content")
    if role == "assistant" and not content and message.get("refusal"):
        content = message["refusal"]
    if role == "tool" and is_mcp_result(content):
        content = content_of(content)
    thoughts = [message.get("reasoning_content") or message.get("reasoning") or ""]
    if role == "assistant" and isinstance(content, list | tuple):
        thoughts += [_thought_in(part) for part in content if _type_of(part) in _THOUGHTS]
        content = [part for part in content if _type_of(part) not in _THOUGHTS]
    if content is None and role != "assistant" and not (role == "tool" and "content" in message):
        raise ValueError(f"{where} has no content")
    has_parts = isinstance(content, list) and content and all(_type_of(part) in _PARTS for part in content)
    if role == "tool" and not (isinstance(content, str) or has_parts):
        content = _json_text(content, f"{where}.content")
    parts = [] if content is None else [content] if isinstance(content, str) else content
    if not isinstance(parts, list | tuple):
        raise TypeError(f"{where}.content must be a string or a list of parts, not {type(content).__name__}")
    return Turn(
        role,
        tuple(_read_part(part, f"{where}.content[{index}]") for index, part in enumerate(parts)),
        calls,
        reasoning="\n".join(dict.fromkeys(map(str, filter(None, thoughts)))),
        call_id=str(message.get("tool_call_id") or ""),
        name=str(message.get("name") or ""),
    )


def _type_of(part: Any) -> Any:
    return part.get("type") if isinstance(part, Mapping) else None


def _thought_in(part: Any) -> str:
    """The text of a thought, which Mistral's clients nest in further parts."""
    if isinstance(part, Mapping):
        return _thought_in(part.get("thinking") or part.get("text") or part.get("reasoning"))
    return "".join(map(_thought_in, part)) if isinstance(part, list) else str(part or "")


def _read_part(part: Any, where: str) -> str | Picture:
    match part:
        case str():
            return part
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
        case {"type": "image", "image": image} if image is not None:
            return Picture(image, where)
        case {"type": "image", "data": str(data), "mimeType": str(kind)}:
            return Picture(f"data:{kind};base64,{data}", where)
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            if url[:5].lower() != "data:":
                raise ValueError(
                    f"{where}: image_url takes only a data: URL, and nothing is fetched from the network. "
                    'For a file, write {"type": "image", "image": path}'
                )
            return Picture(url, where)
    raise ValueError(
        f'{where} must be {{"type": "text", "text": ...}}, {{"type": "image", "image": ...}} '
        'or {"type": "image_url", "image_url": {"url": "data:..."}}'
    )


def _read_call(call: Any, where: str) -> PastCall:
    match call:
        case {"custom": {"name": str(name), "input": str(text)}} | {"name": str(name), "input": str(text)}:
            return PastCall(str(call.get("id") or ""), name, {"input": text})
        case {"function": {"name": str(name)} as function} | ({"name": str(name)} as function):
            return PastCall(str(call.get("id") or ""), name, _arguments(function.get("arguments"), where))
    raise ValueError(f'{where} must be like {{"id": ..., "function": {{"name": ..., "arguments": ...}}}}')


def _arguments(given: Any, where: str) -> dict[str, Any]:
    """Templates need an object, so broken arguments, as of a cancelled stream, are shown as one string."""
    text = given if isinstance(given, str) else _json_text(given, where)
    with suppress(ValueError, RecursionError):
        arguments = json.loads(text.strip() or "null")
        if isinstance(arguments, dict | None):
            return arguments or {}
    return {"arguments": text}


def _json_text(value: Any, where: str) -> str:
    try:
        return json.dumps(json.loads(to_json(value)), ensure_ascii=False)
    except ValueError as error:
        raise TypeError(f"{where} cannot be written as JSON: {error}") from None


def _pair_replies(turns: list[Turn]) -> list[Turn]:
    """Numbers the calls, and gives each tool reply its call's number and name.

    Templates need the pairing, some insist on ids of nine characters, and a prompt that holds no
    random id gives the same completion every time.
    """
    paired = []
    made: list[PastCall] = []
    waiting: list[PastCall] = []
    given: dict[str, str] = {}  # The caller's id for each of ours.
    for index, turn in enumerate(turns):
        if turn.calls:
            waiting = [call._replace(call_id=f"call{len(made) + n:05}") for n, call in enumerate(turn.calls)]
            given |= {ours.call_id: call.call_id for ours, call in zip(waiting, turn.calls, strict=True)}
            made += waiting
            turn = replace(turn, calls=tuple(waiting))
        elif turn.role == "tool":
            # The call with its id. Where either has none, the first unanswered one, by name if possible.
            earlier = chain(waiting, reversed(made)) if turn.call_id else ()
            by_id = (each for each in earlier if given[each.call_id] == turn.call_id)
            others = [each for each in waiting if not (turn.call_id and given[each.call_id])]
            if call := next(chain(by_id, (each for each in others if each.name == turn.name), others), None):
                waiting = [each for each in waiting if each is not call]
                turn = replace(turn, call_id=call.call_id, name=call.name)
            elif turn.call_id:
                ids = ", ".join(map(repr, filter(None, [*given.values()][-5:])))
                hint = f"; the latest calls have {ids}" if ids else ". Append r.message before the replies"
                fault = f"the tool_call_id {turn.call_id!r}, which no earlier call has"
                raise ValueError(f"prompt[{index}] has {fault}{hint}")
        paired.append(turn)
    return paired
