"""What a sequence is made of: tokens, and the chunks of images."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gbnf.chat.prompts import Item as Item
from gbnf.chat.prompts import cells as cells

Logits: TypeAlias = NDArray[np.float32]


def positions(items: Iterable[Item]) -> int:
    """How far the items advance the position, which for some models' images is less than their cells."""
    return sum(1 if isinstance(item, int) else item.n_positions for item in items)


def common_prefix(first: Sequence[Item], second: Sequence[Item]) -> int:
    """The length of the prefix that two lists of items, or two byte strings, share."""
    length = min(len(first), len(second))
    # Mostly they differ only near the end, if at all.
    start = max(0, length - 16)
    if first[:start] != second[:start]:
        start = 0
    while start < length and first[start : start + 64] == second[start : start + 64]:
        start += 64
    while start < length and first[start] == second[start]:
        start += 1
    return min(start, length)
