"""Sets of characters, as sorted, disjoint, inclusive ranges. Surrogates are never members."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import pairwise

from gbnf.syntax.member_sets import bits
from gbnf.syntax.ranges import EVERY_CHARACTER
from gbnf.syntax.ranges import complement as complement
from gbnf.syntax.ranges import intersection as intersection
from gbnf.syntax.ranges import merged as merged
from gbnf.syntax.tree import Ranges

ANY = EVERY_CHARACTER
DIGIT: Ranges = ((0x30, 0x39),)
WORD: Ranges = ((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A))
LINE_BREAK: Ranges = ((0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029))
SPACE: Ranges = (
    (0x09, 0x0D),
    (0x20, 0x20),
    (0xA0, 0xA0),
    (0x1680, 0x1680),
    (0x2000, 0x200A),
    (0x2028, 0x2029),
    (0x202F, 0x202F),
    (0x205F, 0x205F),
    (0x3000, 0x3000),
    (0xFEFF, 0xFEFF),
)


def of(characters: str) -> Ranges:
    return intersection(merged((ord(c), ord(c)) for c in characters), ANY)


def size(ranges: Ranges) -> int:
    return sum(high - low + 1 for low, high in ranges)


def partition(sets: Sequence[Ranges]) -> tuple[tuple[Ranges, ...], list[list[int]]]:
    """The fewest classes that cover all characters and that no set splits, and each set's classes."""
    toggles: dict[int, int] = {}
    for index, ranges in enumerate((*sets, ANY)):
        for low, high in ranges:
            toggles[low] = toggles.get(low, 0) ^ 1 << index
            toggles[high + 1] = toggles.get(high + 1, 0) ^ 1 << index
    points = sorted(toggles)
    classes: dict[int, list[tuple[int, int]]] = {}
    inside = 0
    for low, end in pairwise(points):
        inside ^= toggles[low]
        if inside >> len(sets):
            classes.setdefault(inside ^ 1 << len(sets), []).append((low, end - 1))
    members: list[list[int]] = [[] for _ in sets]
    for number, inside in enumerate(classes):
        for index in bits(inside):
            members[index].append(number)
    return tuple(map(tuple, classes.values())), members


def class_text(ranges: Ranges) -> str:
    """The set in the syntax of Python's `re`."""
    if not ranges:
        return r"[^\s\S]"
    return "[" + "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in ranges) + "]"


@cache
def python_class(letter: str, *, ascii_only: bool) -> Ranges:
    r"""What Python's `re` means by \d, \s or \w."""
    return _runs(re.compile(f"\\{letter}+", re.ASCII if ascii_only else 0).finditer(_every_character()))


@lru_cache(maxsize=256)
def unicode_property(name: str) -> Ranges | None:
    import regex

    if not re.fullmatch(r"[\w =&.-]+", name, re.ASCII):
        return None
    try:
        return _runs(regex.finditer(f"\\p{{{name}}}+", _every_character()))
    except regex.error:
        return None


def posix_class(name: str) -> Ranges:
    import regex

    return _runs(regex.finditer(f"[[:{name}:]]+", bytes(range(128)).decode()))


@lru_cache(maxsize=1024)
def in_any_case(ranges: Ranges, *, ascii_only: bool) -> Ranges:
    found = re.findall(class_text(ranges), _cased(), re.IGNORECASE | (re.ASCII if ascii_only else 0))
    return merged(ranges + of("".join(found)))


def _runs(matches: Iterable[object]) -> Ranges:
    spans = (match.span() for match in matches)  # type: ignore[attr-defined]
    return intersection(tuple((start, end - 1) for start, end in spans), ANY)


@cache
def _every_character() -> str:
    return "".join(map(chr, range(0x110000)))


@cache
def _cased() -> str:
    return "".join(c for c in map(chr, range(0x1F000)) if c.lower() != c or c.upper() != c)
