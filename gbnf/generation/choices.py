"""Lets the model name one of a few values in the way that it would unconstrained.

Forced to open a JSON string, or to leave out a space, a model picks among continuations that it
finds all unlikely, and spelling decides more than meaning does.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from gbnf.syntax.tree import Literal, Tree, choice

_ANNOTATIONS = {"title", "description", "default", "examples", "$schema", "$comment", "$defs", "definitions"}
_WORDS = {"true": "yes", "false": "no", "null": "none"}
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_MOST_REFERENCES = 8


@dataclass(frozen=True)
class Choices:
    """`names` are the values as the prompt lists them. `spellings` lead to their JSON text."""

    names: tuple[str, ...]
    spellings: dict[str, str]

    def tree(self) -> Tree:
        return Tree({"root": choice(*map(Literal, self.spellings))})


class _Open(Exception):
    """The schema allows more than a plain list of values."""


def choices_in(schema: Any) -> Choices | None:
    """The choices, if the schema is just a list of strings or truth values that can be told apart bare."""
    try:
        values = {json.dumps(value, ensure_ascii=False): value for value in _values(schema, schema, 0)}
    except _Open:
        return None
    names = {value if isinstance(value, str) else text: text for text, value in values.items()}
    if (
        len(names) != len(values)
        or not any(isinstance(value, str | bool) for value in values.values())
        or not all(name and name == name.strip() and name.isprintable() for name in names)
    ):
        return None
    shown = tuple(
        _WORDS[name] if name in ("true", "false") and name == text else name for name, text in names.items()
    )
    return Choices(shown, _spellings(names))


def _values(schema: Any, root: Any, depth: int) -> Iterator[Any]:
    if not isinstance(schema, dict) or depth > _MOST_REFERENCES:
        raise _Open
    keywords = schema.keys() - _ANNOTATIONS
    if keywords == {"anyOf"}:
        for option in schema["anyOf"]:
            yield from _values(option, root, depth + 1)
    elif keywords == {"$ref"} and schema["$ref"].startswith("#/$defs/"):
        yield from _values(root.get("$defs", {}).get(schema["$ref"][8:]), root, depth + 1)
    elif keywords == {"type"} and schema["type"] in ("boolean", "null"):
        yield from (True, False) if schema["type"] == "boolean" else (None,)
    elif keywords - {"type"} == {"enum"} or (keywords - {"type"} == {"const"} and "$schema" not in root):
        for value in schema["enum"] if "enum" in schema else [schema["const"]]:
            kind = _TYPE_NAMES.get(type(value))
            if kind is None or schema.get("type", kind) != kind:
                raise _Open
            yield value
    else:
        raise _Open


def _spellings(names: dict[str, str]) -> dict[str, str]:
    meanings: dict[str, set[str]] = {}
    for name, text in names.items():
        for word in (name, _WORDS.get(text, name)):
            for variant in (word, word[0].upper() + word[1:], word.capitalize(), word.lower(), text):
                meanings.setdefault(variant, set()).add(text)
    spellings = {variant: min(texts) for variant, texts in meanings.items() if len(texts) == 1} | names
    # After "Red" the model may want a full stop more than the end of its turn, and must not get "Redwood".
    for shorter, longer in pairwise(sorted(spellings)):
        if longer.startswith(shorter):
            for mark in ".,\n":
                spellings.setdefault(shorter + mark, spellings[shorter])
    return spellings
