"""Which cells of the KV cache are taken, and the order that a call with a `seed` needs them in.

llama.cpp puts each token in the lowest free cell, and sums attention in the order of the cells. A run of
tokens is *exact* if its cells ascend and came from decodes small enough to round alike: its logits are then
those of a fresh cache, bit for bit, whatever else runs.

The slot of a seeded call is *guarded*: it must stay exact. A free cell below its last one would break the
order, so such cells are *kept* occupied. When their room is needed, the guarded slots are moved instead.
"""

from collections import Counter
from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import chain

from gbnf.decoding.items import Item, cells
from gbnf.decoding.sequence import Sequence
from gbnf.llama.context import Context
from gbnf.runtime.prefixes import Slot


class CellOrder:
    """Mirrors llama.cpp's choice of cells, so every change to a slot's cells must go through it."""

    def __init__(self, backend: Context) -> None:
        self.guarded: list[Slot] = []
        self._backend = backend
        self._owners: Counter[int] = Counter()
        self._kept: set[int] = set()
        self._gaps: list[int] = []  # A heap of the free cells below `_end`.
        self._end = 0

    @property
    def n_free(self) -> int:
        return self._backend.n_ctx - len(self._owners)

    @property
    def batch_limit(self) -> int:
        """The most tokens that the next decode may have."""
        return self._backend.n_exact_batch if self.guarded else self._backend.n_batch

    @property
    def is_broken(self) -> bool:
        """Whether the next token of a guarded slot could go below its last one."""
        return self._lowest_free < self._highest_guarded

    def must_guard(self, sequence: Sequence) -> bool:
        return sequence.is_seeded and self._backend.n_exact_batch > 0

    def below_gaps(self, slot: Slot, length: int) -> int:
        """How many of the slot's first `length` items lie below every free cell."""
        return next((at for at in range(length) if slot.cells[at][-1] > self._lowest_free), length)

    def append(self, slot: Slot, items: list[Item], n_exact: int) -> None:
        """Give the slot cells for the items that come next, of which the first `n_exact` are exact."""
        if slot.n_exact == len(slot.items) and (not slot.cells or slot.cells[-1][-1] < self._lowest_free):
            slot.n_exact += n_exact
        slot.cells += [tuple(self._take() for _ in range(cells([item]))) for item in items]

    def share(self, source: Slot, target: Slot, length: int) -> None:
        target.cells, target.n_shared = source.cells[:length], length
        target.n_exact = min(source.n_exact, length)
        self._owners.update(chain.from_iterable(target.cells))

    def remove(self, slot: Slot, length: int) -> bool:
        """Take away the cells of the slot's items from `length` on. Returns whether they must be kept."""
        removed = set(chain.from_iterable(slot.cells[length:]))
        del slot.cells[length:]
        slot.n_exact, slot.n_shared = min(slot.n_exact, length), min(slot.n_shared, length)
        if keep := min(removed) < self._highest_guarded:
            removed, self._kept = removed & self._kept, removed | self._kept
        self._release(removed)
        return keep

    def free_kept_cells(self) -> None:
        if self._kept:
            self._backend.free_kept_cells()
            self._release(self._kept)
            self._kept = set()

    @property
    def _lowest_free(self) -> int:
        return self._gaps[0] if self._gaps else self._end

    @property
    def _highest_guarded(self) -> int:
        return max((slot.cells[-1][-1] for slot in self.guarded if slot.cells), default=-1)

    def _take(self) -> int:
        cell = heappop(self._gaps) if self._gaps else self._end
        self._end = max(self._end, cell + 1)
        self._owners[cell] = 1
        return cell

    def _release(self, released: Iterable[int]) -> None:
        for cell in released:
            self._owners[cell] -= 1
            if not self._owners[cell]:
                self._owners.pop(cell)
                heappush(self._gaps, cell)
