"""One prompt on its way to a result, as its caller sees it."""

import math
import threading
import time
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from gbnf.decoding.sequence import Sequence
from gbnf.errors import GenerationTimeout
from gbnf.options import Options
from gbnf.results import Chunk, Result, StopReason
from gbnf.support import forking

T = TypeVar("T")
# Work in rounds: it yields sequences, and is resumed once the engine has finished them all.
Rounds: TypeAlias = Generator[list[Sequence], None, T]


@dataclass(eq=False)
class Completion:
    """Making it starts the first round, and raises if that fails. Later failures end up in `outcome`.

    `asked_at` is when the timeout began. Completions with one `caller` get one share of the model together.
    """

    rounds: Rounds[Result[Any]]
    options: Options
    asked_at: float
    chunks: deque[Chunk[Any]]
    caller: object
    is_constrained: bool
    outcome: Result[Any] | Exception | None = None

    def __post_init__(self) -> None:
        self._start_round()

    @property
    def time_left(self) -> float:
        """Never more than a lock can wait for."""
        allowed = math.inf if self.options["timeout"] is None else self.options["timeout"]
        return min(max(0.0, self.asked_at + allowed - time.monotonic()), threading.TIMEOUT_MAX / 2)

    @property
    def unfinished(self) -> list[Sequence]:
        return [sequence for sequence in self.sequences if not sequence.is_finished]

    @property
    def needs_update(self) -> bool:
        return self.outcome is None and not (self.unfinished and self.time_left)

    @property
    def was_closed_early(self) -> bool:
        is_cut = isinstance(self.outcome, Result) and self.outcome.stop_reason is StopReason.out_of_tokens
        return is_cut and self.is_constrained

    def update(self) -> None:
        """Start the next round if this one is over, or give up if the time is. It may run validators."""
        try:
            while self.needs_update:
                if self.unfinished:
                    message = f"no result within the timeout of {self.options['timeout']:g} s"
                    raise GenerationTimeout(message, text=self.sequences[0].text)
                for sequence in self.sequences:
                    if sequence.error is not None:
                        raise sequence.error
                with forking.postponed():
                    self._start_round()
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

    def _start_round(self) -> None:
        self.sequences = next(self.rounds)
        for sequence in self.sequences:
            sequence.caller, sequence.cache_key = self.caller, self.options["cache_key"]
