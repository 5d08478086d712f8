"""What a job shows on standard error: progress, bad rows and a summary."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterable
from datetime import timedelta
from pathlib import Path

from gbnf.cli.progress import Progress, say
from gbnf.cli.terminal import counted
from gbnf.jobs.outcome import Outcome
from gbnf.jobs.running import Tally
from gbnf.jobs.worker import Numbered, Work, run_tasks
from gbnf.model import runner_of
from gbnf.models.sources import ModelFiles


class Reporter:
    """A `Watcher`. `output` is None if the job's results are not kept."""

    def __init__(self, input_name: str, output: Path | None) -> None:
        self._input_name = input_name
        self._output = output
        self._tally: Tally | None = None

    def __enter__(self) -> Reporter:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if (tally := self._tally) is None:
            return
        self._progress.__exit__()
        if kind is None:
            say(self._summary(tally))
        elif self._output and (tally.done or kind is KeyboardInterrupt):
            say(f"Stopped after {tally.done:,} of {tally.total:,} rows. The same command resumes.")

    def note(self, text: str) -> None:
        say(text)

    def started(self, tally: Tally) -> None:
        if 0 < tally.resumed < tally.total:
            say(f"Resuming after {tally.resumed:,} of {tally.total:,} rows")
        if tally.again:
            say(f"Trying again: {counted(tally.again, 'row')} that failed, were cut or had other images")
        self._progress = Progress(tally.total, "rows", tally.resumed - tally.again).__enter__()
        self._tally, self._began = tally, time.monotonic()

    def run_here(
        self, work: Work, files: ModelFiles, tasks: Iterable[Numbered]
    ) -> Generator[tuple[int, Outcome]]:
        """Runs the tasks in this process, where the prompt tokens can be counted as they are read."""
        with work.load(files) as model:
            self._progress.tokens_read = lambda: runner_of(model).prompt_tokens_read
            yield from run_tasks(model, work, tasks)

    def finished(self, outcome: Outcome) -> None:
        if outcome.error is not None:
            say(f"{self._input_name}, line {outcome.line}: {outcome.error}")
        self._progress.advance(outcome.prompt_tokens, failed=outcome.error is not None)

    def _summary(self, tally: Tally) -> str:
        text = counted(tally.total, "row") + (f" in {self._output}: " if self._output else ": ")
        text += f"{tally.done - tally.failed - tally.closed_early:,} succeeded, "
        text += f"{tally.closed_early:,} closed early, " if tally.closed_early else ""
        text += f"{tally.failed:,} failed"
        if count := tally.total - tally.resumed + tally.again:
            seconds = max(time.monotonic() - self._began, 1e-3)
            rate = f"{count / seconds:,.1f} rows/s" if count >= seconds else f"{seconds / count:.1f} s/row"
            text += f" ({timedelta(seconds=round(seconds))}, {rate})"
        else:
            text += " (all done by an earlier run)"
        if tally.closed_early:
            text += "\nA row that was closed early is cut short; see --max-tokens and --n-ctx"
        if tally.truncated:
            text += f"\n--truncate dropped text from {counted(tally.truncated, 'row')}; see truncated_tokens"
        return text
