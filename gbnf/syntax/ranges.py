"""The characters that a class stands for, as sorted and disjoint ranges."""

from collections.abc import Iterable

from gbnf.syntax.tree import AnyChar, Chars, Node, Ranges

LAST_CODE_POINT = 0x10FFFF
_SURROGATES = (0xD800, 0xDFFF)
EVERY_CHARACTER: Ranges = ((0, 0xD7FF), (0xE000, LAST_CODE_POINT))


def merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """Sorted and disjoint, without the reversed ones."""
    result: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if low > high:
            continue
        if result and low <= result[-1][1] + 1:
            result[-1] = (result[-1][0], max(result[-1][1], high))
        else:
            result.append((low, high))
    return tuple(result)


def complement(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """Every other character. Surrogates are not characters."""
    taken = merged([*ranges, _SURROGATES, (LAST_CODE_POINT + 1, 1 << 32)])
    starts = [0, *(high + 1 for _, high in taken)]
    return tuple((start, low - 1) for start, (low, _) in zip(starts, taken, strict=False) if start < low)


def without(ranges: Ranges, removed: Ranges) -> Ranges:
    return complement(complement(ranges) + removed)


def intersection(left: Ranges, right: Ranges) -> Ranges:
    result = []
    i = j = 0
    while i < len(left) and j < len(right):
        low, high = max(left[i][0], right[j][0]), min(left[i][1], right[j][1])
        if low <= high:
            result.append((low, high))
        if left[i][1] < right[j][1]:
            i += 1
        else:
            j += 1
    return tuple(result)


def holds(ranges: Ranges, code: int) -> bool:
    return any(low <= code <= high for low, high in ranges)


def characters_of(node: Chars | AnyChar) -> Ranges:
    if isinstance(node, AnyChar):
        return EVERY_CHARACTER
    others = complement(node.ranges)
    return others if node.negated else complement(others)


def is_empty_class(node: Node) -> bool:
    if not isinstance(node, Chars):
        return False
    if node.ranges and not node.negated and node.ranges[0][0] <= node.ranges[0][1] < _SURROGATES[0]:
        return False
    return not characters_of(node)


def class_of(ranges: Ranges) -> Chars | AnyChar:
    """The shorter way to write these characters."""
    others = complement(ranges)
    if not others:
        return AnyChar()
    return Chars(others, negated=True) if holds(ranges, LAST_CODE_POINT) else Chars(merged(ranges))
