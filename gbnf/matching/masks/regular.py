"""Splits token suffixes by a regular expression. Each walk of the vocabulary serves many states."""

from enum import Enum, auto
from typing import TypeAlias

import numpy as np

from gbnf.matching.caches import Caches, Tables
from gbnf.matching.expressions.automata import Capped, Machine, State, endless_states
from gbnf.matching.expressions.core import ALL_BYTES, Expr, Loop
from gbnf.matching.masks.sets import Masks, Parts, Tokens
from gbnf.matching.masks.shapes import NEVER, Costs, Shapes, Table, alphabet_of, table_of
from gbnf.matching.masks.suffixes import Corpus, Indexes, Suffixes
from gbnf.matching.masks.transitions import byte_flags
from gbnf.matching.masks.trie import Trie
from gbnf.matching.masks.walk import Walked, Walker

# The tokens whose suffix fits inside an expression, and what is left of those that run past its end.
Split: TypeAlias = tuple[Parts, Suffixes | None]

_TRIE_SHARE = 6  # The trie pays when more than one token in so many is to be walked.
_MANY_TOKENS = 2000
_SHORT_BOUND = 12
_FEW_BYTES = 16
_FEW_CLASSES = 8
_FEW_STATES = 8
_NO_CAP = NEVER - 1
_MOST_LEFTOVERS = 250_000  # For one mask.


class LoopMode(Enum):
    """What to do at a loop that could either take a byte or leave it to what follows."""

    UNAMBIGUOUS = auto()  # Raise `TooAmbiguous`, if many tokens are concerned.
    GREEDY = auto()  # Take it. Some of the allowed tokens are then missed.
    EVERY = auto()  # Do both, and raise `TooAmbiguous` if that leaves too much.


class TooAmbiguous(Exception):
    """Many tokens can be split in many ways."""


class RegularSplits:
    """Splitters for `Scanner` that walk the tokens' bytes. One thread at a time may use them."""

    def __init__(self, corpus: Corpus, masks: Masks, tables: Tables, caches: Caches) -> None:
        self._caches = caches
        self._corpus = corpus
        self._masks = masks
        self._tables = tables
        self._trie = Trie(corpus, masks.size)
        self._walker = Walker(corpus)
        self.start(LoopMode.UNAMBIGUOUS)
        self.plain = tables.cached(self._plain, 300)
        self.automaton = tables.cached(self._automaton, 300)
        self._loops: dict[tuple[int, ...], Split] = tables.new(300)
        self._counted = tables.cached(self._counted_walk, 800)
        self._of_others = tables.cached(self._walk_of_others, 800)
        self._inside_loop = tables.cached(self._tokens_inside_loop, 150)
        self._of_shapes = tables.cached(self._tokens_of_shapes, 150)
        self._costs = tables.cached(self._costs_of, 500)
        self._exits = tables.cached(Shapes.exits, 300)
        self._shaped = tables.cached(self._shapes_for, 300)
        self._shapes: dict[tuple[Expr, ...], Shapes | None] = tables.new(300)

    def start(self, mode: LoopMode) -> None:
        self._mode = mode
        self._leftovers_made = 0

    def drop_walker(self) -> None:
        self._walker = Walker(self._corpus)

    def _plain(self, expr: Expr, suffixes: Suffixes, follow: int) -> Split:
        """Walks the expression as an automaton over bytes."""
        walked = self._walk(expr, suffixes, follow, count=False)
        return self._masks.parts(walked.inside), self._leftovers(walked.exits, walked.inside)

    def loop(self, loop: Loop, suffixes: Suffixes, follow: int) -> Split:
        """Splits by a repeated character. One walk serves all bounds, as it counts a token's characters."""
        item, longest = loop.item, suffixes.longest
        low = loop.low if loop.low < longest else longest
        high = loop.high if loop.high is not None and loop.high < longest else longest
        if follow & item.first and self._mode is not LoopMode.EVERY:
            if self._mode is LoopMode.GREEDY:
                follow &= ~item.first
            elif self._is_wide(item, suffixes, high):
                raise TooAmbiguous
        key = (item.serial, suffixes.serial, follow, low, high)
        split = self._loops.get(key)
        if split is not None:
            return split
        is_ambiguous = follow & item.first
        # Many different bytes to leave at would each need a walk.
        leaving = ALL_BYTES & ~item.first if follow.bit_count() > _FEW_BYTES else follow
        leaving = 0 if is_ambiguous else leaving
        walked, greatest = self._counted(item, suffixes, leaving)
        most = min(high, greatest)
        _, _, exits, counts = self._of_others(item, suffixes, most) if is_ambiguous else walked
        if len(exits):
            may_follow = byte_flags(follow).take(self._corpus.symbols.take(exits))
            exits = exits[(counts >= low) & (counts <= high) & may_follow]
        parts = self._inside_loop(item, suffixes, leaving, most)
        split = self._loops[key] = (parts, self._leftovers(exits, None))
        return split

    def _is_wide(self, item: Expr, suffixes: Suffixes, high: int) -> bool:
        """Whether a loop takes most of the vocabulary, or has a bound that cuts many tokens."""
        count = suffixes.count_starting(item.first)
        return count > len(self._corpus.whole_tokens.positions) * 2 // 3 or (
            count > _MANY_TOKENS and high < _SHORT_BOUND
        )

    def _counted_walk(self, item: Expr, suffixes: Suffixes, follow: int) -> tuple[Walked, int]:
        """The walk of any number of items, and the most that one token holds."""
        walked = self._walk(item.pool.repeat(item, 0, None), suffixes, follow, count=True)
        self._tables.spend(sum(array.nbytes for array in walked))
        return walked, int(walked.inside_counts.max(initial=0))

    def _tokens_inside_loop(self, item: Expr, suffixes: Suffixes, follow: int, most: int) -> Parts:
        return self._masks.parts(self._counted(item, suffixes, follow)[0].inside_within(most))

    def _walk_of_others(self, item: Expr, suffixes: Suffixes, most: int) -> Walked:
        """Finds every exit from a loop, but only for tokens that do not fit inside it and so need one."""
        inside = self._counted(item, suffixes, 0)[0].inside_within(most)
        positions = self._without(suffixes.starting_with(item.first), inside)
        walked = self._usable_walker().walk(item.pool.repeat(item, 0, None), positions, ALL_BYTES, count=True)
        self._tables.spend(sum(array.nbytes for array in walked))
        return walked

    def _without(self, positions: Indexes, tokens: Tokens) -> Indexes:
        if not len(positions) or not len(tokens):
            return positions
        flags = tokens if tokens.dtype == np.bool_ else self._masks.flags_of(tokens)
        return positions[~flags.take(self._corpus.token_at.take(positions))]

    def _automaton(self, expr: State | Capped, suffixes: Suffixes, follow: int) -> Split:
        """Splits by an automaton's state. States that allow many tokens share one walk of the vocabulary."""
        state, room = (expr.item, expr.room) if isinstance(expr, Capped) else (expr, _NO_CAP)
        split = None
        if type(state) is State:
            if state is not expr and room >= suffixes.longest + state.machine.greatest_need:
                return self.automaton(state, suffixes, follow)
            if suffixes is self._corpus.whole_tokens and suffixes.count_starting(expr.first) > _MANY_TOKENS:
                split = self._endless(state, follow) if state is expr else None
                split = split or self._by_shapes(state, room, follow)
        return split or self._plain(expr, suffixes, follow)

    def _endless(self, state: State, follow: int) -> Split | None:
        """Splits by a state that can read any run of some characters, as in an unanchored pattern.

        It allows the same tokens as a loop over those characters, so only the leftovers need a walk.
        """
        unit = state.pool.interned(endless_states, state.machine).get(state.index)
        if unit is None or follow & unit.first:
            return None
        loop = unit.pool.repeat(unit, 0, None)
        assert isinstance(loop, Loop)
        parts, rest = self.loop(loop, self._corpus.whole_tokens, follow)
        if rest is not None:
            walked = self._usable_walker().walk(state, rest.token_starts(), follow & ALL_BYTES, count=False)
            rest = self._corpus.suffixes(walked.exits)
        return parts, rest

    def _by_shapes(self, state: State, room: int, follow: int) -> Split | None:
        machine = state.machine
        pays = room < _NO_CAP or (
            len(machine.automaton.edges) > _FEW_STATES and len(machine.labels) <= _FEW_CLASSES
        )
        if not (pays or machine.labels in self._shapes) or (found := self._shaped(machine)) is None:
            return None
        shapes, table = found
        costs = self._costs(shapes, table, state.index)
        fitting = costs.inside <= room
        positions, before = self._exits(shapes, follow & ALL_BYTES)
        exits = positions[costs.whole.take(before) <= room]
        inside = fitting.take(shapes.of_token) if follow & shapes.alphabet.first else None
        return self._of_shapes(shapes, np.packbits(fitting).tobytes()), self._leftovers(exits, inside)

    def _tokens_of_shapes(self, shapes: Shapes, bits: bytes) -> Parts:
        """The tokens whose shape has its bit set. Many states and counts allow the same shapes."""
        self._tables.spend(len(bits))
        fitting = np.unpackbits(np.frombuffer(bits, np.uint8)).view(np.bool_)
        return self._masks.parts(fitting.take(shapes.of_token))

    def _costs_of(self, shapes: Shapes, table: Table, state: int) -> Costs:
        costs = shapes.walk(table, state)
        self._tables.spend(costs.inside.nbytes + costs.whole.nbytes)
        return costs

    def _shapes_for(self, machine: Machine) -> tuple[Shapes, Table] | None:
        labels = machine.labels
        if (shapes := self._shapes.get(labels)) is None:
            alphabet = alphabet_of(labels)
            shapes = self._shapes[labels] = alphabet and Shapes(alphabet, self._trie, self._tables)
        table = shapes and table_of(machine, shapes.alphabet)
        self._tables.spend(table.targets.nbytes + table.needs.nbytes if table else 0)
        return (shapes, table) if shapes and table else None

    def _leftovers(self, exits: Indexes, allowed: Tokens | None) -> Suffixes | None:
        """The suffixes that start at the exits, less those of tokens that are allowed already."""
        if allowed is not None:
            exits = self._without(exits, allowed)
        self._caches.work(20 + len(exits) // 50)
        self._leftovers_made += len(exits)
        if len(exits) and self._leftovers_made > _MOST_LEFTOVERS and self._mode is not LoopMode.GREEDY:
            raise TooAmbiguous
        return self._corpus.suffixes(exits)

    def _walk(self, expr: Expr, suffixes: Suffixes, follow: int, *, count: bool) -> Walked:
        walker = self._usable_walker()
        positions = suffixes.starting_with(expr.first & ALL_BYTES)
        if suffixes is self._corpus.whole_tokens and len(positions) * _TRIE_SHARE > len(suffixes.positions):
            return walker.walk_trie(expr, self._trie, follow & ALL_BYTES, count=count)
        return walker.walk(expr, positions, follow & ALL_BYTES, count=count)

    def _usable_walker(self) -> Walker:
        if self._walker.is_full:
            self.drop_walker()
        return self._walker
