"""What the scheduler runs: something that asks for tokens to be decoded, and takes the logits."""

import time
from abc import ABC, abstractmethod
from collections import deque
from typing import Any, NamedTuple

from gbnf.decoding.drafts.estimates import Estimates
from gbnf.decoding.items import Item, Logits, common_prefix
from gbnf.matching.tokens import TokenTable
from gbnf.results import Chunk

# A stream that is this far ahead of its reader is paused.
_MOST_UNREAD_CHUNKS = 8
# Matching and sampling for one sequence take less than this at a step, unless its grammar is slow.
_USUAL_STEP_SECONDS = 0.05
# A slow sequence leaves the others this many times the time that it took.
_REST_FACTOR = 3


class Feed(NamedTuple):
    """The items that the cache should hold, drafts included, and the indices whose logits are wanted."""

    items: list[Item]
    rows: list[int]

    def shared_with(self, cached: list[Item]) -> int:
        """How many of the cached items need not be decoded again. The cache keeps no logits."""
        return min(common_prefix(self.items, cached), self.rows[0])


class Sequence(ABC):
    """Made in its caller's thread, and then changed only by the engine's until it `is_finished`."""

    def __init__(self, prompt: list[Item], table: TokenTable, *, is_seeded: bool = False) -> None:
        self.prompt = prompt
        self.is_seeded = is_seeded
        # Slots and steps are shared out between callers. Calls with different keys share no cached text.
        self.caller: object = None
        self.cache_key: str | None = None
        self.is_finished = False
        self.has_begun = False
        self.began_at: float | None = None  # When its first logits came.
        self.error: BaseException | None = None
        self.chunks: deque[Chunk[Any]] = deque()
        self.cached_tokens: int | None = None
        self.decodes = 0
        self._prompt_read = 0
        # The CPU seconds by which its slow steps have held up the engine, and so every other sequence.
        self.overtime = 0.0
        # Until this time it is left out of steps that other callers are waiting for.
        self.rests_until = 0.0
        # Where a recurrent model takes checkpoints. Later prompts tend to share whole messages with this
        # one: the first, all but the last, or all.
        ends = [index + 1 for index, item in enumerate(prompt[:-1]) if item in table.end]
        self.checkpoints = sorted({*ends[:1], *ends[-2:]})

    @property
    def is_paused(self) -> bool:
        return len(self.chunks) >= _MOST_UNREAD_CHUNKS

    @property
    def text(self) -> str:
        """What has been written so far, for an error to carry."""
        return ""

    @property
    def has_news(self) -> bool:
        return self.is_finished or bool(self.chunks)

    def feed(self, batch_size: int, estimates: Estimates) -> Feed | None:
        """What to decode next, or None after a failure.

        `batch_size` is the number of sequences in the decode; 0 turns speculation off.
        """
        start = time.thread_time()
        estimates.cache_key = self.cache_key
        try:
            return self._feed(batch_size, estimates)
        except Exception as error:
            self.fail(error)
            return None
        finally:
            self._charge(time.thread_time() - start)

    def advance(self, feed: Feed, rows: dict[int, Logits]) -> None:
        """Take the logits at the first of the feed's rows. They are overwritten by the next decode."""
        self.decodes += 1
        if rows and not self.has_begun:
            self.has_begun, self.began_at = True, time.monotonic()
        start = time.thread_time()
        try:
            self._advance(feed, rows)
        except Exception as error:
            self.fail(error)
        self._charge(time.thread_time() - start)

    def note_cached(self, tokens: int) -> None:
        if self.cached_tokens is None:
            self.cached_tokens = tokens

    def note_read(self, length: int) -> int:
        """The model has read the first `length` items. Returns how many more of the prompt that makes."""
        before, self._prompt_read = self._prompt_read, max(self._prompt_read, min(length, len(self.prompt)))
        return self._prompt_read - before

    def fail(self, error: BaseException) -> None:
        self.error = error
        self.is_finished = True

    def cancel(self) -> None:
        """Any thread may call this. The scheduler frees the sequence's slot at its next step."""
        self.is_finished = True

    def _charge(self, seconds: float) -> None:
        if (excess := seconds - _USUAL_STEP_SECONDS) > 0:
            self.overtime += excess
            self.rests_until = time.monotonic() + _REST_FACTOR * excess

    @abstractmethod
    def _feed(self, batch_size: int, estimates: Estimates) -> Feed: ...

    @abstractmethod
    def _advance(self, feed: Feed, rows: dict[int, Logits]) -> None: ...
