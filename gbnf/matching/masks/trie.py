"""The text tokens as a trie in flat arrays, level by level, for states that allow much of the vocabulary."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gbnf.matching.masks.suffixes import END_OF_TOKEN, Corpus, Indexes
from gbnf.matching.masks.transitions import byte_flags


class Level(NamedTuple):
    """The nodes at one depth: their numbers, and for each its parent's number and its byte."""

    nodes: slice
    parents: Indexes
    symbols: Indexes


class Trie:
    """Node 0 is the root, and node 1 is where the tokens that are not text end: nothing leads to it."""

    def __init__(self, corpus: Corpus, size: int) -> None:
        self._starts = starts = corpus.whole_tokens.positions
        self._levels: list[Level] = []
        self._bounds: list[list[int]] = []  # For each level, where the nodes under each first byte start.
        self.node_of_token = np.ones(size, np.intp)
        nothing = np.zeros(2, np.intp)
        firsts, counts, depths = [nothing], [nothing], [nothing]
        self.size = 2
        ranks, nodes = np.arange(len(starts)), np.zeros(len(starts), np.intp)
        for depth in range(corpus.longest + 1):
            symbols = corpus.symbols[starts[ranks] + depth].astype(np.intp)
            going = symbols != END_OF_TOKEN
            self.node_of_token[corpus.token_at[starts[ranks[~going]]]] = nodes[~going]
            ranks, parents, symbols = ranks[going], nodes[going], symbols[going]
            if not len(ranks):
                break
            is_new = np.diff(parents * 256 + symbols, prepend=-1) != 0
            new = is_new.nonzero()[0]
            self._levels.append(Level(slice(self.size, self.size + len(new)), parents[new], symbols[new]))
            self._bounds.append(corpus.symbols[starts[ranks[new]]].searchsorted(np.arange(257)).tolist())
            firsts.append(ranks[new])
            counts.append(np.diff(new, append=len(ranks)))
            depths.append(np.full(len(new), depth))
            nodes = np.cumsum(is_new) + (self.size - 1)
            self.size += len(new)
        self._firsts, self._counts, self._depths = map(np.concatenate, (firsts, counts, depths))
        self.parents = np.concatenate([nothing, *(level.parents for level in self._levels)])
        self._symbols = np.concatenate([nothing, *(level.symbols for level in self._levels)])

    def levels_from(self, first: int) -> Iterator[Level]:
        """The levels, cut to the tokens that start between the lowest and the highest byte in `first`."""
        lowest, beyond = (first & -first).bit_length() - 1, first.bit_length()
        for (nodes, parents, symbols), bounds in zip(self._levels, self._bounds, strict=True):
            low, high = bounds[lowest], bounds[beyond]
            if low == high:
                return
            yield Level(slice(nodes.start + low, nodes.start + high), parents[low:high], symbols[low:high])

    def inner_nodes(self, bits: int) -> Indexes:
        """The nodes below the first level whose byte is in `bits`."""
        start = self._levels[0].nodes.stop if self._levels else self.size
        return byte_flags(bits).take(self._symbols[start:]).nonzero()[0] + start

    def suffixes_from(self, nodes: Indexes) -> tuple[Indexes, Indexes]:
        """The position of each node's byte in every token below it, and the node for each position."""
        counts = self._counts[nodes]
        owners = np.repeat(nodes, counts)
        within = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
        return self._starts[self._firsts[owners] + within] + self._depths[owners], owners
