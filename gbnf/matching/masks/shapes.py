"""One walk of the vocabulary that serves every state of an automaton, at any count of characters.

An automaton tells few classes of characters apart. A token's shape is the sequence of its characters'
classes, and tokens of one shape fare alike in every state. For `\\S` and `\\s`, 128,000 tokens have a few
hundred shapes, so a state is walked over the trie of those.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gbnf.matching.caches import Tables
from gbnf.matching.expressions import utf8
from gbnf.matching.expressions.automata import Machine
from gbnf.matching.expressions.core import ALL_BYTES, EMPTY, Expr
from gbnf.matching.masks.suffixes import Indexes
from gbnf.matching.masks.trie import Trie

NEVER = 2**30

_MOST_CLASSES = 100
_FEW_SHAPES = 24  # A level of fewer is quicker in plain Python.

# Each label that the bytes of a character so far may belong to, by its number, with what remains of it.
_Candidates: TypeAlias = tuple[tuple[int, Expr], ...]


class Alphabet(NamedTuple):
    """A byte automaton that reads characters and names their classes. Class 0 is no character.

    Its states are the points inside a character: 0 is dead, and 1 is between characters. A class is the
    set of labels that match a character, or that may yet match one that a token leaves unfinished.
    """

    targets: Indexes  # By 256 * state + byte, and times 256 themselves.
    emitted: Indexes  # The class that the byte completes, by the same index.
    unfinished: Indexes  # The class of each state.
    classes: list[tuple[frozenset[int], bool]]  # The labels, and whether the character is whole.
    first: int


def alphabet_of(labels: tuple[Expr, ...]) -> Alphabet | None:
    """None unless the labels are single characters, of few classes."""
    if not all(label.pool.is_unit(label) for label in labels):
        return None
    classes: dict[tuple[frozenset[int], bool], int] = {(frozenset(), True): 0}

    def class_of(candidates: _Candidates, is_whole: bool) -> int:
        return classes.setdefault((frozenset(label for label, _ in candidates), is_whole), len(classes))

    states: list[_Candidates] = [(), tuple(enumerate(labels))]
    numbers: dict[_Candidates, int] = {}
    rows = []
    for candidates in states:
        rows.append(row := np.zeros((2, 256), np.intp))
        for bits, following in _by_next_byte(candidates):
            ends = {rest is EMPTY for _, rest in following}
            if len(ends) > 1:
                return None
            if ends == {True}:
                row[:, list(utf8.members(bits))] = ((256,), (class_of(following, True),))
                continue
            if following not in numbers:
                numbers[following] = len(states)
                states.append(following)
            row[0, list(utf8.members(bits))] = 256 * numbers[following]
    unfinished = np.array([0, 0, *(class_of(candidates, False) for candidates in states[2:])])
    if len(classes) > _MOST_CLASSES:
        return None
    targets, emitted = np.concatenate(rows, axis=1)
    first = sum(bits for bits, _ in _by_next_byte(states[1]))
    return Alphabet(targets, emitted, unfinished, list(classes), first)


def _by_next_byte(candidates: _Candidates) -> list[tuple[int, _Candidates]]:
    regions: list[tuple[int, _Candidates]] = [(ALL_BYTES, ())]
    for label, rest in candidates:
        for bits, target in rest.moves():
            inside = [
                (region & bits, (*found, (label, target))) for region, found in regions if region & bits
            ]
            regions = inside + [(region & ~bits, found) for region, found in regions if region & ~bits]
    return [region for region in regions if region[1]]


@dataclass(eq=False)
class Table:
    """An automaton over classes. A state is the offset of its row; the first row is dead."""

    targets: Indexes
    needs: NDArray[np.int32]  # At each row's offset: the fewest characters to an accepting state.


def table_of(machine: Machine, alphabet: Alphabet) -> Table | None:
    """None unless the machine is deterministic."""
    width, needs = len(alphabet.classes), machine.needs
    columns = {
        label: [
            (column, is_whole) for column, (held, is_whole) in enumerate(alphabet.classes) if number in held
        ]
        for number, label in enumerate(machine.labels)
    }
    targets = [0] * (width * (len(needs) + 1))
    for state in range(len(needs)):
        # An unfinished character leads where it is least in need.
        for label, target in sorted(machine.edges(state), key=lambda edge: -needs[edge[1]]):
            for column, is_whole in columns[label]:
                cell = (state + 1) * width + column
                if is_whole and targets[cell]:
                    return None
                targets[cell] = (target + 1) * width
    return Table(np.array(targets, np.intp), np.array([NEVER, *needs], np.int32).repeat(width))


class Costs(NamedTuple):
    """For each shape, the least room in characters, or `NEVER`."""

    inside: NDArray[np.int32]  # In which it can come next.
    whole: NDArray[np.int32]  # In which it is a whole match.


class Shapes:
    """The trie of the tokens' shapes, by depth. Shape 0 is what the alphabet cannot read, and 1 is empty."""

    def __init__(self, alphabet: Alphabet, trie: Trie, tables: Tables) -> None:
        self._tables = tables
        self.alphabet = alphabet
        self._trie = trie
        self._width = width = len(alphabet.classes)
        growing = _Growing(width)
        points, shapes = np.zeros((2, trie.size), np.intp)
        points[0], shapes[0] = 256, width
        for nodes, parents, symbols in trie.levels_from(alphabet.first):
            cells = points.take(parents)
            cells += symbols
            points[nodes] = reached = alphabet.targets.take(cells)
            if not np.count_nonzero(reached):
                break
            above = shapes.take(parents)
            above *= reached > 0
            shapes[nodes] = growing.children(above + alphabet.emitted.take(cells))
        inside = (points > 256).nonzero()[0]
        shapes[inside] = growing.children(shapes[inside] + alphabet.unfinished[points[inside] // 256])

        origins, depths = np.concatenate(growing.origins), growing.depths[: growing.size]
        order = np.argsort(depths, kind="stable")
        rank = np.zeros(growing.size * width, np.int32)
        rank[order * width] = np.arange(growing.size)
        self._depths = depths[order].astype(np.int32)
        self._classes = origins[order] % width
        self._parents = rank[origins[order] - self._classes].astype(np.intp)
        self._of_node = rank.take(shapes)
        self.of_token = self._of_node.take(trie.node_of_token).astype(np.intp)
        self._of_node[inside] = 0  # Nothing can follow half a character.

        starts = np.searchsorted(self._depths, np.arange(1, self._depths[-1] + 2))
        wide = int((np.diff(starts) > _FEW_SHAPES).nonzero()[0].max(initial=-1)) + 1
        self._levels = [slice(*ends) for ends in pairwise(starts[: wide + 1].tolist())]
        self._deep = deep = int(starts[wide])
        self._deep_steps = self._parents[deep:].tolist(), self._classes[deep:].tolist()
        tables.spend(self._of_node.nbytes + self.of_token.nbytes + 20 * growing.size)

    def walk(self, table: Table, state: int) -> Costs:
        rows = np.zeros(len(self._depths), np.intp)
        rows[1] = (state + 1) * self._width
        for level in self._levels:
            rows[level] = table.targets.take(rows.take(self._parents[level]) + self._classes[level])
        cells, targets = rows.data, table.targets.data
        for shape, (parent, column) in enumerate(zip(*self._deep_steps, strict=True), self._deep):
            cells[shape] = targets[cells[parent] + column]
        needs = table.needs.take(rows)
        return Costs(needs + self._depths, np.where(needs, np.int32(NEVER), self._depths))

    def exits(self, follow: int) -> tuple[Indexes, Indexes]:
        """Where a byte in `follow` comes after whole characters, and the shape of those."""
        trie = self._trie
        nodes = trie.inner_nodes(follow)
        positions, owners = trie.suffixes_from(nodes[self._of_node[trie.parents[nodes]] > 0])
        self._tables.spend(2 * positions.nbytes)
        return positions, self._of_node[trie.parents[owners]].astype(np.intp)


class _Growing:
    """A trie that gains many nodes at a time. A node is its row's offset; class 0 leads to itself."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._children = np.full(1024 * width, -1, np.int32)
        self._children[: width + 1] = [0] * width + [width]
        self.size = 2
        self.depths = np.zeros(1024, np.uint16)
        self.origins = [np.zeros(2, np.intp)]  # Each node's parent plus its class.

    def children(self, cells: Indexes) -> NDArray[np.int32]:
        """The node for each sum of a node and a class."""
        found = self._children.take(cells)
        missing = cells[found < 0]
        if not len(missing):
            return found
        # Of the cells that are equal, one keeps the number that it wrote.
        numbers = np.arange(len(missing), dtype=np.int32)
        self._children[missing] = numbers
        new = missing[self._children.take(missing) == numbers]
        start, width = self.size, self._width
        self.size += len(new)
        if self.size > len(self.depths):
            self._children = np.concatenate((self._children, np.full(self.size * width, -1, np.int32)))
            self.depths = np.concatenate((self.depths, np.zeros(self.size, np.uint16)))
        offsets = np.arange(start * width, self.size * width, width)
        self._children[new] = self._children[offsets] = offsets
        self.depths[start : self.size] = self.depths.take(new // width) + 1
        self.origins.append(new)
        return self._children.take(cells)
