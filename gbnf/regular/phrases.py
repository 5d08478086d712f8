"""An automaton for any text in which no markup occurs."""

from __future__ import annotations

from functools import lru_cache

from gbnf.syntax.tree import Automaton, Chars, Literal, Node

# Stands before the first character, so that a word can be tied to the start of the text.
_START = "\ud800"
_WHITE_SPACE = frozenset(" \t\r\n")


@lru_cache(maxsize=32)
def text_without(words: frozenset[str], openings: frozenset[str] = frozenset()) -> Automaton:
    """Text that holds none of `words`, and after any white space starts with none of `openings`.

    A state is the longest end of the text that begins a forbidden word (Aho and Corasick).
    """
    forbidden = words | {_START + opening for opening in openings}
    followers: dict[str, set[str]] = {"": set(), _START: set()}
    for word in forbidden:
        for length, character in enumerate(word):
            followers.setdefault(word[:length], set()).add(character)
    followers[""].discard(_START)

    numbers = {_START: 0}
    states = [_START]
    edges: list[tuple[tuple[Node, int], ...]] = []

    def number(state: str) -> int:
        if state not in numbers:
            numbers[state] = len(states)
            states.append(state)
        return numbers[state]

    for state in states:
        ends = [state[at:] for at in range(len(state) + 1) if state[at:] in followers]
        targets = {character: end + character for end in reversed(ends) for character in followers[end]}
        if state == _START:
            targets = dict.fromkeys(_WHITE_SPACE, _START) | targets
        special = sorted(targets)
        moves: list[tuple[Node, int]] = [
            (Literal(character), number(targets[character]))
            for character in special
            if not any(end + character in forbidden for end in ends)
        ]
        others = Chars(tuple((ord(character), ord(character)) for character in special), negated=True)
        anything = Chars(((0, 0x10FFFF),))
        edges.append((*moves, (others if special else anything, number(""))))
    return Automaton("text", tuple(edges), frozenset(range(len(states))))
