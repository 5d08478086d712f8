"""Shows on standard error how far a long run is."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from datetime import timedelta

import rich.progress
from rich.console import Console

from gbnf.cli.terminal import say

_LOG_SECONDS = 15


class Progress:
    """A context manager that draws a bar on a terminal, and elsewhere writes a line now and then.

    It ticks by itself, so it also moves while long prompts are read and nothing finishes. For that, set
    `tokens_read` to a function that counts the prompt tokens which the model has read.
    """

    def __init__(self, total: int, unit: str, done: int = 0) -> None:
        self.tokens_read: Callable[[], int] = lambda: 0
        self._total, self._unit, self._earlier = total, unit, done
        self._finished = self._failed = self._tokens = 0
        self._began = time.monotonic()
        self._stopped = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        console = Console(stderr=True)
        columns = rich.progress.BarColumn(bar_width=24), "{task.description}"
        self._has_bar = console.is_terminal and not console.is_dumb_terminal
        self._bar = rich.progress.Progress(*columns, console=console, transient=True, redirect_stdout=False)
        self._task = self._bar.add_task("", total=total, completed=done)

    def __enter__(self) -> Progress:
        if self._has_bar:
            self._bar.start()
        self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._ticker.join()
        if self._has_bar:
            self._bar.stop()

    def advance(self, tokens: int = 0, *, failed: bool = False) -> None:
        """Counts one finished item, whose prompt had so many tokens."""
        self._finished += 1
        self._failed += failed
        is_first = tokens and not self._tokens
        self._tokens += tokens
        if is_first:
            self._show()

    def status(self) -> str:
        seconds, read = time.monotonic() - self._began, self.tokens_read()
        parts = [f"{self._earlier + self._finished:,}/{self._total:,} {self._unit} in {_clock(seconds)}"]
        parts += [f"{self._failed:,} failed"] if self._failed else []
        parts += [f"{read:,} prompt tokens read"] if read else []
        # Many items run at once. Those whose prompts have been read count as half done.
        if answered := self._finished - self._failed:
            to_do = self._total - self._earlier - self._failed
            begun = min(to_do, max(answered, answered * read / self._tokens if self._tokens else 0))
            parts.append(f"about {_clock(seconds * (2 * to_do / (answered + begun) - 1))} left")
        return ", ".join(parts)

    def _tick(self) -> None:
        while not self._stopped.wait(0.25 if self._has_bar else _LOG_SECONDS):
            self._show()

    def _show(self) -> None:
        if self._has_bar:
            self._bar.update(self._task, completed=self._earlier + self._finished, description=self.status())
        else:
            say(self.status())


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
