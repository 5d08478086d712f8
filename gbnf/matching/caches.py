"""The memory budget of matching, and the limit on the work of one step.

Any table may be emptied at any time and from any thread: matchers keep their states, and only lose time.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar, cast
from weakref import WeakSet, WeakValueDictionary

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.support.caches import budget
from gbnf.support.recursion import deep
from gbnf.support.threads import check_cancelled

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_CHECK_EVERY_BYTES = 1 << 20
_BYTES_OF_A_STEP = 4096
# Scratch results are mostly of use to one grammar. Kept longer, they only slow the garbage collector.
_MOST_SCRATCH_BYTES = 32 << 20
_MOST_DEAD_GRAMMARS = 1000
_BYTES_OF_A_MEMO_ENTRY = 200


class Tables:
    """Tables that all grammars share, weighed and emptied together. Get them from `Caches.tables`."""

    def __init__(self, caches: Caches, is_scratch: bool) -> None:
        self.is_scratch = is_scratch
        self._caches = caches
        # For each table: its size, how to empty it, and the bytes of an entry.
        self._tables: list[tuple[Callable[[], int], Callable[[], None], int]] = []
        self._extra_bytes = 0

    def new(self, entry_bytes: int) -> dict[Any, Any]:
        table: dict[Any, Any] = {}
        self._tables.append((table.__len__, table.clear, entry_bytes))
        return table

    def cached(self, function: F, entry_bytes: int) -> F:
        """`functools.cache`, within the budget. For few results, as the collector sees its keys."""
        cached = cache(function)
        self._tables.append((lambda: cached.cache_info().currsize, cached.cache_clear, entry_bytes))
        return cast(F, cached)

    def spend(self, size: int) -> None:
        """Count memory that an entry holds beyond its table's usual weight."""
        self._extra_bytes += size
        self._caches.unchecked_bytes += size

    def weight(self) -> int:
        return self._extra_bytes + sum(size() * entry_bytes for size, _, entry_bytes in self._tables)

    def clear(self) -> None:
        for _, clear, _ in self._tables:
            clear()
        self._extra_bytes = 0


@dataclass(eq=False)
class Memo:
    """The masks and transitions that one grammar has met on one vocabulary. Get one from `Caches.memo`."""

    masks: dict[Any, Any] = field(default_factory=dict)
    successors: dict[tuple[int, int], Any] = field(default_factory=dict)
    last_used: float = field(default_factory=time.monotonic)


class _Step(threading.local):
    work_left = math.inf


class Caches:
    """Keeps the shared tables and each grammar's memo within one budget.

    Past it, the shared tables are emptied, and so are the memos but for those used last.
    """

    def __init__(self) -> None:
        self.unchecked_bytes = 0
        self._groups: WeakValueDictionary[int, Tables] = WeakValueDictionary()
        self._memos: WeakValueDictionary[int, Memo] = WeakValueDictionary()
        self._memo_bytes = 0
        self._grammars: WeakSet[object] = WeakSet()
        self._grammars_in_tables = 0
        self._step = _Step()

    def tables(self, *, scratch: bool = False) -> Tables:
        """Scratch results are quick to work out again, so they are dropped first."""
        tables = Tables(self, scratch)
        self._groups[id(tables)] = tables
        return tables

    def memo(self) -> Memo:
        memo = Memo()
        self._memos[id(memo)] = memo
        return memo

    def remember(self, table: dict[Any, T], key: object, value: T) -> T:
        """Add an entry to one of a memo's tables, and return its value."""
        table[key] = value
        self._memo_bytes += _BYTES_OF_A_MEMO_ENTRY
        return value

    def run(self, function: Callable[..., T], /, *args: object) -> T:
        """Run one step on expressions, within the limits on work, depth and memory."""
        step = self._step
        try:
            step.work_left = limits.STEP_WORK
            return function(*args)
        except RecursionError:
            return self._run_deep(function, *args)
        finally:
            step.work_left = math.inf
            self.unchecked_bytes += _BYTES_OF_A_STEP
            if self.unchecked_bytes > _CHECK_EVERY_BYTES:
                self._keep_budget()
                check_cancelled()

    def work(self, amount: int) -> None:
        """Count work towards the limit of the step that this thread runs."""
        step = self._step
        step.work_left -= amount
        if step.work_left < 0:
            raise GrammarError(
                f"matching one token takes more than {limits.STEP_WORK:,} steps, because the text so far"
                " can be read in too many ways; make the grammar less ambiguous"
                " (`gbnf check` shows where it is)"
            )

    def note_grammar(self, grammar: object) -> None:
        """Empty the tables when much of them belongs to grammars that are gone, so that memory stays flat."""
        self._grammars.add(grammar)
        self._grammars_in_tables += 1
        alive = len(self._grammars)
        if self._grammars_in_tables - alive > max(_MOST_DEAD_GRAMMARS, alive // 3):
            self._grammars_in_tables = alive
            self._evict(budget() // 2)

    def weight(self) -> int:
        """An estimate of the bytes held."""
        return self._memo_bytes + sum(group.weight() for group in _living(self._groups))

    def clear(self) -> None:
        self._evict(0)

    @deep
    def _run_deep(self, function: Callable[..., T], *args: object) -> T:
        self._step.work_left = limits.STEP_WORK
        try:
            return function(*args)
        except RecursionError:
            message = "the text leaves too many nested readings open; make the grammar less ambiguous"
            raise GrammarError(message) from None

    def _keep_budget(self) -> None:
        self.unchecked_bytes = 0
        scratch = [group for group in _living(self._groups) if group.is_scratch]
        if sum(group.weight() for group in scratch) > _MOST_SCRATCH_BYTES:
            for group in scratch:
                group.clear()
        if self.weight() > budget() - _CHECK_EVERY_BYTES:
            self._evict(budget() // 2)

    def _evict(self, room: int) -> None:
        """Empty the shared tables, and keep as many of the latest memos as fit in `room`."""
        for group in _living(self._groups):
            group.clear()
        counted: set[int] = set()
        kept = 0
        for memo in sorted(_living(self._memos), key=lambda memo: -memo.last_used):
            masks = set(memo.masks.values()) if kept < room else set()
            pieces = {id(piece): size for mask in masks for piece, size in mask.pieces()}
            weight = (len(memo.masks) + len(memo.successors)) * _BYTES_OF_A_MEMO_ENTRY
            weight += sum(size for piece, size in pieces.items() if piece not in counted)
            if kept + weight <= room:
                kept += weight
                counted.update(pieces)
            else:
                memo.masks.clear()
                memo.successors.clear()
        self._memo_bytes = kept


def _living(objects: WeakValueDictionary[int, T]) -> list[T]:
    """Unlike `values()`, it is safe while another thread adds one."""
    return [living for reference in objects.valuerefs() if (living := reference()) is not None]
