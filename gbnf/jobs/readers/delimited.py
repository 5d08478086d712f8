"""CSV and TSV as people save them: any usual delimiter, with or without quoting, and the odd broken quote."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

from gbnf.jobs.errors import JobError
from gbnf.jobs.outcome import Row
from gbnf.jobs.readers.header import Header, HeaderHints

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 500
_MAX_CELL_CHARACTERS = 1 << 24

Lines = Iterable[tuple[int, str]]
Quoting = Literal["csv", "none"]


@dataclass(frozen=True)
class Dialect:
    """`quoting` says whether a cell may stand in double quotes, and is None where the user has not said.

    Both kinds of tab-separated file are common, so there a quote that encloses no cell is an ordinary
    character. `suffix` is that of the file's name.
    """

    delimiter: str = ""
    quoting: Quoting | None = None
    suffix: str = ""

    def records(self, lines: Lines) -> Iterator[Row]:
        """A quote that is never closed would swallow the lines after it, so those are read again."""
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
        remaining = iter(lines)
        again: deque[tuple[int, str]] = deque()
        taken: list[tuple[int, str]] = []

        def feed() -> Iterator[str]:
            while line := again.popleft() if again else next(remaining, None):
                taken.append(line)
                yield line[1]

        while True:
            try:
                if (cells := self._record(feed(), strict=True)) is None:
                    return
                record = Row(taken[0][0], cells=cells, lines=[text for _, text in taken])
            except csv.Error as error:
                record = self._malformed(taken[0][0], [text for _, text in taken], error)
                again.extendleft(reversed(taken[len(record.lines) :]))
            if record.problem or any(record.cells):
                yield record
            taken.clear()

    def may_be_rows(self, record: Row, width: int) -> bool:
        """Whether two stray quotes may have made one cell of what are really several cells or rows."""
        if self.quoting or (len(record.lines) == 1 and len(record.cells) >= width):
            return False
        split = [self._split(line) for line in record.lines if line.strip()]
        unindented = [split[0], *(cells for cells in split[1:] if cells[0])]  # A cell may hold indented code.
        rows = [cells for cells in unindented if len(cells) == width]
        if 2 * len(rows) <= len(split) or rows == [record.cells]:
            return False
        if self.delimiter == "\t" and self.suffix != ".csv":
            return True
        # Commas and line breaks are usual within a cell, so it takes more: ids or dates down a column.
        shapes = ({re.sub(r"\d+", "0", cell) for cell in column} for column in zip(*rows, strict=True))
        return len(rows) > 1 and width > 1 and any(len(shape) == 1 and "0" in min(shape) for shape in shapes)

    def _record(self, lines: Iterable[str], *, strict: bool) -> list[str] | None:
        quoting: Literal[0, 3] = csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL
        reader = csv.reader(
            lines, delimiter=self.delimiter, quoting=quoting, skipinitialspace=True, strict=strict
        )
        cells = next(reader, None)
        return cells and [cell.strip() for cell in cells]

    def _split(self, line: str) -> list[str]:
        return [cell.strip() for cell in line.split(self.delimiter)]

    def _malformed(self, line: int, lines: list[str], error: csv.Error) -> Row:
        text, between = "".join(lines), re.escape(self.delimiter)
        padded = rf' *"(?:[^"]|"")*" *|(?! *")[^{between}\n]*'  # Spaces after a closing quote do no harm.
        if re.fullmatch(rf"(?:{padded})(?:{between}(?:{padded}))*\n?", text):
            try:
                return Row(line, cells=self._record(lines, strict=False) or [], lines=lines)
            except csv.Error:
                return Row(line, lines=lines[:1], problem=f"the row cannot be read: {error}")
        if self.delimiter == "\t" and not self.quoting:
            return Row(line, cells=self._split(lines[0]), lines=lines[:1], has_stray_quote=True)
        problem = (
            f'a quote is not closed, or one inside a quoted cell is not doubled ("") ({error}); '
            "if quotes are ordinary characters in this file, add --quoting none"
        )
        return Row(line, lines=lines[:1], problem=problem)


def find_layout(lines: Lines, given: Dialect, hints: HeaderHints) -> tuple[Dialect, Header] | None:
    """The dialect with the delimiter that fits best, and the header. None for a file without rows."""
    titles = max((len(skipped) for skipped in hints.skipped if 1 in skipped), default=0)
    sample = list(islice(lines, titles + _SAMPLE_LINES))
    delimiters = given.delimiter
    if sample and (hint := re.fullmatch(r'"?sep=([^" ])"?\s*', sample[0][1])):  # Excel's way to name it.
        delimiters, sample = delimiters or hint[1], sample[1:]
    layouts = []
    for delimiter in delimiters or "\t" * (given.suffix == ".tsv") + _DELIMITERS:
        dialect = replace(given, delimiter=delimiter)
        records = [(each.line, each.cells) for each in dialect.records(sample) if not each.problem]
        if header := hints.find(records):
            width = len(header.names)
            same_width = sum(len(cells) == width > 1 for _, cells in records)
            is_named = bool(header.line) and (header.has_id or header.fits(hints.expected))
            layouts.append(((is_named, same_width, width), (dialect, header)))
    return max(layouts, key=lambda layout: layout[0])[1] if layouts else None


def delimiter_named(name: str) -> str:
    delimiter = "\t" if name in ("tab", "\\t") else name
    if len(delimiter) != 1 or delimiter in '"\r\n ':
        raise JobError(f"the delimiter must be one character, such as ';', or the word tab; not {name!r}")
    return delimiter
