"""Patterns for the numerals within a bound, for numbers that JSON writes as strings."""

from collections.abc import Callable, Iterable
from decimal import Decimal

SIGNS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}  # By pydantic's names for the bounds.
NATURAL = "(?:0|[1-9][0-9]*)"
FRACTION = r"(?:\.[0-9]+)?"
_MIRRORED = str.maketrans("<>", "><")


def any_of(patterns: Iterable[str]) -> str:
    return "(?:" + ("|".join(patterns) or r"[^\s\S]") + ")"


def signed(sign: str, limit: Decimal, unsigned: Callable[[str, Decimal], str]) -> str:
    """The texts, with or without a minus, that compare so. `unsigned` does that for a limit from 0 up."""
    sides = []
    for minus, side_sign, side_limit in (
        ("", sign, limit),
        ("-", sign.translate(_MIRRORED), limit.copy_negate()),
    ):
        if side_limit >= 0:
            sides.append(minus + unsigned(side_sign, side_limit.copy_abs()))
        elif ">" in side_sign:
            sides.append(minus + "[^-]+")
    return any_of(sides)


def numerals(sign: str, limit: Decimal) -> str:
    """Among unsigned numerals with no leading zero or exponent, those that compare so to the limit.

    `sign` is made of the characters <, = and >.
    """
    whole, _, fraction = f"{limit:f}".partition(".")
    fraction = fraction.rstrip("0")
    found = []
    if "=" in sign:
        found.append(rf"{whole}\.{fraction}0*" if fraction else rf"{whole}(?:\.0+)?")
    if ">" in sign:
        found += [f"[1-9][0-9]{{{len(whole)},}}{FRACTION}", rf"{whole}\.{fraction}0*[1-9][0-9]*"]
    if "<" in sign:
        found += [f"[0-9]{{1,{len(whole) - 1}}}{FRACTION}"] if len(whole) > 1 else []
        found += [rf"{whole}\.{fraction[:count]}" if count else whole for count in range(len(fraction))]
    if sign != "=":
        for index, start in first_differences(whole, sign):
            found.append(f"{start}[0-9]{{{len(whole) - index - 1}}}{FRACTION}")
        found += [rf"{whole}\.{start}[0-9]*" for _, start in first_differences(fraction, sign)]
    return any_of(found)


def first_differences(text: str, sign: str) -> list[tuple[int, str]]:
    """For each digit that can be passed in that direction: its index, and a pattern that ends by doing so."""
    return [
        (index, text[:index] + (f"[{int(digit) + 1}-9]" if ">" in sign else f"[0-{int(digit) - 1}]"))
        for index, digit in enumerate(text)
        if digit.isdigit() and digit != ("9" if ">" in sign else "0")
    ]
