"""Finds the tokens that a state allows.

Each expression splits a set of token suffixes into those that fit inside it and what is left of
those that run past its end; the next expression carries on with the leftovers. The splits are
remembered, and since equal expressions and equal sets are one object, grammars share most of them.
"""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from gbnf.matching.expressions import core as ex
from gbnf.matching.expressions.any_order import NextMember
from gbnf.matching.expressions.automata import Capped, State
from gbnf.matching.expressions.core import Expr, Pool
from gbnf.matching.expressions.without import Without
from gbnf.matching.filters.interface import Filtered
from gbnf.matching.masks.regular import LoopMode, RegularSplits, Split, TooAmbiguous
from gbnf.matching.masks.sets import NO_PARTS, Mask, Masks, Parts
from gbnf.matching.masks.spelling import Speller
from gbnf.matching.masks.suffixes import Corpus, Suffixes
from gbnf.matching.tokens import TokenTable
from gbnf.syntax.tree import Ranges

T = TypeVar("T")

_NOTHING: Split = (NO_PARTS, None)
_FEW_UNDECIDED = 3000
_FEW_PARTS = 12
_MANY_PARTS = 150  # Long chains of choices and ambiguous grammars would pile them up.


class Scanner:
    """Everything that grammars share on one vocabulary."""

    def __init__(self, table: TokenTable, pool: Pool) -> None:
        self.pool = pool
        self.serial = ex.new_serial()
        self.tables = tables = pool.caches.tables()
        self._scratch = scratch = pool.caches.tables(scratch=True)
        self.corpus = Corpus(table, tables)
        self.masks = Masks(len(table), tables)
        self.interned = tables.cached(self._made, 500)
        self._spellers: dict[Ranges, Speller] = tables.new(1000)
        self._end = tuple(table.end)
        self._regular = regular = RegularSplits(self.corpus, self.masks, tables, pool.caches)
        self.start_afresh()
        self._exact_splits: dict[tuple[int, int, int], Split] = scratch.new(320)
        self._greedy_splits: dict[tuple[int, int, int], Split] = scratch.new(320)
        self._splits = self._exact_splits
        self._undecided = tables.cached(self._tokens_outside, 200)
        self._literals: dict[tuple[int, int], Split] = scratch.new(320)
        self._other_than = tables.cached(self._not_starting_with, 500)
        self._splitters: dict[type[Expr], Callable[[Any, Suffixes, int], Split]] = {
            ex.Lit: self._literal,
            ex.Seq: self._sequence,
            ex.Stack: self._sequence,
            ex.Alt: self._choice,
            ex.Rule: self._named,
            ex.Rep: self._repeat,
            Without: self._without,
            NextMember: self._next_member,
            Filtered: self._named,
            ex.Branch: regular.plain,
            ex.Loop: regular.loop,
            State: regular.automaton,
            Capped: regular.automaton,
        }

    def start_afresh(self) -> None:
        """Drop all that a thread may be in the middle of, as a forked process must."""
        self._lock = threading.Lock()
        self._regular.drop_walker()

    def _made(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """Through `interned`, a fact about this vocabulary is made only once."""
        return make(self, *arguments)

    def speller(self, named: Ranges, *, is_shared: bool) -> Speller:
        """A speller that avoids the tokens in `named`. Only a shared one is kept for later calls."""
        known = self._spellers if is_shared else {}
        return known.get(named) or known.setdefault(named, Speller(self.corpus, self.pool.caches, named))

    def find_mask(self, state: Expr) -> Mask:
        """The text tokens that the state allows, and the end tokens if it is complete."""
        tokens = self.corpus.whole_tokens
        with self._lock:
            parts = self._allowed(state, tokens) if state.first & tokens.first else NO_PARTS
            return self.masks.mask(parts + self._end if state.nullable else parts)

    def _allowed(self, state: Expr, tokens: Suffixes) -> Parts:
        try:
            return self._read(LoopMode.UNAMBIGUOUS, state, tokens)
        except TooAmbiguous:
            pass
        # Most tokens fit without leaving a loop early. Only the others are read in every way.
        sure = self._read(LoopMode.GREEDY, state, tokens)
        others = self._undecided(self.masks.mask(sure))
        if others is None or not others.first & state.first:
            return sure
        if len(others.positions) > _FEW_UNDECIDED or self.pool.interned(_is_recursive, state):
            with suppress(TooAmbiguous):
                return sure + self._read(LoopMode.EVERY, state, others)
        return sure + self._regular.plain(state, others, 0)[0]

    def _read(self, mode: LoopMode, state: Expr, tokens: Suffixes) -> Parts:
        self._regular.start(mode)
        self._splits = self._greedy_splits if mode is LoopMode.GREEDY else self._exact_splits
        return self._splitters[type(state)](state, tokens, 0)[0]

    def _tokens_outside(self, mask: Mask) -> Suffixes | None:
        starts = self.corpus.whole_tokens.positions
        return self.corpus.suffixes(starts[~mask.array().take(self.corpus.token_at.take(starts))])

    # Each splitter is given suffixes of which some start with a byte in the expression's `first`.
    # Its leftovers come from matches that are not empty, and hold at least those that start with
    # a byte in `follow`.

    def _literal(self, expr: ex.Lit, suffixes: Suffixes, follow: int) -> Split:
        key = (expr.serial, suffixes.serial)
        split = self._literals.get(key)
        if split is None:
            tokens, longer = suffixes.along(expr.text)
            parts = tokens if isinstance(tokens, tuple) else self.masks.parts(tokens)
            split = self._literals[key] = (parts, None if longer is None else self.corpus.suffixes(longer))
        return split if split[1] is None or split[1].first & follow else (split[0], None)

    def _sequence(self, expr: ex.Seq, suffixes: Suffixes, follow: int) -> Split:
        key = (expr.serial, suffixes.serial, follow)
        split = self._splits.get(key)
        if split is not None:
            return split
        head, tail = expr.head, expr.tail
        parts, middle = _NOTHING
        rest = None
        if not head.nullable or head.first & suffixes.first:
            after_head = tail.first | follow if tail.nullable else tail.first
            parts, middle = self._splitters[type(head)](head, suffixes, after_head)
        if middle is not None:
            if middle.first & tail.first:
                more, rest = self._splitters[type(tail)](tail, middle, follow)
                parts += more
            if tail.nullable and middle.first & follow:
                rest = middle if rest is None else self.corpus.union(rest, middle)
        if head.nullable and suffixes.first & tail.first:
            more, other = self._splitters[type(tail)](tail, suffixes, follow)
            parts += more
            if other is not None:
                rest = other if rest is None else self.corpus.union(rest, other)
        split = self._splits[key] = (self.masks.condensed(parts) if len(parts) > _MANY_PARTS else parts, rest)
        return split

    def _choice(self, expr: ex.Alt, suffixes: Suffixes, follow: int) -> Split:
        key = (expr.serial, suffixes.serial, follow)
        split = self._splits.get(key)
        if split is not None:
            return split
        first = suffixes.first
        splits = [
            self._splitters[type(option)](option, suffixes, follow)
            for option in expr.options
            if option.first & first
        ]
        split = self._splits[key] = self._joined(splits)
        return split

    def _named(self, expr: ex.Named, suffixes: Suffixes, follow: int) -> Split:
        body = expr.body
        return self._splitters[type(body)](body, suffixes, follow)

    def _next_member(self, expr: NextMember, suffixes: Suffixes, follow: int) -> Split:
        """Splits by the one member if no token runs past it, since that split is shared by many states."""
        member, joining = expr.one_member()
        parts, rest = self._splitters[type(member)](member, suffixes, follow | joining)
        return (parts, None) if rest is None else self._named(expr, suffixes, follow)

    def _repeat(self, expr: ex.Rep, suffixes: Suffixes, follow: int) -> Split:
        if expr.low:
            return self._named(self._within_reach(expr), suffixes, follow)
        key = (expr.serial, suffixes.serial, follow)
        split = self._splits.get(key)
        if split is None:
            split = self._splits[key] = self._rounds(expr.item, expr.high, suffixes, follow)
        return split

    def _rounds(self, item: Expr, most: int | None, suffixes: Suffixes, follow: int) -> Split:
        """Items, one after another. A suffix that an earlier round has left needs no later one."""
        splitter, onward = self._splitters[type(item)], follow | item.first
        parts, left = splitter(item, suffixes, onward)
        new, rounds = left, 1
        while left is not None and new is not None and new.first & item.first and rounds != most:
            more, rest = splitter(item, new, onward)
            parts += more
            rounds += 1
            new = rest and self.corpus.difference(rest, left.positions)
            if new is not None:
                left = self.corpus.union(left, new)
        parts = self.masks.condensed(parts) if len(parts) > _MANY_PARTS else parts
        return parts, left if left is not None and left.first & follow else None

    def _without(self, expr: Without, suffixes: Suffixes, follow: int) -> Split:
        key = (expr.serial, suffixes.serial, follow)
        split = self._splits.get(key)
        if split is None:
            first = suffixes.first
            spelled = frozenset(
                [word for word in expr.words if first >> word[0] & 1 and suffixes.under(word)]
            )
            others = self._other_than(suffixes, spelled) if spelled else suffixes
            if others is None or not others.first & expr.first:
                return _NOTHING
            split = self._splits[key] = self._splitters[type(expr.item)](expr.item, others, follow)
        return split

    def _joined(self, splits: list[Split]) -> Split:
        if len(splits) == 1:
            return splits[0]
        self.pool.caches.work(len(splits))
        parts: Parts = ()
        rests = set()
        for more, rest in splits:
            parts += more
            if rest is not None:
                rests.add(rest)
        if len(parts) > _FEW_PARTS:
            parts = tuple(dict.fromkeys(parts))
            parts = self.masks.condensed(parts) if len(parts) > _MANY_PARTS else parts
        return parts, self.corpus.union(*rests) if len(rests) > 1 else rests.pop() if rests else None

    def _within_reach(self, expr: ex.Rep) -> ex.Rep:
        """The repeat without the bounds that no single token can reach."""
        longest = self.corpus.longest
        high = None if expr.high is None or expr.high > longest else expr.high
        if high == expr.high and expr.low <= longest:
            return expr
        simpler = expr.pool.repeat(expr.item, min(expr.low, longest), high)
        assert isinstance(simpler, ex.Rep)
        return simpler

    def _not_starting_with(self, suffixes: Suffixes, prefixes: frozenset[bytes]) -> Suffixes | None:
        dropped = [position for prefix in prefixes for position in suffixes.under(prefix)]
        return self.corpus.difference(suffixes, np.array(dropped))


def _is_recursive(pool: Pool, expr: Expr) -> bool:
    """Whether it holds a recursive rule. Without one it has few derivatives, and is quick to walk."""
    parts: tuple[Expr, ...] = ()
    if isinstance(expr, ex.Seq):
        parts = (expr.head, expr.tail)
    elif isinstance(expr, ex.Alt | ex.Rep):
        parts = expr.options if isinstance(expr, ex.Alt) else (expr.item,)
    return isinstance(expr, ex.Rule) or any(pool.interned(_is_recursive, part) for part in parts)
