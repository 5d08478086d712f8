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
from gbnf.jobs.identity import Identity, chosen_options, grammar_mark, model_mark, options_mark
from gbnf.jobs.outcome import Outcome, Written
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.delimited import delimiter_named
from gbnf.jobs.readers.rows import Row, Rows
from gbnf.jobs.survey import Survey, survey, unchanged
from gbnf.jobs.worker import Numbered, Work, run_here
from gbnf.jobs.writers.json_lines import JsonLines
from gbnf.jobs.writers.output import Earlier, OutputFile, RowFormat, inspect
from gbnf.jobs.writers.spreadsheet import DELIMITERS
from gbnf.jobs.writers.table import Table
from gbnf.models.sources import ModelFiles, resolve

Runner = Callable[[Work, ModelFiles, Iterable[Numbered]], Generator[tuple[int, Outcome], None, None]]

_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".parquet")


@dataclass
class Tally:
    """The other counts include the `resumed` rows, which earlier runs wrote."""

    total: int = 0
    resumed: int = 0
    done: int = 0
    failed: int = 0
    closed_early: int = 0

    def count(self, row: Outcome | Written) -> None:
        self.done += 1
        self.failed += row.error is not None
        self.closed_early += row.error is None and row.stop_reason == "out_of_tokens"


class Watcher(Protocol):
    def note(self, text: str) -> None:
        """Something that the user should know, though the job goes on."""

    def started(self, tally: Tally) -> None:
        """The job is checked. `tally` stays up to date from here on."""

    def running(self) -> None:
        """The model is loaded, or Ray has started."""

    def wrote(self, outcome: Outcome) -> None: ...


def run_job(
    rows: Rows,
    prompter: Prompter,
    work: Work,
    path: Path,
    watcher: Watcher,
    runner: Runner = run_here,
    delimiter: str | None = None,
) -> Tally:
    """`delimiter` is for an output that is a table, in place of the one that its suffix implies."""
    earlier = inspect(path)
    surveyed = survey(rows, prompter)
    format = output_format(path, earlier, surveyed, work, delimiter)
    if rows.header and rows.header.title:
        watcher.note(f"The header of {rows.name} is on line {rows.header.line}; what is above it is skipped")
    if earlier.is_json_lines and path.suffix.lower() in DELIMITERS:
        watcher.note(f"{path} was begun as JSON Lines, and stays so; a new output of that name is a table")
    if earlier.identity:
        work = released.on_its_model(work, earlier.identity)
    files = resolve(work.model, work.mmproj)
    if earlier.identity and not earlier.identity.scheme:
        identity = released.identity(rows, prompter, work, files, path, earlier.identity, watcher.note)
    else:
        options = options_mark(chosen_options(work.options), prompter)
        identity = Identity(surveyed.mark, grammar_mark(work), model_mark(files), options)
    tally = Tally(surveyed.total)
    with closing(OutputFile(path, identity, format)) as output:
        for written in output.finished(iter(rows)):
            tally.count(written)
        tally.resumed = tally.done
        watcher.started(tally)
        writer = _InOrder(output, tally, watcher)
        tasks = writer.tasks(islice(unchanged(rows, surveyed), tally.resumed, None), prompter)
        if first := list(islice(tasks, 1)):  # A finished job loads no model.
            with closing(runner(work, files, _announced(chain(first, tasks), watcher))) as outcomes:
                for number, outcome in outcomes:
                    writer.finish(number, outcome)
        output.sync()
    return tally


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
    return Table(surveyed.columns, work, delimiter) if delimiter else JsonLines()


class _InOrder:
    """Numbers the rows that are still to do, and writes each outcome once those before it are written."""

    def __init__(self, output: OutputFile, tally: Tally, watcher: Watcher) -> None:
        self._output, self._tally, self._watcher = output, tally, watcher
        self._rows: dict[int, Row] = {}
        self._outcomes: dict[int, Outcome] = {}

    def tasks(self, rows: Iterable[Row], prompter: Prompter) -> Iterator[Numbered]:
        for number, row in enumerate(rows, self._tally.resumed):
            self._rows[number] = row
            if (task := prompter.task(row)).problem is None:
                yield number, task
            else:
                self.finish(number, Outcome(task.line, task.id, error=task.problem))

    def finish(self, number: int, outcome: Outcome) -> None:
        self._outcomes[number] = outcome
        while ready := self._outcomes.pop(self._tally.done, None):
            self._output.append(self._rows.pop(self._tally.done), ready)
            self._tally.count(ready)
            self._watcher.wrote(ready)


def _announced(tasks: Iterable[Numbered], watcher: Watcher) -> Iterator[Numbered]:
    watcher.running()
    yield from tasks
