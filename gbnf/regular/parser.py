"""Reads regular expressions: ECMA-262 with the common extensions, or the dialect of Python's `re`.

What a character means depends on the flags in force and on the dialect, which an LALR grammar
cannot follow, so this parser descends by hand.
"""

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple, NoReturn

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.regular import charsets
from gbnf.regular.expression import (
    ANY,
    ANYTHING,
    EMPTY,
    END,
    NOTHING,
    START,
    Expression,
    Look,
    OneOf,
    Times,
    concat,
    descendants,
    either,
    has_look,
    one_of,
    times,
)
from gbnf.syntax.tree import Ranges

_FLAGS = {"i": re.I, "m": re.M, "s": re.S, "x": re.X, "a": re.A, "u": re.U}
_CONTROLS = {"a": 7, "b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_SHORTHANDS = {"d": charsets.DIGIT, "w": charsets.WORD, "s": charsets.SPACE}
_NEWLINE = charsets.of("\n")
_COUNTS = {"*": "0,", "+": "1,", "?": "0,1"}
_QUANTIFIER = re.compile(r"[*+?]|\{[0-9]+(?:,[0-9]*)?\}")
_PYTHON_QUANTIFIER = re.compile(r"[*+?]|\{(?:[0-9]+|[0-9]*,[0-9]*)\}")
_BLANK = re.compile(r"(?:[ \t\n\r\f\v]|#[^\n]*)*")
_COMMENTS = re.compile(r"(?:\(\?#(?:[^)\\]|\\.)*\))*")


class Irregular(NamedTuple):
    """A construct that no finite automaton or grammar holds."""

    name: str
    position: int


class Parsed(NamedTuple):
    expression: Expression  # Where `irregular` is set, it matches more than the pattern does.
    irregular: Irregular | None
    translation: str  # The same pattern for the `regex` package.


def parse(pattern: str, *, python_flags: int | None = None) -> Parsed:
    """Read the pattern as Python does if `python_flags` is given, and else as ECMA-262."""
    return Parser(pattern, python_flags).run()


def error_at(pattern: str, position: int, reason: str) -> GrammarError:
    line = pattern.count("\n", 0, position) + 1
    column = position - pattern.rfind("\n", 0, position)
    near = pattern[max(0, position - 15) : position + 25]
    return GrammarError(f"{reason}, at character {position + 1} (near {near!r})", line=line, column=column)


class Parser:
    def __init__(self, pattern: str, python_flags: int | None) -> None:
        self.pattern = pattern
        self.at = 0
        self.depth = 0
        self.python = python_flags is not None
        self.flags = python_flags or 0
        self.group_count = 0
        self.back_references: list[tuple[str, int]] = []
        self.groups: dict[str, Expression] = {}
        self.irregulars: list[Irregular] = []
        self.translation: list[str] = []

    def run(self) -> Parsed:
        if len(self.pattern) > limits.REGEX_LENGTH:
            raise GrammarError(f"the regular expression is longer than {limits.REGEX_LENGTH:,} characters")
        expression = self.alternatives()
        if self.at < len(self.pattern):
            self.fail("this ')' closes no group")
        for name, position in self.back_references:
            if name not in self.groups:
                self.fail(f"there is no group {name}", position)
        return Parsed(expression, next(iter(self.irregulars), None), "".join(self.translation))

    def fail(self, reason: str, position: int | None = None) -> NoReturn:
        raise error_at(self.pattern, self.at if position is None else position, reason)

    def take(self, text: str) -> bool:
        found = self.pattern.startswith(text, self.at)
        if found:
            self.at += len(text)
        return found

    def scan(self, syntax: str | re.Pattern[str]) -> re.Match[str] | None:
        match = (re.compile(syntax) if isinstance(syntax, str) else syntax).match(self.pattern, self.at)
        if match:
            self.at = match.end()
        return match

    def skip_comments(self) -> None:
        start = -1
        while start != self.at:
            start = self.at
            if self.flags & re.X:
                self.scan(_BLANK)
            self.scan(_COMMENTS)

    def alternatives(self) -> Expression:
        options = [self.sequence()]
        while self.take("|"):
            self.translation.append("|")
            options.append(self.sequence())
        return either(*options)

    def sequence(self) -> Expression:
        items = []
        self.skip_comments()
        while self.at < len(self.pattern) and self.pattern[self.at] not in "|)":
            items.append(self.quantified(self.atom()))
            self.skip_comments()
        return concat(*items)

    def quantifier(self) -> re.Match[str] | None:
        return self.scan(_PYTHON_QUANTIFIER if self.python else _QUANTIFIER)

    def quantified(self, item: Expression) -> Expression:
        self.skip_comments()
        match = self.quantifier()
        if not match:
            return item
        lazy = False
        if self.take("+"):
            self.irregulars.append(Irregular("a possessive quantifier", match.start()))
        else:
            lazy = self.take("?") and self.python
        return self.repeated(item, match, lazy=lazy)

    def repeated(self, item: Expression, match: re.Match[str], *, lazy: bool = False) -> Expression:
        """The item under the quantifier that was just read."""
        if len(match[0]) > 40:
            self.fail("the count is too large", match.start())
        least, comma, most = _COUNTS.get(match[0], match[0][1:-1]).partition(",")
        low = int(least or 0)
        high = low if not comma else int(most) if most.strip() else None
        if high is not None and low > high:
            self.fail(f"the counts in {match[0]} are in the wrong order", match.start())
        self.translation.append("".join(self.pattern[match.start() : self.at].split()))
        if lazy and low != high and item not in (EMPTY, NOTHING):
            return Times(item, low, high, lazy=True)
        return times(item, low, high)

    def atom(self) -> Expression:
        start = self.at
        if self.quantifier():
            self.fail("there is nothing to repeat", start)
        character = self.pattern[start]
        self.at += 1
        if character == "(":
            return self.group(start)
        if character == "[":
            return self.characters(self.character_class(start))
        if character == ".":
            return self.characters(charsets.ANY if self.flags & re.S else self.within_line())
        if character in "^$":
            return self.anchor(character)
        if character == "\\":
            return self.escape(start)
        return self.characters(self.cased(((ord(character), ord(character)),)))

    def characters(self, ranges: Ranges) -> Expression:
        ranges = charsets.intersection(ranges, charsets.ANY)
        self.translation.append(charsets.class_text(ranges))
        return one_of(ranges)

    def cased(self, ranges: Ranges) -> Ranges:
        if self.flags & re.I:
            return charsets.in_any_case(ranges, ascii_only=bool(self.flags & re.A))
        return ranges

    def within_line(self) -> Ranges:
        return charsets.complement(_NEWLINE if self.python else charsets.LINE_BREAK)

    def anchor(self, sign: str) -> Expression:
        if self.flags & re.M:
            ranges = self.within_line()
            self.translation.append(f"(?{'<' if sign == '^' else ''}!{charsets.class_text(ranges)})")
            return Look(OneOf(ranges), behind=sign == "^", negated=True)
        self.translation.append(r"(?:\A)" if sign == "^" else r"(?:\Z)")
        if sign == "$" and self.python and self.at < len(self.pattern):
            return Look(concat(times(OneOf(_NEWLINE), 0, 1), END), behind=False, negated=False)
        return START if sign == "^" else END

    def group(self, start: int) -> Expression:
        outer_flags, irregulars = self.flags, len(self.irregulars)
        names: list[str] = []
        look = None
        if match := self.scan(r"\?P=(\w+)\)"):
            return self.back_reference(match[1], start)
        if match := self.scan(r"\?([aimsux]+)\)"):
            self.set_flags(match[1], "")
            return EMPTY
        if match := self.scan(r"\?([aimsux]*)(?:-([imsx]+))?:"):
            self.set_flags(match[1], match[2] or "")
            self.translation.append("(?:")
        elif look := self.scan(r"\?(<?)([=!])"):
            self.translation.append("(" + look[0])
        elif self.take("?>"):
            self.irregulars.append(Irregular("an atomic group", start))
            self.translation.append("(?>")
        elif (match := self.scan(r"\?P?<([^\W\d]\w*)>")) or not self.take("?"):
            self.group_count += 1
            names = [str(self.group_count), *([match[1]] if match else [])]
            self.translation.append(f"(?P<{match[1]}>" if match else "(")
        else:
            self.fail("this kind of group is not supported", start)
        inner = self.group_body(start, outer_flags)
        self.groups.update(dict.fromkeys(names, inner))
        if not look:
            return inner
        if look[1] and any(isinstance(part, Look) and not part.behind for part in descendants(inner)):
            self.irregulars.append(Irregular("a look-ahead, '$' or '\\b' inside a look-behind", start))
        if len(self.irregulars) > irregulars:
            return EMPTY
        return Look(inner, behind=bool(look[1]), negated=look[2] == "!")

    def group_body(self, start: int, outer_flags: int) -> Expression:
        self.depth += 1
        if self.depth > limits.REGEX_DEPTH:
            self.fail(f"groups are nested more than {limits.REGEX_DEPTH:,} deep", start)
        inner = self.alternatives()
        if not self.take(")"):
            self.fail("this '(' is never closed", start)
        self.depth -= 1
        self.flags = outer_flags
        self.translation.append(")")
        return inner

    def set_flags(self, on: str, off: str) -> None:
        for letter in on:
            self.flags = (self.flags & ~re.A if letter == "u" else self.flags) | _FLAGS[letter]
        for letter in off:
            self.flags &= ~_FLAGS[letter]

    def back_reference(self, name: str, start: int) -> Expression:
        self.irregulars.append(Irregular("a back-reference", start))
        self.back_references.append((name, start))
        # In ECMA-262 a reference to a group that took no part matches the empty text.
        self.translation.append(f"(?({name})(?{'i' if self.flags & re.I else ''}:\\g<{name}>))")
        group = self.groups.get(name)
        if group is None or has_look(group) or self.flags & re.I:
            return ANYTHING
        return times(group, 0, 1)

    def escape(self, start: int) -> Expression:
        if match := self.scan(r"[AZz]"):
            self.translation.append(r"(?:\A)" if match[0] == "A" else r"(?:\Z)")
            return START if match[0] == "A" else END
        if match := self.scan(r"[bB]"):
            return self.boundary(wanted=match[0] == "b")
        if match := self.scan(r"(?![0-7]{3})([1-9][0-9]?)|k<(\w+)>"):
            return self.back_reference(match[1] or match[2], start)
        member = self.escaped_member(start)
        return self.characters(self.cased(((member, member),)) if isinstance(member, int) else member)

    def boundary(self, *, wanted: bool) -> Expression:
        word = OneOf(self.shorthand("w"))
        text = charsets.class_text(word.ranges)
        after_word, after_other = "!=" if wanted else "=!"
        self.translation.append(f"(?:(?<={text})(?{after_word}{text})|(?<!{text})(?{after_other}{text}))")
        boundary = either(
            concat(Look(word, behind=True, negated=False), Look(word, behind=False, negated=wanted)),
            concat(Look(word, behind=True, negated=True), Look(word, behind=False, negated=not wanted)),
        )
        if self.python and not wanted and not re.match(r"\B", ""):  # Before Python 3.14.
            some_text = either(*(Look(ANY, behind=behind, negated=False) for behind in (True, False)))
            return concat(some_text, boundary)
        return boundary

    def shorthand(self, letter: str) -> Ranges:
        if self.python:
            return charsets.python_class(letter, ascii_only=bool(self.flags & re.A))
        return _SHORTHANDS[letter]

    def escaped_member(self, start: int) -> int | Ranges:
        """The character or set that follows a backslash."""
        if match := self.scan(r"[dDwWsS]"):
            ranges = self.shorthand(match[0].lower())
            return ranges if match[0].islower() else charsets.complement(ranges)
        if match := self.scan(r"([pP])(?:\{([^}]*)\}|([A-Z]))"):
            found = charsets.unicode_property(match[2] or match[3] or "")
            if found is None:
                self.fail(f"\\{match[0]} names no Unicode property", start)
            return self.cased(found if match[1] == "p" else charsets.complement(found))
        if not self.python and (match := self.scan(r"u((?i:d[89ab][0-9a-f]{2}))\\u((?i:d[c-f][0-9a-f]{2}))")):
            return ord(bytes.fromhex(match[1] + match[2]).decode("utf-16-be"))
        if match := self.scan(r"x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[ux]\{[0-9a-fA-F]{1,8}\}"):
            code = int(match[0][1:].strip("{}"), 16)
            if code > 0x10FFFF:
                self.fail(f"\\{match[0]} is beyond Unicode", start)
            return code
        if match := self.scan(r"[0-7]{1,3}"):
            return int(match[0], 8)
        if match := self.scan(r"c([A-Za-z])"):
            return ord(match[1]) % 32
        if self.python and (match := self.scan(r"N\{([^}]*)\}")):
            with suppress(KeyError, TypeError):
                return ord(unicodedata.lookup(match[1]))
            self.fail(f"\\{match[0]} names no character", start)
        if self.at == len(self.pattern):
            self.fail("the pattern ends in a backslash", start)
        character = self.pattern[self.at]
        self.at += 1
        if character in _CONTROLS and (character != "a" or self.python):
            return _CONTROLS[character]
        if character.isascii() and character.isalnum():
            self.fail(f"\\{character} is not a known escape", start)
        return ord(character)

    def character_class(self, start: int) -> Ranges:
        negated = self.take("^")
        first = self.at
        written: list[tuple[int, int]] = []
        named: list[tuple[int, int]] = []
        while (self.python and self.at == first) or not self.take("]"):
            position = self.at
            members = [self.class_member(start)]
            if self.scan(r"-(?!\])"):
                low, high = members[0], self.class_member(start)
                if isinstance(low, int) and isinstance(high, int):
                    if low > high:
                        self.fail(f"the range {self.pattern[position : self.at]} is reversed", position)
                    written.append((low, high))
                    continue
                members += [ord("-"), high]
            for member in members:
                if isinstance(member, int):
                    written.append((member, member))
                else:
                    named += member
        ranges = charsets.merged((*self.cased(charsets.merged(written)), *named))
        return charsets.complement(ranges) if negated else ranges

    def class_member(self, class_start: int) -> int | Ranges:
        if self.at == len(self.pattern):
            self.fail("this '[' is never closed", class_start)
        self.at += 1
        character = self.pattern[self.at - 1]
        return self.escaped_member(self.at - 1) if character == "\\" else ord(character)
