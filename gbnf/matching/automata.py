"""A finite automaton's states as expressions, each made when it is first reached."""

from __future__ import annotations

from collections.abc import Callable

from gbnf.matching.expressions import EMPTY, Expr, Fed, Named, Pool
from gbnf.syntax.tree import Automaton, Node


class Machine:
    def __init__(self, pool: Pool, automaton: Automaton, compile_label: Callable[[Pool, Node], Expr]) -> None:
        pool.tables.spend(300 * len(automaton.edges))
        self.pool = pool
        self.automaton = automaton
        self._compile_label = compile_label
        self._labels: dict[int, Expr] = {}
        self._states: dict[int, Expr] = {}

    def state(self, index: int) -> Expr:
        state = self._states.get(index)
        if state is None:
            state = self._states[index] = State(self, index) if self.automaton.edges[index] else EMPTY
        return state

    def edges(self, index: int) -> list[tuple[Expr, int]]:
        return [(self._label(label), target) for label, target in self.automaton.edges[index]]

    def _label(self, label: Node) -> Expr:
        expr = self._labels.get(id(label))
        if expr is None:
            expr = self._labels[id(label)] = self._compile_label(self.pool, label)
        return expr


class State(Named):
    """What the automaton accepts from one state on. The body leaves out the empty text."""

    __slots__ = ("index", "machine")

    def __init__(self, machine: Machine, index: int) -> None:
        super().__init__(machine.pool, 0, index in machine.automaton.accepting)
        self.machine = machine
        self.index = index
        for label, _ in machine.edges(index):
            self.first |= label.first

    def feed(self, data: bytes, follow: int) -> Fed:
        return Expr.feed(self, data, follow)

    @property
    def body(self) -> Expr:
        machine, pool = self.machine, self.pool
        return pool.alternatives(
            pool.concat(label, machine.state(target)) for label, target in machine.edges(self.index)
        )
