"""Turns what a tool returned into the content of a message."""

import json
from collections.abc import Mapping
from typing import Any

_RESULT_KEYS = {"content", "isError", "structuredContent", "_meta", "meta", "resultType"}
_BLOCK_TYPES = ("text", "image", "audio", "resource", "resource_link")


def content_of(result: object) -> str | list[dict[str, Any]]:
    """Text, or a list of parts if the result has images."""
    if isinstance(result, str):
        return result
    if isinstance(result, BaseException):
        return _failure(f"{type(result).__name__}: {result}".removesuffix(": "))
    if not is_mcp_result(result):
        return to_json(result)
    plain = _plain_data(result, by_alias=True)
    if isinstance(plain, list) or "type" in plain:  # Only the blocks, or only one.
        plain = {"content": plain if isinstance(plain, list) else [plain]}
    parts = [_part(block) for block in plain["content"]]
    if not parts and plain.get("structuredContent") is not None:
        parts = [to_json(plain["structuredContent"])]
    texts = "\n".join(part for part in parts if isinstance(part, str))
    images = [part for part in parts if not isinstance(part, str)]
    text = _failure(texts) if plain.get("isError") else texts
    return [{"type": "text", "text": text}] * bool(text) + images if images else text


def is_mcp_result(result: object) -> bool:
    """Whether it is the MCP SDK's result of a call, as an object or a dict, or its content."""
    if isinstance(result, Mapping):
        blocks = result.get("content")
        has_blocks = isinstance(blocks, list) and bool(blocks) and all(map(_is_block, blocks))
        return has_blocks and result.keys() <= _RESULT_KEYS
    if isinstance(result, list):
        return bool(result) and all(_is_from_mcp(item) and hasattr(item, "type") for item in result)
    return _is_from_mcp(result) and (hasattr(result, "content") or hasattr(result, "type"))


def to_json(value: object) -> str:
    return json.dumps(_plain_data(value), ensure_ascii=False)


def _plain_data(value: object, **options: Any) -> Any:
    from pydantic_core import to_jsonable_python

    def fallback(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return to_jsonable_python(value, fallback=fallback, **options)


def _failure(reason: str) -> str:
    return f"The tool failed. {reason}".strip()


def _is_from_mcp(value: object) -> bool:
    return any(kind.__module__.partition(".")[0] in ("mcp", "mcp_types") for kind in type(value).__mro__)


def _is_block(block: object) -> bool:
    return isinstance(block, Mapping) and block.get("type") in _BLOCK_TYPES


def _part(block: dict[str, Any]) -> str | dict[str, Any]:
    match block.get("resource", block):
        case {"text": str(text)}:
            return text
        case {"mimeType": str(kind), "data": str(data)} | {"mimeType": str(kind), "blob": str(data)}:
            if kind.startswith("image/"):
                return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
            return f"[{kind} data, which cannot be shown]"
        case other:
            return to_json({key: item for key, item in other.items() if item is not None and key != "blob"})
