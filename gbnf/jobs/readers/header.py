"""Finds a table's header, which may stand under a title."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

ID_COLUMN = "id"
_MAX_TITLE_ROWS = 20

Record = tuple[int, list[str]]  # The line on which a row that is not blank starts, and its cells.
Expected = Sequence[Sequence[str]]  # Sets of column names, any one of which is enough for a prompt.


@dataclass(frozen=True)
class Header:
    """`title` is the first line of what was skipped above it, if anything."""

    line: int
    names: list[str]
    title: str | None = None

    @property
    def has_id(self) -> bool:
        """A column `id` beside others is as sure a sign of the header as the expected columns are."""
        return len(self.names) > 1 and ID_COLUMN in map(column_key, self.names)

    def fits(self, expected: Expected) -> bool:
        keys = set(map(column_key, self.names))
        return any(keys.issuperset(map(column_key, names)) for names in expected)


def column_key(name: str) -> str:
    """Column names match whatever their case and the spaces around them."""
    return " ".join(name.split()).casefold()


def find_header(records: Sequence[Record], expected: Expected) -> Header:
    """Of a table's first records: the first with the expected columns, or else the first that is no title."""
    title = next(filter(None, records[0][1]))
    candidates = [
        Header(line, cells, title if index else None)
        for index, (line, cells) in enumerate(records[:_MAX_TITLE_ROWS])
    ]
    first = _title_rows(records)
    titles, (top, *below) = candidates[:first], candidates[first:]
    is_guessed = len(expected) > 1  # No template names the columns, and a title or a row may say "text".
    if is_guessed and top.has_id:
        below, titles = [each for each in below if each.has_id], []
    elif is_guessed:
        widths = [sum(map(bool, each.names)) for each in (top, *below)]
        below = [
            each
            for index, each in enumerate(below, 1)
            if index == 1 or each.has_id or widths[index] > max(widths[:index])
        ]
    return next((each for each in (top, *below, *titles) if each.fits(expected)), top)


def _title_rows(records: Sequence[Record]) -> int:
    """How many rows of a single cell stand above a wider table."""
    filled = [[index for index, cell in enumerate(cells) if cell] for _, cells in records]
    count = next((index for index, places in enumerate(filled[:_MAX_TITLE_ROWS]) if len(places) > 1), 0)
    header, below = records[count][1], records[count + 1 :]
    if Header(*records[count]).has_id:
        return count
    # In `,review`, as pandas writes it, one cell is the whole header: the first column has no name.
    reaches_further = filled[count][-1] > filled[0][0]
    alike = sum(len(cells) == len(header) and any(cells[1:]) for _, cells in below)
    return count if reaches_further and 2 * alike > len(below) else 0
