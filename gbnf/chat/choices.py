"""Lets the model name one of a few values in the way that it would unconstrained.

Forced to open a JSON string, or to leave out a space, a model picks among continuations that it
finds all unlikely, and spelling decides more than meaning does.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from gbnf.syntax.tree import Literal, Tree, choice

_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"}
_BOOKKEEPING = {"$schema", "$comment", "$defs", "definitions"}
_WORDS = {"true": "yes", "false": "no", "null": "none"}
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_MOST_REFERENCES = 8
_DEFINITION = re.compile(r"#/(\$defs|definitions)/([^/~%]+)")
_WITHOUT_CONST = re.compile("draft-0[34]")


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
    if not all(isinstance(schema.get(key, {}), dict) for key in ("$defs", "definitions")):
        raise _Open
    # Below the root, an id would change what references mean.
    ignored = _ANNOTATIONS | _BOOKKEEPING | ({"$id", "id"} if schema is root else set())
    keywords = {key for key in schema.keys() - ignored if not key.startswith("x-")}
    given = schema.get("type", list(_TYPE_NAMES.values()))
    kinds = given if isinstance(given, list) else [given]
    match sorted(keywords - {"type"}):
        case ["anyOf" | "oneOf" | "allOf" as keyword] if keyword != "allOf" or len(schema[keyword]) == 1:
            values = [value for option in schema[keyword] for value in _values(option, root, depth + 1)]
            if keyword == "oneOf" and len(set(values)) != len(values):
                raise _Open
        case ["$ref"] if reference := _DEFINITION.fullmatch(schema["$ref"]):
            values = list(_values(root.get(reference[1], {}).get(reference[2]), root, depth + 1))
        case ["enum"]:
            values = schema["enum"]
        case ["const"] if not _WITHOUT_CONST.search(str(root.get("$schema"))):
            values = [schema["const"]]
        case [] if set(kinds) <= {"boolean", "null"}:
            values = [value for value in (True, False, None) if _TYPE_NAMES[type(value)] in kinds]
        case _:
            raise _Open
    if any(_TYPE_NAMES.get(type(value)) not in kinds for value in values):
        raise _Open
    yield from values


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
