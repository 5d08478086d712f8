"""Stores sets of tokens compactly, and turns them into arrays over the vocabulary."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gbnf.matching.caches import Caches

Flags: TypeAlias = NDArray[np.bool_]
Parts: TypeAlias = "frozenset[int | Bulk]"

NO_PARTS: Parts = frozenset()

_MOST_LOOSE_TOKENS = 6
_MOST_LISTED_TOKENS = 3000
_USES_BEFORE_KEEPING = 4


class Bulk:
    """Many tokens as one part of a set: their ids, or flags over the vocabulary."""

    __slots__ = ("array",)

    def __init__(self, array: NDArray[np.intp] | Flags) -> None:
        self.array = array


class Mask:
    """A base that many masks share, plus some tokens. Only a mask in frequent use keeps its array."""

    __slots__ = ("base", "tokens", "uses")

    def __init__(self, base: Flags | None, tokens: NDArray[np.intp]) -> None:
        self.base = base
        self.tokens = tokens
        self.uses = 0


class Masks:
    def __init__(self, size: int, caches: Caches) -> None:
        self._size = size
        self._caches = caches
        self._bulks: dict[bytes, Parts] = caches.table(500)
        self._bases: dict[frozenset[Bulk], Flags] = caches.table(400 + size)
        self._masks: dict[Parts, Mask] = caches.table(500)
        self._kept: dict[Mask, Flags] = caches.table(200 + size, scratch=True)

    def parts(self, tokens: NDArray[np.integer]) -> Parts:
        """These tokens as a set. Equal sets that are built alike are one object."""
        if len(tokens) <= _MOST_LOOSE_TOKENS:
            return frozenset(tokens.tolist())
        array: NDArray[np.intp] | Flags
        if len(tokens) <= _MOST_LISTED_TOKENS:
            identity = tokens.astype(np.intp).tobytes()
            array = np.frombuffer(identity, np.intp)
        else:
            flags = np.zeros(self._size + 1, np.bool_)
            flags[tokens] = True
            flags[-1] = True  # No list of ids ends in this byte.
            identity = flags.tobytes()
            array = np.frombuffer(identity, np.bool_, self._size)
        parts = self._bulks.get(identity)
        if parts is None:
            parts = self._bulks[identity] = frozenset((Bulk(array),))
            self._caches.spend(len(identity))
        return parts

    def mask(self, parts: Parts) -> Mask:
        mask = self._masks.get(parts)
        if mask is not None:
            return mask
        bulks = [part for part in parts if type(part) is Bulk]
        loose = [part for part in parts if type(part) is int]
        base = self._base([bulk for bulk in bulks if bulk.array.itemsize == 1]) if bulks else None
        if base is not None:
            flags = base.data
            loose = [token for token in loose if not flags[token]]
            parts = frozenset((*bulks, *loose))
            mask = self._masks.get(parts)
            if mask is not None:
                return mask
        tokens = np.array(loose, np.intp)
        if listed := [bulk.array for bulk in bulks if bulk.array.itemsize > 1]:
            tokens = np.concatenate((tokens, *listed))
        mask = self._masks[parts] = Mask(base, tokens)
        self._caches.spend(tokens.nbytes + 50 * len(parts))
        return mask

    def array(self, mask: Mask) -> Flags:
        flags = self._kept.get(mask)
        if flags is None:
            flags = np.zeros(self._size, np.bool_) if mask.base is None else mask.base.copy()
            flags[mask.tokens] = True
            flags.setflags(write=False)
            mask.uses += 1
            if mask.uses >= _USES_BEFORE_KEEPING:
                mask.uses = 0
                self._kept[mask] = flags
        return flags

    def _base(self, bulks: list[Bulk]) -> Flags | None:
        if len(bulks) <= 1:
            return bulks[0].array.view(np.bool_) if bulks else None
        key = frozenset(bulks)
        base = self._bases.get(key)
        if base is None:
            base = self._bases[key] = np.logical_or.reduce([bulk.array for bulk in bulks])
        return base
