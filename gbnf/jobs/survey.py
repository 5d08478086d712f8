"""A first pass over the input, which finds what is wrong with it before a model is loaded."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from gbnf.jobs.errors import JobError, RowError
from gbnf.jobs.identity import Mark, add_row
from gbnf.jobs.outcome import Row
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.header import Header
from gbnf.jobs.readers.rows import Rows

_MAX_COLUMNS = 16_384  # As many as a spreadsheet shows.
_BLOCK_ROWS = 64


@dataclass(frozen=True)
class Survey:
    """`columns` are the header's, or else all keys that the rows have. `prompter` is fitted to them.

    `marks` has the digest of the rows so far, after each block of them.
    """

    rows: Rows
    prompter: Prompter
    total: int
    columns: list[str]
    marks: list[str]

    def unchanged(self) -> Iterator[Row]:
        """The rows once more. It raises before it would give one that has changed since."""
        mark, rows = Mark(), islice(self.rows, self.total)
        for surveyed in self.marks:
            block = list(islice(rows, _BLOCK_ROWS))
            for row in block:
                add_row(mark, row)
            if str(mark) != surveyed:
                raise JobError(f"{self.rows.name} was changed while the job ran. Put it back to resume")
            yield from block


def survey(rows: Rows, prompter: Prompter) -> Survey:
    mark, marks, total = Mark(), [], 0
    keys: dict[str, None] = {}
    candidates: Counter[tuple[str, ...]] = Counter()
    try:
        prompter = prompter.for_header(rows.header) if rows.header else prompter
        for total, row in enumerate(rows, 1):
            if total > 1 and total % _BLOCK_ROWS == 1:
                marks.append(str(mark))
            add_row(mark, row)
            if len(keys) < _MAX_COLUMNS and row.columns and not rows.header:
                keys.update(dict.fromkeys(row.columns))
                candidates[prompter.candidates(row.columns)] += 1
        prompter = prompter if rows.header else prompter.fitted(keys, candidates)
    except RowError as error:
        raise JobError(f"{rows.name}: {error}{_advice(rows.header)}") from None
    if not total:
        raise JobError(f"{rows.name} has no rows")
    if all(prompter.task(row).problem for row in rows):
        first = prompter.task(next(iter(rows)))
        hint = "\nIt was read as one prompt a line; see --format." if rows.format == "lines" else ""
        raise JobError(
            f"no row of {rows.name} gives a prompt. The first is on line {first.line}: {first.problem}{hint}"
        )
    return Survey(
        rows, prompter, total, rows.header.names if rows.header else list(keys), [*marks, str(mark)]
    )


def _advice(header: Header | None) -> str:
    """Names the flags that decide where the header is."""
    if header is None or header.is_given:
        return ""
    text = f"\nLine {header.line} was read as the header"
    text += f", and {header.title!r:.60} was taken for a title" if header.title else ""
    text += ". Add --header if the first row is the header, or --no-header if there is none"
    if header.rival:
        text += f", or --skip-rows {header.rival - 1} if it is on line {header.rival}"
    return text + "."
