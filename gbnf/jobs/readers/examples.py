"""Reads worked examples from a file: rows like those of an input, each with its right answer."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gbnf.grammar import Grammar, constraint_of
from gbnf.jobs.errors import JobError, RowError
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.header import column_key
from gbnf.jobs.readers.rows import Row, Rows
from gbnf.schema.compiler import Mismatch

_ANSWER_COLUMNS = ("value", "output", "answer", "label")


def read_examples(path: Path, grammar: Grammar | None, template: str | None = None) -> list[tuple[str, Any]]:
    """The pairs for the option `examples`. The other columns make each prompt, as they would in a job."""
    prompter = Prompter(template)
    expected = [[*names, answer] for names in prompter.expected_headers() for answer in _ANSWER_COLUMNS]
    examples = []
    for row in Rows(path, expected=expected):
        try:
            examples.append(_example(row, prompter, grammar))
        except (RowError, Mismatch) as error:
            raise JobError(f"{path}, line {row.line}: {error}") from None
    if not examples:
        raise JobError(f"{path} has no rows")
    return examples


def _example(row: Row, prompter: Prompter, grammar: Grammar | None) -> tuple[str, Any]:
    if row.problem:
        raise RowError(row.problem)
    names = {column_key(name): name for name in row.columns}
    if prompter.template is not None:
        for used in prompter.expected_headers()[0]:
            names.pop(column_key(used), None)
    answer = next((names[key] for key in _ANSWER_COLUMNS if key in names), None)
    if answer is None:
        raise RowError(f"an example needs its answer in one of the columns {', '.join(_ANSWER_COLUMNS)}")
    task = prompter.task(
        replace(row, columns={key: cell for key, cell in row.columns.items() if key != answer})
    )
    if task.problem or not isinstance(task.prompt, str):
        raise RowError(task.problem or "the prompt of an example is text, not messages")
    value = row.columns[answer]
    if grammar is None or (schema := constraint_of(grammar).schema) is None:
        return task.prompt, value
    if row.cells and not schema.is_valid(value):  # A cell is text, so any other value is in it as JSON.
        with suppress(ValueError, RecursionError):
            value = json.loads(value.lower() if value.lower() in ("true", "false") else value)
    schema.validate(value)
    return task.prompt, value
