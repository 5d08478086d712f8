"""Decides which sequences share the next decode, and runs it."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass

from gbnf.decoding.drafts.estimates import Estimates
from gbnf.decoding.items import Item, cells
from gbnf.decoding.sequence import Feed, Sequence
from gbnf.llama.batch import Span
from gbnf.runtime.backend import Backend
from gbnf.runtime.kv_cache import KVCache, Slot

# The fewest tokens that are worth a step's wait for a neighbour's prefill, or a checkpoint.
_WORTH_SHARING = 4
# The cells that a new sequence must leave for each running one, so that few are preempted half done.
_HEADROOM = 32
# Beside other callers, a prompt is read in parts of about this long, and at least this many tokens.
_PREFILL_SECONDS = 0.1
_PREFILL_TOKENS = 64


@dataclass
class _Running:
    slot: Slot
    feed: Feed
    # The lengths at which the slot is still to be checkpointed.
    checkpoints: set[int]

    @property
    def pending(self) -> list[Item]:
        return self.feed.items[len(self.slot.items) :]

    def sit_out(self) -> None:
        """Keep the slot, and decode nothing in this step."""
        self.feed = Feed(self.slot.items, [0])


class Scheduler:
    """A sequence is *waiting* until it has a slot of the KV cache, and *running* from then on.

    A running sequence is preempted when the cache is full, when its stream is not being read, or when the
    model cannot take back tokens for it. It then waits again, and what the cache has lost is decoded anew.
    """

    def __init__(self, backend: Backend) -> None:
        self.waiting: list[Sequence] = []
        self.running: dict[Sequence, _Running] = {}  # The oldest first.
        self._backend = backend
        self._cache = KVCache(backend)
        self._estimates = Estimates()
        self._last_prompt: list[Item] = []
        self._started_over: set[Sequence] = set()
        for_checkpoints = backend.n_sequences // 4 if self._cache.needs_checkpoints else 0
        self._most_running = backend.n_sequences - for_checkpoints

    def add(self, sequences: Iterable[Sequence]) -> None:
        """Those that it does not have yet start to wait."""
        known = {*self.running, *self.waiting}
        for sequence in sequences:
            if sequence not in known:
                if sequence.prompt != self._last_prompt:
                    self._estimates.learn()
                self._last_prompt = sequence.prompt
                self.waiting.append(sequence)
                known.add(sequence)

    def step(self, *, is_shared: bool) -> None:
        """One decode. `is_shared` tells that several callers wait, whom a long prefill would stall."""
        self.remove_finished()
        ready = [sequence for sequence in (*self.running, *self.waiting) if not sequence.is_paused]
        exact = any(map(self._must_be_exact, ready))
        # A sequence is started over for a seeded one at most once, or a stream of those would starve it.
        self._started_over.intersection_update(ready)
        self._cache.avoids_gaps = bool(self._started_over)
        if not exact and not self._started_over:
            self._cache.free_kept_cells()
        may_draft = self._backend.can_rewind and (len(ready) == 1 or not exact)
        company = min(len(ready), self._most_running) if may_draft else 0
        try:
            self._update_running(company, is_shared)
            self._admit(company)
            batch = self._schedule(exact, is_shared)
            if any(each.slot.must_be_exact and not each.slot.is_exact for each in self.running.values()):
                # Gaps have put a seeded sequence's cells out of order, which only an empty cache can mend.
                self._started_over.update(self.running)
                self.clear()
            elif batch:
                self._decode(batch, exact)
        except BaseException as error:
            for sequence in self.running or ready:
                sequence.fail(error)
            self.clear()
        self.remove_finished()

    def preempt(self, sequence: Sequence) -> None:
        self._cache.release(self.running.pop(sequence).slot)
        self.waiting.insert(0, sequence)

    def remove_finished(self) -> None:
        for sequence in [sequence for sequence in self.running if sequence.is_finished]:
            self._cache.release(self.running.pop(sequence).slot)
        self.waiting = [sequence for sequence in self.waiting if not sequence.is_finished]

    def clear(self) -> None:
        """Preempt every sequence, and empty the cache."""
        self.waiting[:0] = self.running
        self.running.clear()
        self._cache.clear()

    def _must_be_exact(self, sequence: Sequence) -> bool:
        return sequence.is_seeded and self._backend.n_exact_batch > 0

    def _feed(self, sequence: Sequence, company: int) -> Feed | None:
        if sequence.is_paused:
            return None
        # Where drafts change the rounding, those of a seeded call must not depend on what was learned.
        may_adapt = not sequence.is_seeded or self._backend.n_exact_batch
        return sequence.feed(company, self._estimates if may_adapt else Estimates())

    def _update_running(self, company: int, is_shared: bool) -> None:
        """Ask each running sequence for its tokens, and take back those that it no longer has."""
        now = time.monotonic()
        may_rest = is_shared and any(each.rests_until <= now and not each.is_paused for each in self.running)
        for sequence, running in reversed([*self.running.items()]):
            if may_rest and sequence.rests_until > now:
                running.sit_out()
                continue
            feed = self._feed(sequence, company)
            if feed and self._cache.rewind(running.slot, feed.shared_with(running.slot.items)):
                running.feed = feed
            else:
                self.preempt(sequence)

    def _admit(self, company: int) -> None:
        """Give slots to waiting sequences, in their order, for as long as their prompts fit."""
        coming = [sequence for sequence in self.waiting if not sequence.is_paused]
        coming += [sequence for sequence in self.running if sequence.may_have_sequels]
        self._cache.expect(sequence.prompt for sequence in coming)
        for sequence in self.waiting.copy():
            if len(self.running) == self._most_running:
                return
            if self.running and not self._cache.has_slot_for(sequence.prompt):
                continue
            feed = self._feed(sequence, company)
            if not feed:
                continue
            items, exact = feed.items[: feed.rows[0]], self._must_be_exact(sequence)
            if self._waits_for_neighbour(items, exact):
                continue
            seen = self._cache.longest_seen(items)
            slot = self._cache.acquire(items, sequence.prompt, exact=exact, preamble=sequence.preamble)
            running = _Running(slot, feed, set())
            needed = sum(cells(each.pending) + _HEADROOM for each in (running, *self.running.values()))
            if self.running and not self._cache.make_room(needed, at_any_cost=False):
                self._cache.release(slot)
                return  # Or smaller prompts could overtake this one for ever.
            for length in (*sequence.checkpoints, seen):
                self._plan_checkpoint(running, length)
            self.waiting.remove(sequence)
            self.running[sequence] = running
            sequence.note_cached(slot.cells)

    def _waits_for_neighbour(self, items: list[Item], exact: bool) -> bool:
        """Whether a running sequence has yet to decode a prefix of the items, which could then be shared."""
        cached = self._cache.longest_prefix(items, exact=exact)[1]
        for running in self.running.values():
            shared = running.feed.shared_with(items)
            if len(running.slot.items) < shared and cells(items[cached:shared]) >= _WORTH_SHARING:
                self._plan_checkpoint(running, shared)
                return True
        return False

    def _plan_checkpoint(self, running: _Running, length: int) -> None:
        held = len(running.slot.items)
        nearest = max(each for each in (0, held, *running.checkpoints) if each <= length)
        if self._cache.needs_checkpoints and held < length and length - nearest >= _WORTH_SHARING:
            running.checkpoints.add(length)

    def _schedule(self, exact: bool, is_shared: bool) -> dict[Sequence, list[Item]]:
        """The items that each sequence gets to decode. The youngest are preempted until there is room."""
        while True:
            batch = self._fill_batch(exact, is_shared)
            needed = sum(map(cells, batch.values())) + (1 if exact else 0)  # An exact decode may add a token.
            if self._cache.make_room(needed, at_any_cost=True):
                return batch
            if len(self.running) <= 1:
                return batch
            self.preempt(next(reversed(self.running)))

    def _fill_batch(self, exact: bool, is_shared: bool) -> dict[Sequence, list[Item]]:
        """Those that need the fewest tokens come first, so that a prefill never holds up a reply."""
        room = self._backend.n_exact_batch if exact else self._backend.n_batch
        part = (
            max(_PREFILL_TOKENS, int(_PREFILL_SECONDS / self._estimates.seconds_a_token))
            if is_shared
            else room
        )
        pending = {sequence: running.pending for sequence, running in self.running.items()}
        batch = {}
        for sequence in sorted(pending, key=lambda sequence: len(pending[sequence])):
            if room and pending[sequence]:
                batch[sequence] = self._next_part(sequence, pending[sequence][: min(part, room)])
                room -= len(batch[sequence])
        return batch

    def _next_part(self, sequence: Sequence, items: list[Item]) -> list[Item]:
        """The start of the items that one decode can take: an image, or tokens up to the next stop."""
        running = self.running[sequence]
        held, stops = len(running.slot.items), running.checkpoints
        if len(self.running) == 1 and not sequence.has_begun and len(items) > self._backend.n_exact_batch:
            # Stopping where a repeat of this call would start gives both the same logits, bit for bit.
            stops = stops | {running.feed.rows[0]}
        lengths = [stop - held for stop in stops if stop > held]
        lengths += [max(1, index) for index, item in enumerate(items) if not isinstance(item, int)]
        return items[: min(lengths, default=None)]

    def _decode(self, batch: dict[Sequence, list[Item]], exact: bool) -> None:
        spans: dict[Sequence, Span] = {}
        for sequence, items in batch.items():
            slot, feed = self.running[sequence].slot, self.running[sequence].feed
            if not isinstance(image := items[0], int):
                try:
                    self._backend.decode_image(image, slot.sequence_id, slot.position)
                except Exception as error:  # Only this sequence fails, though the cache is now in doubt.
                    sequence.fail(error)
                    self.clear()
                    return
                self._extend(sequence, items, exact=True)
                continue
            held = len(slot.items)
            outputs = [row - held for row in feed.rows if row < held + len(items)]
            tokens = [item for item in items if isinstance(item, int)]
            spans[sequence] = Span(slot.sequence_id, slot.position, tokens, outputs)
        if not spans:
            return
        size, start = sum(len(span.tokens) for span in spans.values()), time.perf_counter()
        decoded = self._backend.decode([*spans.values()], exact=exact)
        self._estimates.note_decode(size, time.perf_counter() - start)
        was_exact = exact or 1 < size <= self._backend.n_exact_batch
        for sequence, logits in zip(spans, decoded, strict=True):
            feed = self.running[sequence].feed
            self._extend(sequence, batch[sequence], exact=was_exact)
            sequence.advance(feed, dict(zip(feed.rows, logits, strict=False)))

    def _extend(self, sequence: Sequence, items: list[Item], *, exact: bool) -> None:
        running = self.running[sequence]
        self._cache.extend(running.slot, items, exact=exact)
        if len(running.slot.items) in running.checkpoints:
            self._cache.checkpoint(running.slot)
