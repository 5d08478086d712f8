"""Makes each row's prompt from a template over its columns."""

from __future__ import annotations

import difflib
import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gbnf.jobs.errors import JobError, RowError
from gbnf.jobs.outcome import to_text
from gbnf.jobs.readers.header import ID_COLUMN, Header, column_key
from gbnf.jobs.readers.rows import LINE_COLUMN, Row

# Braces around anything with a quote, such as an example of JSON, are plain text.
_PLACEHOLDER = re.compile(r"""\{\{([^{}"\n]+)\}\}|\{([^{}"\n]*[^{}"\s][^{}"\n]*)\}""")
_SENTENCE = re.compile(r"[.?!。？！]\Z|\A(?:\S+\s+){3}")
_MESSAGES_COLUMN = "messages"
_PROMPT_COLUMNS = ("prompt", _MESSAGES_COLUMN, LINE_COLUMN)
_MESSAGES_AS_TEXT = re.compile(r"""\[\s*]\Z|(?:\[\s*)?\{\s*["'}]""")
_ABSENT = object()


@dataclass(frozen=True)
class Task:
    """What the model is asked for one row. A row that gives no prompt has a `problem` instead.

    Under a template, `source` is the row's own text, one cell a line: a quote must come from there.
    """

    line: int
    id: Any
    prompt: str | list[Any] = ""
    images: tuple[str | bytes, ...] = ()
    problem: str | None = None
    source: str | None = None


@dataclass(frozen=True)
class Prompter:
    """In `template`, `{name}` is a column, `{a.b}` a nested JSON value, and `{{name}}` the text `{name}`."""

    template: str | None = None
    system: str | None = None
    id_column: str | None = None
    image_columns: Sequence[str] = ()
    folder: Path = Path()

    def __post_init__(self) -> None:
        if self.template is not None and not self._placeholders() and not self.image_columns:
            raise JobError(
                "the template names no column, so every row would get the same prompt. "
                f"Write a column's name in single braces, such as {{{LINE_COLUMN}}}."
            )

    def expected_headers(self) -> list[list[str]]:
        """Sets of columns, any one of which is enough."""
        named = [*self._placeholders(), *self.image_columns, *filter(None, [self.id_column])]
        return [named] if self.template is not None else [[*named, column] for column in _PROMPT_COLUMNS]

    def check_header(self, header: Header, name: str) -> None:
        """Stop at once for what would make every row fail."""
        names = header.names
        columns = dict.fromkeys(filter(None, names), "")
        try:
            used = self.expected_headers()[0] if self.template is not None else self._other_columns()
            if self.template is None:
                used = [*used, self._prompt_column(columns)]
                if len(columns) == 1 and _SENTENCE.search(used[-1]):
                    raise RowError(
                        f"the first row, {used[-1][:60]!r}, would be taken for a header and get no answer. "
                        "Put the line 'prompt' above it; or, if it is the header, name it in --template"
                    )
            for column in used:
                _value(columns, column)
                if names.count(column) != 1 and [*map(column_key, names)].count(column_key(column)) > 1:
                    raise RowError(f"the header has more than one column {column!r}")
        except RowError as error:
            skipped = f"\nThe header is on line {header.line}; {header.title!r:.60} was taken for a title."
            raise JobError(f"{name}: {error}{skipped if header.title else ''}") from None

    def task(self, row: Row) -> Task:
        identifier = _find(row.columns, self.id_column or ID_COLUMN)
        if not _is_identifier(identifier):
            identifier = row.line
        try:
            if row.problem:
                raise RowError(row.problem)
            if self.id_column:
                _value(row.columns, self.id_column)
            images = self._images(row.columns)
            prompt = self._prompt(row.columns, bool(images))
            source = None if self.template is None else "\n".join(self._filled(row.columns).values())
            return Task(row.line, identifier, prompt, images, source=source)
        except RowError as error:
            return Task(row.line, identifier, problem=str(error))

    def _placeholders(self) -> list[str]:
        return [found[2].strip() for found in _PLACEHOLDER.finditer(self.template or "") if found[2]]

    def _filled(self, columns: dict[str, Any]) -> dict[str, str]:
        return {name: _as_text(_value(columns, name)) for name in self._placeholders()}

    def _other_columns(self) -> list[str]:
        return [*self.image_columns, *filter(None, [self.id_column])]

    def _prompt_column(self, columns: dict[str, Any]) -> str:
        for column in _PROMPT_COLUMNS:
            if _find(columns, column) is not _ABSENT:
                return column
        taken = set(map(column_key, [*self._other_columns(), ID_COLUMN]))
        free = [column for column in columns if column_key(column) not in taken]
        if len(free) == 1:
            return free[0]
        raise RowError(
            f"there is no column 'prompt' or 'text' ({_listing(columns)}). Say what to ask with --template"
            + (f", for example --template 'Summarize: {{{free[-1]}}}'" if free else "")
        )

    def _prompt(self, columns: dict[str, Any], has_images: bool) -> str | list[Any]:
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        if self.template is None:
            column = self._prompt_column(columns)
            value = _value(columns, column)
            if messages := _messages(column, value):
                return system + messages
            text = "" if value in ([], {}) else _as_text(value)
            filled = [text]
        else:
            values = self._filled(columns)
            text = _PLACEHOLDER.sub(lambda m: values[m[2].strip()] if m[2] else f"{{{m[1]}}}", self.template)
            filled = list(values.values())
        if not has_images and not any(part.strip() for part in filled):
            raise RowError("the columns for the prompt are empty")
        return [*system, {"role": "user", "content": text}] if system else text

    def _images(self, columns: dict[str, Any]) -> tuple[str, ...]:
        images = []
        for column in self.image_columns:
            value = _value(columns, column)
            for image in value if isinstance(value, list) else [value]:
                if not isinstance(image, str | None):
                    raise RowError(
                        f"the column {column!r} must hold a path or a data: URL, or a list of them"
                    )
                if image:
                    images.append(self._located(image))
        return tuple(images)

    def _located(self, image: str) -> str:
        """A relative path starts from the input's folder, or else from the current one."""
        if re.match(r"data:|\w+://", image, re.IGNORECASE):
            return image
        places = [os.path.join(self.folder, os.path.expanduser(image)), image]
        return os.path.abspath(next(filter(os.path.exists, places), places[0]))


def _messages(column: str, value: Any) -> list[Any] | None:
    """The conversation in a prompt column, or None for text. In a table, `messages` holds it as JSON."""
    if column == _MESSAGES_COLUMN:
        if isinstance(value, str) and _MESSAGES_AS_TEXT.match(value):
            try:
                value = json.loads(value, strict=False)
            except (ValueError, RecursionError) as error:
                raise RowError(f"the column {column!r} is not valid JSON: {error}") from None
        if not isinstance(value, list | str | None):
            raise RowError(f"the column {column!r} must be a list of messages, each with a role and content")
    if not isinstance(value, list):
        return None
    is_message = [
        isinstance(each, dict) and not each.keys().isdisjoint(("role", "content")) for each in value
    ]
    if column != _MESSAGES_COLUMN and not any(is_message):
        return None
    if not value:
        raise RowError(f"the column {column!r} is an empty list; it needs at least one message")
    for number, message in enumerate(value, 1):
        if not isinstance(message, dict) or not message.get("role"):
            raise RowError(
                f"message {number} in the column {column!r} has no role; "
                'write it as {"role": "user", "content": "..."}'
            )
    return value


def _find(columns: dict[str, Any], name: str) -> Any:
    if name in columns:
        return columns[name]
    for column, value in columns.items():
        if column_key(column) == column_key(name):
            return value
    outer, dot, inner = name.partition(".")
    if dot and isinstance(nested := _find(columns, outer), dict):
        return _find(nested, inner)
    return _ABSENT


def _value(columns: dict[str, Any], name: str) -> Any:
    value = _find(columns, name)
    if value is _ABSENT:
        close = difflib.get_close_matches(name, columns, n=1)
        hint = f"; did you mean {close[0]!r}?" if close else ""
        raise RowError(f"there is no column {name!r} ({_listing(columns)}){hint}")
    return value


def _listing(columns: dict[str, Any]) -> str:
    names = [repr(name[:40]) for name in list(columns)[:20]]
    return f"the columns are {', '.join(names)}" if names else "there are no columns"


def _as_text(value: Any) -> str:
    return "" if value is None else to_text(value)


def _is_identifier(value: Any) -> bool:
    if isinstance(value, dict | list):
        try:
            json.dumps(value, allow_nan=False)
        except (ValueError, RecursionError):
            return False
        return True
    return (isinstance(value, str | int) and value != "") or (
        isinstance(value, float) and math.isfinite(value)
    )
