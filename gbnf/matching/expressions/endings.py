"""The shortest way to complete a state."""

import string
import sys
from collections.abc import Callable
from typing import TypeAlias

from gbnf import limits
from gbnf.errors import GenerationError
from gbnf.matching.expressions import core as ex
from gbnf.matching.expressions.automata import Capped, Machine, State
from gbnf.matching.expressions.core import Expr, Pool
from gbnf.matching.expressions.without import Without
from gbnf.syntax.analysis import distances

Ending: TypeAlias = list[bytes | ex.Terminal]

_UNREACHED = sys.maxsize
_PLAINEST_FIRST = f"{string.ascii_letters}{string.digits}{string.punctuation} ".encode() + bytes(range(256))


class Deferred(Expr):
    """Stands in an ending for a text of at most `length` bytes, which `write` gives in pieces when needed."""

    __slots__ = ("length", "write")

    def __init__(self, pool: Pool, length: int, write: Callable[[], list[bytes]]) -> None:
        super().__init__(pool, 0, nullable=False)
        self.length = length
        self.write = write


def distance(state: Expr) -> int:
    """The length of the shortest ending, in bytes; a token terminal counts as one."""
    known = 0 if state.nullable else state.pool.distances.get(state)
    if known is not None:
        return known
    estimates: dict[ex.Rule, int] = {}
    while True:
        measure = _Measure(estimates)
        result = measure(state)
        before = estimates.copy()
        for rule in reversed(before):
            estimates[rule] = min(estimates[rule], measure(rule.body))
        if estimates == before:
            for expr, length in measure.found.items():
                expr.pool.distances[expr] = length
            return result


def shortest_ending(state: Expr) -> Ending:
    if distance(state) > limits.ENDING_BYTES:
        raise GenerationError(
            f"the shortest output has {distance(state):,} bytes, and the limit is {limits.ENDING_BYTES:,};"
            " lower the minimum lengths and counts"
        )
    ending: Ending = []
    pending = [state]
    while pending:
        expr = pending.pop()
        if expr.nullable:
            continue
        if isinstance(expr, ex.Lit | ex.Terminal):
            ending.append(expr.text if isinstance(expr, ex.Lit) else expr)
        elif isinstance(expr, ex.Seq):
            pending += (expr.tail, expr.head)
        elif isinstance(expr, ex.Alt):
            pending.append(min(expr.options, key=distance))
        elif isinstance(expr, Deferred):
            ending += expr.write()
        elif isinstance(expr, ex.Rep):
            ending += shortest_ending(expr.item) * expr.low
        elif isinstance(expr, State):
            left = expr.pool.interned(_distances, expr.machine)
            label, target = min(
                expr.machine.edges(expr.index), key=lambda edge: distance(edge[0]) + left[edge[1]]
            )
            pending += (expr.machine.state(target), label)
        elif isinstance(expr, Capped) and distance(expr.item) <= expr.room:
            pending.append(expr.item)
        elif (simpler := expr.shortest()) is not None:
            pending.append(simpler)
        else:
            bits, following = min(expr.moves(), key=lambda move: (distance(move[1]), _oddness(move[0])))
            ending.append(bytes([plainest(bits)]))
            pending.append(following)
    return ending


def shortest_text(state: Expr) -> bytes:
    """The shortest ending of a state without token terminals."""
    return b"".join([part for part in shortest_ending(state) if isinstance(part, bytes)])


def plainest(bits: int) -> int:
    """The byte of a set that looks least odd as filler."""
    return _PLAINEST_FIRST[_oddness(bits)]


def _oddness(bits: int) -> int:
    return next(rank for rank, byte in enumerate(_PLAINEST_FIRST) if bits >> byte & 1)


class _Measure:
    """Distances, given estimates for the recursive rules; it adds the rules that it meets to them."""

    def __init__(self, estimates: dict[ex.Rule, int]) -> None:
        self._estimates = estimates
        self.found: dict[Expr, int] = {}

    def __call__(self, expr: Expr) -> int:
        spine = []  # A long sequence needs no deep recursion.
        while (length := self._known(expr)) is None and isinstance(expr, ex.Seq):
            spine.append(expr)
            expr = expr.tail
        if length is None:
            length = self.found[expr] = min(self._measure(expr), _UNREACHED)
        for sequence in reversed(spine):
            length = self.found[sequence] = min(self(sequence.head) + length, _UNREACHED)
        return length

    def _known(self, expr: Expr) -> int | None:
        return 0 if expr.nullable else expr.pool.distances.get(expr) or self.found.get(expr)

    def _measure(self, expr: Expr) -> int:
        if isinstance(expr, ex.Lit):
            return len(expr.text)
        if isinstance(expr, ex.Alt):
            return min([self(option) for option in expr.options])
        if isinstance(expr, ex.Rule):
            return self._estimates.setdefault(expr, _UNREACHED)
        if isinstance(expr, ex.Rep):
            return expr.low * self(expr.item)
        if isinstance(expr, ex.Terminal | Deferred):
            return expr.length if isinstance(expr, Deferred) else 1
        if isinstance(expr, State):
            return expr.pool.interned(_distances, expr.machine)[expr.index]
        if isinstance(expr, Capped) and self(expr.item) <= expr.room:
            return self(expr.item)
        if (simpler := expr.shortest()) is not None:
            return self(simpler)
        if isinstance(expr, Without):
            return self._around_words(expr)
        return 1 + min(self(target) for _, target in expr.moves())

    def _around_words(self, expr: Without) -> int:
        best = _UNREACHED
        for _, target in sorted(expr.moves(), key=lambda move: isinstance(move[1], Without)):
            if not isinstance(target, Without) or self(target.item) < best:
                best = min(best, self(target))
        return 1 + best


def _distances(pool: Pool, machine: Machine) -> list[int]:
    """The distance of each state of an automaton."""
    states = range(len(machine.automaton.edges))
    pool.tables.spend(40 * len(states))
    edges = [[(distance(label), target) for label, target in machine.edges(state)] for state in states]
    return distances(edges, machine.automaton.accepting)
