"""CSV as people save it: any usual delimiter, titles above the header, and the odd broken quote."""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from gbnf.jobs.errors import JobError

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 500
_MAX_TITLE_ROWS = 20
_MAX_CELL_CHARACTERS = 1 << 24

Lines = Iterable[tuple[int, str]]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str]
    header_line: int


def column_key(name: str) -> str:
    """Column names match whatever their case and the spaces around them."""
    return " ".join(name.split()).casefold()


def read_records(lines: Lines, delimiter: str) -> Iterator[tuple[int, list[str] | str]]:
    """Each record that is not blank, with its first line: the cells, or why it cannot be read.

    A quote that is never closed would swallow the rows after it, so those are read again.
    """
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
            cells = next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True), None)
        except csv.Error as error:
            cells = _with_padding_after_quotes([text for _, text in taken], delimiter)
            if cells is None:
                yield (
                    taken[0][0],
                    f'a quote is not closed, or one inside a quoted cell is not doubled ("") ({error})',
                )
                again.extendleft(reversed(taken[1:]))
        else:
            if cells is None:
                return
        if cells and any(cells := [cell.strip() for cell in cells]):
            yield taken[0][0], cells
        taken.clear()


def _with_padding_after_quotes(lines: list[str], delimiter: str) -> list[str] | None:
    """The cells of a record whose only fault is spaces between a closing quote and the delimiter."""
    text, between = "".join(lines), re.escape(delimiter)
    cell = rf' *"(?:[^"]|"")*" *|(?! *")[^{between}\n]*'
    if re.fullmatch(rf"(?:{cell})(?:{between}(?:{cell}))*\n?", text) and "\0" not in text:
        try:
            return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return None
    return None


def _fits(cells: list[str], expected: Sequence[Sequence[str]]) -> bool:
    return any(set(map(column_key, names)) <= set(map(column_key, cells)) for names in expected)


def has_header(lines: Lines, expected: Sequence[Sequence[str]]) -> bool:
    """Whether the lines are a table with one of those sets of columns."""
    try:
        return _fits(find_layout(lines, "", None, expected).header, expected)
    except JobError:
        return False


def find_layout(lines: Lines, name: str, delimiter: str | None, expected: Sequence[Sequence[str]]) -> Layout:
    sample = list(islice(lines, _SAMPLE_LINES))
    if sample and (
        hint := re.fullmatch(r'"?sep=(.)"?\s*', sample[0][1])
    ):  # Excel's way to name the delimiter.
        delimiter, sample = delimiter or hint[1], sample[1:]
    if delimiter is not None:
        delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
        if len(delimiter) != 1 or delimiter in '"\r\n ':
            raise JobError(
                f"the delimiter must be one character, such as ';', or the word tab; not {delimiter!r}"
            )
    best: tuple[tuple[bool, bool, int, int], Layout] | None = None
    for candidate in delimiter or _DELIMITERS:
        records = [
            (line, cells) for line, cells in read_records(sample, candidate) if isinstance(cells, list)
        ]
        if not records:
            continue
        fitting = [(line, cells) for line, cells in records[:_MAX_TITLE_ROWS] if _fits(cells, expected)]
        line, header = (fitting or records)[0]
        same_width = sum(len(cells) == len(header) for _, cells in records)
        score = bool(fitting), len(header) > 1, same_width if len(header) > 1 else 0, len(header)
        if best is None or score > best[0]:
            best = score, Layout(candidate, header, line)
    if best is None:
        raise JobError(f"{name} has no rows")
    return best[1]
