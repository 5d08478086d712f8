"""What `gbnf batch` shows on standard error: progress, bad rows and a summary."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from gbnf.jobs.outcome import Outcome
from gbnf.jobs.running import Tally
from gbnf.syntax.diagnostics import visible

_LOG_SECONDS = 15


class Reporter:
    """Draws a bar on a terminal; elsewhere it writes a line now and then."""

    def __init__(self, input_name: str, output: Path) -> None:
        self._input_name = input_name
        self._output = output
        self._tally: Tally | None = None
        console = Console(stderr=True)
        self._bar = Progress(
            BarColumn(bar_width=24),
            TextColumn("{task.description}"),
            console=console,
            transient=True,
            redirect_stdout=False,
        )
        self._has_bar = console.is_terminal and not console.is_dumb_terminal

    def __enter__(self) -> Reporter:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if (tally := self._tally) is None:
            return
        if self._has_bar:
            self._bar.stop()
        if kind is None:
            _say(self._summary(tally))
        elif tally.done or kind is KeyboardInterrupt:
            _say(f"Stopped after {tally.done:,} of {tally.total:,} rows. The same command resumes.")

    def note(self, text: str) -> None:
        _say(text)

    def started(self, tally: Tally) -> None:
        self._tally = tally
        self._began = time.monotonic()
        self._logged = float("-inf")
        if 0 < tally.resumed < tally.total:
            _say(f"Resuming after {tally.resumed:,} of {tally.total:,} rows")
        self._task = self._bar.add_task(
            f"{tally.done:,}/{tally.total:,} rows", total=tally.total, completed=tally.done
        )
        if self._has_bar:
            self._bar.start()

    def running(self) -> None:
        self._began = time.monotonic()

    def wrote(self, outcome: Outcome) -> None:
        tally, now = self._tally, time.monotonic()
        assert tally is not None
        if outcome.error is not None:
            _say(f"{self._input_name}, line {outcome.line}: {outcome.error}")
        rate = self._rate(tally)
        left = timedelta(seconds=round((tally.total - tally.done) / rate))
        status = f"{tally.done:,}/{tally.total:,} rows, {_rate_text(rate)}, {left} left"
        status += f", {tally.failed:,} failed" if tally.failed else ""
        if self._has_bar:
            self._bar.update(self._task, completed=tally.done, description=status)
        elif outcome.error is None and now - self._logged >= _LOG_SECONDS:
            self._logged = now
            _say(status)

    def _rate(self, tally: Tally) -> float:
        return (tally.done - tally.resumed) / max(time.monotonic() - self._began, 1e-3)

    def _summary(self, tally: Tally) -> str:
        text = f"{tally.total:,} {'row' if tally.total == 1 else 'rows'} in {self._output}: "
        text += f"{tally.done - tally.failed - tally.closed_early:,} succeeded, "
        text += f"{tally.closed_early:,} closed early, " if tally.closed_early else ""
        text += f"{tally.failed:,} failed"
        if tally.resumed == tally.total:
            text += " (all done by an earlier run)"
        else:
            took = timedelta(seconds=round(time.monotonic() - self._began))
            text += f" ({took}, {_rate_text(self._rate(tally))})"
        if tally.closed_early:
            text += "\nA row that was closed early ran out of tokens and may be cut short; see --max-tokens"
        return text


def _rate_text(rate: float) -> str:
    return f"{rate:,.1f} rows/s" if rate >= 1 else f"{1 / rate:.1f} s/row"


def _say(text: str) -> None:
    with suppress(OSError):  # A closed pipe or a full log must not end the job.
        print(*map(visible, text.split("\n")), sep="\n", file=sys.stderr)
