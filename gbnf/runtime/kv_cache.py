"""The record of what the backend's KV cache holds, so that no prefix is computed twice.

A *slot* is one of the backend's sequence ids with the items that it holds. A slot that no sequence is using
is *idle*, and keeps its items for later prompts that start alike. A *checkpoint* is an idle copy of a
prefix, for models that cannot go back to any earlier position. An idle slot is *awaited*, and given up last,
while a sequence with the same prompt object is still to come, such as the next branch of a scoring.

llama.cpp puts each token in the lowest free cell, and sums attention in the order of the cells. A slot is
*exact* if its cells are in the order of its tokens and came from small decodes, which all round alike: its
logits are then those of a fresh cache, bit for bit. Freeing a cell leaves a gap that would break the order.
So while a seeded sequence runs, cells are *kept*: occupied by no slot, and freed later.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from gbnf.decoding.items import Item, cells, common_prefix, positions
from gbnf.runtime.backend import Backend

# Every occupied cell slows attention a little, for all sequences.
_MOST_IDLE_SLOTS = 8
_MOST_KEPT_CELLS = 1024
# A longer end of an idle slot may be a conversation that will go on.
_LONGEST_DISPOSABLE_END = 512
# By how many uses of the cache a prefix that prompts share outlives other idle slots.
_SHARED_LIFETIME = 64


@dataclass(eq=False)
class Slot:
    sequence_id: int
    items: list[Item] = field(default_factory=list)
    # An id for each item's cells. Slots that share a prefix have the same ids for it.
    cell_ids: list[int] = field(default_factory=list)
    cells: int = 0
    position: int = 0
    in_use: bool = False
    is_exact: bool = True
    must_be_exact: bool = False
    is_checkpoint: bool = False
    # How many of the items are a system message and tools, which later prompts are likely to start with.
    preamble: int = 0
    prompt: list[Item] | None = None
    last_used: int = 0


class KVCache:
    def __init__(self, backend: Backend) -> None:
        # Whether to keep cells even while no slot must be exact.
        self.avoids_gaps = False
        self._backend = backend
        self._new_cell_ids = count()
        self._clock = count()
        self._reset()

    @property
    def needs_checkpoints(self) -> bool:
        return not self._backend.can_rewind or self._backend.window > 0

    def clear(self) -> None:
        """Empty the cache. Slots that were in use become invalid."""
        self._backend.clear()
        self._reset()

    def expect(self, prompts: Iterable[list[Item]]) -> None:
        """Each of these prompts awaits one of its idle slots: the longest, and a checkpoint if it has one."""
        waiting = set(map(id, prompts))
        useful = (
            slot for slot in self._slots if id(slot.prompt) in waiting and slot.items and not slot.in_use
        )
        best_last = sorted(useful, key=lambda slot: (slot.is_checkpoint, len(slot.items)))
        self._awaited: set[Slot] = {*{id(slot.prompt): slot for slot in best_last}.values()}

    def has_slot_for(self, prompt: list[Item]) -> bool:
        """Whether a sequence can get a slot that no other prompt awaits."""
        return any(not slot.in_use and self._may_take(slot, prompt) for slot in self._slots)

    def acquire(self, items: list[Item], prompt: list[Item], *, exact: bool, preamble: int) -> Slot:
        """A slot with the longest prefix of the items that the cache has. One must be idle or empty."""
        source, length = self.longest_prefix(items, exact=exact)
        if exact and not any(slot.in_use for slot in self._slots):
            if not length:
                self.clear()
            elif len(self._kept) > _MOST_KEPT_CELLS:
                self.clear()
                length = 0
        if (
            length
            and not source.in_use
            and self._may_take(source, prompt)
            and self._is_superseded(source, length)
        ):
            slot = source
        else:
            slot = self._spare_slot(prompt, beside=source if length else None) or source
        slot.in_use, slot.must_be_exact, slot.is_checkpoint = True, exact, False
        slot.prompt, slot.preamble = prompt, preamble
        self._awaited.discard(slot)
        if length and slot is source:
            self._remove(slot, length)
        else:
            self._copy(source, slot, length)
        if length:
            source.last_used = next(self._clock) + (_SHARED_LIFETIME if source.is_checkpoint else 0)
        self._drop_idle_slots(items)
        return slot

    def release(self, slot: Slot) -> None:
        slot.in_use = slot.must_be_exact = False
        slot.last_used = next(self._clock)

    def longest_prefix(self, items: list[Item], *, exact: bool) -> tuple[Slot, int]:
        """The slot from which the most of the items can be taken over, and how many that is."""
        best, length = self._slots[0], 0
        for slot in self._slots:
            shared = common_prefix(slot.items, items) if slot.is_exact or not exact else 0
            if (shared, not slot.in_use) > (length, not best.in_use) and self._can_resume(slot, shared):
                best, length = slot, shared
        return best, length

    def longest_seen(self, items: list[Item]) -> int:
        """How many of the items some slot starts with, whether or not it could go back to there."""
        return max(common_prefix(slot.items, items) for slot in self._slots)

    def rewind(self, slot: Slot, length: int) -> bool:
        """Keep just the first `length` items. False, with nothing changed, if the model cannot do that."""
        if not self._can_resume(slot, length):
            return False
        self._remove(slot, length)
        return True

    def extend(self, slot: Slot, items: list[Item], *, exact: bool) -> None:
        """Note that the backend has decoded the items at the slot's end."""
        slot.items += items
        slot.cell_ids += [next(self._new_cell_ids) for _ in items]
        slot.cells += cells(items)
        slot.position += positions(items)
        slot.is_exact &= exact

    def checkpoint(self, slot: Slot) -> None:
        """Keep a copy of the slot as it is now, if there is a slot to spare."""
        if any(other.is_checkpoint and other.items == slot.items for other in self._slots):
            return
        if copy := self._spare_slot(None, beside=None):
            self._copy(slot, copy, len(slot.items))
            copy.is_checkpoint, copy.prompt = True, slot.prompt
            copy.last_used = next(self._clock) + (_SHARED_LIFETIME if len(slot.items) <= slot.preamble else 0)

    def make_room(self, needed: int, *, at_any_cost: bool) -> bool:
        """Empty idle slots until `needed` more cells fit. False if that is not enough.

        Unless `at_any_cost`, no cell is freed while a slot must stay exact.
        """
        if self._fits(needed):
            return True
        if self._must_keep_cells() and not at_any_cost:
            return False
        for slot in [None, *self._idle()]:
            if slot:
                self._remove(slot, 0)
            self.free_kept_cells()
            if self._fits(needed):
                return True
        return False

    def free_kept_cells(self) -> None:
        if self._kept:
            self._backend.free_kept_cells()
            self._kept.clear()
            self._note_gaps()

    def _reset(self) -> None:
        self._slots = [Slot(sequence_id) for sequence_id in range(self._backend.n_sequences)]
        self._kept: dict[int, Item] = {}
        self._awaited = set()
        self._has_gaps = False

    def _idle(self) -> list[Slot]:
        """The idle slots that hold something: the least recently used first, and the awaited ones last."""
        idle = (slot for slot in self._slots if slot.items and not slot.in_use)
        return sorted(idle, key=lambda slot: (slot in self._awaited, slot.last_used))

    def _may_take(self, slot: Slot, prompt: list[Item] | None) -> bool:
        return slot not in self._awaited or (slot.prompt is prompt and not slot.is_checkpoint)

    def _spare_slot(self, prompt: list[Item] | None, *, beside: Slot | None) -> Slot | None:
        empty = [slot for slot in self._slots if not slot.items and not slot.in_use]
        spare = (slot for slot in empty or self._idle() if slot is not beside)
        return min(spare, key=lambda slot: not self._may_take(slot, prompt), default=None)

    def _drop_idle_slots(self, items: list[Item]) -> None:
        """Of those that are not awaited, keep the latest few that the items do not supersede."""
        kept = 0
        for slot in reversed(self._idle()):
            if slot in self._awaited:
                continue
            if kept == _MOST_IDLE_SLOTS or self._is_superseded(slot, common_prefix(slot.items, items)):
                self._remove(slot, 0)
            else:
                kept += 1

    def _is_superseded(self, slot: Slot, shared: int) -> bool:
        """Whether little is lost if an idle slot gives way to a prompt that shares so many of its items."""
        disposable = len(slot.items) - shared <= _LONGEST_DISPOSABLE_END
        return disposable and shared >= slot.preamble and not slot.is_checkpoint

    def _can_resume(self, slot: Slot, length: int) -> bool:
        if length in (0, len(slot.items)):
            return True
        position = slot.position - positions(slot.items[length:])
        return self._backend.can_resume(slot.sequence_id, position)

    def _copy(self, source: Slot, target: Slot, length: int) -> None:
        self._remove(target, 0)
        # In a sliding window, the search for a free cell also overwrites and frees cells that it passes.
        target.is_exact = source.is_exact if length else not (self._backend.window and self._has_gaps)
        if length:
            target.items, target.cell_ids = source.items[:length], source.cell_ids[:length]
            target.cells, target.position = cells(target.items), positions(target.items)
            self._backend.share(source.sequence_id, target.sequence_id, target.position)

    def _remove(self, slot: Slot, length: int) -> None:
        """Remove the slot's items from `length` on."""
        removed = slot.items[length:]
        if not removed:
            return
        is_alone = not self._kept and not any(other.items for other in self._slots if other is not slot)
        keep = not is_alone and self._must_keep_cells()
        if keep:
            self._kept.update(zip(slot.cell_ids[length:], removed, strict=True))
        slot.cells -= cells(removed)
        slot.position -= positions(removed)
        del slot.items[length:], slot.cell_ids[length:]
        slot.is_checkpoint = False
        self._backend.forget(slot.sequence_id, slot.position, keep_cells=keep)
        if not keep and not is_alone:
            self._note_gaps()

    def _must_keep_cells(self) -> bool:
        # In a sliding window, gaps spoil even a slot that is still empty.
        at_risk = (slot for slot in self._slots if slot.items or self._backend.window)
        return self.avoids_gaps or any(slot.must_be_exact for slot in at_risk)

    def _note_gaps(self) -> None:
        self._has_gaps = True
        for slot in self._slots:
            if slot.items or self._backend.window:
                slot.is_exact = False

    def _fits(self, needed: int) -> bool:
        room = self._backend.n_ctx - needed
        if not self._kept and sum(slot.cells for slot in self._slots) <= room:
            return True
        distinct = dict(self._kept)
        for slot in self._slots:
            distinct.update(zip(slot.cell_ids, slot.items, strict=True))
        return cells(distinct.values()) <= room
