"""Finds one's way between JSON text, which may be broken or cut short, and the paths in it."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from gbnf.schema.parse.locations import steps_of
from gbnf.syntax.tree import Span

JsonPath: TypeAlias = tuple[str | int, ...]

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*["\\]?'
_TOKEN = re.compile(rf'{_STRING}|[\[\]{{}},:]|[^\[\]{{}},:" \t\r\n]+', re.DOTALL)
_PUNCTUATION = frozenset("[]{},:")


def _places(text: str) -> Iterator[tuple[re.Match[str], list[str | int], bool]]:
    """Each token, the path that it belongs to, and whether it is a key. The list is reused."""
    path: list[str | int] = []
    brackets: list[str] = []
    wants_key = False
    for token in _TOKEN.finditer(text):
        word = token[0]
        if word in ("]", "}", ",") and brackets:
            index = path.pop() if len(path) == len(brackets) else 0
            yield token, path, False
            wants_key = word == "," and brackets[-1] == "{"
            if word != ",":
                brackets.pop()
            elif isinstance(index, int) and not wants_key:
                path.append(index + 1)
            continue
        if wants_key:
            path.append(_key(word))
        yield token, path, wants_key
        wants_key = word == "{"
        if word in ("[", "{"):
            brackets.append(word)
            path += [0] * (word == "[")


def _key(word: str) -> str:
    try:
        return str(json.loads(word))
    except ValueError:
        return word.strip('"')


def path_at(text: str, offset: int) -> JsonPath:
    """The path of the value or key at the offset, or else of the last one before it."""
    path: list[str | int] = []
    for token, path, _ in _places(text):  # noqa: B007
        if token.end() > offset:
            break
    return tuple(path)


def span_of_path(text: str, wanted: JsonPath, *, key: bool = False) -> Span | None:
    """The first token of the value at that path; with `key`, its key if it has one."""
    steps = list(map(str, wanted))
    for token, path, is_key in _places(text):
        if (
            len(path) == len(steps)
            and token[0] != ":"
            and (key or not is_key)
            and list(map(str, path)) == steps
        ):
            return Span(*token.span())
    return None


def repeated_keys(text: str) -> Iterator[tuple[JsonPath, Span]]:
    """Each key of well-formed JSON that its object has already. Readers keep only the last value."""
    seen: dict[int, set[str | int]] = {}  # By the depth of the open objects.
    for token, path, is_key in _places(text):
        if is_key:
            keys = seen[len(path) - 1]
            if path[-1] in keys:
                yield tuple(path), Span(*token.span())
            keys.add(path[-1])
        if token[0] == "{":
            seen[len(path)] = set()


def path_of_pointer(pointer: str, value: Any = None) -> JsonPath:
    """Where the pointer leads through an array of `value`, the step is a number."""
    path: list[str | int] = []
    for step in steps_of(pointer):
        if isinstance(value, list):
            path.append(int(step))
            value = value[int(step)]
        else:
            path.append(step)
            value = value.get(step) if isinstance(value, dict) else None
    return tuple(path)


def spelled_path(path: JsonPath) -> str:
    """As JSONPath: `$.items[0]["unit price"]`."""
    steps = (
        f".{step}"
        if isinstance(step, str) and step.isidentifier()
        else f"[{json.dumps(step, ensure_ascii=False)}]"
        for step in path
    )
    return "$" + "".join(steps)


def compacted(text: str) -> tuple[str, list[int]]:
    """The text without its layout, and for each offset in that, the end too, the offset in the original."""
    parts: list[str] = []
    offsets: list[int] = []
    end = 0
    for token in _TOKEN.finditer(text):
        # A gap between two words is no layout: `1 2` is not `12`.
        joins = parts and parts[-1][-1] not in _PUNCTUATION and token[0] not in _PUNCTUATION
        start, end = end if joins else token.start(), token.end()
        parts.append(text[start:end])
        offsets += range(start, end)
    return "".join(parts), [*offsets, end]
