"""Gives each sequence a slot with the longest start of its tokens that the model has read before.

Idle slots stay in the KV cache until their cells or their ids are needed, and then move to host memory.

A model that cannot rewind goes back by *checkpoints*, copies of its recurrent state. They are taken where
later prompts are likely to part from this one, and every few tokens of a reply, for the decoder's rewinds.
"""

from gbnf.decoding.items import Item, cells, positions
from gbnf.decoding.sequence import Feed, Sequence
from gbnf.llama.context import Context
from gbnf.runtime.cell_order import CellOrder
from gbnf.runtime.host_cache import HostCache, Saved, saved_copy
from gbnf.runtime.prefixes import WORTH_REUSING, Query, Slot, longest

# The cells that a new sequence must leave for each running one, so that few are preempted half done.
_HEADROOM = 32
_TOKENS_BETWEEN_CHECKPOINTS = 32
# A slot keeps its first checkpoint, and so many of the last ones of its prompt and of its reply.
_PROMPT_CHECKPOINTS = 4
_REPLY_CHECKPOINTS = 3


class KVCache:
    def __init__(self, backend: Context, host: HostCache) -> None:
        """The backend's cache must be empty."""
        self._backend = backend
        self.host = host
        self.order = CellOrder(backend)
        self._busy: list[Slot] = []
        # The least recently used first.
        self._idle = [
            Slot(sequence_id=number, checkpoints=None if backend.can_rewind else {})
            for number in range(backend.n_sequences)
        ]

    def acquire(self, sequence: Sequence, feed: Feed) -> Slot | None:
        """A slot for the sequence, or None if it must wait for the others to leave a slot or enough cells."""
        if not self._idle:
            return None
        query = self._query(sequence, feed)
        source, length = longest([*self._busy, *self._idle], query)
        needed = cells(feed.items[length:]) + _HEADROOM * (len(self._busy) + 1)
        if self._busy and not self._evict(needed, beside=source):
            return None
        seen = max(each.shared(query) for each in (*self._busy, *self._idle, *self.host.entries))
        saved, _ = longest(self.host.entries, query)
        slot = self._take_slot(source, length)
        slot.key, slot.n_prompt, slot.feed = sequence.cache_key, len(sequence.prompt), feed
        if saved and saved.usable(query) >= len(slot.items) + WORTH_REUSING:
            self.host.touch(saved)
            self._evict(0 if self._backend.can_rewind else cells(saved.items))
            if query.exact:
                self._cut(slot, self.order.below_gaps(slot, len(slot.items)))
            self._restore(slot, saved, saved.usable(query))
        if query.exact:
            self.order.guarded.append(slot)
        for length in (*sequence.checkpoints, seen):
            self._plan_checkpoint(slot, length)
        self._plan_checkpoint(slot, feed.rows[0], least=1)
        return slot

    def release(self, slot: Slot, *, is_finished: bool) -> None:
        if not is_finished:  # Its reply is needed again, like a prompt.
            slot.n_prompt = max(slot.n_prompt, len(slot.items))
        slot.feed = None
        slot.stops.clear()
        self._busy.remove(slot)
        self.host.trim(self._idle)
        self._idle.append(slot)
        if slot in self.order.guarded:
            self.order.guarded.remove(slot)
        if not self.order.guarded:
            self.order.free_kept_cells()

    def awaits_neighbour(self, sequence: Sequence, feed: Feed) -> bool:
        """Whether a running sequence has yet to read a start of these items, which could then be shared."""
        query = self._query(sequence, feed)
        for slot in self._busy:
            if slot.feed and slot.key == query.key and not (query.exact and slot.n_exact < len(slot.items)):
                shared = slot.feed.shared_with(query.items)
                if len(slot.items) < shared:
                    _, cached = longest([*self._busy, *self._idle, *self.host.entries], query)
                    if cells(query.items[cached:shared]) >= WORTH_REUSING:
                        self._plan_checkpoint(slot, shared)
                        return True
        return False

    def follow(self, slot: Slot, feed: Feed) -> None:
        """Take back the slot's items that the feed no longer has, such as wrong drafts or a rewound value."""
        slot.feed, length = feed, feed.shared_with(slot.items)
        self._cut(slot, length)
        since_checkpoint = length - max(slot.checkpoints or (), default=0)
        if len(slot.items) < length:
            self._plan_checkpoint(slot, feed.rows[0], least=1)
        elif length > slot.n_prompt and since_checkpoint >= _TOKENS_BETWEEN_CHECKPOINTS:
            self._plan_checkpoint(slot, length)

    def extend(self, slot: Slot, items: list[Item], *, exact: bool) -> None:
        """Note that the backend has decoded the items at the slot's end."""
        self._append(slot, items, len(items) * exact)
        if len(slot.items) in slot.stops:
            slot.stops.remove(len(slot.items))
            self._checkpoint(slot)

    def make_room(self) -> bool:
        """Whether the pending items of all slots in use fit, once idle slots have given way."""
        self._evict(0)
        if self.order.is_broken:
            self._move_guarded()
        return self._fits(0)

    def _query(self, sequence: Sequence, feed: Feed) -> Query:
        """The cache keeps no logits, so the item before the first that is wanted must be decoded anew."""
        return Query(feed.items[: feed.rows[0]], sequence.cache_key, self.order.must_guard(sequence))

    def _take_slot(self, source: Slot | None, length: int) -> Slot:
        """An idle slot, now in use, that holds the first `length` items of the source."""
        spare = sorted(self._idle, key=lambda slot: (slot is source, bool(slot.items)))[0]
        slot = source if source in self._idle and source.is_covered(length) else spare
        if slot is not source or not slot.is_covered(length):
            self._save(slot)
        self._idle.remove(slot)
        self._busy.append(slot)
        self._cut(slot, length if slot is source else 0)
        # Saving may have cost the source its checkpoints.
        if source and slot is not source and (length := source.resumable(length)):
            self._copy(source, slot, length)
        return slot

    def _evict(self, more: int, *, beside: Slot | None = None) -> bool:
        """Move idle slots to host memory until the pending items and `more` cells fit, if they can."""
        if self._fits(more):
            return True
        for slot in [None, *self._idle]:
            if slot and slot is not beside:
                self._save(slot)
                self._cut(slot, 0)
            self.order.free_kept_cells()
            if self._fits(more):
                return True
        return False

    def _fits(self, more: int) -> bool:
        needed = more + sum(cells(slot.pending) for slot in self._busy)
        if window := self._backend.window:
            needed += sum(min(window, slot.position) for slot in (*self._busy, *self._idle))
        return needed <= self.order.n_free

    def _save(self, slot: Slot) -> None:
        others = (other for other in (*self._busy, *self._idle) if other is not slot)
        if len(slot.items) >= WORTH_REUSING and not any(map(slot.is_covered_by, others)):
            self.host.add(slot)
            self.host.trim([other for other in self._idle if other is not slot])

    def _restore(self, slot: Slot, saved: Saved, length: int) -> None:
        """Extend the slot to the first `length` items of a copy, as far as there is room."""
        blocks = [block for block in saved.blocks if len(slot.items) < block.end and block.start < length]
        if not blocks or cells(saved.items[blocks[0].start : blocks[0].end]) > self.order.n_free:
            return
        self._cut(slot, blocks[0].start)
        for start, end, state in blocks:
            if cells(saved.items[start:end]) > self.order.n_free:
                break
            self._backend.restore(slot.sequence_id, state)
            self._append(slot, saved.items[start:end], max(0, min(saved.n_exact, end) - start))
        slot.checkpoints = saved.checkpoints
        self._cut(slot, length)

    def _move_guarded(self) -> None:
        """Write the guarded slots anew into the lowest free cells, so that no gap is left below them."""
        guarded, copies = self.order.guarded, list[Saved]()
        for slot in guarded:
            copies.append(saved_copy(self._backend, slot, copies))
        for slot in guarded:
            self._cut(slot, 0)
        self.order.free_kept_cells()
        self._evict(self._backend.n_ctx // 4)  # With room to spare, this is not soon needed again.
        for slot, saved in zip(guarded, copies, strict=True):
            source, length = longest([*self._idle, *self._busy], Query(saved.items, saved.key, exact=True))
            if source and (length := self.order.below_gaps(source, length)):
                self._copy(source, slot, length)
            self._restore(slot, saved, len(saved.items))

    def _copy(self, source: Slot, target: Slot, length: int) -> None:
        """Give an empty slot the first `length` items of another, whose cells they then share."""
        if source.checkpoints is not None and length not in source.checkpoints:
            self._checkpoint(source)
        target.items, target.position = source.items[:length], source.position_at(length)
        self.order.share(source, target, length)
        self._backend.share(source.sequence_id, target.sequence_id, target.position)
        if source.checkpoints is not None:
            target.checkpoints = {at: state for at, state in source.checkpoints.items() if at <= length}
            self._backend.return_to(target.sequence_id, target.position, target.checkpoints[length])

    def _append(self, slot: Slot, items: list[Item], n_exact: int) -> None:
        self.order.append(slot, items, n_exact)
        slot.items += items
        slot.position += positions(items)

    def _cut(self, slot: Slot, length: int) -> None:
        """Keep the slot's first `length` items, or fewer if the model must go back to a checkpoint."""
        if length >= len(slot.items):
            return
        can_resume = length == 0 or self._backend.can_resume(slot.sequence_id, slot.position_at(length))
        length = length if can_resume else slot.resumable(length)
        slot.position = slot.position_at(length)
        del slot.items[length:]
        keep = self.order.remove(slot, length)
        if slot.checkpoints:
            slot.checkpoints = {at: state for at, state in slot.checkpoints.items() if at <= length}
        if slot.checkpoints and not can_resume:
            self._backend.return_to(slot.sequence_id, slot.position, slot.checkpoints[length])
        else:
            self._backend.forget(slot.sequence_id, slot.position, keep_cells=keep)

    def _plan_checkpoint(self, slot: Slot, length: int, least: int = WORTH_REUSING) -> None:
        """Have the slot stop for one after `length` items, if that is `least` items past the one before."""
        if slot.checkpoints is not None and length >= len(slot.items):
            before = max(each for each in (0, *slot.checkpoints, *slot.stops) if each <= length)
            if length - before >= least and length > len(slot.items):
                slot.stops.add(length)
            elif length - before >= least:
                self._checkpoint(slot)

    def _checkpoint(self, slot: Slot) -> None:
        states = {**(slot.checkpoints or {}), len(slot.items): self._backend.checkpoint(slot.sequence_id)}
        prompt = sorted(at for at in states if at <= slot.n_prompt)
        reply = sorted(at for at in states if at > slot.n_prompt)
        kept = {*prompt[:1], *prompt[-_PROMPT_CHECKPOINTS:], *reply[-_REPLY_CHECKPOINTS:]}
        slot.checkpoints = {at: states[at] for at in kept}
