"""Runs many token suffixes at once through the automaton of a regular expression."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbnf.matching.expressions.core import ALL_BYTES, Expr
from gbnf.matching.masks.sets import Tokens
from gbnf.matching.masks.suffixes import END_OF_TOKEN, Corpus, Indexes
from gbnf.matching.masks.transitions import DEAD, INSIDE, UNKNOWN, WIDTH, Transitions, byte_flags
from gbnf.matching.masks.trie import Trie

_FEW_SUFFIXES = 48
_FEW_NODES = 2000


class Walked(NamedTuple):
    """Where the suffixes ended up. The counts, if asked for, say how often each left the start state."""

    inside: Tokens
    inside_counts: NDArray[np.integer]
    exits: Indexes
    exit_counts: NDArray[np.integer]

    def inside_within(self, most: int) -> Tokens:
        fitting = self.inside_counts <= most
        return self.inside & fitting if self.inside.dtype == np.bool_ else self.inside[fitting]


class Walker(Transitions):
    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        self._corpus = corpus

    def walk_trie(self, start: Expr, trie: Trie, follow: int, *, count: bool) -> Walked:
        """`walk` for all whole tokens, in which a prefix that they share is read once."""
        origin = self.row_of(start)
        rows = np.zeros(trie.size, np.int32)
        rows[0] = origin
        counts = np.zeros(trie.size if count else 0, np.int16)
        for nodes, parents, symbols in trie.levels_from(start.first & ALL_BYTES):
            above = rows.take(parents)
            rows[nodes] = targets = self.targets(above, symbols)
            if count:
                counts[nodes] = counts.take(parents) + (above == origin)
            if len(parents) < _FEW_NODES and not np.count_nonzero(targets):
                break
        inside = rows.take(trie.node_of_token).astype(np.bool_)
        leaving = trie.inner_nodes(follow)
        exits, owners = trie.suffixes_from(leaving[self.nullable[rows[trie.parents[leaving]] // WIDTH]])
        if not count:
            return Walked(inside, counts, exits, counts)
        inside_counts = counts.take(trie.node_of_token) * inside
        return Walked(inside, inside_counts, exits, counts[trie.parents[owners]])

    def walk(self, start: Expr, positions: Indexes, follow: int, *, count: bool) -> Walked:
        """Find the suffixes that fit inside `start`, and those left over after a whole match of it.

        `inside` holds the former's tokens, and `exits` the positions of the leftovers that start
        with a byte in `follow`.
        """
        symbols = self._corpus.symbols
        origin = self.row_of(start)
        may_follow = byte_flags(follow)
        found: tuple[list[Indexes], ...] = ([], [], [], [])
        inside, inside_counts, exits, exit_counts = found
        rows = np.full(len(positions), origin, np.int32)
        counts = np.zeros(len(positions), np.intp) if count else positions[:0]
        moved = False
        while len(positions) > _FEW_SUFFIXES:
            here = symbols.take(positions)
            if follow and moved:
                leaving = may_follow.take(here).nonzero()[0]
                if len(leaving):
                    leaving = leaving[self.nullable[rows[leaving] // WIDTH]]
                    exits.append(positions[leaving])
                    if count:
                        exit_counts.append(counts[leaving])
            targets = self.targets(rows, here)
            ended = (targets == INSIDE).nonzero()[0]
            going = (targets > INSIDE).nonzero()[0]
            inside.append(positions.take(ended))
            if count:
                inside_counts.append(counts.take(ended))
                counts = (counts + (rows == origin)).take(going)
            positions = positions.take(going) + 1
            rows = targets.take(going)
            moved = True
        counted = counts.tolist() if count else [0] * len(positions)
        few = zip(positions.tolist(), rows.tolist(), counted, strict=True)
        for arrays, numbers in zip(found, self._walk_each(list(few), origin, follow, moved), strict=True):
            arrays.append(np.array(numbers, np.intp))
        ends, *others = (arrays[0] if len(arrays) == 1 else np.concatenate(arrays) for arrays in found)
        return Walked(self._corpus.token_at.take(ends), *others)

    def _walk_each(
        self, suffixes: list[tuple[int, int, int]], origin: int, follow: int, moved: bool
    ) -> tuple[list[int], ...]:
        """The same walk in plain Python, which is faster for a few suffixes."""
        found: tuple[list[int], ...] = ([], [], [], [])
        inside, inside_counts, exits, exit_counts = found
        symbols, table = self._corpus.symbols.data, self.table.data
        for position, row, count in suffixes:
            may_exit = moved
            while (symbol := symbols[position]) != END_OF_TOKEN:
                if may_exit and follow >> symbol & 1 and self.nullable[row // WIDTH]:
                    exits.append(position)
                    exit_counts.append(count)
                if table[row] == UNKNOWN:
                    self.fill(row)
                    table = self.table.data
                count += row == origin
                row = table[row + symbol]
                if row == DEAD:
                    break
                position += 1
                may_exit = True
            else:
                inside.append(position)
                inside_counts.append(count)
        return found
