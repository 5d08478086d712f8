"""One memory budget for everything that matching remembers, over all grammars and vocabularies.

Any cache may be emptied at any time: live matchers keep their states, and only lose time.
"""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

from gbnf import limits

_CHECK_EVERY_BYTES = 1 << 20
_BYTES_OF_A_MISS = 4096
# Scratch results are mostly of use to one grammar. Kept longer, they only slow the garbage collector.
_MOST_SCRATCH_BYTES = 8 << 20
_MOST_DEAD_GRAMMARS = 200


class Caches:
    """A group of dictionaries that are weighed and emptied together."""

    def __init__(self) -> None:
        self._tables: list[tuple[dict[Any, Any], int, bool]] = []
        self._extra_bytes = 0
        with _lock:
            _groups.add(self)

    def table(self, entry_bytes: int, *, scratch: bool = False) -> dict[Any, Any]:
        """A new cache. Scratch results are quick to work out again, so they are dropped first."""
        table: dict[Any, Any] = {}
        self._tables.append((table, entry_bytes, scratch))
        return table

    def spend(self, size: int) -> None:
        """Count memory that an entry holds beyond its table's usual weight."""
        global _unchecked_bytes
        self._extra_bytes += size
        _unchecked_bytes += size

    def weight(self, *, only_scratch: bool = False) -> int:
        tables = sum(
            len(table) * size for table, size, scratch in self._tables if scratch or not only_scratch
        )
        return tables if only_scratch else tables + self._extra_bytes

    def clear(self, *, only_scratch: bool = False) -> None:
        for table, _, scratch in self._tables:
            if scratch or not only_scratch:
                table.clear()
        if not only_scratch:
            self._extra_bytes = 0


_lock = threading.RLock()
_groups: weakref.WeakSet[Caches] = weakref.WeakSet()
_unchecked_bytes = 0
_grammars: weakref.WeakSet[object] = weakref.WeakSet()
_grammars_in_caches = 0

SHARED = Caches()


def budget() -> int:
    """The bytes that all caches together may hold."""
    megabytes = os.environ.get("GBNF_CACHE_MB") or str(limits.CACHE_MEGABYTES)
    if not megabytes.isdecimal() or int(megabytes) == 0:
        raise ValueError(f"GBNF_CACHE_MB must be a positive whole number of megabytes, not {megabytes!r}")
    return int(megabytes) << 20


def weight(*, only_scratch: bool = False) -> int:
    with _lock:
        return sum(group.weight(only_scratch=only_scratch) for group in _groups)


def clear(*, only_scratch: bool = False) -> None:
    with _lock:
        for group in _groups:
            group.clear(only_scratch=only_scratch)


def note_grammar(grammar: object) -> None:
    """Empty the caches when much of them belongs to grammars that are gone, so that memory stays flat."""
    global _grammars_in_caches
    with _lock:
        _grammars.add(grammar)
        _grammars_in_caches += 1
        if _grammars_in_caches - len(_grammars) > max(_MOST_DEAD_GRAMMARS, len(_grammars) // 3):
            clear()
            _grammars_in_caches = len(_grammars)


def tidy() -> None:
    """Keep within the budget. Call it after each cache miss, when no computation is under way."""
    global _unchecked_bytes
    _unchecked_bytes += _BYTES_OF_A_MISS
    if _unchecked_bytes < _CHECK_EVERY_BYTES:
        return
    _unchecked_bytes = 0
    if weight(only_scratch=True) > _MOST_SCRATCH_BYTES:
        clear(only_scratch=True)
    if weight() > budget() - _CHECK_EVERY_BYTES:
        clear()
