"""A first pass over the input, which finds what is wrong with it before a model is loaded."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from gbnf.jobs.errors import JobError
from gbnf.jobs.identity import Mark, add_row
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.rows import Row, Rows

_MAX_COLUMNS = 16_384  # As many as a spreadsheet shows.


@dataclass(frozen=True)
class Survey:
    """`columns` are the header's, or else all keys that the rows have. `mark` is of the rows' content."""

    total: int
    columns: list[str]
    mark: str


def survey(rows: Rows, prompter: Prompter) -> Survey:
    if rows.header is not None:
        prompter.check_header(rows.header, rows.name)
    mark, total = Mark(), 0
    keys: dict[str, None] = {}
    first_problem, any_usable = None, False
    for row in rows:
        total += 1
        add_row(mark, row)
        if len(keys) < _MAX_COLUMNS:
            keys.update(dict.fromkeys(row.columns))
        if not any_usable:
            problem = prompter.task(row).problem
            any_usable = problem is None
            first_problem = first_problem or f"line {row.line}: {problem}"
    if not total:
        raise JobError(f"{rows.name} has no rows")
    if not any_usable:
        hint = "\nIt was read as one prompt a line; see --format." if rows.format == "lines" else ""
        raise JobError(f"no row of {rows.name} gives a prompt. The first is on {first_problem}{hint}")
    return Survey(total, rows.header.names if rows.header else list(keys), str(mark))


def unchanged(rows: Rows, surveyed: Survey) -> Iterator[Row]:
    """The rows once more, with an error at the end if they were other ones."""
    mark = Mark()
    for row in islice(rows, surveyed.total):
        add_row(mark, row)
        yield row
    if str(mark) != surveyed.mark:
        raise JobError(f"{rows.name} was changed while the job ran, so the output may mix two versions of it")
