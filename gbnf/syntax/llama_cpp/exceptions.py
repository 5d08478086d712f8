"""Writes "any of these texts but those words" in plain rules, by following the words letter by letter.

A *rest* is a row of nodes that must still match. The state after a prefix is the rests that it can lead to.
"""

from collections.abc import Callable
from functools import cache
from itertools import groupby, starmap

from gbnf.errors import GrammarError
from gbnf.syntax.builder import after_one, either, is_nothing, then
from gbnf.syntax.ranges import characters_of, class_of, holds, merged, without
from gbnf.syntax.traversal import ways
from gbnf.syntax.tree import EMPTY, AnyChar, Chars, Choice, Literal, Node, Ranges, Ref, Repeat, Sequence

Rest = tuple[Node, ...]
State = tuple[Rest, ...]


class WordRemover:
    """Takes plain nodes whose rules are not recursive. `body` looks a rule up, and `add` makes one."""

    def __init__(self, body: Callable[[str], Node], add: Callable[[str, Node], Ref]) -> None:
        self._body, self._add = body, add
        self._steps = cache(self._find_steps)
        self._otherwise, self._rest = cache(self._write_otherwise), cache(self._write_rest)

    def remove(self, item: Node, words: frozenset[str], name: str) -> Node:
        return self._add(name, self._avoiding(((item,),), sorted(words), 0)) if words else item

    def _avoiding(self, state: State, words: list[str], position: int) -> Node:
        """What may follow the prefix that all these words share."""
        steps, may_end = self._steps(state)
        options: list[Node] = []
        letters = ""
        for letter, group in groupby((word for word in words if len(word) > position), lambda w: w[position]):
            letters += letter
            if following := tuple(rest for rest, ranges in steps.items() if holds(ranges, ord(letter))):
                options.append(then(Literal(letter), self._avoiding(following, list(group), position + 1)))
        options.append(self._otherwise(state, letters))
        if may_end and len(words[0]) > position:
            options.append(EMPTY)
        return either(*options)

    def _write_otherwise(self, state: State, letters: str) -> Node:
        """What may follow that starts with none of the letters."""
        taken = merged((ord(letter), ord(letter)) for letter in letters)
        left = ((without(ranges, taken), rest) for rest, ranges in self._steps(state)[0].items())
        node = either(*(then(_terminal(ranges), self._rest(rest)) for ranges, rest in left if ranges))
        spelled = "".join(c if c.isascii() and c.isalnum() else f"x{ord(c):02x}" for c in letters[:8])
        return node if is_nothing(node) else self._add(f"not-{spelled or 'end'}", node)

    def _write_rest(self, rest: Rest) -> Node:
        node = then(*rest)
        return self._add("rest", node) if isinstance(node, Sequence | Choice) and rest else node

    def _find_steps(self, state: State) -> tuple[dict[Rest, Ranges], bool]:
        """The characters that lead to each rest, and whether the text may end."""
        steps: dict[Rest, Ranges] = {}
        pending, seen = list(reversed(state)), set()
        while pending:
            nodes = pending.pop()
            is_new = nodes not in seen
            seen.add(nodes)
            if not is_new or not nodes:
                continue
            node, rest = nodes[0], nodes[1:]
            if isinstance(node, Literal):
                first = [Chars(((ord(letter), ord(letter)),)) for letter in node.text[:1]]
                pending.append((*first, Literal(node.text[1:]), *rest) if node.text[1:] else (*first, *rest))
            elif isinstance(node, Chars | AnyChar):
                steps[rest] = merged(steps.get(rest, ()) + characters_of(node))
            elif isinstance(node, Ref):
                pending.append((self._body(node.name), *rest))
            elif (onward := ways(node, 0)) is not None:
                pending += [(*starmap(_remainder, way), *rest) for way in reversed(onward)]
            else:
                raise GrammarError("words cannot be excepted from a text that holds token terminals")
        return steps, () in seen


def _remainder(node: Node, index: int) -> Node:
    return after_one(node, node.item) if index and isinstance(node, Repeat) else node


def _terminal(ranges: Ranges) -> Node:
    (low, high), *others = ranges
    return Literal(chr(low)) if low == high and not others else class_of(ranges)
