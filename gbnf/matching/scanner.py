"""Finds the tokens that a state allows.

Each expression splits a set of token suffixes into those that fit inside it and what is left of
those that run past its end; the next expression carries on with the leftovers. The splits are
remembered, and since equal expressions and equal sets are one object, grammars share most of them.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gbnf.matching import expressions as ex
from gbnf.matching.automata import Capped, State
from gbnf.matching.expressions import Expr, Pool
from gbnf.matching.masks import NO_PARTS, Flags, Mask, Masks, Parts
from gbnf.matching.regular import RegularSplits, Split, TooAmbiguous
from gbnf.matching.repeats import Unrepeated
from gbnf.matching.suffixes import Corpus, Suffixes
from gbnf.matching.tokens import TokenTable
from gbnf.matching.without import Without

_NOTHING: Split = (NO_PARTS, None)
_MANY_PARTS = 150  # Long chains of choices and ambiguous grammars would pile them up.


class Scanner:
    """Everything that grammars share on one vocabulary."""

    def __init__(self, table: TokenTable, pool: Pool) -> None:
        self.pool = pool
        self.serial = ex.new_serial()
        self.tables = tables = pool.caches.tables()
        self.corpus = Corpus(table, tables)
        self.masks = Masks(len(table), tables)
        self.character_ends: dict[Expr, Flags] = tables.new(200 + len(table))
        self._end = tuple(table.end)
        self._regular = RegularSplits(self.corpus, self.masks, tables)
        self.start_afresh()
        self._splits: dict[tuple[int, int, int], Split] = tables.new(320, scratch=True)
        self._literals: dict[tuple[int, int], Split] = tables.new(320, scratch=True)
        self._reduced: dict[tuple[Suffixes, frozenset[bytes]], Suffixes | None] = tables.new(500)

    def start_afresh(self) -> None:
        """Drop all that a thread may be in the middle of, as a forked process must."""
        self._lock = threading.Lock()
        self._regular.drop_walker()

    def find_mask(self, state: Expr) -> Mask:
        """The text tokens that the state allows, and the end tokens if it is complete."""
        tokens = self.corpus.whole_tokens
        with self._lock:
            parts = self._allowed(state, tokens) if state.first & tokens.first else NO_PARTS
            return self.masks.mask(parts + self._end if state.nullable else parts)

    def _allowed(self, state: Expr, tokens: Suffixes) -> Parts:
        self._regular.leftovers_made = 0
        try:
            return _SPLITTERS[type(state)](self, state, tokens, 0)[0]
        except TooAmbiguous:
            self._regular.leftovers_made = 0
            return self._regular.plain(state, tokens, 0)[0]

    # Each splitter is given suffixes of which some start with a byte in the expression's `first`.
    # Its leftovers come from matches that are not empty, and hold at least those that start with
    # a byte in `follow`.

    def _literal(self, expr: ex.Lit, suffixes: Suffixes, follow: int) -> Split:
        key = (expr.serial, suffixes.serial)
        split = self._literals.get(key)
        if split is None:
            text = expr.text
            by_text = suffixes.bucket(text[0]).tokens
            tokens, rest = NO_PARTS, None
            for size in range(1, len(text) + 1):
                same = by_text.get(text[:size])
                if same is None:
                    break
                tokens += same
            else:
                if longer := suffixes.under(text)[len(by_text[text]) :]:
                    rest = self.corpus.suffixes(np.array(longer, np.intp) + len(text))
            split = self._literals[key] = (tokens, rest)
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
            parts, middle = _SPLITTERS[type(head)](self, head, suffixes, after_head)
        if middle is not None:
            if middle.first & tail.first:
                more, rest = _SPLITTERS[type(tail)](self, tail, middle, follow)
                parts += more
            if tail.nullable and middle.first & follow:
                rest = middle if rest is None else self.corpus.union((rest, middle))
        if head.nullable and suffixes.first & tail.first:
            more, other = _SPLITTERS[type(tail)](self, tail, suffixes, follow)
            parts += more
            if other is not None:
                rest = other if rest is None else self.corpus.union((rest, other))
        split = self._splits[key] = (self.masks.condensed(parts) if len(parts) > _MANY_PARTS else parts, rest)
        return split

    def _choice(self, expr: ex.Alt, suffixes: Suffixes, follow: int) -> Split:
        key = (expr.serial, suffixes.serial, follow)
        split = self._splits.get(key)
        if split is not None:
            return split
        first = suffixes.first
        splits = [
            _SPLITTERS[type(option)](self, option, suffixes, follow)
            for option in expr.options
            if option.first & first
        ]
        self.pool.caches.work(len(splits))
        if len(splits) == 1:
            split = splits[0]
        else:
            rests = {rest for _, rest in splits if rest is not None}
            parts = tuple({part: None for parts, _ in splits for part in parts})
            parts = self.masks.condensed(parts) if len(parts) > _MANY_PARTS else parts
            split = (parts, self.corpus.union(rests) if len(rests) > 1 else rests.pop() if rests else None)
        self._splits[key] = split
        return split

    def _named(self, expr: ex.Named, suffixes: Suffixes, follow: int) -> Split:
        body = expr.body
        return _SPLITTERS[type(body)](self, body, suffixes, follow)

    def _unrepeated(self, expr: Unrepeated, suffixes: Suffixes, follow: int) -> Split:
        return _SPLITTERS[type(expr.item)](self, expr.item, suffixes, follow)

    def _repeat(self, expr: ex.Rep, suffixes: Suffixes, follow: int) -> Split:
        body = self._within_reach(expr).body
        return _SPLITTERS[type(body)](self, body, suffixes, follow)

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
            split = self._splits[key] = _SPLITTERS[type(expr.item)](self, expr.item, others, follow)
        return split

    def _loop(self, expr: ex.Loop, suffixes: Suffixes, follow: int) -> Split:
        return self._regular.loop(expr, suffixes, follow)

    def _state(self, expr: State, suffixes: Suffixes, follow: int) -> Split:
        return self._regular.state(expr, suffixes, follow)

    def _capped(self, expr: Capped, suffixes: Suffixes, follow: int) -> Split:
        return self._regular.capped(expr, suffixes, follow)

    def _plain(self, expr: Expr, suffixes: Suffixes, follow: int) -> Split:
        return self._regular.plain(expr, suffixes, follow)

    def _within_reach(self, expr: ex.Rep) -> ex.Rep:
        """The repeat without the bounds that no single token can reach."""
        longest = self.corpus.longest
        high = None if expr.high is None or expr.high > longest else expr.high
        if high == expr.high and expr.low <= longest:
            return expr
        simpler = expr.pool.repeat(expr.item, min(expr.low, longest), high)
        assert isinstance(simpler, ex.Rep)
        return simpler

    def _other_than(self, suffixes: Suffixes, prefixes: frozenset[bytes]) -> Suffixes | None:
        key = (suffixes, prefixes)
        if key not in self._reduced:
            dropped = [position for prefix in prefixes for position in suffixes.under(prefix)]
            others = self.corpus.suffixes(suffixes.positions[~np.isin(suffixes.positions, dropped)])
            self._reduced[key] = others
            return others
        return self._reduced.get(key)


_Splitter: TypeAlias = Callable[[Scanner, Any, Suffixes, int], Split]


class _Splitters(dict[type[Expr], _Splitter]):
    def __missing__(self, kind: type[Expr]) -> _Splitter:
        """Any other expression is split by its body if it has one, and else walked as an automaton."""
        self[kind] = Scanner._named if issubclass(kind, ex.Named) else Scanner._plain
        return self[kind]


_SPLITTERS = _Splitters(
    {
        ex.Lit: Scanner._literal,
        ex.Seq: Scanner._sequence,
        ex.Stack: Scanner._sequence,
        ex.Alt: Scanner._choice,
        ex.Rep: Scanner._repeat,
        ex.Loop: Scanner._loop,
        Without: Scanner._without,
        State: Scanner._state,
        Capped: Scanner._capped,
        Unrepeated: Scanner._unrepeated,
    }
)
