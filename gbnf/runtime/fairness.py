"""Shares the slots and the steps between callers, so that one with much work does not hold up the others."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from gbnf.decoding.sequence import Sequence


def in_turn(waiting: list[Sequence], running: Collection[Sequence]) -> list[Sequence]:
    """The waiting sequences, ordered so that the next is always of the caller that has the fewest slots."""
    counts = Counter(sequence.caller for sequence in running)

    def turn(sequence: Sequence) -> int:
        counts[sequence.caller] += 1
        return counts[sequence.caller]

    return sorted(waiting, key=turn)


def first_to_yield(running: Collection[Sequence]) -> Sequence:
    """The youngest sequence of the caller that has the most."""
    counts = Counter(sequence.caller for sequence in running)
    return max(reversed([*running]), key=lambda sequence: counts[sequence.caller])


def yields_to(sequence: Sequence, running: Collection[Sequence]) -> bool:
    """Whether some caller would still have as many slots as this sequence's after giving it one."""
    counts = Counter(each.caller for each in running)
    return max(counts.values(), default=0) >= counts[sequence.caller] + 2


def resting(running: Collection[Sequence], ready: Collection[Sequence]) -> set[Sequence]:
    """The sequences that sit this step out, as their last one was slow and other callers have work."""
    now = time.monotonic()
    slow = {sequence for sequence in running if sequence.rests_until > now}
    has_others = any(sequence not in slow and not sequence.is_paused for sequence in running)
    return slow if has_others and len({sequence.caller for sequence in ready}) > 1 else set()


def shares(needs: Mapping[Sequence, int], room: int, most: int) -> Iterator[tuple[Sequence, int]]:
    """How many of a decode's `room` tokens each sequence gets. Beside others, no caller gets over `most`.

    Those that need the fewest come first, so that reading a prompt never holds up a reply.
    """
    by_caller: defaultdict[object, list[Sequence]] = defaultdict(list)
    for sequence in sorted(needs, key=needs.__getitem__):
        by_caller[sequence.caller].append(sequence)
    groups = sorted(by_caller.values(), key=lambda group: sum(map(needs.__getitem__, group)))
    for served, group in enumerate(groups):
        left = room if len(groups) == 1 else min(most, -(room // (served - len(groups))))
        for sequence in group:
            if count := min(needs[sequence], left):
                left, room = left - count, room - count
                yield sequence, count
