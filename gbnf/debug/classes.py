"""Finds character classes that were meant as something else: a phrase, an option, a choice or a number."""

import re
from collections import Counter
from collections.abc import Collection

from gbnf.syntax.diagnostics import Diagnostic, warning
from gbnf.syntax.parse.nodes import class_members
from gbnf.syntax.printer import quoted, spelled
from gbnf.syntax.ranges import LAST_CODE_POINT, intersection, merged
from gbnf.syntax.tree import Chars
from gbnf.syntax.written import WrittenRange

_ESCAPE = re.compile(r"\\(?:x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|U[0-9A-Fa-f]{8}|.)", re.DOTALL)
_ESCAPED = "\ue000"  # Stands for an escape, which shows that its author meant one character.
_NUMBERS = re.compile(r"(?<![\d-])(\d{1,18}) ?- ?(\d{2,18})(?![\d-])")
_QUOTED = re.compile(r""""[^"]+"|'[^']+'""")
_PHRASE = re.compile(r"</?\|?\w+\|?>|\(\w[\w ]+\)|[A-Z][a-z]{2,}:|\w{2,} \w{2,}")
_LIST = re.compile(r"\(?[\w-]+(?: ?\| ?[\w-]+)+\)?|[\w-]+(?:, ?[\w-]+){2,}|\w-\w, ?\w-\w")
_BLOCKS = ("!-/", ":-@", "[-`", "\\[-`")  # Ranges that are all the punctuation between digits and letters.
_SPACE = (ord(" "), ord(" "))
_LONGEST = 400  # A longer class was not typed by hand.


def doubtful_class(node: Chars, written: str, rules: Collection[str]) -> Diagnostic | None:
    """`written` is the class with its brackets, and `rules` are the names that the grammar defines."""
    if len(written) > _LONGEST or max(map(max, node.ranges)) > LAST_CODE_POINT:
        return None
    inside = written[1 + node.negated : -1]
    plain = _ESCAPE.sub(_ESCAPED, inside)
    found = _misread(node, inside, plain, rules) or _stray_range(written)
    if found is None:
        return None
    meant, hint = found
    members = spelled(Chars(merged(node.ranges)))
    means = (
        f"bans each single character of {members}" if node.negated else f"matches one character of {members}"
    )
    return warning("doubtful-class", f"this class {means}, {meant}", node.span, hint)


def _misread(node: Chars, inside: str, plain: str, rules: Collection[str]) -> tuple[str, str] | None:
    """What the class is not, and how to write that. `plain` is `inside` without its escapes."""
    if "#x" in plain and re.search(r"#x[0-9A-Fa-f]", plain):
        return "since #x is the W3C's EBNF", "write a character by its code as \\x20 or \\u00E9"
    if re.fullmatch(r"\[?:[a-z]+:", plain):
        return "since GBNF has no POSIX classes", "list the characters, as in [a-zA-Z] or [0-9]"
    if (numbers := _NUMBERS.search(plain)) and int(numbers[1]) < int(numbers[2]):
        hint = f'spell the digits out, or bind a rule to {{"type": "integer", "minimum": {int(numbers[1])}, '
        return f"not a number from {numbers[1]} to {numbers[2]}", f'{hint}"maximum": {int(numbers[2])}}}'
    if dots := re.search(r"(\w+) ?\.{2,3} ?(\w+)", plain):
        return f"not the range {dots[0]}", "write a range of characters with a dash, as in [a-z]"
    if count := re.search(r"\{\d+(?:,\d*)?\}", plain):
        return f"and does not repeat {count[0]} times", "put the count after the ]"
    if spaced := [at for at, pair in enumerate(node.ranges) if pair == _SPACE and type(pair) is WrittenRange]:
        opening, around = "[^" if node.negated else "[", node.ranges[max(spaced[0] - 1, 0) : spaced[0] + 2]
        if len(around) == 3 and around[0][0] == around[0][1] < around[2][0] == around[2][1]:
            return "as spaces count in a class", f"for a range write {opening}{inside.replace(' - ', '-')}]"
        return 'as " - " is a range', f"for a dash itself, write {opening}{inside.replace(' - ', ' ')}-]"
    singles = Counter(low for low, high in node.ranges if low == high)
    twice = [chr(code) for code, times in singles.items() if times > 1]
    if _LIST.fullmatch(plain) and not node.negated:
        return (
            "not one of these alternatives",
            'write ("one" | "other"), or the characters with nothing between',
        )
    words = re.findall(r"[\w-]+", _QUOTED.sub("", plain))
    names_rules = bool(words) and all(word in rules for word in words) and len(plain) > 1
    if not node.negated and (names_rules or (twice and _QUOTED.search(plain))):
        return (
            "and is no optional part as in EBNF",
            f"for an optional part write ({inside})?, and a text without [ ]",
        )
    if twice or _PHRASE.fullmatch(plain) or _LIST.fullmatch(plain) or (names_rules and len(plain) > 2):
        phrase = quoted("".join(chr(low) for low, _ in node.ranges).strip("\"'()") or inside)
        again = f" (it lists {quoted(twice[0])} twice)" if twice else ""
        if node.negated:
            return (
                f"not a phrase{again}",
                f"for text without a phrase, bind a rule to Grammar.text_without({phrase})",
            )
        return f"not a phrase{again}", f"for the phrase write {phrase}, and else list each character once"
    return None


def _stray_range(written: str) -> tuple[str, str] | None:
    """A range that takes in more than its author saw. The hint is the class without it."""
    members = [(ends, written[slice(*span)], span) for ends, span in class_members(written, 0)]
    is_planned = any(high >= ord("~") > low for (low, high), _, _ in members)  # As in [ -!#-~].
    for (low, high), text, (start, end) in members:
        before, after, first, last = written[:start], written[end:], chr(low), chr(high)
        if low >= high or high >= ord("~") or re.search(r"\\[xuUtnr]", text) or is_planned or text in _BLOCKS:
            continue
        if first.isalnum() and last.isalpha() and (first.isdigit() or first.isupper() != last.isupper()):
            parts = intersection(((low, high),), ((48, 57), (65, 90), (97, 122)))
            return f"as {text} also holds punctuation", f"write {before}{spelled(Chars(parts))[1:-1]}{after}"
        if not (first.isalnum() and last.isalnum()) and (low, high) != (ord(","), ord(".")):
            ends = re.sub(r"(?<=.)-", "", text, count=1)
            listed = "".join(ends if part == text else part for _, part, _ in members if part != "-")
            listed = listed.replace("^", "\\x5E")
            listed = listed[1:-1] if _QUOTED.fullmatch(listed) else listed  # A class needs no quotes.
            return (
                f"as {text} is a range",
                f"for a dash itself, write {written[: members[0][2].start]}{listed}-]",
            )
    return None
