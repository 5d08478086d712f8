"""Puts the letters and digits of a phone number, a postal code or the like into a pattern's punctuation."""

import re

from gbnf.regular.dfa import DEAD, Dfa

_MARKS = "- _./:()#"
_SEPARATORS = ["", *_MARKS, " (", ") ", ")-", " - "]
_LONGEST = 80
_SIGNED_OR_FRACTION = re.compile(r"-[\d., ]+|\D*\d*[.,]\d+\D*")
# In dates, versions and IP addresses, the places of the marks carry meaning.
_GROUPED = re.compile(r"\b\d[./:]|[./:]\d\b|^(?:\d\d?[-./]\d\d?[-./]\d{4}|\d{4}[-./]\d\d?[-./]\d\d?)$")


def repunctuated(text: str, pattern: Dfa) -> str | None:
    """The match with the same letters and digits, in groups as near to the text's as can be.

    None if there is no such match, or if the characters could be grouped in two ways. A leading plus may be
    lost but is never added, as it would make a country code of the first digits.
    """
    pieces = re.findall(r"([\W_]*)([^\W_]|$)", text)  # Each character, with the marks before it.
    pieces = pieces[: sum(bool(character) for _, character in pieces) + 1]
    strange = set("".join(marks for marks, _ in pieces).removeprefix("+")) - set(_MARKS)
    if not pattern or strange or len(text) > _LONGEST or _SIGNED_OR_FRACTION.fullmatch(text):
        return None
    may_regroup = len(pieces) > 5 and re.search(r"\d", text) and not _GROUPED.search(text)
    # For each state, the best ways to it: the places where the grouping changed, and the text so far.
    ways: dict[int, dict[tuple[int, ...], str]] = {0: {(): ""}}
    for index, (marks, character) in enumerate(pieces):
        inside = index > 0 and character and character.isdigit() == pieces[index - 1][1].isdigit()
        separators = [marks, *(["+", "+("] if "+" in marks else []), *_SEPARATORS]
        following: dict[int, dict[tuple[int, ...], str]] = {}
        for separator in separators if index else [s for s in separators if s == marks or s in "+(#"]:
            changed = (index,) if inside and bool(separator) != bool(marks) else ()
            for state, best in ways.items() if may_regroup or not changed else ():
                if (target := _after(pattern, state, separator + character)) != DEAD:
                    for changes, start in best.items():
                        written = start + separator + character
                        following.setdefault(target, {}).setdefault(changes + changed, written)
        ways = {state: _fewest(best) for state, best in following.items()}
    ends = [way for state in pattern.accepting & ways.keys() for way in ways[state].items()]
    found = list(_fewest(dict(sorted(ends, key=lambda way: -len(way[1])))).values())
    return found[0] if len(found) == 1 and not _SIGNED_OR_FRACTION.fullmatch(found[0]) else None


def _fewest(ways: dict[tuple[int, ...], str]) -> dict[tuple[int, ...], str]:
    """Those with the fewest changes. Two are enough to show that the grouping is ambiguous."""
    least = min(map(len, ways), default=0)
    return dict([way for way in ways.items() if len(way[0]) == least][:2])


def _after(pattern: Dfa, state: int, text: str) -> int:
    for character in text:
        state = DEAD if state == DEAD else pattern.rows[state][pattern.class_of(ord(character))]
    return state
