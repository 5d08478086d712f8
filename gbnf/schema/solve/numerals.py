"""Automata for the JSON spellings of the numbers in a range, with conditions on their divisors.

A validator reads a numeral with a point or exponent as the nearest float. So those are held to
the floats inside the range, and where divisors matter, to the digits that a float keeps.
"""

import itertools
import math
import sys
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from operator import and_
from typing import NamedTuple, TypeAlias

from gbnf import limits
from gbnf.regular import charsets, dfa
from gbnf.regular.dfa import DEAD, Dfa

Number: TypeAlias = int | float
Divisors: TypeAlias = tuple[Fraction, ...]
# The allowed kinds of numeral. Each says which of the divisors divide it, and whether it has a point.
Table: TypeAlias = frozenset[tuple[tuple[bool, ...], bool]]
_Residue: TypeAlias = tuple[int, int, int | None]

_SYMBOLS = "0123456789.-+eE"
_CLASSES = (*map(charsets.of, _SYMBOLS), charsets.complement(charsets.of(_SYMBOLS)))
_POINT, _MINUS = _SYMBOLS.index("."), _SYMBOLS.index("-")
_LARGEST = sys.float_info.max
_TINY, _HUGE = Fraction(1, 10**307), Fraction(10**308 - 10**291)  # Whole decades inside a float's range.
_EXACT_DIGITS = 15


class Range(NamedTuple):
    low: Number = -math.inf
    low_included: bool = False
    high: Number = math.inf
    high_included: bool = False

    def __contains__(self, value: object) -> bool:
        assert isinstance(value, int | float)
        above = self.low < value or (self.low_included and self.low == value)
        return above and (value < self.high or (self.high_included and self.high == value))


def exact(value: Number) -> Fraction:
    """The number that the schema's author wrote."""
    return Fraction(value if isinstance(value, int) else repr(value))


def _integers(span: Range) -> tuple[int, int]:
    """The least and the greatest integer of the range that a float can hold."""
    if span.low > _LARGEST or span.high < -_LARGEST:
        return 1, 0
    low, high = math.ceil(max(span.low, -_LARGEST)), math.floor(min(span.high, _LARGEST))
    return low + (low not in span), high - (high not in span)


def _floats(span: Range) -> tuple[Fraction, Fraction]:
    """Bounds on the magnitude of a numeral that reads as a float of the range, from 0 up."""
    if span.low > _LARGEST or span.high < 0:
        return Fraction(1), Fraction(0)
    low, high = float(max(span.low, 0)), float(min(span.high, _LARGEST))
    low = low if low in span else math.nextafter(low, _LARGEST)
    high = high if high in span else math.nextafter(high, -1)
    return (exact(low), exact(high)) if low in span and high in span else (Fraction(1), Fraction(0))


def automaton(span: Range, divisors: Divisors, table: Table, *, exponents: bool) -> Dfa:
    """Raises TooLarge. With `exponents` these are allowed wherever there is no divisor."""
    points = any(has_point for _, has_point in table)
    if divisors == (Fraction(1),) and table == {((True,), False)}:  # Plain integers need no division.
        divisors = ()
    exact_only = bool(divisors) and not _only_limits_places(divisors, table)
    by_floats = exact_only and any(divisor.denominator > 1 for divisor in divisors)
    parts = []
    mirrored = Range(-span.high, span.high_included, -span.low, span.low_included)
    for sign, side in (("", span), ("-", mirrored)):
        if sign and side.high <= 0:
            continue
        least, most = _integers(side)
        whole = (Fraction(max(least, 0)), Fraction(most))
        parts.append(_between(sign, *whole, point=False, exact_only=by_floats))
        if points:
            low, high = _floats(side)
            parts.append(_between(sign, low, high, point=True, exact_only=exact_only))
            # Elsewhere a model that starts a number out of range would be led into an exponent.
            if not divisors and (exponents or (low <= 1 and high >= 10) or high < 1e-4 or low >= 1e16):
                parts += _scientific(sign, low, high if side.high < math.inf else max(low, _HUGE))
    parts = [part for part in parts if part] or parts[:1]
    in_range = dfa.combine(parts, lambda *verdicts: any(verdicts)) if parts[1:] else parts[0]
    return dfa.combine([in_range, _divisible(divisors, table)], and_) if divisors else in_range


def _only_limits_places(divisors: Divisors, table: Table) -> bool:
    """Whether multiples of 1, 0.1, 0.01 or so are asked for. The float nearest to one has no more places."""
    is_decade = divisors[0].numerator == 1 and str(divisors[0].denominator).rstrip("0") == "1"
    return len(divisors) == 1 and is_decade and ((False,), True) not in table


@lru_cache(maxsize=512)
def _between(
    sign: str, low: Fraction, high: Fraction, point: bool | None, exact_only: bool, suffix: Dfa | None = None
) -> Dfa:
    walk = _Walk(low, high, point, exact_only, suffix)
    start: _Place | int = _Place(-1 if sign else 0, None, 0, 0)
    return dfa.of_words(()) if walk.is_empty else dfa.crawl(_CLASSES, start, walk.follow, walk.accepts)


def _scientific(sign: str, low: Fraction, high: Fraction) -> Iterator[Dfa]:
    if high <= 0 or low > high:
        return
    low = max(low, _TINY if high > 100 * _TINY else high / 10)
    first, last = _decade(low), _decade(high)
    almost_ten = 10 - Fraction(1, 10**16)
    decades: dict[tuple[Fraction, Fraction], list[int]] = {}
    for exponent in {first, last} if first <= last else ():
        scale = Fraction(10) ** exponent
        mantissas = max(low / scale, Fraction(1)), min(high / scale, almost_ten)
        decades.setdefault(mantissas, []).append(exponent)
    decades.setdefault((Fraction(1), almost_ten), []).extend(range(first + 1, last))
    for (least, most), powers in decades.items():
        if powers:
            suffix = _exponents(min(powers), max(powers))
            yield _between(sign, least, most, point=None, exact_only=False, suffix=suffix)


def _decade(value: Fraction) -> int:
    guess = len(str(value.numerator)) - len(str(value.denominator))
    return guess if Fraction(10) ** guess <= value else guess - 1


@lru_cache(maxsize=256)
def _exponents(low: int, high: int) -> Dfa:
    words = [
        sign + digits
        for power in range(low, high + 1)
        for sign in (("-",) if power < 0 else ("", "+"))
        for digits in (str(abs(power)), f"{abs(power):02}")
    ]
    return dfa.of_words(words)


class _Place(NamedTuple):
    whole: int  # Digits before the point; -1 before the sign.
    fraction: int | None  # Digits after the point, if there is one.
    to_low: int  # How the digits so far compare with those of each bound.
    to_high: int
    zero: bool = False  # The first digit is 0, so no other may stand before the point.


class _Walk:
    """Reads the numerals from `low` to `high`: with a point, without one, or (None) either way.

    With a `suffix`, they are mantissas, and the states that are plain numbers are those of the exponent.
    """

    def __init__(
        self, low: Fraction, high: Fraction, point: bool | None, exact_only: bool, suffix: Dfa | None
    ) -> None:
        self.point, self.exact_only, self.suffix = point, exact_only, suffix
        self.places = 0 if point is False else 16 if suffix else limits.FRACTION_DIGITS
        if point and 0 < high < 1e-4:
            self.places = 17 - _decade(high)
        self.most_digits = _EXACT_DIGITS if exact_only else self.places
        scale = 10**self.places
        least, most = math.ceil(low * scale), math.floor(high * scale)
        self.is_empty = least > most
        self.low, self.high = (str(max(bound, 0)).rjust(self.places + 1, "0") for bound in (least, most))
        self.low_length, self.high_length = len(self.low) - self.places, len(self.high) - self.places
        usual = _EXACT_DIGITS if exact_only else limits.INTEGER_DIGITS
        self.longest = self.high_length if self.high_length <= (usual if exact_only else 80) else usual
        if not (exact_only and point):
            self.longest = max(self.longest, min(self.low_length + 3, self.high_length))

    def follow(self, state: _Place | int) -> list[_Place | int | None]:
        row: list[_Place | int | None] = [None] * len(_CLASSES)
        if isinstance(state, int):
            assert self.suffix
            targets = [self.suffix.rows[state][self.suffix.class_of(ord(symbol))] for symbol in _SYMBOLS]
            return [None if target == DEAD else target for target in (*targets, DEAD)]
        if state.whole < 0:
            row[_MINUS] = state._replace(whole=0)
        elif state.fraction is None:
            if state.whole < self.longest and not state.zero:
                row[:10] = [self.whole_digit(state, digit) for digit in range(10)]
            if self.point is not False and state.whole:
                row[_POINT] = self.at_point(state)
        elif state.fraction < self.places and state.whole + state.fraction < self.most_digits:
            row[:10] = [self.fraction_digit(state, digit) for digit in range(10)]
        if self.suffix and self.is_numeral(state):
            row[_SYMBOLS.index("e")] = row[_SYMBOLS.index("E")] = 0
        return row

    def whole_digit(self, state: _Place, digit: int) -> _Place:
        at = state.whole
        to_low = (state.to_low or digit - int(self.low[at])) if at < self.low_length else 1
        to_high = (state.to_high or digit - int(self.high[at])) if self.longest == self.high_length else -1
        return _Place(at + 1, None, _sign(to_low), _sign(to_high), not at and not digit)

    def at_point(self, state: _Place) -> _Place | None:
        to_low = _sign(state.whole - self.low_length) or state.to_low
        to_high = _sign(state.whole - self.high_length) or state.to_high
        if to_low < 0 or to_high > 0:
            return None
        return _Place(state.whole if self.exact_only and not state.zero else 0, 0, to_low, to_high)

    def fraction_digit(self, state: _Place, digit: int) -> _Place | None:
        at = state.fraction or 0
        to_low = state.to_low or _sign(digit - int(self.low[self.low_length + at]))
        to_high = state.to_high or _sign(digit - int(self.high[self.high_length + at]))
        return None if to_low < 0 or to_high > 0 else _Place(state.whole, at + 1, to_low, to_high)

    def is_numeral(self, state: _Place) -> bool:
        has_point = state.fraction is not None
        if state.fraction == 0 or (not has_point and (self.point or state.whole <= 0)):
            return False
        end = state if has_point else self.at_point(state)
        if end is None:
            return False
        return end.to_low > 0 or not self.low[self.low_length + (end.fraction or 0) :].strip("0")

    def accepts(self, state: _Place | int) -> bool:
        if self.suffix:
            return isinstance(state, int) and state in self.suffix.accepting
        return isinstance(state, _Place) and self.is_numeral(state)


def _divisible(divisors: Divisors, table: Table) -> Dfa:
    """Among numerals without an exponent, those that the table allows."""
    is_point = [number == _POINT for number in range(len(_CLASSES))]
    has_point = dfa.crawl(_CLASSES, False, lambda seen: [seen or each for each in is_point], bool)
    return dfa.combine([has_point, *map(_multiples, divisors)], lambda point, *rest: (rest, point) in table)


@lru_cache(maxsize=256)
def _multiples(divisor: Fraction) -> Dfa:
    """The numerals that a divisor divides, which is written as `modulus * 10**zeros / 10**places`.

    A state is the remainder of the digits without their last zeros, the count of those zeros, and the count
    of digits after the point if there is one. So 1,000,000 needs 7 states.
    """
    places = next(count for count in itertools.count() if (divisor * 10**count).denominator == 1)
    digits = str(divisor * 10**places)
    modulus, zeros = int(digits.rstrip("0")), len(digits) - len(digits.rstrip("0"))

    def after(state: _Residue, digit: int) -> _Residue:
        remainder, ending, decimals = state
        decimals = None if decimals is None else decimals + 1
        if digit:
            return (remainder * 10 ** (ending + 1) + digit) % modulus, 0, decimals
        if ending < zeros:
            return remainder, ending + 1, decimals
        return remainder * 10 % modulus, ending, decimals

    def follow(state: _Residue) -> list[_Residue | None]:
        row: list[_Residue | None] = [None] * len(_CLASSES)
        if state[2] == places:
            row[0] = state
        else:
            row[:10] = [after(state, digit) for digit in range(10)]
        if state[2] is None:
            row[_POINT], row[_MINUS] = (*state[:2], 0), state
        return row

    def accepts(state: _Residue) -> bool:
        for _ in range(places - (state[2] or 0)):
            state = after(state, 0)
        return state[:2] == (0, zeros)

    start: _Residue = (0, zeros, None)
    return dfa.crawl(_CLASSES, start, follow, accepts)


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)
