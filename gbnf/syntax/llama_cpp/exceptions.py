"""Writes "any of these texts but those words" in plain rules, by following the words letter by letter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, starmap

from gbnf.errors import GrammarError
from gbnf.syntax.builder import after_one, either, is_nothing, then
from gbnf.syntax.ranges import characters_of, class_of, holds, merged, without
from gbnf.syntax.traversal import ways
from gbnf.syntax.tree import EMPTY, AnyChar, Chars, Choice, Literal, Node, Ranges, Ref, Repeat, Sequence

Rest = tuple[Node, ...]


@dataclass
class _State:
    """What may follow some prefix: the end, or a character and then a rest."""

    may_end: bool = False
    steps: dict[Rest, Ranges] = field(default_factory=dict)
    after: dict[str, "_State"] = field(default_factory=dict)
    others: dict[tuple[str, ...], Node] = field(default_factory=dict)


class WordRemover:
    """Takes plain nodes whose rules are not recursive. `body` looks a rule up, and `add` makes one."""

    def __init__(self, body: Callable[[str], Node], add: Callable[[str, Node], Ref]) -> None:
        self._body, self._add = body, add
        self._states: dict[tuple[Rest, ...], _State] = {}
        self._rests: dict[Rest, Node] = {}

    def remove(self, item: Node, words: frozenset[str], name: str) -> Node:
        if not words:
            return item
        return self._add(name, self._avoiding(self._state(((item,),)), sorted(words), 0))

    def _avoiding(self, state: _State, words: list[str], position: int) -> Node:
        """What may follow the prefix that all these words share."""
        options: list[Node] = []
        letters = []
        for letter, group in groupby((word for word in words if len(word) > position), lambda w: w[position]):
            letters.append(letter)
            following = self._after(state, letter)
            if following.steps or following.may_end:
                options.append(then(Literal(letter), self._avoiding(following, list(group), position + 1)))
        options.append(self._starting_otherwise(state, tuple(letters)))
        if state.may_end and len(words[0]) > position:
            options.append(EMPTY)
        return either(*options)

    def _after(self, state: _State, letter: str) -> _State:
        if letter not in state.after:
            rests = tuple(rest for rest, ranges in state.steps.items() if holds(ranges, ord(letter)))
            state.after[letter] = self._state(rests)
        return state.after[letter]

    def _starting_otherwise(self, state: _State, letters: tuple[str, ...]) -> Node:
        if letters not in state.others:
            taken = merged((ord(letter), ord(letter)) for letter in letters)
            left = ((without(ranges, taken), rest) for rest, ranges in state.steps.items())
            node = either(*(then(_terminal(ranges), self._rest(rest)) for ranges, rest in left if ranges))
            spelled = "".join(c if c.isascii() and c.isalnum() else f"x{ord(c):02x}" for c in letters[:8])
            state.others[letters] = node if is_nothing(node) else self._add(f"not-{spelled or 'end'}", node)
        return state.others[letters]

    def _rest(self, rest: Rest) -> Node:
        if rest not in self._rests:
            node = then(*rest)
            self._rests[rest] = (
                self._add("rest", node) if isinstance(node, Sequence | Choice) and rest else node
            )
        return self._rests[rest]

    def _state(self, rests: tuple[Rest, ...]) -> _State:
        if rests not in self._states:
            state = self._states[rests] = _State()
            for step in self._steps(rests):
                if step is None:
                    state.may_end = True
                else:
                    ranges, rest = step
                    state.steps[rest] = merged(state.steps.get(rest, ()) + ranges)
        return self._states[rests]

    def _steps(self, rests: tuple[Rest, ...]) -> Iterator[tuple[Ranges, Rest] | None]:
        pending, seen = list(reversed(rests)), set()
        while pending:
            nodes = pending.pop()
            if nodes in seen:
                continue
            seen.add(nodes)
            if not nodes:
                yield None
                continue
            node, rest = nodes[0], nodes[1:]
            if isinstance(node, Literal):
                if node.text:
                    code = ord(node.text[0])
                    yield ((code, code),), (Literal(node.text[1:]), *rest) if node.text[1:] else rest
                else:
                    pending.append(rest)
            elif isinstance(node, Chars | AnyChar):
                yield characters_of(node), rest
            elif isinstance(node, Ref):
                pending.append((self._body(node.name), *rest))
            elif (onward := ways(node, 0)) is not None:
                pending += [(*starmap(_remainder, way), *rest) for way in reversed(onward)]
            else:
                raise GrammarError("words cannot be excepted from a text that holds token terminals")


def _remainder(node: Node, index: int) -> Node:
    return after_one(node, node.item) if index and isinstance(node, Repeat) else node


def _terminal(ranges: Ranges) -> Node:
    (low, high), *others = ranges
    return Literal(chr(low)) if low == high and not others else class_of(ranges)
