"""Runs a job, and shows on standard error its progress, its bad rows and a summary."""

import time
from collections.abc import Generator, Iterable
from datetime import timedelta
from pathlib import Path

from gbnf.cli.progress import Progress
from gbnf.cli.terminal import counted, say
from gbnf.jobs.outcome import Outcome
from gbnf.jobs.running import Job, Runner, Tally
from gbnf.jobs.worker import Numbered, Work, run_tasks
from gbnf.model import runner_of
from gbnf.models.sources import ModelFiles


def run_with_progress(job: Job, runner: Runner | None, input_name: str, output: Path | None) -> None:
    """Without a `runner`, the model runs in this process. `output` is None if the results are not kept."""
    tally, began = job.tally, time.monotonic()
    if 0 < tally.resumed < tally.total:
        say(f"Resuming after {tally.resumed:,} of {tally.total:,} rows")
    if tally.again:
        say(f"Trying again: {counted(tally.again, 'row')} that failed, were cut or had other images")

    def run_here(work: Work, files: ModelFiles, tasks: Iterable[Numbered]) -> Generator[tuple[int, Outcome]]:
        with work.load(files) as model:
            progress.tokens_read = lambda: runner_of(model).engine.scheduler.prompt_tokens_read
            yield from run_tasks(model, work, tasks)

    def report(outcome: Outcome) -> None:
        if outcome.error is not None:
            say(f"{input_name}, line {outcome.line}: {outcome.error}")
        progress.advance(outcome.prompt_tokens, failed=outcome.error is not None)

    try:
        with Progress(tally.total, "rows", tally.resumed - tally.again) as progress:
            job.run(runner or run_here, report)
    except BaseException as error:
        if output and (tally.done or isinstance(error, KeyboardInterrupt)):
            say(f"Stopped after {tally.done:,} of {tally.total:,} rows. The same command resumes.")
        raise
    say(_summary(tally, output, max(time.monotonic() - began, 1e-3)))


def _summary(tally: Tally, output: Path | None, seconds: float) -> str:
    text = counted(tally.total, "row") + (f" in {output}: " if output else ": ")
    text += f"{tally.done - tally.failed - tally.closed_early:,} succeeded, "
    text += f"{tally.closed_early:,} closed early, " if tally.closed_early else ""
    text += f"{tally.failed:,} failed"
    if count := tally.total - tally.resumed + tally.again:
        rate = f"{count / seconds:,.1f} rows/s" if count >= seconds else f"{seconds / count:.1f} s/row"
        text += f" ({timedelta(seconds=round(seconds))}, {rate})"
    else:
        text += " (all done by an earlier run)"
    if tally.closed_early:
        text += "\nA row that was closed early is cut short; see --max-tokens and --n-ctx"
    if tally.truncated:
        text += f"\n--truncate dropped text from {counted(tally.truncated, 'row')}; see truncated_tokens"
    return text
