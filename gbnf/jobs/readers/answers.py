"""Reads rows like those of an input, each with its right answer: examples to show, or rows to score by."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gbnf.errors import Error
from gbnf.grammar import Grammar, constraint_of
from gbnf.jobs.errors import JobError, RowError
from gbnf.jobs.outcome import Row, from_json, to_text
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.header import ABSENT, ID_COLUMN, HeaderHints, find_column
from gbnf.jobs.readers.rows import Rows
from gbnf.jobs.scoring import comparable, same
from gbnf.jobs.survey import survey
from gbnf.jobs.writers.columns import Field, Keys
from gbnf.schema.compiler import Mismatch
from gbnf.schema.labels import types_of
from gbnf.support.files import read_text

ANSWER_COLUMNS = ("value", "output", "answer", "label")
_TEXT_CHARACTERS = 120
_KINDS = {"number": (int, float), "integer": (int,), "array": (list,), "object": (dict,)}


class Answer(NamedTuple):
    """One row's values and their confidences, by the names of the fields' columns."""

    line: int
    id: Any
    values: dict[str, Any]
    confidences: dict[str, float]
    error: str | None = None
    text: str = ""  # The rest of a checked row, by which a reader knows it.


def with_answers(prompter: Prompter, columns: Sequence[str]) -> Prompter:
    """The prompter with these as its `answer_columns`, except those that the prompt itself needs."""
    used = {name: None for names in prompter.expected_headers() for name in names}
    return replace(prompter, answer_columns=[name for name in columns if find_column(used, name) is ABSENT])


def read_examples(
    path: Path, encoding: str | None, grammar: Grammar | None, template: str | None = None
) -> list[tuple[str, Any]]:
    """The pairs for the option `examples`. The other columns make each prompt, as they would in a job."""
    with suppress(Error):  # Examples in Unicode stay so, beside an input that needs an `encoding`.
        read_text(path)
        encoding = None
    prompter = with_answers(Prompter(template), ANSWER_COLUMNS)
    rows = Rows(path, encoding=encoding, hints=HeaderHints(prompter.expected_headers(with_answer=True)))
    prompter = survey(rows, prompter).prompter
    examples = []
    for row in rows:
        try:
            examples.append(_example(row, prompter, grammar))
        except (RowError, Mismatch) as error:
            raise JobError(f"{path}, line {row.line}: {error}") from None
    return examples


def _example(row: Row, prompter: Prompter, grammar: Grammar | None) -> tuple[str, Any]:
    task, value = prompter.task(row), _first(row, prompter.answer_columns)
    if task.problem or not isinstance(task.prompt, str):
        raise RowError(task.problem or "the prompt of an example is text, not messages")
    if value is ABSENT:
        raise RowError(f"an example needs its answer in one of the columns {', '.join(ANSWER_COLUMNS)}")
    if grammar is None or (schema := constraint_of(grammar).schema) is None:
        return task.prompt, value
    if row.cells and not schema.is_valid(value):  # A cell is text, so any other value is in it as JSON.
        with suppress(ValueError, RecursionError):
            value = json.loads(value.lower() if value.lower() in ("true", "false") else value)
    schema.validate(value)
    return task.prompt, value


def _first(row: Row, columns: Sequence[str]) -> Any:
    return next((cell for name in columns if (cell := find_column(row.columns, name)) is not ABSENT), ABSENT)


class RightAnswers:
    """`rows` are those that have an answer, `lines` those of all, and `fields` the ones that some row gives.

    A row has its whole value in one of the prompter's `answer_columns`, or each field in its own.
    `schema` tells which values are possible, where that is known.
    """

    def __init__(self, rows: Rows, prompter: Prompter, fields: dict[str, Keys], schema: Field | None) -> None:
        self.name, self._schema = rows.name, schema
        read = [self._read(row, prompter, fields) for row in rows]
        self.lines = [row.line for row in read]
        self.fields = {name: keys for name, keys in fields.items() if any(name in row.values for row in read)}
        # An empty row is one that nobody has checked yet, unless null may be its answer.
        may_be_empty = schema is not None and all(self._allows(name, None) for name in self.fields)
        self.rows = [row for row in read if may_be_empty or any(each != "" for each in row.values.values())]
        if not (self.fields and self.rows):
            raise JobError(
                f"{rows.name} has no right answers in the columns {', '.join(prompter.answer_columns)}; "
                "name their column with --answer-column"
            )
        for row in self.rows:
            for name, value in row.values.items():
                if comparable(value) is not None and not self._allows(name, value):
                    raise JobError(
                        f"{rows.name}, line {row.line}: the schema does not allow {value!r:.80} as {name}. "
                        "Write one of its labels, or as JSON does: 1234.5, true, 2024-05-31, [1, 2]"
                    )

    def is_choice(self, name: str) -> bool:
        """Whether the field has a fixed set of labels. Without a schema, any field may."""
        parts = self._parts(name)
        return not parts or any(
            {"enum", "const"} & part.keys() or "boolean" in types_of(part) for part in parts
        )

    def _read(self, row: Row, prompter: Prompter, fields: dict[str, Keys]) -> Answer:
        if row.problem:
            raise JobError(f"{self.name}, line {row.line}: {row.problem}")
        whole = record = _first(row, prompter.answer_columns)
        with suppress(ValueError, RecursionError, TypeError):
            record = from_json(whole)
        values = {name: find_column(row.columns, name) for name in fields if name in prompter.answer_columns}
        if isinstance(record, dict) and any(
            find_column(record, keys[0]) is not ABSENT for keys in fields.values() if keys
        ):
            values = {name: find_column(record, name) for name in fields}
        elif len(fields) == 1 and all(value is ABSENT for value in values.values()):
            values = dict.fromkeys(fields, whole)
        identifier = find_column(row.columns, prompter.id_column or ID_COLUMN, None)
        given = {name: value for name, value in values.items() if value is not ABSENT}
        answers = dict.fromkeys(prompter.answer_columns)
        rest = [to_text(cell) for name, cell in row.columns.items() if find_column(answers, name) is ABSENT]
        return Answer(row.line, identifier, given, {}, text=" | ".join(rest)[:_TEXT_CHARACTERS])

    def _parts(self, name: str) -> list[dict[str, Any]]:
        parts = self._schema.at(self.fields[name]).schemas if self._schema else []
        return [part for part in parts if not part or {"type", "enum", "const"} & part.keys()]

    def _allows(self, name: str, value: Any) -> bool:
        """Whether the value has the field's type or one of its labels. It catches typos such as `1,5`."""
        return any(_part_allows(part, value) for part in self._parts(name) or [{}])


def _part_allows(part: dict[str, Any], value: Any) -> bool:
    if labels := part.get("enum", [part["const"]] if "const" in part else []):
        return any(same(label, value) for label in labels)
    kinds, value = types_of(part), comparable(value)
    if value is None or not kinds:
        return not kinds or "null" in kinds or "array" in kinds
    if "string" in kinds:
        return part.get("format") != "date" or bool(re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)))
    is_boolean = "boolean" in kinds and value in ("true", "false")
    return is_boolean or any(isinstance(value, _KINDS.get(kind, ())) for kind in kinds)
