"""What a filter is, and how it takes part in matching."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator

from gbnf.matching.expressions import core as ex
from gbnf.matching.expressions.core import ALL_BYTES, EMPTY, Expr, Fed, Pool
from gbnf.matching.expressions.endings import distance
from gbnf.matching.expressions.without import Without


class Filter(ABC):
    """The immutable state of a check on one region's text, such as that it is a quote."""

    __slots__ = ()

    first = ALL_BYTES  # A bit for at least each byte that `step` takes.
    can_finish = True  # Whether the region may end here, if its grammar allows that.
    holds_regions = False  # Whether other regions may lie inside its own.
    nbytes = 0  # The memory that it does not share with the filter before it.

    @abstractmethod
    def step(self, data: bytes) -> Filter | None:
        """The filter after more of the region's text, or None if it refuses that text."""

    @abstractmethod
    def ending(self, region: Filtered) -> Expr | None:
        """An expression whose shortest text completes the region and passes the filter. None if none does."""

    def estimate(self, item: Expr) -> Expr:
        """An expression whose shortest text is about as long as that ending, to choose between options."""
        return item


class Filtered(ex.Named):
    """The texts of `item` that the filter takes. `body`, `moves` and `distance` ignore the filter."""

    __slots__ = ("filter", "item")

    def __init__(self, pool: Pool, item: Expr, filter: Filter) -> None:
        super().__init__(pool, item.first & filter.first, item.nullable and filter.can_finish)
        self.item = item
        self.filter = filter
        pool.hide(self, item)

    def feed(self, data: bytes, follow: int) -> Fed:
        remains, rests = self.item.feed(data, follow)
        rests = tuple([rest for rest in rests if self._finishes(data[: -len(rest)])])
        if remains is EMPTY:
            return (EMPTY if self._finishes(data) else None), rests
        if remains is None or (filter := self.pool.interned(_step, self.filter, data)) is None:
            return None, rests
        return self.pool.interned(Filtered, remains, filter), rests

    def _finishes(self, data: bytes) -> bool:
        filter = self.pool.interned(_step, self.filter, data)
        return filter is not None and filter.can_finish

    @property
    def body(self) -> Expr:
        return self.item

    def shortest(self) -> Expr:
        return self.filter.estimate(self.item)


def _step(pool: Pool, filter: Filter, data: bytes) -> Filter | None:
    following = filter.step(data)
    if following is not None and following is not filter:
        pool.tables.spend(following.nbytes)
    return following


def plan(state: Expr) -> Expr | None:
    """The state with each region on the way to its end replaced by that region's ending.

    The plan's shortest text completes the state and passes every filter. None means a dead end.
    """
    spine = []  # A long sequence needs no deep recursion.
    while not state.nullable and state not in state.pool.plans and isinstance(state, ex.Seq):
        spine.append(state)
        state = state.tail
    planned: Expr | None = state
    if not state.nullable and (planned := state.pool.plans.get(state, EMPTY)) is EMPTY:
        planned = state.pool.plans[state] = _plan_of_part(state)
    for sequence in reversed(spine):
        head = planned and plan(sequence.head)
        if head is sequence.head and planned is sequence.tail:
            planned = sequence
        else:
            planned = head and planned and sequence.pool.concat(head, planned)
        sequence.pool.plans[sequence] = planned
    return planned


def _plan_of_part(expr: Expr) -> Expr | None:
    if isinstance(expr, Filtered):
        return expr.filter.ending(expr)
    if isinstance(expr, ex.Alt):
        options = sorted(expr.options, key=distance)
        planned = next(filter(None, map(plan, options)), None)
        return expr if planned is options[0] else planned
    if isinstance(expr, ex.Rep):
        return (item := plan(expr.item)) and expr.pool.repeat(item, expr.low, expr.high)
    if isinstance(expr, ex.Seq):  # Another thread has emptied the caches meanwhile.
        return plan(expr)
    simpler = expr.shortest()
    return expr if simpler is None or (planned := plan(simpler)) is simpler else planned


def leading(state: Expr) -> Iterator[Expr]:
    """The innermost parts of a state that may read its next byte. A quote counts as one part."""
    pending, seen = [state], set()
    while pending:
        if (expr := pending.pop()) in seen:
            continue
        seen.add(expr)
        if isinstance(expr, ex.Seq):
            pending += (expr.tail, expr.head) if expr.head.nullable else (expr.head,)
        elif isinstance(expr, ex.Alt):
            pending += reversed(expr.options)
        elif isinstance(expr, Without) or (isinstance(expr, Filtered) and expr.filter.holds_regions):
            pending.append(expr.item)
        else:
            yield expr
