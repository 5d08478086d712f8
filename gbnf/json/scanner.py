"""Finds the values in JSON text, which may be broken or cut short. Offsets count characters."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from gbnf.json.pointers import JsonPath
from gbnf.support.spans import Span

_TOKEN = re.compile(
    r'"[^"\\]*(?:\\.[^"\\]*)*(?:(?P<closed>")|\\)?|[\[\]{},:]|[^\[\]{},:" \t\r\n]+', re.DOTALL
)
_PUNCTUATION = frozenset("[]{},:")


class Value(NamedTuple):
    """Where one value stands. One that the text cuts short is not `complete`, and ends with the text."""

    path: JsonPath
    span: Span
    key: Span | None  # In an object.
    complete: bool


def values(text: str, start: int = 0) -> Iterator[Value]:
    """The value that begins at `start` and all those inside it, in the order in which they end.

    A number at the very end of the text counts as complete.
    """
    unclosed: list[Value] = []
    key = None
    for token, path, is_key in _tokens(text, start):
        word = token[0]
        if is_key:
            key = Span(*token.span())
        elif word in ("[", "{"):
            unclosed.append(Value(tuple(path), Span(token.start(), len(text)), key, False))
            key = None
        elif word in ("]", "}") and unclosed:
            value = unclosed.pop()
            yield value._replace(span=Span(value.span.start, token.end()), complete=True)
        elif word not in _PUNCTUATION:
            yield Value(tuple(path), Span(*token.span()), key, word[0] != '"' or bool(token["closed"]))
            key = None
        if not unclosed:
            return
    yield from reversed(unclosed)


def end_of_value(text: str, start: int = 0) -> int | None:
    """Where the value that begins at `start` ends, or None if the text ends first."""
    return next((value.span.end for value in values(text, start) if not value.path and value.complete), None)


def path_at(text: str, offset: int) -> JsonPath:
    """The path of the value or key at the offset, or else of the last one before it."""
    path: list[str | int] = []
    for token, path, _ in _tokens(text):  # noqa: B007
        if token.end() > offset:
            break
    return tuple(path)


def span_of_path(text: str, wanted: JsonPath, *, key: bool = False) -> Span | None:
    """The first token of the value at that path; with `key`, its key if it has one."""
    steps = list(map(str, wanted))
    for token, path, is_key in _tokens(text):
        may_match = len(path) == len(steps) and token[0] != ":" and (key or not is_key)
        if may_match and list(map(str, path)) == steps:
            return Span(*token.span())
    return None


def repeated_keys(text: str) -> Iterator[tuple[JsonPath, Span]]:
    """Each key of well-formed JSON that its object has already. Readers keep only the last value."""
    seen: dict[int, set[str | int]] = {}  # By the depth of the open objects.
    for token, path, is_key in _tokens(text):
        if is_key:
            keys = seen[len(path) - 1]
            if path[-1] in keys:
                yield tuple(path), Span(*token.span())
            keys.add(path[-1])
        if token[0] == "{":
            seen[len(path)] = set()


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


def _tokens(text: str, start: int = 0) -> Iterator[tuple[re.Match[str], list[str | int], bool]]:
    """Each token, the path that it belongs to, and whether it is a key. The list is reused."""
    path: list[str | int] = []
    brackets: list[str] = []
    wants_key = False
    for token in _TOKEN.finditer(text, start):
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
            path.append(key_of(word))
        yield token, path, wants_key
        wants_key = word == "{"
        if word in ("[", "{"):
            brackets.append(word)
            path += [0] * (word == "[")


def key_of(word: str) -> str:
    """The name that a key spells, even if it is no valid JSON string."""
    try:
        return str(json.loads(word))
    except ValueError:
        return word.strip('"')
