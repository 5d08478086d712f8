"""Sets of token suffixes: what is left of some tokens once part of a state has matched their starts."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gbnf.matching.caches import Tables
from gbnf.matching.expressions import new_serial
from gbnf.matching.tokens import TokenTable

Indexes: TypeAlias = NDArray[np.intp]

END_OF_TOKEN = 256


class Bucket(NamedTuple):
    """The suffixes that start with one byte, in sorted order and by their text.

    `tokens` also has each proper prefix of a suffix, without tokens unless it is a suffix itself.
    """

    texts: tuple[bytes, ...]
    positions: tuple[int, ...]
    tokens: dict[bytes, tuple[int, ...]]


class Corpus:
    """The text tokens laid end to end, so that a suffix is one number: its position."""

    def __init__(self, table: TokenTable, tables: Tables) -> None:
        self._tables = tables
        self._sets: dict[bytes, Suffixes] = tables.new(600)
        self._unions: dict[frozenset[Suffixes], Suffixes] = tables.new(350)
        self._holders: dict[bytes, frozenset[int]] = {}
        special = table.control | table.end
        tokens = [token for token, piece in enumerate(table.pieces) if piece and token not in special]
        tokens.sort(key=table.pieces.__getitem__)
        pieces = [table.pieces[token] for token in tokens]
        strides = np.fromiter(map(len, pieces), np.intp, len(pieces)) + 1
        ends = np.cumsum(strides) - 1
        self.longest = int(strides.max(initial=1)) - 1
        self.text = b"\0".join(pieces) + b"\0"
        self.symbols = np.frombuffer(self.text, np.uint8).astype(np.int16)
        self.symbols[ends] = END_OF_TOKEN
        self.token_at = np.repeat(np.array(tokens, np.int32), strides)
        self.end_at = np.repeat(ends.astype(np.int32), strides)
        self.whole_tokens = Suffixes(self, ends - strides + 1)
        for byte in range(256):
            self.whole_tokens.bucket(byte)
        tables.clear()

    def suffixes(self, positions: Indexes) -> Suffixes | None:
        """The one object for this set of positions, or None if there are none."""
        if not len(positions):
            return None
        keys = np.sort(self.symbols[positions].astype(np.intp) << 32 | positions)
        if len(keys) > 1:
            keys = keys[np.concatenate(((True,), keys[1:] != keys[:-1]))]
        identity = (keys & 0xFFFFFFFF).tobytes()
        found = self._sets.get(identity)
        if found is None:
            found = self._sets[identity] = Suffixes(self, np.frombuffer(identity, np.intp))
            self._tables.spend(9 * len(keys))
        return found

    def union(self, sets: Iterable[Suffixes]) -> Suffixes:
        key = frozenset(sets)
        found = self._unions.get(key)
        if found is None:
            found = self.suffixes(np.concatenate([suffixes.positions for suffixes in key]))
            assert found is not None
            self._unions[key] = found
        return found

    def tokens_holding(self, members: bytes) -> frozenset[int]:
        """The tokens in which any of these bytes occurs."""
        if members not in self._holders:
            self._holders[members] = frozenset(self.token_at[np.isin(self.symbols, list(members))].tolist())
        return self._holders[members]

    def make_bucket(self, positions: Indexes) -> Bucket:
        text = self.text
        starts = positions.tolist()
        texts = [text[start:end] for start, end in zip(starts, self.end_at[positions].tolist(), strict=True)]
        tokens: dict[bytes, tuple[int, ...]] = {}
        for suffix, token in zip(texts, self.token_at[positions].tolist(), strict=True):
            tokens[suffix] = (*tokens[suffix], token) if suffix in tokens else (token,)
        for suffix in texts:
            while (suffix := suffix[:-1]) and suffix not in tokens:
                tokens[suffix] = ()
        order = sorted(range(len(texts)), key=texts.__getitem__)
        self._tables.spend(500 + 100 * len(texts) + 110 * len(tokens))
        return Bucket(tuple(map(texts.__getitem__, order)), tuple(map(starts.__getitem__, order)), tokens)


class Suffixes:
    """Suffixes that are not empty, ordered by their first byte. `first` has a bit for each such byte."""

    __slots__ = ("_buckets", "_corpus", "_initials", "first", "longest", "positions", "serial")

    def __init__(self, corpus: Corpus, positions: Indexes) -> None:
        self._corpus = corpus
        self.serial = new_serial()
        self._buckets: dict[int, Bucket] = {}
        self.positions = positions
        self._initials = initials = corpus.symbols[positions].astype(np.uint8).tobytes()
        self.longest = int((corpus.end_at.take(positions) - positions).max(initial=0))
        self.first = index = 0
        while index < len(initials):
            self.first |= 1 << initials[index]
            index = bisect_left(initials, initials[index] + 1, index)

    def starting_with(self, bits: int) -> Indexes:
        if not self.first & ~bits:
            return self.positions
        slices = [
            self.positions[bisect_left(self._initials, low) : bisect_left(self._initials, high)]
            for low, high in _runs(bits)
        ]
        return slices[0] if len(slices) == 1 else np.concatenate(slices)

    def count_starting(self, bits: int) -> int:
        initials = self._initials
        return sum(bisect_left(initials, high) - bisect_left(initials, low) for low, high in _runs(bits))

    def token_starts(self) -> Indexes:
        """The positions of the whole tokens that these are suffixes of."""
        starts = self._corpus.whole_tokens.positions
        return starts[np.unique(starts.searchsorted(self.positions, "right")) - 1]

    def bucket(self, byte: int) -> Bucket:
        bucket = self._buckets.get(byte)
        if bucket is None:
            bucket = self._buckets[byte] = self._corpus.make_bucket(self.starting_with(1 << byte))
        return bucket

    def under(self, prefix: bytes) -> tuple[int, ...]:
        """The positions of the suffixes that start with `prefix`, those that equal it first."""
        texts, positions, tokens = self.bucket(prefix[0])
        if prefix not in tokens:
            return ()
        low = bisect_left(texts, prefix)
        return positions[low : bisect_left(texts, prefix + b"\xff" * 256, low)]


@lru_cache(maxsize=4096)
def _runs(bits: int) -> list[tuple[int, int]]:
    edges = [byte for byte in range(257) if (byte < 256 and bits >> byte & 1) != (bits << 1 >> byte & 1)]
    return list(zip(edges[::2], edges[1::2], strict=True))
