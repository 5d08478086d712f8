"""Turns an object's machine, which reads the keys in one order, into the sets of members that it accepts."""

from gbnf.schema.solve.machines import Edge, Machine, State
from gbnf.schema.solve.terms import Term
from gbnf.syntax.member_sets import Decision, FreeState, MemberSets
from gbnf.syntax.tree import Node


def member_sets(machine: Machine) -> tuple[list[Edge], MemberSets]:
    """Returns one edge for each member, in the order of the members' numbers, and the valid sets."""
    assert machine.reordering is not None
    read, declared, required_in_order, _ = machine.reordering
    states = machine.states
    layers: dict[str, list[int]] = {}  # The states that decide on each key.
    layer = [0]
    for key in read:
        layers[key] = layer
        layer = list(dict.fromkeys(target for number in layer for target in _targets(states[number])))
    starts, free = layer, dict.fromkeys(layer)
    while found := [target for number in free for target in _targets(states[number]) if target not in free]:
        free |= dict.fromkeys(found)

    shown: dict[tuple[object, Term], Edge] = {}
    for number in (*(number for key in declared for number in layers[key]), *free):
        shown.update((_member(edge), edge) for edge in states[number].edges)
    numbers = {member: number for number, member in enumerate(shown)}

    optional = required = conditional = 0
    deciding: dict[int, int] = {}  # The states that stay in the diagram, each with the members of its key.
    for layer in layers.values():
        members = sum({1 << numbers[_member(edge)] for number in layer for edge in states[number].edges})
        has_one_way = members.bit_count() == 1 and all(states[number].edges for number in layer)
        if has_one_way and all(states[number].skip is None for number in layer):
            required |= members
        elif has_one_way and all(states[number].skip == states[number].edges[0].target for number in layer):
            optional |= members
        elif members:
            conditional |= members
            deciding.update(dict.fromkeys(layer, members))
    nodes = {number: node for node, number in enumerate([*deciding, *starts])}
    for layer in reversed(layers.values()):
        nodes.update({number: nodes[_targets(states[number])[0]] for number in layer if number not in nodes})

    def edges(state: State, targets: dict[int, int]) -> tuple[tuple[int, int], ...]:
        return tuple((numbers[_member(edge)], targets[edge.target]) for edge in state.edges)

    decisions = tuple(
        Decision(members, edges(states[number], nodes), None if skip is None else nodes[skip])
        for number, members in deciding.items()
        for skip in [states[number].skip]
    )
    renamed = {number: index for index, number in enumerate(free)}
    free_states = tuple(
        FreeState(dict(edges(states[n], renamed)[::-1]), states[n].accepts, states[n].loop) for n in free
    )
    sets = MemberSets(optional, required, conditional, decisions, len(starts), free_states, required_in_order)
    return list(shown.values()), sets


def _targets(state: State) -> list[int]:
    return [*(edge.target for edge in state.edges), *([] if state.skip is None else [state.skip])]


def _member(edge: Edge) -> tuple[object, Term]:
    return id(edge.key) if isinstance(edge.key, Node) else edge.key, edge.value
