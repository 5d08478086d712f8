"""Sets of token suffixes: what is left of some tokens once part of a state has matched their starts."""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gbnf.matching.caches import Tables
from gbnf.matching.expressions.core import new_serial
from gbnf.matching.tokens import TokenTable

Indexes: TypeAlias = NDArray[np.intp]

END_OF_TOKEN = 256

_FEW = 30  # Plain Python sorts so many faster than numpy.
_LARGEST_BUCKET = 150  # Beyond it, a few passes over the suffixes cost less than their index.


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
        self.union = tables.cached(self._union, 350)
        self.pieces = table.pieces
        self._matching = cache(self._find_matching)
        special = table.control | table.end
        tokens = [token for token in table.order if table.pieces[token] and token not in special]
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
        if len(positions) > _FEW:
            keys = np.sort(self.symbols.take(positions).astype(np.intp) << 32 | positions)
            identity = (keys[np.concatenate(((True,), keys[1:] != keys[:-1]))] & 0xFFFFFFFF).tobytes()
        elif len(positions):
            few = sorted(sorted(set(positions.tolist())), key=self.text.__getitem__)
            identity = np.array(few, np.intp).tobytes()
        else:
            return None
        found = self._sets.get(identity)
        if found is None:
            found = self._sets[identity] = Suffixes(self, np.frombuffer(identity, np.intp))
            self._tables.spend(9 * len(found.positions))
        return found

    def _union(self, *sets: Suffixes) -> Suffixes:
        return self.suffixes(np.concatenate([each.positions for each in sets])) or sets[0]

    def difference(self, suffixes: Suffixes, dropped: Indexes) -> Suffixes | None:
        """The suffixes without those at some positions, of which there is at least one."""
        dropped, positions = np.sort(dropped), suffixes.positions
        return self.suffixes(
            positions[dropped.take(dropped.searchsorted(positions), mode="clip") != positions]
        )

    def tokens_matching(self, pattern: bytes, among: NDArray[np.bool_] | None = None) -> list[int]:
        """The text tokens in which a regular expression finds a match."""
        tokens = self._matching(pattern)
        found: list[int] = (tokens if among is None else tokens[among.take(tokens)]).tolist()
        return found

    def _find_matching(self, pattern: bytes) -> Indexes:
        search, pieces = re.compile(pattern, re.DOTALL).search, self.pieces
        tokens = self.token_at.take(self.whole_tokens.positions).tolist()
        return np.array([token for token in tokens if search(pieces[token])], np.intp)

    def along(self, text: bytes, positions: Indexes) -> tuple[NDArray[np.integer], Indexes]:
        """`Suffixes.along` for suffixes that start with the text's first byte."""
        ended = []
        for following in (*text[1:], None):
            positions = positions + 1
            symbols = self.symbols.take(positions)
            ended.append(positions[symbols == END_OF_TOKEN])
            positions = positions[symbols != END_OF_TOKEN if following is None else symbols == following]
            if not len(positions):
                break
        return self.token_at.take(np.concatenate(ended)), positions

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
        self._initials = initials = corpus.symbols.take(positions).astype(np.uint8).tobytes()
        lengths = corpus.end_at.take(positions) - positions
        self.longest = int(lengths[lengths.argmax()]) if len(lengths) else 0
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

    def along(self, text: bytes) -> tuple[tuple[int, ...] | NDArray[np.integer], Indexes | None]:
        """The tokens whose suffix is a prefix of the text, and what is left of those that run past it."""
        bucket = self._buckets.get(text[0])
        if bucket is None:
            positions = self.starting_with(1 << text[0])
            if len(positions) > _LARGEST_BUCKET:
                return self._corpus.along(text, positions)
            bucket = self.bucket(text[0])
        tokens: tuple[int, ...] = ()
        for size in range(1, len(text) + 1):
            same = bucket.tokens.get(text[:size])
            if same is None:
                return tokens, None
            tokens += same
        longer = self.under(text)[len(bucket.tokens[text]) :]
        return tokens, np.array(longer, np.intp) + len(text) if longer else None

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
