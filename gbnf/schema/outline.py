"""Writes a JSON Schema in the few tokens of a TypeScript-like outline, for the model to read."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from gbnf.schema.parse.locations import steps_of
from gbnf.schema.python.types import FORMAT_NAME

_MOST_LISTED_CHARACTERS = 2_000
_MOST_LEVELS = 40
_FORMAT_HINTS = {"date": "YYYY-MM-DD", "time": "HH:MM:SS", "date-time": "YYYY-MM-DDTHH:MM:SS"}
_BOUNDS = {
    "minimum": ">= {}",
    "maximum": "<= {}",
    "exclusiveMinimum": "> {}",
    "exclusiveMaximum": "< {}",
    "multipleOf": "multiple of {}",
    "maxLength": "up to {} characters",
    "minItems": "at least {} items",
    "maxItems": "up to {} items",
    "pattern": "matching {}",
}


def listing(names: list[str], separator: str) -> str:
    """The names, or the first of a very long list."""
    length = 0
    for count, name in enumerate(names):
        length += len(name) + len(separator)
        if length > _MOST_LISTED_CHARACTERS and count:
            return separator.join([*names[:count], "..."])
    return separator.join(names)


def sketch(schema: Any) -> str:
    """The outline of a schema. Definitions that it uses more than once follow under their names."""
    writer = _Writer(schema)
    lines = [writer.write(schema, 0)]
    for name, target in writer.named:
        lines.append(f"{name} = {writer.write(target, 0)}{_comment(target)}")
    return "\n".join(lines)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _comment(schema: Any) -> str:
    text = schema.get("description") if isinstance(schema, dict) else None
    return f" ({' '.join(text.split())})" if isinstance(text, str) and text.strip() else ""


def _references(root: Any) -> Iterator[str]:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            if isinstance(node.get("$ref"), str):
                yield node["$ref"]
            pending += node.values()
        elif isinstance(node, list):
            pending += node


class _Writer:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._uses = Counter(_references(root))
        self._seen: set[str] = set()
        self.named: list[tuple[str, Any]] = []

    def write(self, schema: Any, level: int) -> str:
        if not isinstance(schema, dict) or level > _MOST_LEVELS:
            return "any"
        if "const" in schema:
            return _json(schema["const"])
        if isinstance(schema.get("enum"), list):
            return listing([_json(value) for value in schema["enum"]], " | ")
        parts = [" | ".join(self._of_type(kind, schema, level) for kind in _types(schema))]
        if isinstance(schema.get("$ref"), str):
            parts.append(self._reference(schema["$ref"], level))
        for keyword, separator in (("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")):
            options = (self._described(option, level) for option in _list(schema.get(keyword)))
            parts.append(separator.join(option for option in options if option != "any"))
        parts += [self._described(schema[branch], level) for branch in ("then", "else") if branch in schema]
        parts = [part for part in parts if part not in ("", "any")]
        repeats_type = len(parts) > 1 and parts[1].startswith(f"{parts[0]} (") and " | " not in parts[1]
        return " & ".join(parts[repeats_type:]) or "any"

    def _described(self, schema: Any, level: int) -> str:
        return self.write(schema, level + 1) + _comment(schema)

    def _reference(self, reference: str, level: int) -> str:
        name = unquote(reference.rpartition("/")[2]).lstrip("#") or "Root"
        target = self._target(reference)
        if target is None or reference in self._seen:
            return name
        self._seen.add(reference)
        if self._uses[reference] == 1 and target is not self._root:
            return self._described(target, level)
        self.named.append((name, target))
        return name

    def _target(self, reference: str) -> Any:
        if reference != "#" and not reference.startswith("#/"):
            return None
        node = self._root
        for key in steps_of(unquote(reference)):
            try:
                node = node[int(key)] if isinstance(node, list) else node[key]
            except (LookupError, TypeError, ValueError):
                return None
        return node

    def _of_type(self, kind: str, schema: dict[str, Any], level: int) -> str:
        if kind == "object":
            return self._object(schema, level)
        if kind == "null":
            return kind
        if kind == "array":
            items = [*_list(schema.get("prefixItems")), *_list(schema.get("items"))]
            written = [self._described(item, level) for item in items]
            if not items or isinstance(schema.get("items"), dict):
                written += [self._described(schema.get("items"), level), "..."]
            kind = f"[{', '.join(written)}]"
        notes = ", ".join(_notes(schema))
        return f"{kind} ({notes})" if notes else kind

    def _object(self, schema: dict[str, Any], level: int) -> str:
        required = _list(schema.get("required"))
        members = [
            f"{_json(name)}{'' if name in required else '?'}: {self._described(value, level)}"
            for name, value in _dict(schema.get("properties")).items()
            if value is not False
        ]
        for pattern, value in _dict(schema.get("patternProperties")).items():
            members.append(f"<key matching {pattern}>: {self._described(value, level)}")
        if _dict(schema.get("additionalProperties")):
            members.append(f"<key>: {self._described(schema['additionalProperties'], level)}")
        return "{" + ", ".join(members) + "}" if members or "properties" in schema else "object"


def _types(schema: dict[str, Any]) -> list[str]:
    given = schema.get("type")
    kinds = [given] if isinstance(given, str) else _list(given)
    if not kinds:
        kinds = ["object"] if "properties" in schema else ["array"] if "items" in schema else []
    return [*map(str, kinds), *(["null"] if schema.get("nullable") is True else [])]


def _notes(schema: dict[str, Any]) -> Iterator[str]:
    name = schema.get(FORMAT_NAME, schema.get("format"))
    if isinstance(name, str):
        yield _FORMAT_HINTS.get(name, name)
    for keyword, note in _BOUNDS.items():
        bound = schema.get(keyword)
        if bound is not None and not isinstance(bound, bool) and FORMAT_NAME not in schema:
            yield note.format(bound)
    if schema.get("default") is not None:
        yield f"default {_json(schema['default'])}"


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
