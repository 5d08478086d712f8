"""A job from start to end: read the input, skip what is done, run the rest, and write it in order."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Protocol

from gbnf.jobs import released
from gbnf.jobs.errors import JobError
from gbnf.jobs.identity import (
    SCHEME,
    Identity,
    Mark,
    chosen_options,
    grammar_mark,
    images_mark,
    model_mark,
    options_mark,
)
from gbnf.jobs.outcome import Outcome, Written
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.delimited import delimiter_named
from gbnf.jobs.readers.rows import Row, Rows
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


class Watcher(Protocol):
    def note(self, text: str) -> None:
        """Something that the user should know, though the job goes on."""

    def started(self, tally: Tally) -> None:
        """The job is checked. `tally` stays up to date from here on."""

    def finished(self, outcome: Outcome) -> None:
        """A row is answered. It is written once those before it are."""


def run_job(
    rows: Rows,
    prompter: Prompter,
    work: Work,
    path: Path,
    watcher: Watcher,
    runner: Runner,
    delimiter: str | None = None,
) -> Tally:
    """`delimiter` is for an output that is a table, in place of the one that its suffix implies."""
    earlier = inspect(path)
    surveyed = survey(rows, prompter)
    format = output_format(path, earlier, surveyed, work, delimiter)
    for note in rows.notes:
        watcher.note(note)
    if earlier.is_json_lines and path.suffix.lower() in DELIMITERS:
        watcher.note(f"{path} was begun as JSON Lines, and stays so; a new output of that name is a table")
    if earlier.identity:
        work = released.on_its_model(work, earlier.identity)
    files = resolve(work.model, work.mmproj)
    options = options_mark(chosen_options(work), prompter)
    identity = Identity(
        surveyed.marks[-1], grammar_mark(work), model_mark(files), options, str(Mark(*work.code))
    )
    if earlier.identity and released.began(earlier):
        identity = released.identity(identity, earlier.identity, surveyed, work, path, watcher.note)
    with closing(OutputFile(path, identity, format)) as output:
        ledger = _Ledger(output, surveyed, watcher)
        # A cut row may fit a larger context. Under `max_tokens`, which releases always had, it never will.
        ledger.resume(retries_cut=identity.scheme == SCHEME and not work.options.get("max_tokens"))
        tasks = ledger.tasks()
        if first := list(islice(tasks, 1)):  # A finished job loads no model.
            with closing(runner(work, files, chain(first, tasks))) as outcomes:
                for number, outcome in outcomes:
                    ledger.finish(number, outcome)
        output.sync()
    return ledger.tally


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
    own = released.TABLE_COLUMNS if released.began(earlier) else ()
    return Table(surveyed.columns, work, delimiter, own) if delimiter else JsonLines()


class _Ledger:
    """Knows which rows are still to do, by their numbers from 0, and writes them in the input's order."""

    def __init__(self, output: OutputFile, surveyed: Survey, watcher: Watcher) -> None:
        self.tally = Tally(surveyed.total)
        self._output, self._surveyed, self._watcher = output, surveyed, watcher
        self._again: dict[int, Written] = {}
        self._running: dict[int, tuple[Row, str]] = {}
        self._waiting: dict[int, Outcome] = {}

    def resume(self, *, retries_cut: bool) -> None:
        """Counts the rows of earlier runs, and picks those that another try may mend."""
        prompter = self._surveyed.prompter
        for number, (row, written) in enumerate(self._output.finished(self._surveyed.unchanged())):
            self.tally.count(written)
            is_bad = written.error is not None or (retries_cut and written.stop_reason == "out_of_tokens")
            images = (written.digest or "").partition("-")[2]
            if (is_bad or images) and (task := prompter.task(row)).problem is None:  # noqa: SIM102
                if is_bad or images_mark(task.images) not in ("", images):
                    self._again[number] = written
        self.tally.resumed, self.tally.again = self.tally.done, len(self._again)
        self._watcher.started(self.tally)

    def tasks(self) -> Iterator[Numbered]:
        """New rows come first, so that rows which always fail cannot keep a job from its end."""
        new = islice(enumerate(self._surveyed.unchanged()), self.tally.resumed, None)
        old = islice(enumerate(self._surveyed.unchanged()), max(self._again, default=-1) + 1)
        for number, row in chain(new, (each for each in old if each[0] in self._again)):
            task = self._surveyed.prompter.task(row)
            self._running[number] = row, images_mark(task.images)
            if task.problem is None:
                yield number, task
            else:
                self.finish(number, Outcome(task.line, task.id, error=task.problem))

    def finish(self, number: int, outcome: Outcome) -> None:
        self._watcher.finished(outcome)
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
