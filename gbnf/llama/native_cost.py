"""Works out beforehand what a step would cost llama.cpp, which nothing can stop once it has begun.

llama.cpp keeps a stack for each reading of the text. To refuse a token it tries every path of stacks along
the token's characters, and in an ambiguous grammar their number can double with each one. The same search
is made here with its results remembered, which counts the paths without going down each.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.matching.tokens import TokenTable
from gbnf.support.threads import cached_property
from gbnf.syntax.llama_cpp.lowering import ElementType, Lowered

_MOST_REMEMBERED = 300_000
_MANY_STACKS = 100
_LONGEST_PROBE = 200
_RUNS = re.compile(r"([a-z]+)|([A-Z]+)|([0-9]+)|([^\0-\x7f]+)|(.)\5*", re.DOTALL)
_ENDS = (ElementType.END, ElementType.ALT)
_TOKENS = (ElementType.TOKEN, ElementType.TOKEN_NOT)
_UPPER_BOUNDS = (ElementType.CHAR_RNG_UPPER, ElementType.TOKEN_RNG_UPPER)
_FURTHER_MEMBERS = (ElementType.CHAR_ALT, ElementType.TOKEN_ALT)

_Stack: TypeAlias = int  # Its number in `Stacks`; 0 is the empty one.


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


class Stacks:
    """The stacks of one grammar, each a position in its elements and the stack below."""

    def __init__(self, lowered: Lowered) -> None:
        self._elements = [element for rule in lowered.rules for element in rule]
        self._options: list[list[int]] = []
        start = 0
        for rule in lowered.rules:
            others = [start + index + 1 for index, (kind, _) in enumerate(rule) if kind == ElementType.ALT]
            self._options.append([start, *others])
            start += len(rule)
        self._root = lowered.root
        self._adding = threading.Lock()
        self._frames: list[tuple[int, _Stack]] = [(-1, 0)]
        self._numbers: dict[tuple[int, _Stack], _Stack] = {}
        self._terminals: dict[int, tuple[list[tuple[int, int]], bool, int]] = {}
        self._after: dict[_Stack, tuple[_Stack, ...]] = {}
        self._readings: dict[frozenset[_Stack], Readings] = {}

    @property
    def start(self) -> Readings:
        return self.readings(
            self._expanded([self._pushed(option, 0) for option in self._options[self._root]])
        )

    def readings(self, stacks: Sequence[_Stack]) -> Readings:
        self._check_count(len(stacks))
        key = frozenset(stacks)
        return self._readings.get(key) or self._readings.setdefault(key, Readings(self, tuple(stacks)))

    def only_character(self, stack: _Stack) -> str | None:
        """The character that the stack wants, if it takes no other."""
        if stack and self._elements[position := self._frames[stack][0]].type == ElementType.CHAR:
            ranges = self._terminal(position)[0]
            return chr(ranges[0][0]) if len(ranges) == 1 and ranges[0][0] == ranges[0][1] < 0x110000 else None
        return None

    def takes(self, stack: _Stack, value: int, *, is_token: bool = False) -> bool:
        position = self._frames[stack][0]
        if not stack or (self._elements[position].type in _TOKENS) != is_token:
            return False
        ranges, negated, _ = self._terminal(position)
        return any(low <= value <= high for low, high in ranges) != negated

    def after(self, stack: _Stack) -> tuple[_Stack, ...]:
        """The stacks once this one has taken a character, in the order in which llama.cpp tries them."""
        if stack not in self._after:
            position, below = self._frames[stack]
            self._after[stack] = self._expanded([self._pushed(self._terminal(position)[2], below)])
        return self._after[stack]

    def paths(
        self, stacks: Iterable[_Stack], text: str, known: dict[tuple[_Stack, str], tuple[int, bool]]
    ) -> tuple[int, bool]:
        """How many paths llama.cpp tries for the text, and whether one of them takes it all."""
        total = 0
        for stack in stacks if text else ():
            if (stack, text) not in known:
                if len(known) > _MOST_REMEMBERED:
                    raise too_ambiguous(f"{_MOST_REMEMBERED:,} for the next token")
                takes = self.takes(stack, ord(text[0]))
                known[stack, text] = self.paths(self.after(stack), text[1:], known) if takes else (0, False)
            count, is_taken = known[stack, text]
            total += 1 + count
            if is_taken:
                return total, True
        return total, not text

    def _expanded(self, pending: list[_Stack]) -> tuple[_Stack, ...]:
        seen: set[_Stack] = set()
        found: list[_Stack] = []
        while pending:
            if (stack := pending.pop()) in seen:
                continue
            seen.add(stack)
            position, below = self._frames[stack]
            if stack and self._elements[position].type == ElementType.RULE_REF:
                self._check_count(len(found))
                rest = self._pushed(position + 1, below)
                pending += [
                    self._pushed(option, rest) for option in self._options[self._elements[position].value]
                ]
            else:
                found.append(stack)
        return tuple(found)

    def _check_count(self, count: int) -> None:
        # llama.cpp merges the common starts of options, so a long list of them does not count.
        if count > limits.NATIVE_STACKS + len(self._elements):
            raise too_ambiguous(f"{limits.NATIVE_STACKS:,}")

    def _pushed(self, position: int, below: _Stack) -> _Stack:
        if self._elements[position].type in _ENDS:
            return below
        with self._adding:
            if (position, below) not in self._numbers:
                self._frames.append((position, below))
                self._numbers[position, below] = len(self._frames) - 1
        return self._numbers[position, below]

    def _terminal(self, position: int) -> tuple[list[tuple[int, int]], bool, int]:
        """The ranges of a class, whether it is negated, and the position after it."""
        if position not in self._terminals:
            kind, value = self._elements[position]
            ranges, end = [] if kind == ElementType.CHAR_ANY else [(value, value)], position + 1
            while (element := self._elements[end]).type in (*_UPPER_BOUNDS, *_FURTHER_MEMBERS):
                low = ranges.pop()[0] if element.type in _UPPER_BOUNDS else element.value
                ranges.append((low, element.value))
                end += 1
            self._terminals[position] = (ranges, kind not in (ElementType.CHAR, ElementType.TOKEN), end)
        return self._terminals[position]


class Readings:
    """The stacks after some text."""

    def __init__(self, grammar: Stacks, stacks: tuple[_Stack, ...]) -> None:
        self._grammar = grammar
        self._stacks = stacks
        self._steps: dict[str, tuple[Readings | None, bool]] = {}
        self.is_probed = False

    def after(self, text: str, token: int) -> Readings:
        """After a token, which completes the characters in `text`."""
        grammar = self._grammar
        readings: Readings | None = self
        for character in text:
            readings = readings and readings._step(character)[0]
        named = [
            s
            for stack in self._stacks
            if grammar.takes(stack, token, is_token=True)
            for s in grammar.after(stack)
        ]
        return (
            grammar.readings([*(readings._stacks if readings else ()), *named])
            if named or not readings
            else readings
        )

    def check(self, texts: Iterable[str]) -> None:
        """Raise if llama.cpp would take very long to judge these tokens."""
        known: dict[tuple[_Stack, str], tuple[int, bool]] = {}
        paths = 0
        for text in texts:
            if self._may_multiply(text):
                paths += self._grammar.paths(self._stacks, text, known)[0]
                if paths > limits.NATIVE_PATHS:
                    raise too_ambiguous(f"{limits.NATIVE_PATHS:,} for the next token")

    def _may_multiply(self, text: str) -> bool:
        """If not, the paths along the text are no more than the stacks, which have their own limit."""
        readings = self
        for character in text:
            following, multiplies = readings._steps.get(character) or readings._step(character)
            if multiplies or following is None:
                return multiplies
            readings = following
        return False

    def _step(self, character: str) -> tuple[Readings | None, bool]:
        """The readings after the character, and whether paths have joined or the stacks have become many."""
        if character not in self._steps:
            grammar, (by_character, others) = self._grammar, self._by_character
            takers = by_character.get(character, []) + [s for s in others if grammar.takes(s, ord(character))]
            reached = [stack for taker in takers for stack in grammar.after(taker)]
            stacks = list(dict.fromkeys(reached))
            multiplies = len(stacks) < len(reached) or (
                len(takers) > 1 and len(stacks) > max(len(self._stacks), _MANY_STACKS)
            )
            self._steps[character] = (grammar.readings(stacks) if stacks else None, multiplies)
        return self._steps[character]

    @cached_property
    def _by_character(self) -> tuple[dict[str, list[_Stack]], list[_Stack]]:
        by_character: dict[str, list[_Stack]] = {}
        others: list[_Stack] = []
        for stack in self._stacks:
            character = self._grammar.only_character(stack)
            (others if character is None else by_character.setdefault(character, [])).append(stack)
        return by_character, others
