"""Builds tree nodes from the tokens of gbnf.lark."""

import re
from collections.abc import Iterator
from typing import Any

from lark import Token, Transformer, v_args

from gbnf import limits
from gbnf.support.spans import Span
from gbnf.syntax.diagnostics import Mistake, escaped_code
from gbnf.syntax.ranges import LAST_CODE_POINT
from gbnf.syntax.tree import (
    AnyChar,
    Chars,
    Choice,
    Group,
    Literal,
    Node,
    Ref,
    Repeat,
    Sequence,
    SpelledToken,
    Tokens,
)
from gbnf.syntax.written import Definition, WrittenRange

_ESCAPE = r"\\(?:x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|U[0-9A-Fa-f]{8}|.)"
_ESCAPES = re.compile(_ESCAPE, re.DOTALL)
_CLASS_MEMBER = re.compile(f"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_SHORT_ESCAPES = {"t": "\t", "r": "\r", "n": "\n", "\\": "\\", '"': '"', "[": "[", "]": "]", "-": "-"}
_OPERATORS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_LAST_TOKEN_ID = 2**32 - 1

REGEX_CLASSES = {
    "d": "[0-9]",
    "D": "[^0-9]",
    "w": "[A-Za-z0-9_]",
    "W": "[^A-Za-z0-9_]",
    "s": "[ \\t\\r\\n]",
    "S": "[^ \\t\\r\\n]",
}


def span_of(token: Token) -> Span:
    start = token.start_pos or 0
    return Span(start, start + len(token))


def covering(first: Span | None, last: Span | None) -> Span | None:
    return Span(first.start, last.end) if first and last else first or last


@v_args(inline=True)
class NodeBuilder(Transformer[Token, Any]):
    """The parser calls these methods as it goes, so deep nesting needs no recursion."""

    def rule(self, name: Token, body: Node) -> Definition:
        return Definition(str(name), body, span_of(name))

    def choice(self, *options: Node) -> Node:
        return Choice(options, span=covering(options[0].span, options[-1].span))

    def sequence(self, *items: Node) -> Node:
        return Sequence(items, span=covering(items[0].span, items[-1].span) if items else None)

    def group(self, opening: Token, item: Node, closing: Token) -> Node:
        return Group(item, span=covering(span_of(opening), span_of(closing)))

    def ref(self, token: Token) -> Node:
        return Ref(str(token), span=span_of(token))

    def any_char(self, token: Token) -> Node:
        return AnyChar(span=span_of(token))

    def literal(self, token: Token) -> Node:
        span = span_of(token)

        def unescape(match: re.Match[str]) -> str:
            start = span.start + 1 + match.start()
            code = _code_point(match[0], start, "literal")
            if code > LAST_CODE_POINT:
                where = Span(start, start + len(match[0]))
                raise Mistake("bad-escape", f"{match[0]} is no character", where, "the last is \\U0010FFFF")
            return chr(code)

        return Literal(_ESCAPES.sub(unescape, token[1:-1]), span=span)

    def chars(self, token: Token) -> Node:
        span = span_of(token)
        if token in (r"[\s\S]", r"[\S\s]", r"[\d\D]", r"[\w\W]"):
            raise Mistake("bad-escape", f"GBNF has no {token} for any character", span, "write .")
        ranges = tuple(member for member, _ in class_members(token, span.start))
        # To llama.cpp, [] and [^] are the empty text.
        return Chars(ranges, token[1] == "^", span=span) if ranges else Literal("", span=span)

    def token_ids(self, token: Token) -> Node:
        return token_ids(token, span_of(token), negated=token[0] == "!")

    def spelled_token(self, token: Token) -> Node:
        return SpelledToken(str(token).removeprefix("!"), token[0] == "!", span=span_of(token))

    def repeat(self, item: Node, operator: Token) -> Node:
        low, high = bounds_of(str(operator), span_of(operator))
        return Repeat(item, low, high, span=covering(item.span, span_of(operator)))


def token_ids(written: str, span: Span, *, negated: bool) -> Tokens:
    ranges: list[tuple[int, int]] = []
    for first, last in re.findall(r"(\d+)(?:-(\d+))?", written):
        low, high = _number(first), _number(last or first)
        if max(low, high) > _LAST_TOKEN_ID:
            raise Mistake("bad-token", "this token id is too large", span, "ids fit in 32 bits")
        if low > high:
            raise Mistake("reversed-range", "this range is reversed", span, f"write {high}-{low}")
        ranges.append(WrittenRange(low, high) if last else (low, high))
    return Tokens(tuple(ranges), negated, span=span)


def class_members(written: str, start: int) -> Iterator[tuple[tuple[int, int], Span]]:
    """Each character or range of a class whose text, brackets included, begins at offset `start`."""
    for match in _CLASS_MEMBER.finditer(written, 2 if written[1] == "^" else 1, len(written) - 1):
        span = Span(start + match.start(), start + match.end())
        low = _code_point(match[1], span.start, "class")
        if match[2] is None:
            yield (low, low), span
        else:
            yield WrittenRange(low, _code_point(match[2], start + match.start(2), "class")), span


def _code_point(written: str, start: int, within: str) -> int:
    if len(written) == 1:
        return ord(written)
    if len(written) > 2:
        return int(written[2:], 16)
    if written[1] in _SHORT_ESCAPES:
        return ord(_SHORT_ESCAPES[written[1]])
    raise bad_escape(written[1], start, within)


def bad_escape(letter: str, start: int, within: str = "") -> Mistake:
    """`within` is "literal" or "class", if the escape stands in one."""
    message = f"GBNF has no escape \\{letter}"
    controls = {"a": 7, "b": 8, "e": 27, "f": 12, "v": 11, "0": 0}
    if letter in REGEX_CLASSES:
        members = REGEX_CLASSES[letter]
        hint = f"that is regular-expression syntax; write the class {members}"
        if within == "class" and letter.islower():
            hint = f"a regular expression means {members} by it; inside this class write {members[1:-1]}"
        elif within:
            hint += f", outside this {within}"
    elif letter == "^" and within == "class":
        hint = "write \\x5E, since a ^ at the start would negate the class"
    elif letter in "pP":
        hint = "list the ranges in a class, or let `gbnf convert --regex` write them"
    elif letter in "xuU":
        message = f"\\{letter} takes exactly { {'x': 2, 'u': 4, 'U': 8}[letter] } hexadecimal digits"
        hint = "for example \\x41, \\u00E9 or \\U0001F600"
    elif letter in controls:
        hint = f"for the control character write {escaped_code(controls[letter])}"
    else:
        hint = f"write {letter} without the backslash, or \\\\ for a backslash itself"
    return Mistake("bad-escape", message, Span(start, start + 2), hint)


def _number(digits: str) -> int:
    """The value, or a smaller one that is still past every limit: `int` refuses very long numbers."""
    return int(digits.lstrip("0")[:30] or "0")


def bounds_of(operator: str, span: Span | None) -> tuple[int, int | None]:
    if operator in _OPERATORS:
        return _OPERATORS[operator]
    first, comma, last = re.sub(r"#[^\r\n]*|[\s{}]", "", operator).partition(",")
    low = _number(first)
    high = _number(last) if last else None if comma else low
    if max(low, high or 0) > limits.GRAMMAR_REPETITIONS:
        raise too_many_repetitions(span)
    if high is not None and high < low:
        raise Mistake("reversed-range", "these bounds are reversed", span, f"write {{{high},{low}}}")
    return low, high


def too_many_repetitions(span: Span | None) -> Mistake:
    message = f"with those around it, this repetition passes the limit of {limits.GRAMMAR_REPETITIONS:,}"
    return Mistake("limit", message, span, "lower the bounds, or write * or + for no bound")
