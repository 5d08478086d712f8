"""Reads an input file as rows: JSON Lines, a table, or one prompt a line."""

import codecs
import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from gbnf.jobs.errors import JobError, failing_as
from gbnf.jobs.outcome import Row
from gbnf.jobs.readers.delimited import Dialect, Quoting, delimiter_named, find_layout
from gbnf.jobs.readers.header import LINE_COLUMN, Header, HeaderHints, column_key
from gbnf.jobs.readers.parquet import parquet_rows
from gbnf.jobs.readers.workbook import read_sheet
from gbnf.support.files import open_text

Format = Literal["jsonl", "csv", "lines", "xlsx", "parquet"]

_SUFFIXES: dict[str, Format] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    ".parquet": "parquet",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or archive; for .xlsx add --format xlsx, and else save it as CSV (UTF-8)",
    b"\xd0\xcf\x11\xe0": "an old Excel file; save it as CSV (UTF-8) or .xlsx",
    b"\x1f\x8b": "compressed; unpack it first",
    b"PAR1\x15": "a Parquet file; add --format parquet",
    b"%PDF-": "a PDF; extract its text first",
}
_BAD_BYTE = re.compile("[\udc00-\udcff]")  # As `_keep_bad_bytes` writes it.
_DECODED_NON_ASCII = re.compile("[^\0-\x7f\udc00-\udcff\ufeff]")
_LONE_NUL = re.compile("(?<!\0)\0(?![\0\n,;\t])")  # Not those with which fixed-width exports pad a cell.
_SAMPLE_LINES = 20
_QUALTRICS_ID = '{"ImportId":'


class Rows:
    """The rows of a file, read anew at each iteration. A CSV file or a workbook has a `header`.

    `notes` tell the user what was skipped.
    """

    def __init__(
        self,
        path: Path,
        *,
        name: str | None = None,
        format: Format | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        quoting: Quoting | None = None,
        sheet: str | None = None,
        hints: HeaderHints | None = None,
    ) -> None:
        self.name = name or str(path)
        self.header: Header | None = None
        self.notes: list[str] = []
        self.path = path
        self.hints = hints = hints or HeaderHints()
        self._encoding = encoding
        suffix = path.suffix.lower()
        self.dialect = Dialect("" if delimiter is None else delimiter_named(delimiter), quoting, suffix)
        format = format or ("xlsx" if sheet else "csv" if delimiter or quoting else _SUFFIXES.get(suffix))
        with self._reading():
            if format not in ("xlsx", "parquet"):
                self._check_is_text()
            self.format = format or self._guess()
            if self.format == "jsonl":
                self._check_not_one_document()
            elif self.format == "xlsx":
                self.sheet = read_sheet(path, self.name, sheet, hints)
                self.header = hints.find(self.sheet.records)
            elif self.format != "parquet":
                self._check_encoding()
            if self.format == "csv" and (layout := find_layout(self._lines(), self.dialect, hints)):
                self.dialect, self.header = layout
            if self.header:
                self._settle(self.header)
            elif self.format in ("csv", "xlsx"):
                raise JobError(f"{self.name} has no rows")

    def __iter__(self) -> Iterator[Row]:
        with self._reading():
            rows = self._table_rows(self.header) if self.header else self._other_rows()
            yield from (row for row in rows if not self.hints.skips(row.line))

    def _other_rows(self) -> Iterator[Row]:
        if self.format == "parquet":
            yield from (Row(*each) for each in enumerate(parquet_rows(self.path, self.name), 1))
            return
        for number, line in self._filled_lines():
            row = _json_row(number, line) if self.format == "jsonl" else Row(number, {LINE_COLUMN: line})
            yield Row(number, problem=problem) if (problem := _undecodable(line)) else row

    def _settle(self, header: Header) -> None:
        """Deals with what lies around the header: a title, merged cells, and a survey's further headers."""
        if header.title:
            self.notes.append(f"The header of {self.name} is on line {header.line}; the title is skipped")
        if self.format == "xlsx":
            self.sheet.unmerge(header, self.hints, self.name)
        if self.hints.first_line:
            return
        for record in islice((each for each in self._records(header) if each.line > header.line), 2):
            if record.cells and all(cell.startswith(_QUALTRICS_ID) for cell in record.cells):
                lines = range(header.line + 1, record.line + 1)
                self.hints = replace(self.hints, skipped=[*self.hints.skipped, lines])
                self.notes.append(f"Lines {lines[0]}-{lines[-1]} are Qualtrics' headers, and are skipped")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with failing_as(f"{self.name} cannot be read"):
                yield
        except UnicodeError as error:
            raise JobError(f"{self.name} cannot be read as text ({error}); see --encoding") from error

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self.path.open("rb") as file:
            try:
                text = open_text(file, self._encoding, errors="gbnf-keep")
            except LookupError:
                raise JobError(f"{self._encoding!r} is not the name of a text encoding; try cp1252") from None
            for number, line in enumerate(text, 1):
                # Joined files have a byte order mark in the middle, and DOS programs end theirs with Ctrl-Z.
                yield number, line.removeprefix("\ufeff").removesuffix("\x1a")

    def _filled_lines(self) -> Iterator[tuple[int, str]]:
        return ((number, line.strip()) for number, line in self._lines() if line.strip())

    def _check_is_text(self) -> None:
        with self.path.open("rb") as file:
            start = file.read(8)
        for magic, what in _NOT_TEXT.items():
            if start.startswith(magic):
                raise JobError(f"{self.name} is {what}")
        if len(_LONE_NUL.findall("".join(line for _, line in islice(self._lines(), 2)))) > 1:
            raise JobError(
                f"{self.name} is not text, or is UTF-16 without a byte order mark; "
                "for that, add --encoding utf-16-le"
            )

    def _check_encoding(self) -> None:
        """Stop if nothing beyond ASCII decodes: then the encoding is wrong, not a few rows."""
        if not any(_DECODED_NON_ASCII.search(line) for _, line in self._lines()):
            for number, line in self._lines():
                if problem := _undecodable(line):
                    raise JobError(f"{self.name}, line {number}: {problem}")

    def _guess(self) -> Format:
        expected = self.hints.expected
        sample = [line for _, line in islice(self._filled_lines(), _SAMPLE_LINES)]
        is_json = bool(sample) and (
            sample[0].startswith('{"') or 2 * sum(map(_is_object, sample)) >= len(sample)
        )
        # Lines have just the one column, so whoever asks for others has a table or JSON.
        if expected and not any(set(map(column_key, names)) <= {LINE_COLUMN} for names in expected):
            if is_json:
                return "jsonl"
            if (layout := find_layout(self._lines(), self.dialect, self.hints)) and layout[1].fits(expected):
                return "csv"
        return "jsonl" if is_json and self.dialect.suffix != ".txt" else "lines"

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

    def _table_rows(self, header: Header) -> Iterator[Row]:
        names = header.names
        for record in self._records(header):
            if record.line <= header.line or (record.cells == names and len(names) > 1 and header.line):
                continue
            problem = record.problem or _undecodable("".join(record.lines))
            if not problem and any(record.cells[len(names) :]):
                problem = f"the row has {len(record.cells)} cells but the header has {len(names)}"
                problem += f"; a cell that holds {self.dialect.delimiter!r} needs double quotes around it"
            columns = {name: cell for name, cell in zip(names, record.cells, strict=False) if name}
            yield replace(record, columns={} if problem else columns, problem=problem)

    def _records(self, header: Header) -> Iterator[Row]:
        width = len(header.names)
        if self.format == "xlsx":
            for line, cells in self.sheet.records:
                yield Row(line, cells=cells + [""] * (width - len(cells)))
            return
        for record in self.dialect.records(self._lines()):
            is_read = record.line > header.line and not self.hints.skips(record.line)
            if is_read and not record.problem and self.dialect.may_be_rows(record, width):
                last = record.line + len(record.lines) - 1
                raise JobError(
                    f"{self.name}, line {record.line}: a quote opens here and closes on line {last}, but the "
                    "text in it looks like cells and rows of their own. If quotes are ordinary characters in "
                    "this file, add --quoting none; if they enclose cells, add --quoting csv"
                )
            yield record


def _keep_bad_bytes(error: Any) -> tuple[str, int]:
    """Like "surrogateescape", which refuses the bytes of broken UTF-16. Only their row is to fail."""
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error("gbnf-keep", _keep_bad_bytes)


def _undecodable(text: str) -> str | None:
    if not (bad := _BAD_BYTE.search(text)):
        return None
    return (
        f"byte 0x{ord(bad[0]) & 0xFF:02X} is not valid text. Name the file's encoding; if it was saved on "
        "Windows, add --encoding cp1252 (Western European), or cp1250, cp1251, cp932 and so on"
    )


def _json_row(number: int, line: str) -> Row:
    try:
        value = json.loads(line, strict=False)
    except json.JSONDecodeError as error:
        return Row(number, problem=f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
    except (RecursionError, ValueError):
        return Row(number, problem="the JSON is nested too deeply, or has too long a number")
    if isinstance(value, dict):
        return Row(number, value)
    if isinstance(value, str):
        return Row(number, {LINE_COLUMN: value})
    return Row(number, problem="a row must be a JSON object or string")


def _is_object(line: str) -> bool:
    return line.startswith("{") and not _json_row(0, line).problem
