"""One prompt on its way to a result, as its caller sees it."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Generator
from typing import Any, TypeAlias, TypeVar

from gbnf.decoding.sequence import Sequence
from gbnf.errors import GenerationTimeout
from gbnf.results import Chunk, Result, StopReason
from gbnf.support import forking

T = TypeVar("T")
# Work in rounds: it yields sequences, and is resumed once the engine has finished them all.
Rounds: TypeAlias = Generator[list[Sequence], None, T]


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self._start = time.monotonic()

    @property
    def time_left(self) -> float:
        """Never more than a lock can wait for."""
        allowed = threading.TIMEOUT_MAX / 2
        if self.seconds is not None:
            allowed = min(allowed, self.seconds)
        return max(0.0, allowed - (time.monotonic() - self._start))


class Completion:
    """Making it starts the first round, and raises if that fails. Later failures end up in `outcome`."""

    def __init__(
        self,
        rounds: Rounds[Result[Any]],
        deadline: Deadline,
        chunks: deque[Chunk[Any]],
        *,
        is_constrained: bool,
    ) -> None:
        self.outcome: Result[Any] | Exception | None = None
        self.sequences = next(rounds)
        self.deadline = deadline
        self.chunks = chunks
        self._rounds = rounds
        self._is_constrained = is_constrained

    @property
    def unfinished(self) -> list[Sequence]:
        return [sequence for sequence in self.sequences if not sequence.is_finished]

    @property
    def needs_update(self) -> bool:
        return self.outcome is None and not (self.unfinished and self.deadline.time_left)

    @property
    def was_closed_early(self) -> bool:
        is_cut = isinstance(self.outcome, Result) and self.outcome.stop_reason is StopReason.out_of_tokens
        return is_cut and self._is_constrained

    def update(self) -> None:
        """Start the next round if this one is over, or give up if the time is. It may run validators."""
        try:
            while self.needs_update:
                if self.unfinished:
                    message = f"no result within the timeout of {self.deadline.seconds:g} s"
                    raise GenerationTimeout(message, text=self.sequences[0].text)
                for sequence in self.sequences:
                    if sequence.error is not None:
                        raise sequence.error
                with forking.postponed():
                    self.sequences = next(self._rounds)
        except StopIteration as end:
            self.outcome = end.value
        except Exception as error:  # The caller's validators can raise anything.
            self.outcome = error
            self.cancel()

    def result(self) -> Result[Any]:
        if isinstance(self.outcome, Exception):
            raise self.outcome
        assert self.outcome is not None
        return self.outcome

    def cancel(self) -> None:
        for sequence in self.sequences:
            sequence.cancel()
