"""Writes a JSON Schema in the few tokens of a TypeScript-like outline, for the model to read."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from gbnf.json.values import of_type, to_json
from gbnf.schema.compiler import CompiledSchema
from gbnf.schema.labels import listed_values, telling_names, types_of
from gbnf.schema.parts import parts_of
from gbnf.schema.python.display import ANY_ROOM, fitting, is_second_spelling, notation_of
from gbnf.schema.python.keywords import FORMAT_NAME

_MOST_LEVELS = 40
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


def listing(names: list[str], separator: str, room: int) -> str:
    """The names, or the first few and "..." if they take more than `room` characters."""
    shown = fitting(names, room)
    return separator.join([*shown, "..."] if len(shown) < len(names) else shown)


def outline(compiled: CompiledSchema, room: int = ANY_ROOM) -> tuple[str, list[str]]:
    """The outline of a schema, and a line for each definition that it uses more than once, by name.

    `room` is as for `listing`.
    """
    outliner = _Outliner(compiled, room)
    root = outliner.write(compiled.schema, 0)
    return root, [
        f"{name} = {outliner.write(target, 0)}{_comment(target)}" for name, target in outliner.named
    ]


def sketch(compiled: CompiledSchema, room: int = ANY_ROOM) -> str:
    """The outline and its definitions, as one text."""
    root, definitions = outline(compiled, room=room)
    return "\n".join([root, *definitions])


def _comment(schema: Any) -> str:
    text = schema.get("description") if isinstance(schema, dict) else None
    return f" ({' '.join(text.split())})" if isinstance(text, str) and text.strip() else ""


class _Outliner:
    def __init__(self, compiled: CompiledSchema, room: int) -> None:
        self._room = room
        self._compiled = compiled
        self._uses = Counter(id(compiled.target(part)) for part in parts_of(compiled))
        self._names: dict[int, str] = {}
        self.named: list[tuple[str, Any]] = []

    def write(self, schema: Any, level: int) -> str:
        if not isinstance(schema, dict) or level > _MOST_LEVELS:
            return "any"
        if "const" in schema or isinstance(schema.get("enum"), list):
            texts = map(to_json, listed_values(schema))
            names = {to_json(value): f" ({name})" for value, name in telling_names(schema)}
            return listing([text + names.get(text, "") for text in texts], " | ", self._room)
        parts = [" | ".join(self._of_type(kind, schema, level) for kind in _types(schema))]
        if (target := self._compiled.target(schema)) is not None:
            parts.append(self._reference(schema, target, level))
        for keyword, separator in (("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")):
            options = of_type(list, schema.get(keyword))
            written = (self._described(each, level) for each in options if not is_second_spelling(each))
            shown = [text for text in written if text != "any"]
            are_labels = all("const" in of_type(dict, option) for option in options)
            parts.append(listing(shown, separator, self._room if are_labels else ANY_ROOM))
        parts += [self._described(schema[branch], level) for branch in ("then", "else") if branch in schema]
        parts = [part for part in parts if part not in ("", "any")]
        repeats_type = len(parts) > 1 and parts[1].startswith(f"{parts[0]} (") and " | " not in parts[1]
        return " & ".join(parts[repeats_type:]) or "any"

    def _described(self, schema: Any, level: int) -> str:
        return self.write(schema, level + 1) + _comment(schema)

    def _reference(self, schema: dict[str, Any], target: Any, level: int) -> str:
        if self._uses[id(target)] <= 1 and target is not self._compiled.schema:
            return self._described(target, level)
        if id(target) not in self._names:
            reference = str(schema.get("$ref", schema.get("$dynamicRef", "")))
            name = unquote(re.split("[/#]", reference)[-1]) or "Root"
            name += str(len(self._names) + 1) * (name in self._names.values())
            self._names[id(target)] = name
            self.named.append((name, target))
        return self._names[id(target)]

    def _of_type(self, kind: str, schema: dict[str, Any], level: int) -> str:
        if kind == "object":
            return self._object(schema, level)
        if kind == "null":
            return kind
        if kind == "array":
            items = [*of_type(list, schema.get("prefixItems")), *of_type(list, schema.get("items"))]
            written = [self._described(item, level) for item in items]
            if not items or isinstance(schema.get("items"), dict):
                written += [self._described(schema.get("items"), level), "..."]
            kind = f"[{', '.join(written)}]"
        notes = ", ".join(_notes(schema))
        return f"{kind} ({notes})" if notes else kind

    def _object(self, schema: dict[str, Any], level: int) -> str:
        required = of_type(list, schema.get("required"))
        members = [
            f"{to_json(name)}{'' if name in required else '?'}: {self._described(value, level)}"
            for name, value in of_type(dict, schema.get("properties")).items()
            if value is not False
        ]
        for pattern, value in of_type(dict, schema.get("patternProperties")).items():
            members.append(f"<key matching {pattern}>: {self._described(value, level)}")
        if of_type(dict, schema.get("additionalProperties")):
            names = of_type(dict, schema.get("propertyNames"))
            key = f"<key: {self.write({'type': 'string', **names}, level + 1)}>" if names else "<key>"
            members.append(f"{key}: {self._described(schema['additionalProperties'], level)}")
        return "{" + ", ".join(members) + "}" if members or "properties" in schema else "object"


def _types(schema: dict[str, Any]) -> list[str]:
    implied = ["object"] if "properties" in schema else ["array"] if "items" in schema else []
    return [*(types_of(schema) or implied), *(["null"] if schema.get("nullable") is True else [])]


def _notes(schema: dict[str, Any]) -> Iterator[str]:
    name = schema.get(FORMAT_NAME, schema.get("format"))
    if isinstance(name, str):
        yield notation_of(schema) or name
    for keyword, note in _BOUNDS.items():
        bound = schema.get(keyword)
        if bound is not None and not isinstance(bound, bool) and FORMAT_NAME not in schema:
            yield note.format(bound)
    if schema.get("default") is not None:
        yield f"default {to_json(schema['default'])}"
