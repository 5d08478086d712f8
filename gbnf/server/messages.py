"""Copies a request's messages, leaving nothing that the library would take for a file."""

from typing import Any

from gbnf.server.errors import ApiError

_KEYS = (
    "role",
    "name",
    "tool_calls",
    "function_call",
    "tool_call_id",
    "reasoning_content",
    "reasoning",
    "refusal",
)


def read_messages(messages: object) -> list[dict[str, Any]]:
    """The library checks the roles and the calls. Keys that a client adds for its own use are left out."""
    if not isinstance(messages, list) or not messages:
        raise ApiError("messages must be a list of at least one message", "messages")
    return [_message(message, f"messages[{index}]") for index, message in enumerate(messages)]


def characters_in(prompt: object) -> int:
    """The length of all the text in a prompt, or in a part of one. Images do not count."""
    if isinstance(prompt, dict):
        return 0 if prompt.get("type") == "image_url" else characters_in(list(prompt.values()))
    if isinstance(prompt, list):
        return sum(map(characters_in, prompt))
    return len(prompt) if isinstance(prompt, str) else 0


def _message(message: object, where: str) -> dict[str, Any]:
    if not isinstance(message, dict):
        raise ApiError(f'{where} must be a message such as {{"role": "user", "content": "..."}}', where)
    if message.get("audio") is not None:
        raise ApiError(f"{where}.audio is not supported", f"{where}.audio")
    if not isinstance(message.get("refusal"), str | None):  # The library may take it for the content.
        raise ApiError(f"{where}.refusal must be a string", f"{where}.refusal")
    content = message.get("content")
    if isinstance(content, list):
        content = [_part(part, f"{where}.content[{index}]") for index, part in enumerate(content)] or ""
    elif not isinstance(content, str | None):
        raise ApiError(f"{where}.content must be a string or a list of parts", f"{where}.content")
    return {key: message[key] for key in _KEYS if key in message} | {"content": content}


def _part(part: object, where: str) -> dict[str, Any]:
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            if url[:5].lower() != "data:":
                message = (
                    f"{where}.image_url must be a data: URL; the server reads no file and fetches nothing"
                )
                raise ApiError(message, f"{where}.image_url")
            return {"type": "image_url", "image_url": {"url": url}}
    raise ApiError(
        f'{where} must be {{"type": "text", "text": ...}} '
        'or {"type": "image_url", "image_url": {"url": "data:..."}}',
        where,
    )
