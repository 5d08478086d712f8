"""Reads an input file as rows: JSON Lines, CSV, or one prompt a line."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from gbnf.jobs.encoding import check_not_legacy, detect_encoding, open_text, undecodable
from gbnf.jobs.errors import JobError
from gbnf.jobs.tables import column_key, find_layout, has_header, read_records

Format = Literal["jsonl", "csv", "lines"]

LINE_COLUMN = "text"
_FORMATS: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
}
_SAMPLE_LINES = 20


@dataclass(frozen=True)
class Row:
    """One record of the input, which starts on `line`. `problem` says why it could not be read."""

    line: int
    columns: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None


class Rows:
    """The rows of a file, read anew at each iteration. `header` is a CSV file's column names."""

    def __init__(
        self,
        path: Path,
        *,
        name: str | None = None,
        format: Format | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        expected: Sequence[Sequence[str]] = (),
    ) -> None:
        """`expected` lists sets of column names. A CSV header is the first row with one of those sets."""
        self.name = name or str(path)
        self._path = path
        try:
            self._encoding = detect_encoding(path, self.name, encoding)
            self.format = format or ("csv" if delimiter else self._guess(expected))
            self.header: list[str] | None = None
            if self.format == "jsonl":
                self._check_not_one_document()
            else:
                check_not_legacy(path, self.name, self._encoding)
            if self.format == "csv":
                self._layout = find_layout(self._lines(), self.name, delimiter, expected)
                self.header = self._layout.header
        except OSError as error:
            raise JobError(f"{self.name} cannot be read: {error.strerror}") from error

    def __iter__(self) -> Iterator[Row]:
        readers = {"jsonl": self._json_rows, "csv": self._table_rows, "lines": self._line_rows}
        try:
            yield from readers[self.format]()
        except OSError as error:
            raise JobError(f"{self.name} cannot be read: {error.strerror}") from error

    def _lines(self) -> Iterator[tuple[int, str]]:
        with open_text(self._path, self._encoding) as file:
            for number, line in enumerate(file, 1):
                # Joined files have a byte order mark in the middle, and DOS programs end theirs with Ctrl-Z.
                yield number, line.removeprefix("\ufeff").removesuffix("\x1a")

    def _filled_lines(self) -> Iterator[tuple[int, str]]:
        return ((number, line.strip()) for number, line in self._lines() if line.strip())

    def _guess(self, expected: Sequence[Sequence[str]]) -> Format:
        suffix = self._path.suffix.lower()
        if suffix in _FORMATS:
            return _FORMATS[suffix]
        sample = [line for _, line in islice(self._filled_lines(), _SAMPLE_LINES)]
        is_json = bool(sample) and (
            sample[0].startswith('{"') or 2 * sum(map(_is_object, sample)) >= len(sample)
        )
        # Lines have just the one column, so whoever asks for others has a table or JSON.
        if expected and not any(set(map(column_key, names)) <= {LINE_COLUMN} for names in expected):
            if is_json:
                return "jsonl"
            if sample and has_header(self._lines(), expected):
                return "csv"
        return "jsonl" if is_json and suffix != ".txt" else "lines"

    def _check_not_one_document(self) -> None:
        """A document's last line closes it; after a first row that is merely broken, records follow."""
        lines = self._filled_lines()
        (_, first), (_, second) = next(lines, (0, "")), next(lines, (0, ""))
        if first != "{" and not (first.startswith("[") and (not second or not first.endswith("]"))):
            return
        [(_, last)] = deque(self._filled_lines(), maxlen=1)
        if not _is_object(last):
            raise JobError(
                f"{self.name} is one JSON document, but JSON Lines has a whole record on each line. "
                f"Convert it with `jq -c '{'.' if first == '{' else '.[]'}'`."
            )

    def _line_rows(self) -> Iterator[Row]:
        for number, line in self._filled_lines():
            yield self._row(number, {LINE_COLUMN: line}, [line])

    def _json_rows(self) -> Iterator[Row]:
        for number, line in self._filled_lines():
            try:
                value = json.loads(line, strict=False)
            except json.JSONDecodeError as error:
                yield Row(
                    number, problem=f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
                )
            except (RecursionError, ValueError):
                yield Row(number, problem="the JSON is nested too deeply, or has too long a number")
            else:
                if isinstance(value, str | dict):
                    yield self._row(number, {LINE_COLUMN: value} if isinstance(value, str) else value, [line])
                else:
                    yield Row(number, problem="a row must be a JSON object or string")

    def _table_rows(self) -> Iterator[Row]:
        header, delimiter = self._layout.header, self._layout.delimiter
        for line, cells in read_records(self._lines(), delimiter):
            if line <= self._layout.header_line or (cells == header and len(header) > 1):
                continue
            if isinstance(cells, str):
                yield Row(line, problem=cells)
            elif any(cells[len(header) :]) and not undecodable("".join(cells), self._encoding):
                yield Row(
                    line,
                    problem=f"the row has {len(cells)} cells but the header has {len(header)}; "
                    f"a cell that holds {delimiter!r} needs double quotes around it",
                )
            else:
                yield self._row(
                    line, {name: cell for name, cell in zip(header, cells, strict=False) if name}, cells
                )

    def _row(self, line: int, columns: dict[str, Any], texts: Iterable[str]) -> Row:
        problem = undecodable("".join(texts), self._encoding)
        return Row(line, problem=problem) if problem else Row(line, columns)


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line, strict=False), dict)
    except (RecursionError, ValueError):
        return False
