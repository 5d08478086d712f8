"""Which members of an object may stand together, whatever their order.

A *member* is a key with a class of values, and has a number; a set of members is a bit mask. Most keys are
plainly optional or required. The others, on which conditions and counts depend, are the layers of a decision
diagram, and a set is valid if a path through it takes just those members. Each path ends in the start of
an automaton that reads the free members: those whose keys the schema does not list.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

FreePlace: TypeAlias = tuple[int, int]  # A free state, and the turns that its loop has taken.
Plan: TypeAlias = tuple[tuple[int, int], ...]  # Members, each with how often to write it.


class Decision(NamedTuple):
    """A node of the diagram. Its targets are later decisions or, past the last of those, starts."""

    key: int  # The set of all members with this key.
    edges: tuple[tuple[int, int], ...]  # A member and its target.
    absent: int | None


class FreeState(NamedTuple):
    edges: dict[int, int]  # The next state after each member.
    accepts: bool
    loop: tuple[int, int | None] | None  # The edges are taken this many times, and then it ends.


class Written(NamedTuple):
    """The listed members so far, and for each start, where the free ones so far lead from it."""

    listed: int
    places: tuple[FreePlace | None, ...]


@dataclass(frozen=True, eq=False)
class MemberSets:
    """With `required_in_order`, no member comes before a plainly required one that has a lower number."""

    optional: int
    required: int
    conditional: int
    decisions: tuple[Decision, ...]
    starts: int  # So many of the first free states are starts.
    free_states: tuple[FreeState, ...]
    required_in_order: bool

    @property
    def start(self) -> Written:
        return Written(0, tuple((state, 0) for state in range(self.starts)))

    def after(self, written: Written, member: int) -> Written:
        if (self.optional | self.required | self.conditional) >> member & 1:
            return Written(written.listed | 1 << member, written.places)
        return Written(written.listed, tuple(place and self.step(place, member) for place in written.places))

    def outlook(self, written: Written) -> tuple[int, bool]:
        """The members that can come next and still be part of a valid set, and whether this set is one."""
        open_members, may_end = _outlook(self, written.listed & self.conditional, written.places)
        missing = self.required & ~written.listed
        open_members |= missing | self.optional & ~written.listed
        if missing and self.required_in_order:
            open_members &= missing ^ missing - 1
        return open_members, may_end and not missing

    def cheapest(self, written: Written, among: int, lengths: Sequence[int]) -> int:
        """The member of an open set with which the object can end soonest."""
        if needed := among & self.required:
            return next(bits(needed))
        costs = _Costs(self, written, lengths)
        totals = costs.through_members()
        return min(bits(among), key=lambda member: totals.get(member, lengths[member] + costs.to_end[0]))

    def plan(self, written: Written, lengths: Sequence[int]) -> tuple[int, Plan]:
        """The listed and the free members of the shortest way to a valid set."""
        return _Costs(self, written, lengths).plan(self.required & ~written.listed)

    def step(self, place: FreePlace, member: int) -> FreePlace | None:
        state, turns = place
        edges, _, loop = self.free_states[state]
        if member not in edges:
            return None
        if loop is None:
            return edges[member], 0
        low, high = loop
        return None if turns == high else (state, min(turns + 1, low) if high is None else turns + 1)


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


@lru_cache(maxsize=4096)
def _outlook(sets: MemberSets, listed: int, places: tuple[FreePlace | None, ...]) -> tuple[int, bool]:
    costs = _Costs(sets, Written(listed, places), defaultdict(lambda: 1))
    return sum(1 << member for member in costs.through_members()), costs.to_end[0] == 0


class _Costs:
    """Shortest paths through the diagram that agree with what is written."""

    def __init__(self, sets: MemberSets, written: Written, lengths: Sequence[int] | dict[int, int]) -> None:
        listed, places = written
        self._sets, self._places, self._lengths = sets, places, lengths
        self._ways = [self._ways_from(decision, listed) for decision in sets.decisions]
        self.to_end = [math.inf] * len(self._ways) + [self._free_ending(place)[0] for place in places]
        for node in reversed(range(len(self._ways))):
            for cost, _, target in self._ways[node]:
                self.to_end[node] = min(self.to_end[node], cost + self.to_end[target])

    def _ways_from(self, decision: Decision, listed: int) -> list[tuple[int, int | None, int]]:
        """The cost, the member that is still to write, if any, and the target."""
        if listed & decision.key:
            return [(0, None, target) for member, target in decision.edges if listed >> member & 1]
        absent = [] if decision.absent is None else [(0, None, decision.absent)]
        return [*absent, *((self._lengths[member], member, target) for member, target in decision.edges)]

    def through_members(self) -> dict[int, float]:
        """For each member that can be added, the cost of the cheapest valid set with it."""
        totals: dict[int, float] = {}

        def note(member: int | None, total: float) -> None:
            if member is not None and total < totals.get(member, math.inf):
                totals[member] = total

        so_far = [0, *[math.inf] * (len(self.to_end) - 1)]
        for node, ways in enumerate(self._ways):
            for cost, member, target in ways:
                so_far[target] = min(so_far[target], so_far[node] + cost)
                note(member, so_far[node] + cost + self.to_end[target])
        for spent, place in zip(so_far[len(self._ways) :], self._places, strict=True):
            if place is not None:
                for member in self._sets.free_states[place[0]].edges:
                    rest, _ = self._free_ending(self._sets.step(place, member))
                    note(member, spent + self._lengths[member] + rest)
        return totals

    def plan(self, listed: int) -> tuple[int, Plan]:
        node = 0
        while node < len(self._ways):
            _, member, node = min(self._ways[node], key=lambda way: way[0] + self.to_end[way[2]])
            listed |= 0 if member is None else 1 << member
        return listed, self._free_ending(self._places[node - len(self._ways)])[1]

    def _free_ending(self, place: FreePlace | None) -> tuple[float, Plan]:
        """Dijkstra's search, in which the state -1 stands for the end."""
        queue: list[tuple[int, FreePlace, Plan]] = [(0, place, ())] if place else []
        seen = set()
        while queue:
            cost, (state, turns), plan = heapq.heappop(queue)
            if state < 0 or self._sets.free_states[state].accepts:
                return cost, plan
            edges, _, loop = self._sets.free_states[state]
            times = max(loop[0] - turns, 0) if loop else 1
            for member, target in edges.items() if state not in seen else ():
                longer = cost + times * self._lengths[member]
                heapq.heappush(queue, (longer, (-1 if loop else target, 0), (*plan, (member, times))))
            seen.add(state)
        return math.inf, ()
