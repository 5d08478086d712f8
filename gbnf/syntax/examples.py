"""Random texts that a tree matches."""

import json
import random
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.json import scanner as json_scanner
from gbnf.json.values import identity
from gbnf.syntax.analysis import NEVER, Lengths, cycles, rule_graph
from gbnf.syntax.printer import spelled
from gbnf.syntax.ranges import characters_of, intersection, merged
from gbnf.syntax.rewrite.runnable import matches_nothing
from gbnf.syntax.traversal import Stage, ways
from gbnf.syntax.tree import (
    AnyChar,
    Chars,
    Distinct,
    Except,
    Literal,
    Node,
    Ranges,
    Ref,
    Repeat,
    SpelledToken,
    Tokens,
    Tree,
)
from gbnf.syntax.written import error_in

# Where characters are drawn from, and how often, if the class has any there.
_PALETTES: tuple[tuple[Ranges, int], ...] = (
    (((0x20, 0x20), (0x30, 0x39), (0x41, 0x5A), (0x61, 0x7A)), 70),
    (((0x09, 0x0A), (0x20, 0x7E)), 24),
    (merged([(0xC0, 0xFF), (0x3B1, 0x3C9), (0x430, 0x44F), (0x3042, 0x3093), (0x1F600, 0x1F60F)]), 6),
)
_LONGEST_DETOUR = 5_000  # An option this much longer than the shortest is never taken.
_CHEAP = 0.25  # The fuel for a decision about a single character, where others take 1.
_RETRIES = 2_000
_STEPS = 4 * limits.SHORTEST_TEXT


def example(tree: Tree, seed: int | None = 0, *, start: Node | None = None, fuel: int | None = None) -> str:
    """A text of `start`, by default the root, after at most `fuel` free decisions.

    A token terminal is written as it is spelled, and a negated one as a letter.
    """
    return _Sampler(tree, random.Random(seed), fuel).write(start or tree.rules[tree.root])


@lru_cache(maxsize=4)
def _lengths_and_recursions(tree: Tree) -> tuple[Lengths, set[str]]:
    return Lengths(tree, rule_cost=1), set().union(*cycles(rule_graph(tree.rules)))


@lru_cache(maxsize=1024)
def _palettes(node: Chars | AnyChar) -> tuple[list[Ranges], list[int]]:
    characters = characters_of(node)
    found = [
        (ranges, weight) for palette, weight in _PALETTES if (ranges := intersection(characters, palette))
    ]
    return [ranges for ranges, _ in found] or [characters], [weight for _, weight in found] or [1]


def _breadth(node: Node) -> int:
    """A class of many characters is taken more often than a single way, such as an escape."""
    if not isinstance(node, Chars):
        return 12 if isinstance(node, AnyChar) else 1
    size = 999 if node.negated else sum(high - low + 1 for low, high in node.ranges)
    return 1 if size < 5 else 3 if size < 100 else 12


class _Check(NamedTuple):
    """Stands at the end of a node whose text began at `start`."""

    node: Except | Distinct
    start: int


class _Todo(NamedTuple):
    """A linked stack, so that going back to an earlier decision is cheap."""

    task: Stage | _Check
    depth: int  # The recursive rules around the task.
    rest: "_Todo | None"


class _Sampler:
    """Decides freely while it has fuel and is not deep in a recursion, and else takes the shortest way."""

    def __init__(self, tree: Tree, rng: random.Random, fuel: int | None) -> None:
        self._tree, self._rng = tree, rng
        self._fuel: float = fuel or rng.randint(8, min(40 + 12 * len(tree.rules), 1500))
        self._lengths, self._recursive = _lengths_and_recursions(tree)
        self._depth = rng.randint(3, 12) + min(len(self._recursive), 20)
        self._retries = 0
        self._text: list[str] = []
        self._decisions: list[tuple[int, _Todo]] = []

    def write(self, start: Node) -> str:
        tree = self._tree
        if self._lengths.of(start) == NEVER:
            raise error_in(tree, matches_nothing(tree, tree.root))
        todo: _Todo | None = _Todo((start, 0), 0, None)
        for _ in range(_STEPS if self._lengths.of(start) < _STEPS else 0):
            if todo is None:
                return "".join(self._text)
            todo = self._step(todo)
        raise GrammarError(
            f"an example would be longer than the limit of {limits.SHORTEST_TEXT:,} characters"
        )

    def _step(self, todo: _Todo) -> _Todo | None:
        rest = todo.rest
        if isinstance(todo.task, _Check):
            return self._check(todo.task) or rest
        node, index = todo.task
        if isinstance(node, Literal):
            self._text += node.text
        elif isinstance(node, Ref):
            return _Todo((self._tree.rules[node.name], 0), todo.depth + (node.name in self._recursive), rest)
        elif isinstance(node, Chars | AnyChar):
            self._decide(todo, cost=0)
            self._text.append(self._character(node))
        elif isinstance(node, Tokens | SpelledToken):
            self._text += self._rng.choice("abcdefgh") if node.negated else spelled(node)
        elif onward := ways(node, index):
            if isinstance(node, Except | Distinct):
                rest = _Todo(_Check(node, len(self._text)), todo.depth, rest)
            for stage in reversed(onward[0] if len(onward) == 1 else self._pick(todo, node, onward)):
                rest = _Todo(stage, todo.depth, rest)
        return rest

    def _decide(self, todo: _Todo, cost: float = 1) -> bool:
        """Note a decision to come back to, and say whether it is a free one."""
        self._decisions.append((len(self._text), todo))
        self._fuel -= cost
        return self._fuel >= 0 and todo.depth <= self._depth + self._retries

    def _pick(self, todo: _Todo, node: Node, onward: list[tuple[Stage, ...]]) -> tuple[Stage, ...]:
        weights = [_breadth(way[0][0]) if way else 1 for way in onward]
        is_cheap = max(weights) > 1
        if isinstance(node, Repeat):
            is_cheap = node.high != 1 and self._lengths.of(node.item) <= 2
            weights = [4, 1] if is_cheap else [1, 1] if node.high == 1 else [2, 1]
        lengths = [self._lengths.of_way(way) for way in onward]
        longest = min(lengths) + _LONGEST_DETOUR * self._decide(todo, cost=_CHEAP if is_cheap else 1)
        weights = [weight * (length <= longest) for weight, length in zip(weights, lengths, strict=True)]
        return self._rng.choices(onward, weights)[0]

    def _character(self, node: Chars | AnyChar) -> str:
        palettes, weights = _palettes(node)
        ranges = self._rng.choices(palettes, weights)[0]
        low, high = self._rng.choices(ranges, [high - low + 1 for low, high in ranges])[0]
        return chr(self._rng.randint(low, high))

    def _check(self, check: _Check) -> _Todo | None:
        """The decision to go back to, if the text is an excepted word or holds a repeat."""
        text = "".join(self._text[check.start :])
        if isinstance(check.node, Except):
            offset = 0 if text in check.node.words else None
        else:
            ends = _ends_before_repeat(text) if self._retries < _RETRIES else []
            # Now and then give up earlier items too, since they may leave no room for another.
            offset = (self._rng.choice(ends) if self._retries % 50 == 49 else ends[-1]) if ends else None
        if offset is None:
            return None
        todo = None
        while self._decisions and self._decisions[-1][0] >= check.start + offset:
            length, todo = self._decisions.pop()
        if todo is not None:
            self._retries += 1
            self._fuel = max(self._fuel, min(4 + self._retries, 60))
            del self._text[length:]
        return todo


def _ends_before_repeat(text: str) -> list[int]:
    """0 and where each item or member ends, up to the first that repeats an earlier one; else nothing."""
    ends, seen = [0], set()
    with suppress(ValueError):
        for value in (each for each in json_scanner.values(text) if len(each.path) == 1):
            member = identity(json.loads(text[slice(*(value.key or value.span))]))
            if member in seen:
                return ends
            seen.add(member)
            ends.append(value.span.end)
    return []
