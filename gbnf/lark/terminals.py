"""The texts of one terminal.

A pattern matches all that it can match in full, as in llguidance. But a lazy quantifier stops where Python's
`re.match`, which lark calls, stops it, so `".*?"` ends at the second quote.
"""

import re

from gbnf.errors import GrammarError
from gbnf.regular import charsets
from gbnf.regular.determinise import determinise
from gbnf.regular.dfa import Dfa, combine
from gbnf.regular.dialects import parse_either_dialect
from gbnf.regular.expression import (
    ANY,
    EMPTY,
    Concat,
    Either,
    Expression,
    Look,
    OneOf,
    Times,
    as_full_match,
    concat,
    descendants,
    either,
    has_look,
    times,
)
from gbnf.regular.lengths import dfa_node
from gbnf.regular.nodes import plain, runs_node
from gbnf.support.threads import cached_property
from gbnf.syntax.builder import NOTHING
from gbnf.syntax.tree import Node, Ranges

_ORDERED_OPTIONS = 200  # Each is compared with all before it, so a long word list is taken as it is.
_ESCAPE = re.compile(r"\\(x.{0,2}|u.{0,4}|U.{0,8}|.)")
_SHORT_ESCAPES = dict(zip('bfnrt"\\/', '\b\f\n\r\t"\\/', strict=True))


class Lexeme:
    """A regular set of texts. Its methods raise TooLarge."""

    def __init__(self, name: str, expression: Expression, pattern: str = "") -> None:
        self.pattern = pattern
        self.name = name
        self.expression = self.uncut = expression  # `ended_by` keeps the second.

    @cached_property
    def dfa(self) -> Dfa:
        return determinise(self.expression)[0]

    @cached_property
    def first(self) -> Ranges:
        """The characters that its texts start with."""
        return self._leaving([0] if self.dfa else [])

    @cached_property
    def extending(self) -> Ranges:
        """The characters with which one of its texts can go on to be a longer one."""
        return self._leaving(list(self.dfa.accepting))

    def _leaving(self, states: list[int]) -> Ranges:
        return charsets.merged(pair for at in states for ranges, _ in self.dfa.edges[at] for pair in ranges)

    def not_starting_with(self, characters: Ranges) -> "Lexeme":
        if not charsets.intersection(self.first, characters):
            return self
        return Lexeme(self.name, concat(Look(OneOf(characters), behind=False, negated=True), self.expression))

    def ended_by(self, rivals: list["Lexeme"], *, is_lazy: bool) -> "Lexeme":
        """Without the texts in which a lazy rival matches first. Only a lazy terminal can tie with one."""
        heads = either(*(each.uncut for each in rivals if each is self or 0 not in each.dfa.accepting))
        first = Look(concat(heads, ANY if is_lazy else EMPTY), behind=False, negated=True)
        shorter = Lexeme(self.name, concat(first, self.expression), self.pattern)
        shorter.uncut = self.uncut
        return shorter if combine((shorter.dfa, self.dfa), lambda a, b: a != b) else self

    def node(self, longest: int | None = None) -> Node:
        """The texts of at most `longest` characters."""
        if node := runs_node(self.expression, plain, 0, longest):
            return node
        return dfa_node(self.name, self.dfa, plain, 0, longest) or NOTHING


def pattern_of(literal: str) -> str:
    """The regular expression for a `"string"` or `/pattern/`, with its flags. It can stand in a sequence."""
    body, _, flags = literal[1:].rpartition(literal[0])
    body = re.escape(text_of(body)) if literal[0] == '"' else body + "\n" * ("x" in flags)
    return f"(?{flags}:{body})" if flags or re.search(r"\||\(\?", body) else body


def text_of(string: str) -> str:
    """What stands between a string's quotes, without escapes. As in lark, an unknown one stays."""

    def unescape(match: re.Match[str]) -> str:
        is_code = match[1][0] in "xuU"
        return (
            match[0].encode().decode("unicode_escape") if is_code else _SHORT_ESCAPES.get(match[1], match[0])
        )

    try:
        return _ESCAPE.sub(unescape, string).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise GrammarError(f'"{string[:80]}" holds a malformed escape') from None


def terminal_of(name: str, pattern: str) -> Lexeme:
    parsed = parse_either_dialect(pattern)
    if parsed.irregular:
        raise GrammarError(f"a grammar cannot hold {parsed.irregular.name}")
    whole = as_full_match(parsed.expression, search=False)
    is_lazy = any(isinstance(part, Times) and part.lazy for part in descendants(whole))
    return Lexeme(name, _first_match(whole, EMPTY, False) if is_lazy else whole, pattern)


def _first_match(expression: Expression, rest: Expression, ordered: bool) -> Expression:
    """The expression with look-aheads that end each lazy loop as soon as `rest` can follow.

    Inside such a loop, alternatives are `ordered`: an earlier one that succeeds hides the later ones.
    """

    def unless(earlier: Expression) -> Expression:
        return Look(concat(earlier, rest), behind=False, negated=True)

    if isinstance(expression, Concat):
        items = list(expression.items)
        for at, item in enumerate(items):
            if not isinstance(item, OneOf):
                items[at] = _first_match(item, concat(*items[at + 1 :], rest), ordered)
        return concat(*items)
    if isinstance(expression, Either) and len(expression.options) <= _ORDERED_OPTIONS:
        options = [_first_match(option, rest, ordered) for option in expression.options]
        for at in range(1, len(options)) if ordered else ():
            options[at] = concat(unless(either(*expression.options[:at])), options[at])
        return Either(tuple(options))
    if not isinstance(expression, Times):
        return expression
    item, low, high = expression.item, expression.low, expression.high
    is_lazy = expression.lazy and rest != EMPTY  # At the end of its terminal, it has nothing to stop at.
    if high == 1 or (high is None and low <= 1):  # What follows a round is the same for each.
        item = _first_match(
            item, concat(times(item, 0, None if high is None else 0), rest), ordered or is_lazy
        )
    if not is_lazy:
        return Times(item, low, high)
    further = times(concat(unless(EMPTY), item), 0, None if high is None else high - low)
    return concat(times(item, low, low), further)


def looks_beyond(pattern: str) -> bool:
    """Whether a look-ahead, look-behind or anchor makes a match depend on the text around it."""
    expression = parse_either_dialect(pattern).expression
    if not has_look(expression):
        return False
    alone, inside = determinise(expression)[0], determinise(concat(ANY, expression, ANY))[0]
    classes, _ = charsets.partition([*alone.classes, *inside.classes])
    samples = [ranges[0][0] for ranges in classes]

    # Runs both side by side, `inside` after any one character, and compares them before any last one.
    pairs = list({(0, inside.step(0, code)) for code in samples})
    seen = set(pairs)
    for own, other in pairs:  # The list grows meanwhile.
        for code in samples:
            pair = alone.step(own, code), inside.step(other, code)
            if (own in alone.accepting) != (pair[1] in inside.accepting):
                return True
            if pair not in seen:
                seen.add(pair)
                pairs.append(pair)
    return False
