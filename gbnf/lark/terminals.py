"""The texts of one terminal: those that Python's `re.match`, which lark calls, reads to their end.

That is fewer than the pattern matches in full. `re` takes the first way that succeeds, so `".*?"` ends
at the second quote, and `a|ab` never reads the `b`.
"""

from gbnf.errors import GrammarError
from gbnf.regular import charsets
from gbnf.regular.determinise import determinise
from gbnf.regular.dfa import DEAD, Dfa, combine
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
    either,
    has_look,
    times,
)
from gbnf.regular.lengths import dfa_node
from gbnf.regular.nodes import plain, runs_node
from gbnf.regular.parser import parse
from gbnf.support.threads import cached_property
from gbnf.syntax.builder import NOTHING
from gbnf.syntax.tree import Node, Ranges

_ORDERED_OPTIONS = 200  # Each is compared with all before it, so a long word list is taken as it is.


class Terminal:
    """A regular set of texts. Its methods raise TooLarge."""

    def __init__(self, name: str, expression: Expression, pattern: str = "") -> None:
        self.pattern = pattern
        self.name = name
        self.expression = expression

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

    def not_starting_with(self, characters: Ranges) -> "Terminal":
        if not charsets.intersection(self.first, characters):
            return self
        return Terminal(
            self.name, concat(Look(OneOf(characters), behind=False, negated=True), self.expression)
        )

    def node(self, longest: int | None = None) -> Node:
        """The texts of at most `longest` characters."""
        if node := runs_node(self.expression, plain, 0, longest):
            return node
        return dfa_node(self.name, self.dfa, plain, 0, longest) or NOTHING


def terminal_of(name: str, pattern: str) -> Terminal:
    """The terminal for a pattern of Python's `re`."""
    parsed = parse(pattern, python_flags=0)
    if parsed.irregular:
        raise GrammarError(f"a grammar cannot hold {parsed.irregular.name}")
    whole = Terminal(name, as_full_match(parsed.expression, search=False), pattern)
    ordered = _first_match(whole.expression, EMPTY)
    if ordered == whole.expression:
        return whole
    first = Terminal(name, ordered, pattern)
    return first if combine((first.dfa, whole.dfa), lambda a, b: a != b) else whole


def _first_match(expression: Expression, rest: Expression) -> Expression:
    """The expression with look-aheads that close each way where an earlier one, and then `rest`, succeeds."""

    def unless(earlier: Expression) -> Expression:
        return Look(concat(earlier, rest), behind=False, negated=True)

    if isinstance(expression, Concat):
        items = expression.items
        return concat(
            *(
                item if isinstance(item, OneOf) else _first_match(item, concat(*items[index + 1 :], rest))
                for index, item in enumerate(items)
            )
        )
    if isinstance(expression, Either) and len(expression.options) <= _ORDERED_OPTIONS:
        options = []
        for index, option in enumerate(expression.options):
            rivals = [other for other in expression.options[:index] if _may_start_alike(other, option)]
            options.append(concat(*[unless(either(*rivals))] * bool(rivals), _first_match(option, rest)))
        return Either(tuple(options))
    if not isinstance(expression, Times):
        return expression
    item, low, high = expression.item, expression.low, expression.high
    if high == 1 or (high is None and low <= 1):  # What follows a round is the same for each.
        item = _first_match(item, concat(times(item, 0, None if high is None else 0), rest))
    if not expression.lazy:
        return Times(item, low, high)
    further = times(concat(unless(EMPTY), item), 0, None if high is None else high - low)
    return concat(times(item, low, low), further)


def _may_start_alike(one: Expression, other: Expression) -> bool:
    rows = (each.items if isinstance(each, Concat) else (each,) for each in (one, other))
    for left, right in zip(*rows, strict=False):
        if not isinstance(left, OneOf) or not isinstance(right, OneOf):
            break
        if not charsets.intersection(left.ranges, right.ranges):
            return False
    return True


def looks_beyond(pattern: str) -> bool:
    """Whether a look-ahead, look-behind or anchor makes a match depend on the text around it."""
    expression = parse(pattern, python_flags=0).expression
    if not has_look(expression):
        return False
    alone, inside = determinise(expression)[0], determinise(concat(ANY, expression, ANY))[0]
    classes, _ = charsets.partition([*alone.classes, *inside.classes])
    samples = [ranges[0][0] for ranges in classes]

    def step(dfa: Dfa, state: int, code: int) -> int:
        return DEAD if state == DEAD or not dfa else dfa.rows[state][dfa.class_of(code)]

    # Runs both side by side, `inside` after any one character, and compares them before any last one.
    pairs = list({(0 if alone else DEAD, step(inside, 0, code)) for code in samples})
    seen = set(pairs)
    for own, other in pairs:  # The list grows meanwhile.
        for code in samples:
            pair = step(alone, own, code), step(inside, other, code)
            if (own in alone.accepting) != (pair[1] in inside.accepting):
                return True
            if pair not in seen:
                seen.add(pair)
                pairs.append(pair)
    return False
