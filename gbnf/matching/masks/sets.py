"""Stores sets of tokens compactly, and turns them into arrays over the vocabulary.

A set is a tuple of parts. A part is a token's id, or many tokens in one shared bytes object: an
array of their ids, or a flag for every token and then a 1, in which no array of ids ends.
"""

from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gbnf.matching.caches import Tables

Flags: TypeAlias = NDArray[np.bool_]
Tokens: TypeAlias = NDArray[Any]  # Their ids, or flags.
Parts: TypeAlias = tuple[int | bytes, ...]

NO_PARTS: Parts = ()

_MOST_LOOSE_TOKENS = 6
_MOST_LISTED_TOKENS = 3000


class Mask:
    """A read-only array that many masks share, plus some other tokens."""

    __slots__ = ("base", "tokens")

    def __init__(self, base: Flags, tokens: NDArray[np.intp]) -> None:
        self.base = base
        self.tokens = tokens

    def array(self, out: Flags | None = None) -> Flags:
        """An array that never changes, or `out` filled."""
        if not len(self.tokens):
            return self.base if out is None else fill(out, self.base)
        flags = self.base.copy() if out is None else fill(out, self.base)
        flags[self.tokens] = True
        if out is None:
            flags.setflags(write=False)
        return flags

    def pieces(self) -> list[tuple[object, int]]:
        """The objects that hold its memory, which others may share, each with its bytes."""
        return [(self.base, self.base.nbytes), (self, 200 + self.tokens.nbytes)]


def fill(out: Flags, flags: Flags) -> Flags:
    """Copy flags into a caller's array."""
    if not isinstance(out, np.ndarray) or out.dtype != flags.dtype:
        raise TypeError(f"out must be a numpy array of bool, not {getattr(out, 'dtype', type(out).__name__)}")
    if out.shape != flags.shape:
        raise ValueError(f"out must have the shape [{len(flags)}] of the vocabulary, not {list(out.shape)}")
    out[...] = flags
    return out


def handed_out(flags: Flags, out: Flags | None) -> Flags:
    """What `Matcher.mask(out)` returns, given flags that nobody will write to."""
    flags.setflags(write=False)
    return flags if out is None else fill(out, flags)


class Masks:
    def __init__(self, size: int, tables: Tables) -> None:
        self.size = size
        self._tables = tables
        self._bulks: dict[bytes, bytes] = tables.new(100)
        self._flags = tables.cached(self._union_of, 300)
        self._masks: dict[Parts, Mask] = tables.new(350)

    def parts(self, tokens: Tokens) -> Parts:
        if tokens.dtype == np.bool_ and np.count_nonzero(tokens) <= _MOST_LISTED_TOKENS:
            tokens = tokens.nonzero()[0]
        if tokens.dtype == np.bool_:
            bulk = tokens.tobytes() + b"\1"
        elif len(tokens) <= _MOST_LOOSE_TOKENS:
            return tuple(tokens.tolist())
        elif len(tokens) <= _MOST_LISTED_TOKENS:
            bulk = tokens.astype(np.intp).tobytes()
        else:
            bulk = self.flags_of(tokens).tobytes() + b"\1"
        shared = self._bulks.setdefault(bulk, bulk)
        self._tables.spend(len(bulk) if shared is bulk else 0)
        return (shared,)

    def flags_of(self, ids: NDArray[np.integer]) -> Flags:
        flags = np.zeros(self.size, np.bool_)
        flags[ids] = True
        return flags

    def condensed(self, parts: Parts) -> Parts:
        """The same set in few parts."""
        return self.parts(self.mask(parts).array())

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
        mask = self._masks[parts] = Mask(self._flags(base), tokens)
        self._tables.spend(tokens.nbytes + 8 * len(parts))
        return mask

    def _union_of(self, flagged: tuple[bytes, ...]) -> Flags:
        arrays = [np.frombuffer(bulk, np.bool_, self.size) for bulk in set(flagged)]
        if len(arrays) == 1:
            return arrays[0]
        self._tables.spend(self.size)
        return np.frombuffer(reduce(np.logical_or, arrays, np.zeros(self.size, np.bool_)).tobytes(), np.bool_)
