"""The tree of a regular expression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from gbnf.regular import charsets
from gbnf.support.graphs import reached
from gbnf.syntax.tree import Ranges


@dataclass(frozen=True, slots=True)
class OneOf:
    ranges: Ranges


@dataclass(frozen=True, slots=True)
class Concat:
    items: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Either:
    options: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Times:
    item: Expression
    low: int
    high: int | None
    lazy: bool = False  # Matters only to where Python's re ends a match.


@dataclass(frozen=True, slots=True)
class Look:
    """A look-ahead or look-behind. Anchors and word boundaries are made of these."""

    item: Expression
    behind: bool
    negated: bool


Expression: TypeAlias = OneOf | Concat | Either | Times | Look

EMPTY = Concat(())
NOTHING = Either(())
ANY = OneOf(charsets.ANY)
ANYTHING = Times(ANY, 0, None)
START = Look(ANY, behind=True, negated=True)
END = Look(ANY, behind=False, negated=True)


def one_of(ranges: Ranges) -> Expression:
    return OneOf(ranges) if ranges else NOTHING


def concat(*items: Expression) -> Expression:
    flat: list[Expression] = []
    for item in items:
        if item is NOTHING:
            return NOTHING
        flat += item.items if isinstance(item, Concat) else (item,)
    if not flat:
        return EMPTY
    return flat[0] if len(flat) == 1 else Concat(tuple(flat))


def either(*options: Expression) -> Expression:
    kept = [option for option in options if option is not NOTHING]
    if len(kept) <= 1:
        return kept[0] if kept else NOTHING
    if all(isinstance(option, OneOf) for option in kept):
        return OneOf(charsets.merged(r for o in kept if isinstance(o, OneOf) for r in o.ranges))
    return Either(tuple(kept))


def times(item: Expression, low: int, high: int | None) -> Expression:
    if high == 0 or item is EMPTY:
        return EMPTY
    if item is NOTHING:
        return NOTHING if low else EMPTY
    if low == high == 1:
        return item
    if isinstance(item, Times) and not item.lazy and (low == high or (item.low <= 1)):
        most = None if high is None or item.high is None else high * item.high
        return Times(item.item, low * item.low, most)
    return Times(item, low, high)


def children(expression: Expression) -> tuple[Expression, ...]:
    if isinstance(expression, Concat):
        return expression.items
    if isinstance(expression, Either):
        return expression.options
    return () if isinstance(expression, OneOf) else (expression.item,)


def descendants(expression: Expression) -> list[Expression]:
    """The expression and everything in it, each object once."""
    return list(reached([expression], children, id))


def has_look(expression: Expression) -> bool:
    return any(isinstance(part, Look) for part in descendants(expression))


def as_full_match(expression: Expression, *, search: bool) -> Expression:
    """An expression for the whole text, without the anchors at its edges."""
    padding = ANYTHING if search else EMPTY
    return _padded(_padded(expression, START, 0, padding), END, -1, padding)


def _padded(expression: Expression, anchor: Look, side: int, padding: Expression) -> Expression:
    def join(edge: Expression, rest: tuple[Expression, ...]) -> Expression:
        return concat(edge, *rest) if side == 0 else concat(*rest, edge)

    if expression is anchor:
        return EMPTY
    if isinstance(expression, Either) and has_look(expression):
        return either(*(_padded(option, anchor, side, padding) for option in expression.options))
    if isinstance(expression, Concat) and expression.items:
        rest = expression.items[1:] if side == 0 else expression.items[:-1]
        return join(_padded(expression.items[side], anchor, side, padding), rest)
    if padding is ANYTHING and isinstance(expression, Times) and expression.low == 0:
        return padding
    return join(padding, (expression,))
