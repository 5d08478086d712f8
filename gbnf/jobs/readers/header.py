"""Finds a table's header, which may stand under a title."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import Any

ID_COLUMN = "id"
LINE_COLUMN = "text"
ABSENT: Any = object()
_MAX_TITLE_ROWS = 20

Record = tuple[int, list[str]]  # The line on which a row that is not blank starts, and its cells.
Expected = Sequence[Sequence[str]]  # Sets of column names, any one of which is enough for a prompt.


@dataclass(frozen=True)
class Header:
    """`line` is 0 in a table that has no header, and `title` is the text that was skipped above it.

    `rival` is the line of a later row that may be the header instead. `is_given` tells that it is no guess.
    """

    line: int
    names: list[str]
    title: str | None = None
    rival: int | None = None
    is_given: bool = False

    @property
    def width(self) -> int:
        return sum(map(bool, self.names))

    @property
    def has_id(self) -> bool:
        """A column `id` beside others is as sure a sign of the header as the expected columns are."""
        return self.width > 1 and ID_COLUMN in map(column_key, self.names)

    def fits(self, expected: Expected) -> bool:
        keys = set(map(column_key, self.names))
        return any(keys.issuperset(map(column_key, names)) for names in expected)


@dataclass(frozen=True)
class HeaderHints:
    """What is known of a table before it is read.

    `has_header` is None where the user has not said. `skipped` are the lines whose rows are left out.
    `first_line` is where an earlier run of the job found the first row below the header.
    """

    expected: Expected = ()
    has_header: bool | None = None
    skipped: Sequence[range] = ()
    first_line: int | None = None

    def skips(self, line: int) -> bool:
        return any(line in lines for lines in self.skipped)

    def find(self, records: Sequence[Record]) -> Header | None:
        """The header among a table's first records, or None if there are no records."""
        rows = [Header(*record) for record in records if not self.skips(record[0])][: 2 * _MAX_TITLE_ROWS]
        if not rows:
            return None
        if self.has_header is False:
            count = max(len(row.names) for row in rows)
            names = [str(number + 1) for number in range(count)] if count > 1 else [LINE_COLUMN]
            return Header(0, names, is_given=True)
        if self.first_line:
            return replace([rows[0], *(row for row in rows if row.line < self.first_line)][-1], is_given=True)
        return replace(rows[0], is_given=True) if self.has_header or self.skips(1) else self._guess(rows)

    def _guess(self, rows: list[Header]) -> Header:
        """The first row, unless it is a title. A cell that says `text` does not make a row the header."""
        top, several = rows[0], [names for names in self.expected if len(set(names)) > 1]
        has_index = not top.names[0] and all(row.names[0] for row in rows[1:])  # As pandas writes `,review`.
        if top.width > 1 and top.fits(self.expected):
            return top
        lower = [
            replace(row, title=next(filter(None, top.names)))
            for index, row in enumerate(rows[1 : _MAX_TITLE_ROWS + 1], 1)
            if row.fits(several) or (not top.has_id and _are_titles(rows[:index], row, rows[index + 1 :]))
        ]
        if found := next((row for row in lower if row.fits(self.expected) or row.has_id), None):
            return found
        if has_index and not lower:
            return replace(top, is_given=True)
        if top.fits(self.expected):
            return replace(top, rival=lower[-1].line) if lower else top
        rival = next((row.line for row in rows[:_MAX_TITLE_ROWS] if row.fits(self.expected)), None)
        return replace(lower[-1] if lower else top, rival=rival)


def column_key(name: str) -> str:
    """Column names match whatever their case and the spaces around them."""
    return " ".join(name.split()).casefold()


def find_column(columns: dict[str, Any], name: str, default: Any = ABSENT) -> Any:
    """A row's value in the column of that name. `a.b` may also be a value within the column `a`."""
    if name in columns:
        return columns[name]
    for column, value in columns.items():
        if column_key(column) == column_key(name):
            return value
    outer, dot, inner = name.partition(".")
    nested = dot and find_column(columns, outer)
    return find_column(nested, inner, default) if isinstance(nested, dict) else default


def _are_titles(above: list[Header], header: Header, below: list[Header]) -> bool:
    """Titles have at most half as many cells as the header, and fewer than most rows of the table."""
    widest = max(row.width for row in above)
    if header.has_id and widest == 1:
        return True
    last = max(index for index, name in enumerate(header.names) if name)
    is_shorter = not any(any(row.names[last:]) for row in above)
    return is_shorter and 2 * widest <= header.width and widest < median_low([r.width for r in below] or [0])
