"""Results as a table for a spreadsheet: the input's columns, the result's, and the job's own."""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gbnf.grammar import constraint_of
from gbnf.jobs.outcome import Outcome, Written, from_json, to_text
from gbnf.jobs.readers.rows import Row
from gbnf.jobs.worker import Work
from gbnf.jobs.writers.columns import Keys, fields_of
from gbnf.jobs.writers.spreadsheet import csv_line
from gbnf.json.pointers import pointer_to

ROW_END = re.compile(rb'"(?P<job>v\d+(?:-[0-9a-f]{10}){4})"\r\n')
_OWN_COLUMNS = ("error", "stop_reason", "line", "job")


class Table:
    """A `RowFormat` of CSV. Excel knows UTF-8 by its byte-order mark.

    Text is always in quotes, since a spreadsheet may split at other delimiters than the one in use.
    """

    def __init__(self, inputs: Sequence[str], work: Work, delimiter: str = ",") -> None:
        self._inputs = inputs
        self._delimiter = delimiter
        schema = constraint_of(work.grammar).schema if work.grammar else None
        self._fields = fields_of(work)
        self._places = list(self._fields.columns())
        self._rated = self._places if work.options.get("confidence") else []
        self._choices: list[str | None] = []  # None is one column for all of them.
        if work.options.get("probabilities"):
            self._choices += (
                dict.fromkeys(map(to_text, schema.values)) if schema and schema.values else [None]
            )
        results = [
            *(".".join(keys) or "value" for keys in self._places),
            *(".".join([*keys, "confidence"]) for keys in self._rated),
            *("probabilities" if name is None else f"probabilities.{name}" for name in self._choices),
        ]
        self.columns = _distinct(inputs, {"result.": results, "gbnf.": _OWN_COLUMNS})
        self.header = codecs.BOM_UTF8 + self._joined(self.columns) + b"\r\n"

    def start(self, job: str, row: Row) -> bytes:
        cells = [*row.cells] if row.cells else [row.columns.get(name) for name in self._inputs]
        return self._joined([*cells, *[None] * (len(self._inputs) - len(cells) + 1)])

    def encode(self, job: str, row: Row, outcome: Outcome) -> bytes:
        parts = dict(self._fields.cells(from_json(outcome.value)))
        probabilities = outcome.probabilities or {}
        cells = [
            *(parts.pop(keys, None) for keys in self._places),
            *(_confidence(outcome, keys) for keys in self._rated),
            *(outcome.probabilities if name is None else probabilities.get(name) for name in self._choices),
        ]
        error = f"a part of the value has no column: {outcome.value}" if parts else outcome.error
        cells += [error, outcome.stop_reason, outcome.line, job]
        return self.start(job, row) + self._joined(cells) + b"\r\n"

    def split(self, lines: Iterable[bytes], job: str) -> Iterator[tuple[bytes, bool]]:
        """A record ends at a line end outside quotes, or at the job's name, so that damage cannot spread."""
        taken, quotes, end = [], 0, f'"{job}"\r\n'.encode()
        for line in lines:
            taken.append(line)
            quotes += line.count(b'"')
            if line.endswith(end if quotes % 2 else b"\n"):
                yield b"".join(taken), True
                taken, quotes = [], 0
        if taken:
            yield b"".join(taken), False

    def decode(self, record: bytes) -> Written | None:
        csv.field_size_limit(max(csv.field_size_limit(), len(record)))
        try:
            text = record.decode().replace("\0", "")  # Python 3.10 reads no NUL.
            [cells] = csv.reader([text], delimiter=self._delimiter, strict=True)
            error, stop_reason, line, job = cells[len(self.columns) - len(_OWN_COLUMNS) :]
            return Written(job, int(line), error or None, stop_reason or None)
        except (ValueError, csv.Error):
            return None

    def _joined(self, cells: Iterable[Any]) -> bytes:
        return csv_line(cells, self._delimiter, end="")


def _confidence(outcome: Outcome, keys: Keys) -> float | None:
    """For a cell that holds several values, such as an array, the lowest of theirs."""
    pointer = pointer_to(keys)
    within = (each for at, each in (outcome.fields or {}).items() if f"{at}/".startswith(f"{pointer}/"))
    return min((each["confidence"] for each in within if each["confidence"] is not None), default=None)


def _distinct(inputs: Sequence[str], added: dict[str, Sequence[str]]) -> list[str]:
    """The input's names stay. One that is added, and taken already, gets its group's prefix."""
    columns = list(inputs)
    for prefix, names in added.items():
        for name in names:
            while name in columns:
                name = prefix + name
            columns.append(name)
    return columns
