"""A job from start to end: read the input, skip what is done, run the rest, and write it in order."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Protocol

from gbnf.grammar import constraint_of
from gbnf.jobs.errors import JobError
from gbnf.jobs.identity import Identity, Mark, model_mark
from gbnf.jobs.output import Outcome, Output, check_writable
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.rows import Row, Rows
from gbnf.jobs.worker import Numbered, Work, run_here
from gbnf.models.sources import ModelFiles, resolve

Runner = Callable[[Work, ModelFiles, Iterable[Numbered]], Generator[tuple[int, Outcome], None, None]]


@dataclass
class Tally:
    """`done` and `failed` include the `resumed` rows, which earlier runs wrote."""

    total: int = 0
    resumed: int = 0
    done: int = 0
    failed: int = 0


class Watcher(Protocol):
    def started(self, tally: Tally) -> None:
        """The job is checked. `tally` stays up to date from here on."""

    def running(self) -> None:
        """The model is loaded, or Ray has started."""

    def wrote(self, outcome: Outcome) -> None: ...


def run_job(
    rows: Rows, prompter: Prompter, work: Work, path: Path, watcher: Watcher, runner: Runner = run_here
) -> Tally:
    check_writable(path)
    total, input_mark = _survey(rows, prompter)
    files = resolve(work.model, work.mmproj)
    identity = Identity(input_mark, _grammar_mark(work), model_mark(files), _options_mark(work, prompter))
    tally = Tally(total)
    with closing(Output(path, identity)) as output:
        remaining = _unchanged(rows, total, input_mark)
        for finished in output.finished():
            row = next(remaining, None)
            if row is None or row.line != finished["line"]:
                raise JobError(
                    f"rows were removed from {path} or added to it, near its line {tally.done + 1}, so it "
                    "cannot be resumed. Nothing was changed. Choose another output file, or delete this one."
                )
            tally.resumed = tally.done = tally.done + 1
            tally.failed += finished["error"] is not None
        watcher.started(tally)
        waiting: dict[int, Outcome] = {}

        def finish(number: int, outcome: Outcome) -> None:
            waiting[number] = outcome
            while ready := waiting.pop(tally.done, None):
                output.append(ready)
                tally.done += 1
                tally.failed += ready.error is not None
                watcher.wrote(ready)

        def tasks() -> Iterator[Numbered]:
            for number, task in enumerate(map(prompter.task, remaining), tally.resumed):
                if task.problem is None:
                    yield number, task
                else:
                    finish(number, Outcome(task.line, task.id, error=task.problem))

        def when_asked(first: list[Numbered]) -> Iterator[Numbered]:
            watcher.running()
            yield from chain(first, pending)

        pending = tasks()
        if first := list(islice(pending, 1)):  # A finished job loads no model.
            with closing(runner(work, files, when_asked(first))) as outcomes:
                for number, outcome in outcomes:
                    finish(number, outcome)
        output.sync()
    return tally


def _survey(rows: Rows, prompter: Prompter) -> tuple[int, str]:
    """The number of rows and their mark, which is of their content, however the file was saved."""
    if rows.header is not None:
        prompter.check_header(rows.header, rows.name)
    mark, total = Mark(), 0
    first_problem, any_usable = None, False
    for row in rows:
        total += 1
        _add_row(mark, row)
        if not any_usable:
            problem = prompter.task(row).problem
            any_usable = problem is None
            first_problem = first_problem or f"line {row.line}: {problem}"
    if not total:
        raise JobError(f"{rows.name} has no rows")
    if not any_usable:
        hint = "\nIt was read as one prompt a line; see --format." if rows.format == "lines" else ""
        raise JobError(f"no row of {rows.name} gives a prompt. The first is on {first_problem}{hint}")
    return total, str(mark)


def _unchanged(rows: Rows, total: int, expected: str) -> Iterator[Row]:
    mark = Mark()
    for row in islice(rows, total):
        _add_row(mark, row)
        yield row
    if str(mark) != expected:
        raise JobError(f"{rows.name} was changed while the job ran, so the output may mix two versions of it")


def _add_row(mark: Mark, row: Row) -> None:
    try:
        mark.add(row.line, row.columns)
    except RecursionError:
        mark.add(row.line)


def _grammar_mark(work: Work) -> str:
    grammar = work.grammar
    if grammar is None:
        return str(Mark())
    if (compiled := constraint_of(grammar).schema) is None:
        return str(Mark(grammar.to_gbnf()))
    schema = compiled.schema
    # A schema's own text does not tell what is in the files that it refers to, but its grammar does.
    referred = grammar.to_gbnf() if re.search(r"'\$ref': '[^#]", repr(schema)) else None
    return str(Mark(schema, sorted(work.schema_options.items()), referred))


def _options_mark(work: Work, prompter: Prompter) -> str:
    options = sorted((name, value) for name, value in work.options.items() if name != "engine")
    return str(
        Mark(options, prompter.template, prompter.system, prompter.id_column, [*prompter.image_columns])
    )
