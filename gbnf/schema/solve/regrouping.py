"""Finds an order of keys in which an object's conditions need few states.

A machine must remember every condition between its first key and its last. With twenty flags at the top of
a form and their twenty explanations below, that makes a million states; with each pair side by side, three.
"""

from itertools import accumulate

_MOST_OPEN = 8


def regrouped(keys: list[str], conditions: list[list[str]]) -> list[str] | None:
    """The keys of no condition, and then those of each in turn; None if the order given does as well."""
    if len(conditions) <= _MOST_OPEN or (width := _width(keys, conditions)) <= _MOST_OPEN:
        return None
    grouped = dict.fromkeys(key for condition in conditions for key in condition)
    order = [*(key for key in keys if key not in grouped), *grouped]
    return order if _width(order, conditions) < width else None


def _width(keys: list[str], conditions: list[list[str]]) -> int:
    """The most conditions that are open at one place. Those with one first or last key count as one."""
    position = {key: index for index, key in enumerate(keys)}
    by_first: dict[int, int] = {}
    by_last: dict[int, int] = {}
    for condition in filter(None, conditions):
        first, last = min(position[key] for key in condition), max(position[key] for key in condition)
        by_first[first] = max(last, by_first.get(first, last))
        by_last[last] = min(first, by_last.get(last, first))
    counts = []
    for spans in (by_first.items(), [(first, last) for last, first in by_last.items()]):
        changes = [0] * len(keys)
        for first, last in spans:
            changes[first] += 1
            changes[last] -= 1
        counts.append(accumulate(changes))
    return max(map(min, *counts), default=0)
