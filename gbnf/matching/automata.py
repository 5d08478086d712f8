"""A finite automaton's states as expressions, each made when it is first reached."""

from __future__ import annotations

from collections.abc import Callable

from gbnf.matching.expressions import EMPTY, Expr, Named, alternatives, concat, new_serial
from gbnf.syntax.tree import Automaton, Node


class Machine:
    def __init__(self, automaton: Automaton, compile_label: Callable[[Node], Expr]) -> None:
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
            expr = self._labels[id(label)] = self._compile_label(label)
        return expr


class State(Named):
    """What the automaton accepts from one state on. The body leaves out the empty text."""

    __slots__ = ("index", "machine")

    def __init__(self, machine: Machine, index: int) -> None:
        self.serial = new_serial()
        self.machine = machine
        self.index = index
        self.nullable = index in machine.automaton.accepting
        self.first = 0
        for label, _ in machine.edges(index):
            self.first |= label.first

    @property
    def body(self) -> Expr:
        machine = self.machine
        return alternatives(
            concat(label, machine.state(target)) for label, target in machine.edges(self.index)
        )
