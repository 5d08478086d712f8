"""A finite automaton's states as expressions, each made when it is first reached."""

from collections.abc import Callable

from gbnf.matching.expressions.core import EMPTY, Alt, Branch, Expr, Fed, Moves, Pool, Seq
from gbnf.support.threads import cached_property
from gbnf.syntax.analysis import NEVER, distances
from gbnf.syntax.tree import Automaton, Node


class Machine:
    def __init__(self, pool: Pool, automaton: Automaton, compile_label: Callable[[Pool, Node], Expr]) -> None:
        pool.tables.spend(300 * len(automaton.edges))
        self.pool = pool
        self.automaton = automaton
        self._compile_label = compile_label
        self._labels: dict[int, Expr] = {}

    def state(self, index: int) -> Expr:
        return self.pool.interned(State, self, index) if self.automaton.edges[index] else EMPTY

    def edges(self, index: int) -> list[tuple[Expr, int]]:
        return [(self._label(label), target) for label, target in self.automaton.edges[index]]

    @cached_property
    def labels(self) -> tuple[Expr, ...]:
        """Its different labels, in the same order for all automata that have the same ones."""
        nodes = {id(label): label for row in self.automaton.edges for label, _ in row}
        return tuple(sorted(set(map(self._label, nodes.values())), key=lambda label: label.serial))

    @cached_property
    def needs(self) -> list[int]:
        """For each state, the fewest edges to an accepting one."""
        return distances(
            [[(1, to) for _, to in row] for row in self.automaton.edges], self.automaton.accepting
        )

    @cached_property
    def greatest_need(self) -> int:
        return max(self.needs)

    def _label(self, label: Node) -> Expr:
        expr = self._labels.get(id(label))
        if expr is None:
            expr = self._labels[id(label)] = self._compile_label(self.pool, label)
        return expr


class State(Expr):
    """What the automaton accepts from one state on."""

    __slots__ = ("index", "machine")

    def __init__(self, pool: Pool, machine: Machine, index: int) -> None:
        super().__init__(pool, 0, index in machine.automaton.accepting)
        pool.hide(self)
        self.machine = machine
        self.index = index
        for label, _ in machine.edges(index):
            self.first |= label.first

    def find_moves(self) -> Moves:
        machine, push = self.machine, self.pool.push
        edges = [(label, machine.state(target)) for label, target in machine.edges(self.index)]
        return self.pool.overlay(
            [(bits, push(rest, target)) for label, target in edges for bits, rest in label.moves()]
        )


class Capped(Expr):
    """The texts of `item` that start at most `room` more characters.

    `item` is a state of the machine, whose labels are characters, or a point inside a character.
    """

    __slots__ = ("item", "machine", "room")

    def __init__(self, pool: Pool, machine: Machine, item: Expr, room: int) -> None:
        super().__init__(pool, item.first, item.nullable)
        self.machine = machine
        self.item = item
        self.room = room
        pool.hide(self, item)
        if room <= machine.greatest_need:
            self.first = sum(bits for bits, _, _ in self._open_moves())

    def feed(self, data: bytes, follow: int) -> Fed:
        rests: tuple[bytes, ...] = ()
        state, room, moves = self.item, self.room, self.pool.moves
        for index, byte in enumerate(data):
            if index and state.nullable and follow >> byte & 1 and room >= 0:
                rests += (data[index:],)
            room -= type(state) is State
            for bits, target in moves.get(state) or state.moves():
                if bits >> byte & 1:
                    state = target
                    break
            else:
                return None, rests
        return capped(self.machine, state, room) if _need(state) <= room else None, rests

    def find_moves(self) -> Moves:
        return [(bits, capped(self.machine, target, room)) for bits, target, room in self._open_moves()]

    def _open_moves(self) -> list[tuple[int, Expr, int]]:
        room = self.room - (type(self.item) is State)
        return [(bits, target, room) for bits, target in self.item.moves() if _need(target) <= room]


def capped(machine: Machine, item: Expr, room: int) -> Expr:
    """`item` cut to `room` more characters, which must be enough for its shortest ending."""
    if item is EMPTY:
        return EMPTY
    expr = machine.pool.interned(Capped, machine, item, room)
    return expr if expr.first else EMPTY


def _need(item: Expr) -> int:
    """The fewest characters that must still be started."""
    if type(item) is State:
        return item.machine.needs[item.index]
    if isinstance(item, Seq):
        return _need(item.tail)
    return min(map(_need, item.options)) if isinstance(item, Alt) else 0


def endless_states(pool: Pool, machine: Machine) -> dict[int, Expr]:
    """The states that loop on one class of characters for good, as in `.*`, each with that class."""
    if not all(map(pool.is_unit, machine.labels)):
        return {}
    edges = machine.automaton.edges
    rows = [frozenset(label for label, _ in machine.edges(state)) for state in range(len(edges))]
    units = [pool.interned(_any_of, labels) if labels else None for labels in rows]
    failed = [state for state, row in enumerate(edges) if any(units[to] is not units[state] for _, to in row)]
    to_failure = distances([[(1, to) for _, to in row] for row in edges], failed)
    return {state: unit for state, unit in enumerate(units) if unit and to_failure[state] == NEVER}


def _any_of(pool: Pool, units: frozenset[Expr]) -> Expr | None:
    """The canonical expression for any one of the units, or None if their union is not a unit."""
    unit = pool.interned(_spelled_out, pool.union(units))
    return unit if pool.is_unit(unit) else None


def _spelled_out(pool: Pool, finite: Expr) -> Expr:
    if finite.nullable:
        return finite
    bits_to: dict[Expr, int] = {}
    for bits, target in finite.moves():
        target = pool.interned(_spelled_out, target)
        bits_to[target] = bits_to.get(target, 0) | bits
    return pool.interned(Branch, frozenset((bits, target) for target, bits in bits_to.items()))
