"""Works out beforehand what a step would cost llama.cpp, which nothing can stop once it has begun.

llama.cpp keeps a stack for each reading of the text. To refuse a token it tries every path of stacks along
the token's characters, and in an ambiguous grammar their number can double with each one. The same search
is made here with its results remembered, which counts the paths without going down each.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.matching.tokens import TokenTable
from gbnf.syntax.llama_cpp.lowering import ElementType, Lowered

_MOST_REMEMBERED = 300_000
_MANY_STACKS = 100
_LONGEST_PROBE = 200
_RUNS = re.compile(r"([a-z]+)|([A-Z]+)|([0-9]+)|([^\0-\x7f]+)|(.)\5*", re.DOTALL)
_ENDS = (ElementType.END, ElementType.ALT)
_TOKENS = (ElementType.TOKEN, ElementType.TOKEN_NOT)
_NEGATED = (ElementType.CHAR_NOT, ElementType.CHAR_ANY, ElementType.TOKEN_NOT)
_UPPER_BOUNDS = (ElementType.CHAR_RNG_UPPER, ElementType.TOKEN_RNG_UPPER)
_FURTHER_MEMBERS = (ElementType.CHAR_ALT, ElementType.TOKEN_ALT)


@lru_cache(maxsize=1)
def probes_of(table: TokenTable) -> list[str]:
    """The tokens that stand for a vocabulary: of those with one pattern of runs, the one with the longest."""
    chosen: dict[tuple[object, ...], tuple[int, int, str]] = {}
    for token, piece in enumerate(table.pieces):
        if token not in table.control and (text := piece.decode(errors="ignore")[:_LONGEST_PROBE]):
            runs = list(_RUNS.finditer(text))
            pattern = tuple([run[5] or run.lastindex for run in runs])
            rank = (max([len(run[0]) for run in runs]), len(text), text)
            chosen[pattern] = max(chosen.get(pattern, rank), rank)
    return [text for _, _, text in chosen.values()]


def too_ambiguous(what: str) -> GrammarError:
    return GrammarError(
        f"llama.cpp follows each reading of the text on its own, and this grammar has more than {what} here;"
        ' use the default engine="numpy", which shares them'
    )


class _Terminal(NamedTuple):
    """A class of characters or of tokens, and the position of the element after it."""

    ranges: list[tuple[int, int]]
    is_negated: bool
    is_token: bool
    end: int

    def takes(self, value: int, *, is_token: bool = False) -> bool:
        is_listed = any(low <= value <= high for low, high in self.ranges)
        return is_token == self.is_token and is_listed != self.is_negated


class _Stack:
    """A position in the grammar's elements, on top of another stack. Equal stacks are one object."""

    def __init__(self, position: int, below: _Stack | None = None) -> None:
        self.position, self.below = position, below or self
        self.above: dict[int, _Stack] = {}


class Stacks:
    """The stacks of one grammar. The empty one stands at the last element, an end that takes nothing."""

    def __init__(self, lowered: Lowered) -> None:
        self._elements = [element for rule in lowered.rules for element in rule]
        self._options: list[list[int]] = []
        start = 0
        for rule in lowered.rules:
            others = [start + index + 1 for index, (kind, _) in enumerate(rule) if kind == ElementType.ALT]
            self._options.append([start, *others])
            start += len(rule)
        self._readings: dict[frozenset[_Stack], Readings] = {}
        self.terminal, self.after = cache(self._terminal), cache(self._after)
        empty = _Stack(-1)
        roots = [self._pushed(option, empty) for option in self._options[lowered.root]]
        self.start = self.readings(self._expanded(roots))

    def readings(self, stacks: Sequence[_Stack]) -> Readings:
        self._check_count(len(stacks))
        key = frozenset(stacks)
        return self._readings.get(key) or self._readings.setdefault(key, Readings(self, stacks))

    def paths(
        self, stacks: Iterable[_Stack], text: str, known: dict[tuple[_Stack, str], tuple[int, bool]]
    ) -> tuple[int, bool]:
        """How many paths llama.cpp tries for the text, and whether one of them takes it all."""
        total = 0
        for stack in stacks if text else ():
            if (stack, text) not in known:
                if len(known) > _MOST_REMEMBERED:
                    raise too_ambiguous(f"{_MOST_REMEMBERED:,} for the next token")
                takes = self.terminal(stack.position).takes(ord(text[0]))
                known[stack, text] = self.paths(self.after(stack), text[1:], known) if takes else (0, False)
            count, is_taken = known[stack, text]
            total += 1 + count
            if is_taken:
                return total, True
        return total, not text

    def _after(self, stack: _Stack) -> list[_Stack]:
        """The stacks once this one has taken a character, in the order in which llama.cpp tries them."""
        return self._expanded([self._pushed(self.terminal(stack.position).end, stack.below)])

    def _expanded(self, pending: list[_Stack]) -> list[_Stack]:
        seen: set[_Stack] = set()
        found: list[_Stack] = []
        while pending:
            if (stack := pending.pop()) in seen:
                continue
            seen.add(stack)
            kind, rule = self._elements[stack.position]
            if kind == ElementType.RULE_REF:
                self._check_count(len(found))
                rest = self._pushed(stack.position + 1, stack.below)
                pending += [self._pushed(option, rest) for option in self._options[rule]]
            else:
                found.append(stack)
        return found

    def _check_count(self, count: int) -> None:
        # llama.cpp merges the common starts of options, so a long list of them does not count.
        if count > limits.NATIVE_STACKS + len(self._elements):
            raise too_ambiguous(f"{limits.NATIVE_STACKS:,}")

    def _pushed(self, position: int, below: _Stack) -> _Stack:
        is_end = self._elements[position].type in _ENDS
        return below if is_end else below.above.setdefault(position, _Stack(position, below))

    def _terminal(self, position: int) -> _Terminal:
        kind, value = self._elements[position]
        ranges = [] if kind in (ElementType.CHAR_ANY, ElementType.END) else [(value, value)]
        end = position + 1
        while (element := self._elements[end]).type in (*_UPPER_BOUNDS, *_FURTHER_MEMBERS):
            low = ranges.pop()[0] if element.type in _UPPER_BOUNDS else element.value
            ranges.append((low, element.value))
            end += 1
        return _Terminal(ranges, kind in _NEGATED, kind in _TOKENS, end)


class Readings:
    """The stacks after some text."""

    def __init__(self, grammar: Stacks, stacks: Sequence[_Stack]) -> None:
        self._grammar = grammar
        self._stacks = stacks
        self._steps: dict[str, tuple[Readings, bool]] = {}
        self.is_probed = False
        # The stacks by the one value that they want, so that a long list of options is not searched.
        self._wanting: dict[int | None, list[_Stack]] = {}
        for stack in stacks:
            ranges, is_negated, *_ = grammar.terminal(stack.position)
            is_single = not is_negated and len(ranges) == 1 and ranges[0][0] == ranges[0][1]
            self._wanting.setdefault(ranges[0][0] if is_single else None, []).append(stack)

    def after(self, text: str, token: int) -> Readings:
        """After a token, which completes the characters in `text`."""
        readings = self
        for character in text:
            readings = readings._step(character)[0]
        named = chain.from_iterable(self._taking(token, is_token=True))
        return self._grammar.readings([*readings._stacks, *named])

    def check(self, texts: Iterable[str]) -> None:
        """Raise if llama.cpp would take very long to judge these tokens."""
        known: dict[tuple[_Stack, str], tuple[int, bool]] = {}
        paths = 0
        for text in filter(self._may_multiply, texts):
            paths += self._grammar.paths(self._stacks, text, known)[0]
            if paths > limits.NATIVE_PATHS:
                raise too_ambiguous(f"{limits.NATIVE_PATHS:,} for the next token")

    def _may_multiply(self, text: str) -> bool:
        """If not, the paths along the text are no more than the stacks, which have their own limit."""
        readings = self
        for character in text:
            readings, multiplies = readings._steps.get(character) or readings._step(character)
            if multiplies or not readings._stacks:
                return multiplies
        return False

    def _step(self, character: str) -> tuple[Readings, bool]:
        """The readings after the character, and whether paths have joined or the stacks have become many."""
        if character not in self._steps:
            reached = self._taking(ord(character))
            stacks = list(dict.fromkeys(chain.from_iterable(reached)))
            have_grown = len(reached) > 1 and len(stacks) > max(len(self._stacks), _MANY_STACKS)
            have_joined = len(stacks) < sum(map(len, reached))
            self._steps[character] = (self._grammar.readings(stacks), have_joined or have_grown)
        return self._steps[character]

    def _taking(self, value: int, *, is_token: bool = False) -> list[list[_Stack]]:
        """For each stack that takes the character or token, the stacks that follow."""
        grammar, stacks = self._grammar, self._wanting.get(value, []) + self._wanting.get(None, [])
        return [
            grammar.after(s) for s in stacks if grammar.terminal(s.position).takes(value, is_token=is_token)
        ]
