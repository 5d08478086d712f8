"""Makes each row's prompt from a template over its columns."""

from __future__ import annotations

import difflib
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gbnf.jobs.errors import JobError, RowError
from gbnf.jobs.outcome import Row, to_text
from gbnf.jobs.readers.header import ABSENT, ID_COLUMN, LINE_COLUMN, Header, column_key, find_column

# Braces around anything with a quote, such as an example of JSON, are plain text.
_PLACEHOLDER = re.compile(r"""\{\{([^{}"\n]+)\}\}|\{([^{}"\n]*[^{}"\s][^{}"\n]*)\}""")
_MESSAGES_COLUMN = "messages"
_PROMPT_COLUMNS = ("prompt", _MESSAGES_COLUMN, LINE_COLUMN)
_MESSAGES_AS_TEXT = re.compile(r"""\[\s*]\Z|(?:\[\s*)?\{\s*["'}]""")
_MAX_IMAGE_BYTES = 1 << 28
_MAX_CHARACTERS = 1 << 23  # More than a context holds. Tokenizing takes fifty times a text's memory.


@dataclass(frozen=True)
class Task:
    """What the model is asked for one row. A row that gives no prompt has a `problem` instead.

    Under a template, `source` has the cells that it names: a quote must come from one of them.
    """

    line: int
    id: Any
    prompt: str | list[Any] = ""
    images: tuple[str | bytes, ...] = ()
    problem: str | None = None
    source: list[str] | None = None

    def with_image_data(self) -> Task:
        """The task with its image files read. One that cannot be read stays a path, and fails later."""
        return replace(self, images=tuple(map(_image_data, self.images)))


@dataclass(frozen=True)
class Prompter:
    """In `template`, `{name}` is a column, `{a.b}` a nested JSON value, and `{{name}}` the text `{name}`.

    `answer_columns` hold right answers, so they are never the prompt. `fitted` sets the last two fields.
    """

    template: str | None = None
    system: str | None = None
    id_column: str | None = None
    image_columns: Sequence[str] = ()
    folder: Path = Path()
    answer_columns: Sequence[str] = ()
    prompt_columns: Sequence[str] = ()
    has_ids: bool = False

    def __post_init__(self) -> None:
        if self.template is not None and not self._placeholders() and not self.image_columns:
            raise JobError(
                "the template names no column, so every row would get the same prompt. "
                f"Write a column's name in single braces, such as {{{LINE_COLUMN}}}."
            )

    def expected_headers(self, *, with_answer: bool = False) -> list[list[str]]:
        """Sets of columns. A header that has all the columns of one set can give prompts."""
        named = [*self._placeholders(), *self.image_columns, *filter(None, [self.id_column])]
        sets = [named] if self.template is not None else [[*named, column] for column in _PROMPT_COLUMNS]
        return [[*names, answer] for names in sets for answer in self.answer_columns] if with_answer else sets

    def candidates(self, columns: Iterable[str]) -> tuple[str, ...]:
        """The columns of one row that may be its prompt, if there is no template. The likeliest is first."""
        free = self._free(columns)
        known = tuple(column for column in _PROMPT_COLUMNS if column in map(column_key, free))
        return known or (tuple(free) if len(free) == 1 else ())

    def fitted(self, columns: Collection[str], candidates: Counter[tuple[str, ...]]) -> Prompter:
        """Chooses the prompt's column once for a file, so that a row which lacks it does not use another.

        `candidates` counts the rows by what the method of that name returns for them.
        """
        if self.template is None and {"custom_id", "url", "body"} <= set(columns):
            raise RowError(
                "this is a file of OpenAI batch requests, each with options of its own. Give those as flags, "
                "and take the messages out with `jq -c '{id: .custom_id, messages: .body.messages}'`"
            )
        first = {each[0] for each in candidates if each} - {name for each in candidates for name in each[1:]}
        usual = [each[0] for each, count in candidates.items() if each and 2 * count > candidates.total()]
        chosen = [column for column in _PROMPT_COLUMNS if column in first] or usual
        if self.template is None and not chosen and columns:
            free = self._free(columns)
            raise RowError(
                f"there is no column 'prompt' or 'text' ({_listing(columns)}). "
                "Say what to ask with --template"
                + (f", for example --template 'Summarize: {{{free[-1]}}}'" if free else "")
            )
        has_ids = bool(self.id_column) or ID_COLUMN in map(column_key, columns)
        return replace(self, prompt_columns=chosen, has_ids=has_ids)

    def for_header(self, header: Header) -> Prompter:
        """As `fitted`, for a table. Raises if a column is missing or doubled, or the header may be data."""
        names = header.names
        columns = dict.fromkeys(filter(None, names), "")
        fitted = self.fitted(columns, Counter([self.candidates(columns)]))
        is_expected = header.fits(self.expected_headers())
        used = (
            self.expected_headers()[0] if self.template else [*self._other_columns(), *fitted.prompt_columns]
        )
        for column in used:
            _value(columns, column)
            if names.count(column) != 1 and [*map(column_key, names)].count(column_key(column)) > 1:
                raise RowError(f"the header has more than one column {column!r}")
        if len(columns) == 1 and not header.is_given and (header.rival or not is_expected):
            raise RowError(f"{used[-1][:60]!r} on line {header.line} may or may not be the header")
        return fitted

    def task(self, row: Row) -> Task:
        identifier = find_column(row.columns, self.id_column or ID_COLUMN) if self.has_ids else row.line
        identifier = _as_id(identifier)
        try:
            if row.problem:
                raise RowError(row.problem)
            if self.id_column:
                _value(row.columns, self.id_column)
            images = self._images(row.columns)
            prompt = self._prompt(row.columns, bool(images))
            if (size := _characters(prompt)) > _MAX_CHARACTERS:
                raise RowError(f"the prompt has {size:,} characters, and the limit is {_MAX_CHARACTERS:,}")
            source = None if self.template is None else list(self._filled(row.columns).values())
            return Task(row.line, identifier, prompt, images, source=source)
        except RowError as error:
            return Task(row.line, identifier, problem=str(error))

    def _placeholders(self) -> list[str]:
        return [found[2].strip() for found in _PLACEHOLDER.finditer(self.template or "") if found[2]]

    def _filled(self, columns: dict[str, Any]) -> dict[str, str]:
        return {name: _as_text(_value(columns, name)) for name in self._placeholders()}

    def _other_columns(self) -> list[str]:
        return [*self.image_columns, *filter(None, [self.id_column])]

    def _free(self, columns: Iterable[str]) -> list[str]:
        taken = set(map(column_key, [*self._other_columns(), *self.answer_columns, ID_COLUMN]))
        return [column for column in columns if column_key(column) not in taken]

    def _prompt(self, columns: dict[str, Any], has_images: bool) -> str | list[Any]:
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        if self.template is None:
            present = [name for name in self.prompt_columns if find_column(columns, name) is not ABSENT]
            column = [*present, *self.prompt_columns, LINE_COLUMN][0]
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
                if isinstance(image, dict) and image.keys() == {"bytes", "path"}:  # Hugging Face's datasets.
                    image = image["bytes"] or image["path"]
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
    keys = {key for each in value if isinstance(each, dict) for key in each}
    if column != _MESSAGES_COLUMN and keys.isdisjoint(("role", "content")):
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


def _value(columns: dict[str, Any], name: str) -> Any:
    value = find_column(columns, name)
    if value is ABSENT:
        close = difflib.get_close_matches(name, columns, n=1)
        hint = f"; did you mean {close[0]!r}?" if close else ""
        raise RowError(f"there is no column {name!r} ({_listing(columns)}){hint}")
    return value


def _listing(columns: Iterable[str]) -> str:
    names = [repr(name[:40]) for name in list(columns)[:20]]
    return f"the columns are {', '.join(names)}" if names else "there are no columns"


def _characters(prompt: Any) -> int:
    """How long the text of a prompt is, without its images."""
    if isinstance(prompt, dict):
        return _characters(prompt.get("content") or prompt.get("text"))
    return sum(map(_characters, prompt)) if isinstance(prompt, list) else len(_as_text(prompt))


def _as_text(value: Any) -> str:
    return "" if value is None else to_text(value)


def _as_id(value: Any) -> Any:
    """None for an id that is missing or empty, or that JSON cannot hold."""
    with suppress(TypeError, ValueError, RecursionError):
        return value if json.dumps(value, allow_nan=False) != '""' else None
    return None


def _image_data(image: str | bytes) -> str | bytes:
    with suppress(OSError, ValueError):
        if isinstance(image, str) and os.path.isfile(image) and os.path.getsize(image) < _MAX_IMAGE_BYTES:
            return Path(image).read_bytes()
    return image
