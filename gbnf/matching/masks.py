"""Stores sets of tokens compactly, and turns them into arrays over the vocabulary.

A set is a tuple of parts. A part is a token's id, or many tokens in one shared bytes object: an
array of their ids, or a flag for every token and then a 1, in which no array of ids ends.
"""

from __future__ import annotations

import sys
from collections import deque
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gbnf.matching.caches import Caches

Flags: TypeAlias = NDArray[np.bool_]
Parts: TypeAlias = tuple[int | bytes, ...]

NO_PARTS: Parts = ()

_MOST_LOOSE_TOKENS = 6
_MOST_LISTED_TOKENS = 3000
_MOST_BUFFERED_BASES = 48
_MOST_BUFFERS = 3


class Mask:
    """A base that many masks share, as the parts that hold flags, plus some other tokens."""

    __slots__ = ("base", "tokens")

    def __init__(self, base: tuple[bytes, ...], tokens: NDArray[np.intp]) -> None:
        self.base = base
        self.tokens = tokens


class _Buffer:
    """An array that is handed out again, with other tokens set, once nobody refers to it any more."""

    __slots__ = ("idle_references", "public", "tokens", "writable")

    def __init__(self, base: Flags) -> None:
        self.writable = base.copy()
        # Views of an array over a memoryview refer to that array, so they are counted too.
        self.public: Flags = np.frombuffer(self.writable.data.toreadonly(), np.bool_)
        self.tokens: NDArray[np.intp] = np.zeros(0, np.intp)
        self.idle_references = sys.getrefcount(self.public)


class Masks:
    def __init__(self, size: int, caches: Caches) -> None:
        self._size = size
        self._caches = caches
        self._bulks: dict[bytes, bytes] = caches.table(100)
        self._bases: dict[tuple[bytes, ...], Flags] = caches.table(300)
        self._masks: dict[Parts, Mask] = caches.table(350)
        self._buffers: dict[tuple[bytes, ...], deque[_Buffer]] = caches.table(2 * size)

    def parts(self, tokens: NDArray[np.integer]) -> Parts:
        if len(tokens) <= _MOST_LOOSE_TOKENS:
            return tuple(tokens.tolist())
        if len(tokens) <= _MOST_LISTED_TOKENS:
            bulk = tokens.astype(np.intp).tobytes()
        else:
            flags = np.zeros(self._size + 1, np.bool_)
            flags[tokens] = flags[-1] = True
            bulk = flags.tobytes()
        shared = self._bulks.setdefault(bulk, bulk)
        self._caches.spend(len(bulk) if shared is bulk else 0)
        return (shared,)

    def condensed(self, parts: Parts) -> Parts:
        """The same set in few parts."""
        flagged, arrays = [], [np.array([part for part in parts if type(part) is int], np.intp)]
        for bulk in dict.fromkeys(part for part in parts if type(part) is bytes):
            if bulk[-1]:
                flagged.append(bulk)
            else:
                arrays.append(np.frombuffer(bulk, np.intp))
        if len(flagged) > _MOST_LOOSE_TOKENS:
            arrays += [np.frombuffer(bulk, np.bool_, self._size).nonzero()[0] for bulk in flagged]
            flagged = []
        return (*flagged, *self.parts(np.unique(np.concatenate(arrays))))

    def mask(self, parts: Parts) -> Mask:
        mask = self._masks.get(parts)
        if mask is not None:
            return mask
        bulks = [part for part in parts if type(part) is bytes]
        loose = [part for part in parts if type(part) is int]
        base = tuple([bulk for bulk in bulks if bulk[-1]])
        if base:
            flags = self._flags(base).data
            loose = [token for token in loose if not flags[token]]
            parts = (*dict.fromkeys(bulks), *loose)
            mask = self._masks.get(parts)
            if mask is not None:
                return mask
        tokens = np.array(loose, np.intp)
        if len(bulks) > len(base):
            tokens = np.frombuffer(b"".join([tokens.tobytes(), *[b for b in bulks if not b[-1]]]), np.intp)
            if base:
                tokens = tokens[~self._flags(base)[tokens]]
        mask = self._masks[parts] = Mask(base, tokens)
        self._caches.spend(tokens.nbytes + 8 * len(parts))
        return mask

    def array(self, mask: Mask) -> Flags:
        """Setting a few flags takes a fraction of the time of filling a new array."""
        buffers = self._buffers.get(mask.base)
        if buffers is None:
            if len(self._buffers) > _MOST_BUFFERED_BASES:
                self._buffers.clear()
            buffers = self._buffers[mask.base] = deque(maxlen=_MOST_BUFFERS)
        try:
            buffer = buffers.popleft()
        except IndexError:
            buffer = _Buffer(self._flags(mask.base))
        if buffer.tokens is not mask.tokens:
            if sys.getrefcount(buffer.public) > buffer.idle_references:
                buffers.append(buffer)
                buffer = _Buffer(self._flags(mask.base))
            buffer.writable[buffer.tokens] = False
            buffer.writable[mask.tokens] = True
            buffer.tokens = mask.tokens
        flags = buffer.public
        buffers.append(buffer)
        return flags

    def _flags(self, base: tuple[bytes, ...]) -> Flags:
        flags = self._bases.get(base)
        if flags is None:
            arrays = [np.frombuffer(bulk, np.bool_, self._size) for bulk in set(base)]
            flags = self._bases[base] = reduce(np.logical_or, arrays or [np.zeros(self._size, np.bool_)])
            self._caches.spend(0 if len(arrays) == 1 else self._size)
        return flags
