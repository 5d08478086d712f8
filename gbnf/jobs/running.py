"""A job from start to end: read the input, skip what is done, run the rest, and write it in order."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from gbnf.jobs import released
from gbnf.jobs.errors import JobError
from gbnf.jobs.identity import identity_of, images_mark
from gbnf.jobs.outcome import Outcome, Row, Written
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.delimited import delimiter_named
from gbnf.jobs.readers.rows import Rows
from gbnf.jobs.survey import Survey, survey
from gbnf.jobs.worker import Numbered, Work
from gbnf.jobs.writers.json_lines import JsonLines
from gbnf.jobs.writers.output import Earlier, OutputFile, RowFormat, inspect
from gbnf.jobs.writers.spreadsheet import DELIMITERS
from gbnf.jobs.writers.table import Table
from gbnf.models.sources import ModelFiles, resolve

Runner = Callable[[Work, ModelFiles, Iterable[Numbered]], Generator[tuple[int, Outcome], None, None]]

_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".parquet")


@dataclass
class Tally:
    """The other counts include the `resumed` rows, which earlier runs wrote. `again` of those run anew."""

    total: int = 0
    resumed: int = 0
    again: int = 0
    done: int = 0
    failed: int = 0
    closed_early: int = 0
    truncated: int = 0

    def count(self, row: Outcome | Written, times: int = 1) -> None:
        self.done += times
        self.failed += times * (row.error is not None)
        self.closed_early += times * (row.error is None and row.stop_reason == "out_of_tokens")
        self.truncated += times * bool(row.truncated_tokens)


@contextmanager
def open_job(
    rows: Rows,
    prompter: Prompter,
    work: Work,
    path: Path,
    note: Callable[[str], None],
    delimiter: str | None = None,
) -> Iterator[Job]:
    """Checks the input, locks the output, and reads what earlier runs wrote to it.

    `note` is told what the user should know. `delimiter` replaces the one that the output's suffix implies.
    """
    earlier = inspect(path)
    surveyed = survey(rows, prompter)
    format = output_format(path, earlier, surveyed, work, delimiter)
    if earlier.is_json_lines and path.suffix.lower() in DELIMITERS:
        note(f"{path} was begun as JSON Lines, and stays so; a new output of that name is a table")
    if earlier.identity:
        work = released.on_its_model(work, earlier.identity)
    files = resolve(work.model, work.mmproj)
    identity = identity_of(surveyed.marks[-1], work, files, prompter)
    if earlier.identity and earlier.is_released:
        identity = released.identity(identity, earlier.identity, surveyed, work, path, note)
    # A cut row may fit a larger context. Under `max_tokens`, which releases always had, it never will.
    retries_cut = not (earlier.is_released or work.options.get("max_tokens"))
    with closing(OutputFile(path, identity, format)) as output:
        yield Job(surveyed, work, files, output, retries_cut)


def output_format(
    path: Path, earlier: Earlier, surveyed: Survey, work: Work, delimiter: str | None
) -> RowFormat:
    """By the suffix, unless the file has rows of JSON: version 0.1 wrote those under any name."""
    suffix = path.suffix.lower()
    if earlier.is_json_lines:
        return JsonLines()
    if suffix in _NOT_WRITTEN:
        raise JobError(f"a {suffix} file cannot be resumed, so none is written; name a .csv or .jsonl output")
    delimiter = delimiter_named(delimiter) if delimiter else DELIMITERS.get(suffix)
    own = released.TABLE_COLUMNS if earlier.is_released else ()
    return Table(surveyed.columns, work, delimiter, own) if delimiter else JsonLines()


class Job:
    """Knows which rows are still to do, by their numbers from 0, and writes them in the input's order."""

    def __init__(
        self, surveyed: Survey, work: Work, files: ModelFiles, output: OutputFile, retries_cut: bool
    ) -> None:
        self.tally = Tally(surveyed.total)
        self._surveyed, self._work, self._files, self._output = surveyed, work, files, output
        self._again: dict[int, Written] = {}  # Rows of earlier runs that another try may mend.
        self._running: dict[int, tuple[Row, str]] = {}  # Each with the mark of its images.
        self._waiting: dict[int, Outcome] = {}  # Rows that are answered before an earlier one is.
        for number, (row, written) in enumerate(output.finished(surveyed.unchanged())):
            self.tally.count(written)
            is_bad = written.error is not None or (retries_cut and written.stop_reason == "out_of_tokens")
            images = (written.digest or "").partition("-")[2]
            if (is_bad or images) and (task := surveyed.prompter.task(row)).problem is None:  # noqa: SIM102
                if is_bad or images_mark(task) not in ("", images):
                    self._again[number] = written
        self.tally.resumed, self.tally.again = self.tally.done, len(self._again)

    def run(self, runner: Runner, report: Callable[[Outcome], None]) -> None:
        """`report` gets each row as it is answered, and `tally` counts it once it is written."""
        tasks = self._tasks(report)
        if first := list(islice(tasks, 1)):  # A finished job loads no model.
            with closing(runner(self._work, self._files, chain(first, tasks))) as outcomes:
                for number, outcome in outcomes:
                    report(outcome)
                    self._finish(number, outcome)
        self._output.rewrite()
        self._output.sync()

    def _tasks(self, report: Callable[[Outcome], None]) -> Iterator[Numbered]:
        """New rows come first, so that rows which always fail cannot keep a job from its end."""
        new = islice(enumerate(self._surveyed.unchanged()), self.tally.resumed, None)
        old = islice(enumerate(self._surveyed.unchanged()), max(self._again, default=-1) + 1)
        for number, row in chain(new, (each for each in old if each[0] in self._again)):
            task = self._surveyed.prompter.task(row)
            self._running[number] = row, images_mark(task)
            if task.problem is None:
                yield number, task
            else:
                report(outcome := Outcome(task.line, task.id, error=task.problem))
                self._finish(number, outcome)

    def _finish(self, number: int, outcome: Outcome) -> None:
        if number in self._again:
            self._write(number, outcome)
            self.tally.count(self._again.pop(number), -1)
            return
        self._waiting[number] = outcome
        while ready := self._waiting.pop(self.tally.done, None):
            self._write(self.tally.done, ready)

    def _write(self, number: int, outcome: Outcome) -> None:
        row, images = self._running.pop(number)
        self._output.write(number, row, outcome, images)
        self.tally.count(outcome)
