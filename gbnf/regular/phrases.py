"""An automaton for any text in which certain phrases, such as markup, do not occur."""

from __future__ import annotations

from functools import lru_cache

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.regular.nodes import automaton_node
from gbnf.syntax.tree import Chars, Literal, Node

# Stands before the first character, so that a word can be tied to the start of the text.
_START = "\ud800"
_WHITE_SPACE = frozenset(" \t\r\n")


def checked_phrases(phrases: tuple[object, ...]) -> frozenset[str]:
    """A user's phrases, as `text_without` can take them."""
    checked = set()
    for phrase in phrases:
        if not isinstance(phrase, str):
            hint = "; write text_without(*phrases)" * isinstance(phrase, list | tuple | set)
            raise TypeError(f"a phrase must be a str, not {type(phrase).__name__}{hint}")
        if not phrase:
            raise GrammarError("every text holds the empty phrase, so no text would be left")
        if any("\ud800" <= character <= "\udfff" for character in phrase):
            raise GrammarError(f"the phrase {phrase[:40]!r} holds a surrogate, which is no character")
        checked.add(phrase)
    if sum(map(len, checked)) > limits.AUTOMATON_STATES:
        raise GrammarError(f"the phrases pass the limit of {limits.AUTOMATON_STATES:,} characters together")
    return frozenset(checked)


@lru_cache(maxsize=32)
def text_without(words: frozenset[str], openings: frozenset[str] = frozenset()) -> Node:
    """Text that holds none of `words`, and after any white space starts with none of `openings`.

    A state is the longest end of the text that begins a forbidden word (Aho and Corasick).
    """
    forbidden = words | {_START + opening for opening in openings}
    followers: dict[str, set[str]] = {"": set(), _START: set()}
    for word in forbidden:
        for length, character in enumerate(word):
            followers.setdefault(word[:length], set()).add(character)
    followers[""].discard(_START)

    # For each state, where its characters lead, with None if they complete a word. The rest lead to "".
    moves: dict[str, dict[str, str | None]] = {}
    fallbacks = {_START: ""}  # The state for the text without its first character.
    for state in sorted(followers, key=len):
        if state and state not in fallbacks:
            continue  # It holds a shorter word.
        inherited = moves[fallbacks[state]] if state else {}
        moves[state] = own = dict(inherited)
        for character in followers[state]:
            longer, fallback = state + character, inherited.get(character, "")
            own[character] = None if longer in forbidden or fallback is None else longer
            if own[character] and fallback is not None:
                fallbacks[longer] = fallback
    moves[_START] = dict.fromkeys(_WHITE_SPACE, _START) | moves[_START]

    def follow(state: str) -> list[tuple[Node, str]]:
        special = sorted(moves[state].items())
        listed = tuple((ord(character), ord(character)) for character, _ in special)
        others = Chars(listed, negated=True) if listed else Chars(((0, 0x10FFFF),))
        ways = [(Literal(character), target) for character, target in special if target is not None]
        return [*ways, (others, "")]

    node = automaton_node("text", _START if openings else "", follow, lambda state: True)
    assert node is not None
    return node
