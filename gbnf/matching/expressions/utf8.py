"""Sets of code points, as UTF-8 spells them byte by byte. A set of bytes is an integer's bits."""

from functools import lru_cache

from gbnf.syntax.ranges import intersection
from gbnf.syntax.tree import Ranges

# For each length of encoding: its first lead byte, the bytes that follow, and the code points.
_ENCODINGS = ((0xC0, 1, 0x80, 0x7FF), (0xE0, 2, 0x800, 0xFFFF), (0xF0, 3, 0x10000, 0x10FFFF))


def next_bytes(ranges: Ranges, pending: int) -> dict[tuple[Ranges, int], int]:
    """The possible next bytes, grouped by what they leave: low bits to match, and in how many bytes.

    `pending` is 0 at the start of a character. A byte that ends it leaves `((), 0)`.
    """
    groups: dict[tuple[Ranges, int], int] = {}
    if pending <= 1:
        first_byte, largest = (0x80, 0x3F) if pending else (0, 0x7F)
        for low, high in intersection(ranges, ((0, largest),)):
            bits = ((1 << (high - low + 1)) - 1) << (first_byte + low)
            groups[(), 0] = groups.get(((), 0), 0) | bits
    if pending != 1:
        encodings = ((0x80, pending - 1, 0, 64**pending - 1),) if pending else _ENCODINGS
        for first_byte, following, low, high in encodings:
            for block, rest in _by_block(intersection(ranges, ((low, high),)), 64**following).items():
                key = (tuple(rest), following)
                groups[key] = groups.get(key, 0) | 1 << (first_byte + block)
    return groups


@lru_cache(maxsize=4096)
def members(bits: int) -> bytes:
    return bytes(byte for byte in range(256) if bits >> byte & 1)


def _by_block(ranges: Ranges, size: int) -> dict[int, list[tuple[int, int]]]:
    blocks: dict[int, list[tuple[int, int]]] = {}
    for low, high in ranges:
        for block in range(low // size, high // size + 1):
            start = block * size
            blocks.setdefault(block, []).append((max(low - start, 0), min(high - start, size - 1)))
    return blocks
