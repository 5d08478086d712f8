"""The record of what the backend's KV cache holds, so that no prefix is computed twice."""

from __future__ import annotations

from collections.abc import Collection
from itertools import count
from typing import Protocol

from gbnf.decoding.items import Item, cells, common_prefix, positions
from gbnf.runtime.backend import Backend


class Owner(Protocol):
    @property
    def is_over(self) -> bool: ...


class Slot:
    """One of the backend's sequences."""

    def __init__(self, sequence: int) -> None:
        self.sequence = sequence
        self.owner: Owner | None = None
        self.items: list[Item] = []
        # Names the cache cells of each item. Slots that share a prefix have the same names for it.
        self.stamps: list[int] = []
        self.cells = 0
        self.position = 0

    @property
    def is_free(self) -> bool:
        return self.owner is None or self.owner.is_over


class Cache:
    """Lends slots to completions. A loan can end at any step: the owner then has its tokens decoded anew."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._stamps = count()
        self._slots = [Slot(sequence) for sequence in range(backend.n_sequences)]
        # Whether it holds just what exact steps of one completion would put into an empty cache.
        self.is_pristine = True

    @property
    def is_idle(self) -> bool:
        return all(slot.is_free for slot in self._slots)

    def clear(self) -> None:
        self._slots = [Slot(slot.sequence) for slot in self._slots]
        self._backend.clear()
        self.is_pristine = True

    def slot_of(self, owner: Owner) -> Slot | None:
        return next((slot for slot in self._slots if slot.owner is owner), None)

    def longest_prefix(self, items: list[Item]) -> tuple[Slot, int]:
        """The slot that holds the most of `items` in a reusable way, and how many it holds."""
        best, length = self._slots[0], 0
        for slot in self._slots:
            shared = common_prefix(slot.items, items)
            if not self._backend.can_rewind and not (slot.is_free and shared == len(slot.items)):
                continue
            if (shared, slot.is_free) > (length, best.is_free):
                best, length = slot, shared
        return best, length

    def lend(self, owner: Owner, items: list[Item], running: Collection[Slot], *, avoid_gaps: bool) -> Slot:
        """A slot for the owner, filled with as long a prefix of `items` as any slot holds.

        `avoid_gaps` prefers an empty slot, so that no cells are freed among those of running completions.
        """
        source, length = self.longest_prefix(items)
        empty = next((slot for slot in self._slots if slot.is_free and not slot.items), None)
        if avoid_gaps and empty and self._backend.can_rewind:
            slot = empty
        elif source.is_free and length:
            slot = source
        else:
            spare = [slot for slot in self._slots if slot not in running]
            slot = min(spare, key=lambda slot: (not slot.is_free, slot is source, slot.sequence))
        if slot is source:
            self.cut(slot, length)
        else:
            self.cut(slot, 0)
            if length:
                self._share(source, slot, length)
        slot.owner = owner
        return slot

    def cut(self, slot: Slot, length: int) -> None:
        """Keep at most the first `length` items; a recurrent model can keep only all or none."""
        if length >= len(slot.items):
            return
        if not self._backend.can_rewind:
            length = 0
        slot.cells -= cells(slot.items[length:])
        slot.position -= positions(slot.items[length:])
        del slot.items[length:], slot.stamps[length:]
        self._backend.forget(slot.sequence, slot.position)

    def extend(self, slot: Slot, items: list[Item]) -> None:
        """Note that the backend has decoded `items` at the slot's end."""
        slot.items += items
        slot.stamps += [next(self._stamps) for _ in items]
        slot.cells += cells(items)
        slot.position += positions(items)

    def evict(self, slot: Slot) -> None:
        self.cut(slot, 0)
        slot.owner = None

    def drop_free_slots(self) -> None:
        """Empty the slots that no one owns, since cells in use can slow down attention for all."""
        for slot in self._slots:
            if slot.is_free:
                self.evict(slot)

    def make_room(self, needed: int, running: Collection[Slot]) -> bool:
        """Evict slots that are not running until `needed` more cells fit. False if that is not enough."""
        spare = sorted((slot for slot in self._slots if slot not in running), key=lambda slot: slot.is_free)
        while not self._fits(needed):
            if not spare:
                return False
            self.evict(spare.pop())
        return True

    def _fits(self, needed: int) -> bool:
        room = self._backend.n_ctx - needed
        if sum(slot.cells for slot in self._slots) <= room:
            return True
        distinct: dict[int, Item] = {}
        for slot in self._slots:
            distinct.update(zip(slot.stamps, slot.items, strict=True))
        return cells(distinct.values()) <= room

    def _share(self, source: Slot, target: Slot, length: int) -> None:
        target.items = source.items[:length]
        target.stamps = source.stamps[:length]
        target.cells = cells(target.items)
        target.position = positions(target.items)
        self._backend.share(source.sequence, target.sequence, target.position)
