"""Tokens that the model has read, in the KV cache or in host memory, and how many a new prompt can reuse."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from gbnf.decoding.items import Item, common_prefix, positions
from gbnf.decoding.sequence import Feed
from gbnf.llama.context import State

# The fewest tokens that are worth a copy, a checkpoint, or a step's wait for a neighbour that reads them.
WORTH_REUSING = 4


class Query(NamedTuple):
    """The items that a sequence looks for, its `cache_key`, and whether only exact ones will do."""

    items: list[Item]
    key: str | None
    exact: bool = False


@dataclass(eq=False, kw_only=True)
class Prefix:
    items: list[Item] = field(default_factory=list)
    key: str | None = None
    # How many of the items are the prompt, and how many are exact (see `cell_order`).
    n_prompt: int = 0
    n_exact: int = 0
    # For a model that cannot rewind, its state after so many items, and else None. Copies share the dict.
    checkpoints: dict[int, State] | None = None

    def shared(self, query: Query) -> int:
        """How many of the query's items this starts with."""
        length = common_prefix(self.items, query.items) if self.key == query.key else 0
        return min(length, self.n_exact) if query.exact else length

    def resumable(self, length: int) -> int:
        """The longest start of at most `length` items from which the model can go on."""
        if self.checkpoints is None or length == len(self.items):
            return length
        return max((each for each in self.checkpoints if each <= length), default=0)

    def usable(self, query: Query) -> int:
        return self.resumable(self.shared(query))

    def is_covered(self, length: int) -> bool:
        """Whether no more than a reply or a few tokens are lost if only the first `length` items stay."""
        return length >= self.n_prompt - 1 or len(self.items) - length < WORTH_REUSING

    def is_covered_by(self, other: Prefix) -> bool:
        length = other.usable(Query(self.items, self.key))
        return length > 0 and self.is_covered(length) and other.n_exact >= min(length, self.n_exact)


@dataclass(eq=False, kw_only=True)
class Slot(Prefix):
    """One of the backend's sequence ids. Once its sequence has left, it is *idle* and keeps its items."""

    sequence_id: int
    # For each item, the indices of its cells in the KV cache. Slots with a common start share those.
    cells: list[tuple[int, ...]] = field(default_factory=list)
    # How many of the items it took over from another slot.
    n_shared: int = 0
    position: int = 0
    # What the sequence that uses the slot wants it to hold next.
    feed: Feed | None = None
    # The lengths at which a checkpoint is still to be taken.
    stops: set[int] = field(default_factory=set)

    @property
    def pending(self) -> list[Item]:
        return self.feed.items[len(self.items) :] if self.feed else []

    def position_at(self, length: int) -> int:
        return self.position - positions(self.items[length:])


P = TypeVar("P", bound=Prefix)


def longest(prefixes: Iterable[P], query: Query) -> tuple[P | None, int]:
    """The prefix that can supply the most of the query's items, and that number. Of equals, the last."""
    best, most = None, 0
    for prefix in prefixes:
        if (length := prefix.usable(query)) >= max(most, 1):
            best, most = prefix, length
    return best, most
