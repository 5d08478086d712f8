"""The one decoding loop: it runs one completion, a stream or a batch, a decode at a time."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterable
from typing import TypeVar

from gbnf.decoding.items import cells, common_prefix
from gbnf.errors import Error, ModelError
from gbnf.llama.context import Span
from gbnf.runtime.backend import Backend
from gbnf.runtime.kv_cache import Cache, Slot
from gbnf.runtime.sequence import Completion, Feed

Key = TypeVar("Key")

# A completion waits a step for a neighbour's prompt if that saves it this many tokens.
_WORTH_WAITING = 4
# The cells that a new completion must leave for each running one, so that few are evicted half done.
_HEADROOM = 32


class Loop:
    """Serves completions from any number of threads, one step at a time."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.lock = threading.RLock()
        self._cache = Cache(backend)
        self._is_closed = False
        self._is_stepping = False
        self._was_interrupted = False

    def close(self) -> None:
        with self.lock:
            self._is_closed = True
            # A signal handler can get here in the middle of its own thread's step, which then does it.
            if not self._is_stepping:
                self.backend.close()

    def check_open(self) -> None:
        if self._is_closed:
            raise ModelError("the model is closed; call gbnf.load() again")

    def forget(self) -> None:
        """Empty the KV cache."""
        with self.lock:
            self.check_open()
            self._cache.clear()

    def run(
        self, work: Iterable[tuple[Key, Completion | Exception]], parallel: int = 1
    ) -> Generator[tuple[Key, Completion | Exception]]:
        """Yield each active completion after every step, until it is over. Work is taken as needed."""
        work = iter(work)
        parallel = min(parallel, self.backend.n_sequences)
        active: dict[Completion, Key] = {}
        try:
            while True:
                while len(active) < parallel and (entry := next(work, None)):
                    key, completion = entry
                    if isinstance(completion, Exception):
                        yield entry
                    else:
                        active[completion] = key
                if not active:
                    return
                self._step(list(active))
                for completion, key in list(active.items()):
                    if completion.is_over:
                        del active[completion]
                    yield key, completion
        finally:
            for completion in active:
                completion.abandon()

    def _step(self, completions: list[Completion]) -> None:
        with self.lock:
            self.check_open()
            if self._was_interrupted:
                self._cache.clear()
            # Stays set if anything, such as Ctrl-C, leaves the record and the cache at odds.
            self._was_interrupted = True
            try:
                self._is_stepping = True
                step = _Step(self.backend, self._cache, [each for each in completions if not each.is_over])
                step.run()
            finally:
                self._is_stepping = False
                if self._is_closed:
                    self.backend.close()
            self._was_interrupted = not step.is_clean
            # Only now, since this runs the caller's validators, which may use the model themselves.
            for completion in completions:
                completion.conclude()


class _Step:
    """One decode, shared among as many completions as fit, the oldest first.

    A step is exact if its completions sample with a seed. llama.cpp's rounding depends on a decode's size
    and on the order of a sequence's cells, so exact steps are small and leave no gaps for later tokens.
    """

    def __init__(self, backend: Backend, cache: Cache, completions: list[Completion]) -> None:
        self._completions = completions
        self._is_exact = backend.n_exact_batch > 0 and all(completion.is_seeded for completion in completions)
        self._backend = backend
        self._cache = cache
        self._running: dict[Completion, Slot] = {}
        self._feeds: dict[Completion, Feed] = {}
        self._spans: dict[Completion, Span] = {}
        self._limit = backend.n_exact_batch if self._is_exact else backend.n_batch
        self._scheduled = 0
        self._is_full = False
        self.is_clean = True

    def run(self) -> None:
        completions, cache = self._completions, self._cache
        if not completions:
            return
        if self._is_exact and cache.is_idle and not cache.is_pristine:
            cache.clear()
        starts_afresh = cache.is_idle
        is_alone = len(completions) == 1 and (starts_afresh or cache.slot_of(completions[0]) is not None)
        cache.is_pristine &= self._is_exact and is_alone
        may_draft = self._backend.can_rewind and (is_alone or not self._is_exact)
        for completion in completions:
            feed = self._feeds[completion] = completion.feed(len(completions) if may_draft else None)
            if slot := self._cache.slot_of(completion):
                self._running[completion] = slot
                self._cache.cut(slot, common_prefix(slot.items, feed.reusable))
        for completion in completions:
            if self._scheduled < self._limit and (completion in self._running or self._admit(completion)):
                self._schedule(completion)
            if not self.is_clean:
                return
        if starts_afresh if self._is_exact else len(self._running) == len(completions):
            self._cache.drop_free_slots()
        if self._spans:
            self._decode()

    def _decode(self) -> None:
        try:
            decoded = self._backend.decode(list(self._spans.values()))
        except Error as error:
            self._fail(self._spans, error)
            return
        for (completion, span), logits in zip(self._spans.items(), decoded, strict=True):
            slot = self._running[completion]
            rows = {len(slot.items) + offset: row for offset, row in zip(span.outputs, logits, strict=True)}
            self._cache.extend(slot, list(span.tokens))
            completion.advance(self._feeds[completion], rows)

    def _fail(self, completions: Iterable[Completion], error: Error) -> None:
        self.is_clean = False
        for completion in completions:
            completion.fail(error)

    def _is_better_later(self, completion: Completion) -> bool:
        """Whether a neighbour has yet to decode a prefix that this completion could then share."""
        if not self._backend.can_rewind:
            return False
        items = self._feeds[completion].reusable
        decoded = self._cache.longest_prefix(items)[1]
        coming = max((common_prefix(self._feeds[other].items, items) for other in self._running), default=0)
        return cells(items[decoded:coming]) >= _WORTH_WAITING

    def _admit(self, completion: Completion) -> bool:
        feed = self._feeds[completion]
        if self._is_full or self._is_better_later(completion):
            return False
        avoid_gaps = self._is_exact and bool(self._running)
        slot = self._cache.lend(completion, feed.reusable, self._running.values(), avoid_gaps=avoid_gaps)
        if self._running:
            needed = cells(feed.items[len(slot.items) :]) + _HEADROOM * (len(self._running) + 1)
            needed += self._scheduled
            if not self._cache.make_room(needed, [slot, *self._running.values()]):
                slot.owner = None
                # Or smaller prompts could overtake this one for ever.
                self._is_full = True
                return False
        self._running[completion] = slot
        completion.note_cached(cells(slot.items))
        return True

    def _schedule(self, completion: Completion) -> None:
        """Decode the completion's next images now, and add the tokens after them to the batch."""
        slot, feed = self._running[completion], self._feeds[completion]
        while not isinstance(image := feed.items[len(slot.items)], int):
            if not self._make_room(completion, image.n_tokens):
                return
            try:
                self._backend.decode_image(image, slot.sequence, slot.position)
            except Error as error:
                self._fail([completion], error)
                return
            self._cache.extend(slot, [image])
        start = len(slot.items)
        end = start + self._limit - self._scheduled
        is_inexact = min(end, len(feed.items)) - start > self._backend.n_exact_batch
        if is_inexact and feed.is_first and len(self._feeds) == 1 and start < feed.rows[0]:
            # Stopping where a repeat of this call would start gives both the same logits, bit for bit.
            end = min(end, feed.rows[0])
        tokens: list[int] = []
        for item in feed.items[start:end]:
            if not isinstance(item, int):
                break
            tokens.append(item)
        if not self._make_room(completion, len(tokens)):
            return
        outputs = [row - start for row in feed.rows if row < start + len(tokens)]
        self._spans[completion] = Span(slot.sequence, slot.position, tokens, outputs)
        self._scheduled += len(tokens)

    def _make_room(self, completion: Completion, needed: int) -> bool:
        """Find cells for the completion, at the cost of younger ones if need be."""
        needed += self._scheduled
        while not self._cache.make_room(needed, self._running.values()):
            youngest = next(other for other in reversed(self._feeds) if other in self._running)
            if youngest is completion:
                return False
            self._cache.evict(self._running.pop(youngest))
        return True
