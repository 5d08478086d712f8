"""Decides which sequences share the next decode, and runs it."""

import time
from collections.abc import Iterable

from gbnf.decoding.drafts.estimates import Estimates
from gbnf.decoding.items import Item, cells
from gbnf.decoding.sequence import Feed, Sequence
from gbnf.llama.batch import Span
from gbnf.llama.context import Context
from gbnf.runtime import fairness
from gbnf.runtime.host_cache import HostCache
from gbnf.runtime.kv_cache import KVCache
from gbnf.runtime.prefixes import Slot

# Beside other callers, a caller's part of a decode takes about this long, or has this many tokens.
_PART_SECONDS = 0.1
_PART_TOKENS = 64


class Scheduler:
    """A sequence is *waiting* until it has a slot of the KV cache, and *running* from then on.

    A running sequence is preempted when the cache is full, when its stream is not being read, or when its
    caller has more than its share. It then waits again, and its tokens stay cached like any others.
    """

    def __init__(self, backend: Context, host_bytes: int) -> None:
        self.waiting: list[Sequence] = []
        self.running: dict[Sequence, Slot] = {}  # The oldest first.
        self.cache = KVCache(backend, HostCache(backend, host_bytes))
        self.prompt_tokens_read = 0  # Since the model was loaded, cached ones included.
        self._backend = backend
        self._estimates = self._new_estimates()
        self._last_prompt: list[Item] = []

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

    def step(self) -> None:
        """One decode."""
        self._remove_finished()
        ready = [sequence for sequence in (*self.running, *self.waiting) if not sequence.is_paused]
        batch_size = min(len(ready), self._backend.n_sequences)
        if not self._backend.can_rewind and (batch_size > 1 or not self._backend.n_undo):
            batch_size = 0  # Wrong drafts could not be taken back.
        try:
            resting = fairness.resting(self.running, ready)
            for sequence in [each for each in reversed(self.running) if each not in resting]:
                if feed := self._feed(sequence, batch_size):
                    self.cache.follow(self.running[sequence], feed)
                else:
                    self._preempt(sequence)
            self._admit(batch_size)
            while not self.cache.make_room() and len(self.running) > 1:
                self._preempt(fairness.first_to_yield(self.running))
            self._decode(self._batch([each for each in self.running if each not in resting]))
        except BaseException as error:
            for sequence in self.running or ready:
                sequence.fail(error)
            self.clear()
        self._remove_finished()

    def clear(self) -> None:
        """Preempt every sequence, and empty the KV cache, but not host memory."""
        self.waiting[:0] = self.running
        self.running.clear()
        self._backend.clear()
        self.cache = KVCache(self._backend, self.cache.host)

    def _preempt(self, sequence: Sequence) -> None:
        self.cache.release(self.running.pop(sequence), is_finished=False)
        self.waiting.insert(0, sequence)

    def _remove_finished(self) -> None:
        for sequence in [sequence for sequence in self.running if sequence.is_finished]:
            self.cache.release(self.running.pop(sequence), is_finished=True)
        self.waiting = [sequence for sequence in self.waiting if not sequence.is_finished]

    def _new_estimates(self) -> Estimates:
        return Estimates(self._backend.n_batch if self._backend.can_rewind else self._backend.n_undo + 1)

    def _feed(self, sequence: Sequence, batch_size: int) -> Feed | None:
        if sequence.is_paused:
            return None
        # Where drafts change the rounding, those of a seeded call must not depend on earlier calls.
        may_learn = not sequence.is_seeded or self.cache.order.must_guard(sequence)
        return sequence.feed(batch_size, self._estimates if may_learn else self._new_estimates())

    def _admit(self, batch_size: int) -> None:
        """Give slots to waiting sequences, in their turn, for as long as their prompts fit."""
        for sequence in fairness.in_turn(self.waiting, self.running):
            is_full = len(self.running) == self._backend.n_sequences
            if is_full and not fairness.yields_to(sequence, self.running):
                return
            feed = self._feed(sequence, batch_size)
            if not feed or self.cache.awaits_neighbour(sequence, feed):
                continue
            while not (slot := self.cache.acquire(sequence, feed)):
                if not fairness.yields_to(sequence, self.running):
                    return  # Or smaller prompts could overtake this one for ever.
                self._preempt(fairness.first_to_yield(self.running))
            self.waiting.remove(sequence)
            self.running[sequence] = slot
            sequence.note_cached(cells(slot.items))

    def _batch(self, sequences: list[Sequence]) -> dict[Sequence, list[Item]]:
        """The items that each sequence gets to decode, the shortest first."""
        needs = {sequence: self._next_part(sequence) for sequence in sequences}
        most = max(_PART_TOKENS, int(_PART_SECONDS / self._estimates.seconds_a_token))
        counts = sorted(fairness.shares(needs, self.cache.order.batch_limit, most), key=lambda each: each[1])
        return {sequence: self.running[sequence].pending[:count] for sequence, count in counts}

    def _next_part(self, sequence: Sequence) -> int:
        """How many of its pending items one decode can take: an image, or tokens up to the next stop."""
        slot = self.running[sequence]
        items, stops = slot.pending[: self.cache.order.batch_limit], slot.stops
        is_first = len(self.running) == 1 and not sequence.has_begun
        if slot.feed and is_first and not self._backend.is_known_exact(len(items)):
            # Stopping where a repeat of this call would start gives both the same logits, bit for bit.
            stops = stops | {slot.feed.rows[0]}
        lengths = [stop - len(slot.items) for stop in stops if stop > len(slot.items)]
        lengths += [max(1, index) for index, item in enumerate(items) if not isinstance(item, int)]
        return min([len(items), *lengths])

    def _decode(self, batch: dict[Sequence, list[Item]]) -> None:
        spans: dict[Sequence, Span] = {}
        feeds = {sequence: feed for sequence in batch if (feed := self.running[sequence].feed)}
        for sequence, items in batch.items():
            slot = self.running[sequence]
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
            outputs = [row - held for row in feeds[sequence].rows if row < held + len(items)]
            tokens = [item for item in items if isinstance(item, int)]
            spans[sequence] = Span(slot.sequence_id, slot.position, tokens, outputs, slot.n_shared)
        if not spans:
            return
        size, start = sum(len(span.tokens) for span in spans.values()), time.perf_counter()
        decoded = self._backend.decode([*spans.values()])
        self._estimates.note_decode(size, time.perf_counter() - start)
        for sequence, logits in zip(spans, decoded, strict=True):
            self._extend(sequence, batch[sequence], exact=self._backend.is_known_exact(size))
            sequence.advance(feeds[sequence], dict(zip(feeds[sequence].rows, logits, strict=False)))

    def _extend(self, sequence: Sequence, items: list[Item], *, exact: bool) -> None:
        slot = self.running[sequence]
        self.cache.extend(slot, items, exact=exact)
        self.prompt_tokens_read += sequence.note_read(len(slot.items))
