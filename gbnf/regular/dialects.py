"""The dialects in which a schema's `pattern` may be written. Pydantic's patterns are Rust's or Python's."""

import re
from collections.abc import Callable, Mapping

from gbnf.errors import GrammarError
from gbnf.regular import charsets
from gbnf.regular.expression import EMPTY, Expression, Look, OneOf, concat
from gbnf.regular.parser import Parsed, Parser, parse
from gbnf.syntax.ranges import without
from gbnf.syntax.tree import Ranges

DIALECT_KEYWORD = "x-pattern-dialect"  # Stands beside `pattern`, and names a key of PARSERS.

_CRLF = re.LOCALE  # Rust's flag R, kept in a bit that the parser does not otherwise use.
_RUST_FLAGS = {"i": re.I, "m": re.M, "s": re.S, "x": re.X, "R": _CRLF, "u": re.A, "U": 0}
_RUST_QUANTIFIER = re.compile(r"[*+?]|\{\s*[0-9]+\s*(?:,\s*[0-9]*\s*)?\}")
_UNICODE_CLASSES = {"d": "Nd", "s": "White_Space", "w": "Word"}  # As Unicode's Technical Standard 18 has it.
_POSIX_CLASSES = "alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|word|xdigit"
# Whether a word character stands before and after each kind of boundary. None leaves it open.
_WORD_EDGES = {
    "<": (False, True),
    ">": (True, False),
    "b{start}": (False, True),
    "b{end}": (True, False),
    "b{start-half}": (False, None),
    "b{end-half}": (None, False),
}
_TURKISH_I = charsets.of("\u0130\u0131")  # Python takes these for cases of "i", and Rust does not.


_SET_OPERATIONS: dict[str, Callable[[Ranges, Ranges], Ranges]] = {
    "&&": charsets.intersection,
    "--": without,
    "~~": lambda left, right: charsets.merged(without(left, right) + without(right, left)),
}


class _RustParser(Parser):
    """Where the syntax of Rust's `regex` crate differs from ECMA-262's."""

    def quantifier(self) -> re.Match[str] | None:
        return self.scan(_RUST_QUANTIFIER)

    def quantified(self, item: Expression) -> Expression:
        """Quantifiers may follow each other, so `a++` is `(?:a+)+`, and not possessive."""
        self.skip_comments()
        while match := self.quantifier():
            item = self.repeated(item, match, lazy=self.take("?") and isinstance(self, _LarkParser))
            self.skip_comments()
        return item

    def group(self, start: int) -> Expression:
        match = self.scan(r"\?([imsxRuU]*)(?:-([imsxRuU]+))?([:)])|\?P?<[\w.\[\]]+>")
        outer_flags = self.flags
        if match:
            self.set_flags(match[1] or "", match[2] or "")
            if match[3] == ")":
                return EMPTY
        self.translation.append("(?:")
        return self.group_body(start, outer_flags)

    def set_flags(self, on: str, off: str) -> None:
        for letter in on + off:
            is_set = (letter in on) != (letter == "u")  # Its bit stands for the opposite, ASCII.
            self.flags = self.flags | _RUST_FLAGS[letter] if is_set else self.flags & ~_RUST_FLAGS[letter]

    def within_line(self) -> Ranges:
        return charsets.complement(charsets.of("\r\n" if self.flags & _CRLF else "\n"))

    def cased(self, ranges: Ranges) -> Ranges:
        folded = super().cased(without(ranges, _TURKISH_I))
        return charsets.merged(ranges + without(folded, _TURKISH_I))

    def shorthand(self, letter: str) -> Ranges:
        if self.flags & re.A:
            return charsets.python_class(letter, ascii_only=True)
        return charsets.unicode_property(_UNICODE_CLASSES[letter]) or ()

    def escape(self, start: int) -> Expression:
        edge = next((edge for edge in _WORD_EDGES if self.take(edge)), None)
        if edge is None:
            return super().escape(start)
        word, looks = OneOf(self.shorthand("w")), []
        for behind, wanted in zip((True, False), _WORD_EDGES[edge], strict=True):
            if wanted is not None:
                sign = "<" * behind + "!="[wanted]
                self.translation.append(f"(?{sign}{charsets.class_text(word.ranges)})")
                looks.append(Look(word, behind=behind, negated=not wanted))
        return concat(*looks)

    def escaped_member(self, start: int) -> int | Ranges:
        if self.take("a"):
            return 7
        if match := self.scan(r"U\{0*((?:10|[0-9a-fA-F])?[0-9a-fA-F]{1,4})\}"):
            return int(match[1], 16)
        if match := self.scan(r"([pP])(?:\{([^}:=!]*)(?:(:|=|!=)([^}]*))?\}|([A-Za-z]))"):
            found = charsets.unicode_property("=".join(filter(None, match.group(2, 4, 5))))
            if found is None:
                self.fail(f"\\{match[0]} names no Unicode property", start)
            negated = (match[1] == "P") != (match[3] == "!=")
            return charsets.complement(self.cased(found)) if negated else self.cased(found)
        return super().escaped_member(start)

    def character_class(self, start: int) -> Ranges:
        negated = self.take("^")
        ranges = self._class_union(start, at_start=True)
        while operator := self.scan("&&|--|~~"):
            ranges = _SET_OPERATIONS[operator[0]](ranges, self._class_union(start, at_start=False))
        self.take("]")
        return charsets.complement(ranges) if negated else ranges

    def _class_union(self, start: int, *, at_start: bool) -> Ranges:
        """The members up to the next set operator or the closing bracket."""
        literal = self.scan(r"-+|\]") if at_start else None
        found = list(charsets.of(literal[0])) if literal else []
        while True:
            self._skip_blanks()
            if self.pattern.startswith(("]", *_SET_OPERATIONS), self.at):
                return self.cased(charsets.merged(found))
            found += self._class_item(start)

    def _class_item(self, start: int) -> Ranges:
        if posix := self.scan(rf"\[:(\^?)({_POSIX_CLASSES}):\]"):
            ranges = self.cased(charsets.posix_class(posix[2]))
            return charsets.complement(ranges) if posix[1] else ranges
        if self.take("["):
            return self.character_class(self.at - 1)
        low = high = self.class_member(start)
        self._skip_blanks()
        if self.scan(r"-(?![-\]])"):
            self._skip_blanks()
            high = self.class_member(start)
        if isinstance(low, int) and isinstance(high, int) and low <= high:
            return ((low, high),)
        if isinstance(low, int) or low is not high:
            self.fail("this class has a malformed range", start)
        return low

    def _skip_blanks(self) -> None:
        if self.flags & re.X:
            self.skip_comments()


class _LarkParser(_RustParser):
    """Rust's syntax, with lazy quantifiers and those parts of Python's that llguidance refuses."""

    def quantifier(self) -> re.Match[str] | None:
        return super().quantifier() or self.scan(r"\{,[0-9]*\}")

    def group(self, start: int) -> Expression:
        is_look = self.pattern.startswith(("?=", "?!", "?<=", "?<!"), self.at)
        return (Parser if is_look else _RustParser).group(self, start)

    def escape(self, start: int) -> Expression:
        return (Parser if self.pattern.startswith(("<", ">"), self.at) else _RustParser).escape(self, start)


def parse_either_dialect(pattern: str) -> Parsed:
    """Read a pattern of a Lark grammar as llguidance does or, if it is malformed there, as lark does."""
    try:
        return _LarkParser(pattern, None).run()
    except GrammarError:
        if re.search(r"\[:\^?[a-z]+:\]", pattern):  # Python would misread a POSIX class.
            raise
    return parse(pattern, python_flags=0)


def _parse_python(pattern: str) -> Parsed:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, ValueError) as error:
        raise GrammarError(str(error)) from None
    return parse(pattern, python_flags=0)


PARSERS: dict[str, Callable[[str], Parsed]] = {
    "ecma": parse,
    "python": _parse_python,
    "rust": lambda pattern: _RustParser(pattern, None).run(),
}


def pattern_dialect(schema: Mapping[str, object]) -> str:
    return str(schema.get(DIALECT_KEYWORD, "ecma"))
