"""Prefixes that have left the KV cache, kept in host memory. They never go to disk."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from gbnf.decoding.items import positions
from gbnf.llama.context import Context, State
from gbnf.runtime.prefixes import Prefix, Query, Slot, longest

# Every new prompt is compared with each entry.
_MOST_ENTRIES = 256
_BLOCK_ITEMS = 128


class Block(NamedTuple):
    """What the backend holds for the items from `start` to `end`."""

    start: int
    end: int
    state: State


@dataclass(eq=False, kw_only=True)
class Saved(Prefix):
    """A copy of a slot. Copies with a common start share its blocks. A model that cannot rewind has one."""

    blocks: list[Block]


def saved_copy(backend: Context, slot: Slot, others: Iterable[Saved]) -> Saved:
    """A copy of the slot in host memory, made of the blocks of `others` as far as those match."""
    blocks: list[Block] = []
    cuts = [0, len(slot.items)]
    if backend.can_rewind:
        like, shared = longest(others, Query(slot.items, slot.key, exact=slot.n_exact > 0))
        blocks = [block for block in like.blocks if block.end <= shared] if like else []
        start = blocks[-1].end if blocks else 0
        # llama.cpp restores cells in the order that they had, so those of one block must ascend.
        inner = range(start + 1, len(slot.items))
        cuts = [at for at in inner if at % _BLOCK_ITEMS == 0 or slot.cells[at] < slot.cells[at - 1]]
        cuts = sorted({start, *cuts, len(slot.items)})
    position = slot.position_at(cuts[0])
    for start, end in pairwise(cuts):
        first, position = position, position + positions(slot.items[start:end])
        blocks.append(Block(start, end, backend.save(slot.sequence_id, first, position)))
    return Saved(
        items=slot.items.copy(),
        key=slot.key,
        n_prompt=slot.n_prompt,
        n_exact=slot.n_exact,
        checkpoints=slot.checkpoints,
        blocks=blocks,
    )


class HostCache:
    def __init__(self, backend: Context, most_bytes: int) -> None:
        self.entries: list[Saved] = []  # The least recently used first.
        self._backend = backend
        self._most_bytes = most_bytes

    def add(self, slot: Slot) -> None:
        if not self._most_bytes or any(map(slot.is_covered_by, self.entries)):
            return
        saved = saved_copy(self._backend, slot, self.entries)
        if _size([saved]) <= self._most_bytes:
            others = [each for each in self.entries if not each.is_covered_by(saved)]
            self.entries = [*others, saved][-_MOST_ENTRIES:]

    def touch(self, saved: Saved) -> None:
        self.entries.sort(key=lambda each: each is saved)

    def trim(self, idle: list[Slot]) -> None:
        """Drop the oldest entries, and then the checkpoints of these slots, until the rest fits."""
        holders = [slot for slot in idle if slot.checkpoints]
        while _size([*self.entries, *holders]) > self._most_bytes:
            if self.entries:
                del self.entries[0]
            else:
                holders.pop(0).checkpoints = {}


def _size(prefixes: list[Prefix]) -> int:
    """The bytes of their blocks and checkpoints, of which the shared ones count once."""
    states = [block.state for each in prefixes if isinstance(each, Saved) for block in each.blocks]
    states += [state for each in prefixes for state in (each.checkpoints or {}).values()]
    return sum(len(piece) for state in {id(state): state for state in states}.values() for piece in state)
