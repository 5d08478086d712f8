"""Writes normal forms as the rules of a grammar."""

from __future__ import annotations

import re
from functools import cache

from gbnf import limits
from gbnf.schema.emit import json_text
from gbnf.schema.emit.any_order import member_sets
from gbnf.schema.emit.json_text import QUOTE, Layout, quoted
from gbnf.schema.parse.locations import Gap, Locator
from gbnf.schema.solve.algebra import Algebra
from gbnf.schema.solve.logic import Logic
from gbnf.schema.solve.machines import Form, Machine, Options, State
from gbnf.schema.solve.terms import ARRAY, TRUE, Reference, Term
from gbnf.syntax.builder import Rules, joined, repeated
from gbnf.syntax.traversal import map_children
from gbnf.syntax.tree import EMPTY, AnyOrder, Choice, Distinct, Literal, Node, Ref, Repeat, Tree, choice

_NAME_OF_SHARED = {id(node): name for name, node in json_text.NAMED.items()}
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9]+")
_LONGEST_INLINE = 60
_ANY_VALUE = "any-value"
_RESERVED = ("root", _ANY_VALUE, f"{_ANY_VALUE}-member", *json_text.NAMED)


class RuleEmitter:
    """Writes JSON. A subclass spells values in another way by overriding the public methods after `tree`.

    An emitter `beside` another adds to the same grammar, for values that are nested in the other's.
    """

    def __init__(self, algebra: Algebra, layout: Layout, beside: RuleEmitter | None = None) -> None:
        self.algebra = algebra
        self.layout = layout
        self.gaps: list[Gap] = beside.gaps if beside else []
        self._rules: dict[str, Node] = beside._rules if beside else {}
        self._shared: dict[str, Node] = beside._shared if beside else {}
        self._names: Rules = beside._names if beside else Rules(_RESERVED)
        self._pending: list[tuple[str, Term, RuleEmitter]] = beside._pending if beside else []
        self._values: dict[Form, Node] = {}
        self._machines: dict[int, Node] = {}
        self._any_value: Ref | None = None
        self._padding, self._comma, self._colon = map(self.linked, layout)
        self._before_key = joined(self._comma, QUOTE)

    def tree(self, root: Term) -> Tree:
        if not self.algebra.form(root).machines:
            self._shared.clear()
        self._rules["root"] = EMPTY
        self.gaps += self.algebra.form(root).gaps
        self._rules["root"] = choice(*self.root_options(root))
        for name, term, emitter in self._pending:
            self._rules[name] = EMPTY  # Keeps its place before the rules of its parts.
            self.gaps += self.algebra.form(term).gaps
            self._rules[name] = choice(*emitter.options(term, name))
        return Tree(self._rules | self._shared)

    def root_options(self, root: Term) -> list[Node]:
        self._values[self.algebra.form(root)] = Ref("root")
        return self.options(root, "root")

    def options(self, term: Term, name: str) -> list[Node]:
        """The ways to write a value of the term, for the rule `name`."""
        form = self.algebra.form(term)
        containers = [self.container(machine, name) for machine in form.machines]
        return [*containers, *map(self.linked, form.scalars)]

    def inline(self, form: Form) -> Node | None:
        """The value's text, if it needs no rule of its own."""
        only = form.scalars[0] if len(form.scalars) == 1 and not form.machines and not form.gaps else None
        return self.linked(only) if only and (type(only) is Literal or id(only) in _NAME_OF_SHARED) else None

    def enclosed(self, machine: Machine, members: Node | None, may_be_empty: bool) -> Node:
        opening, closing = map(Literal, "[]" if machine.kind == ARRAY else "{}")
        inside: Node = EMPTY
        if members:
            inside = joined(EMPTY if machine.kind == ARRAY else QUOTE, members, self._padding)
            inside = Repeat(inside, 0, 1) if may_be_empty else inside
        node = joined(opening, self._padding, inside, closing)
        if not machine.distinct:
            return node
        free = (state for state in machine.states if state.edges and type(state.edges[0].key) is not str)
        needs_members = machine.kind == ARRAY or not all(state.accepts for state in free)
        return Distinct(node, binding=not self.algebra.options.portable, needs_members=needs_members)

    def separator(self, kind: int) -> Node:
        return self._comma if kind == ARRAY else self._before_key

    def member(self, key: str | Node | None, value: Node) -> Node:
        """An item, or a key with its value. In JSON the key's opening quote is left to what precedes it."""
        if key is None:
            return value
        text = Literal(quoted(key)[1:]) if isinstance(key, str) else self.linked(key)
        return joined(text, self._colon, value)

    def _name(self, hint: str) -> str:
        name = _NOT_IN_NAMES.sub("-", hint).strip("-")[:40].strip("-") or "x"
        return self._names.name(f"x{name}" if name[0].isdigit() else name)

    def linked(self, node: Node) -> Node:
        return _linked(node, self._shared)

    def any_value(self) -> Tree:
        """The rules for any JSON value."""
        self._any_value = self._values[self.algebra.form(TRUE)] = Ref(_ANY_VALUE)
        body = choice(*self.options(TRUE, _ANY_VALUE))
        return Tree({_ANY_VALUE: body, **self._rules, **self._shared}, _ANY_VALUE)

    def _value(self, term: Term, hint: str) -> Node:
        if type(self) is RuleEmitter and term.resolved() is TRUE:
            if self._any_value is None:
                common = _any_value(self.layout, self.algebra.options.portable)
                self._shared.update(common.rules)
                self._any_value = Ref(_ANY_VALUE, common)
            return self._any_value
        form = self.algebra.form(term)
        if form not in self._values:
            if inline := self.inline(form):
                self._values[form] = inline
            else:
                name = self._name("value" if term is TRUE else term.name if type(term) is Reference else hint)
                self._values[form] = Ref(name)
                self._pending.append((name, term, self))
        return self._values[form]

    def container(self, machine: Machine, name: str) -> Node:
        if id(machine) not in self._machines:
            self.gaps += machine.gaps
            members, may_be_empty = self._members(machine, name)
            if members and machine.reordering:
                edges, sets = member_sets(machine)
                each = tuple(self.member(key, self._value(term, name)) for key, term, _ in edges)
                separator = self.separator(machine.kind)
                members = AnyOrder(members, each, separator, sets, machine.reordering.counts)
            self._machines[id(machine)] = self.enclosed(machine, members, may_be_empty)
        return self._machines[id(machine)]

    def _members(self, machine: Machine, name: str) -> tuple[Node | None, bool]:
        """Returns the node for one or more members, if any can be written, and whether there may be none."""
        states = machine.states
        separator = self.separator(machine.kind)
        may_end, landing = _follow_skips(states)
        goes_on = [bool(states[number].edges) for number in landing]
        uses = [0] * len(states)
        uses[landing[0]] = 1
        for state in states:
            for edge in () if state.loop else state.edges:
                uses[landing[edge.target]] += 1
            if state.edges and state.skip is not None:
                uses[landing[state.skip]] += 1
        names: dict[int, str] = {}
        written: dict[int, Node] = {}

        def onward(number: int) -> Node:
            number = landing[number]
            if number not in written:
                key = states[number].edges[0].key
                hint = f"{name[:18]}-from-{key}" if isinstance(key, str) else f"{name}-rest"
                names[number] = self._name(hint)
                written[number] = Ref(names[number])
            return written[number]

        def after(number: int) -> Node:
            if not goes_on[number]:
                return EMPTY
            more = joined(separator, onward(number))
            return Repeat(more, 0, 1) if may_end[number] else more

        rules: dict[str, Node] = {}
        members = [self._member_options(state, name) for state in states]
        for number, state in reversed(list(enumerate(states))):
            if not state.edges:
                continue
            self.gaps += state.gaps
            if state.loop:
                member = choice(*(member for member, _ in members[number]))
                if machine.kind != ARRAY or len(state.edges) > 1:
                    member_name = self._name(f"{name}-member")
                    rules[member_name], member = member, Ref(member_name)
                low, high = state.loop
                body = joined(member, repeated(joined(separator, member), max(low - 1, 0), high and high - 1))
            else:
                options = [joined(member, after(target)) for member, target in members[number]]
                if state.skip is not None and goes_on[state.skip]:
                    options.append(onward(state.skip))
                body = choice(*options)
            is_short = type(body) is not Choice and len(getattr(body, "items", ())) < _LONGEST_INLINE
            is_used_once = number not in written and uses[number] == 1
            if is_used_once and is_short and (not number or not may_end[number]):
                written[number] = body
            else:
                onward(number)
                rules[names[number]] = body
        self._rules.update(reversed(rules.items()))
        return onward(0) if goes_on[0] else None, may_end[0]

    def _member_options(self, state: State, name: str) -> list[tuple[Node, int]]:
        """Each key with its values, and the state that follows."""
        grouped: dict[tuple[object, int], tuple[str | Node | None, list[Node]]] = {}
        for key, term, target in state.edges:
            hint = key if isinstance(key, str) else f"{name}-item" if key is None else f"{name}-value"
            group = (id(key) if isinstance(key, Node) else key, target)
            grouped.setdefault(group, (key, []))[1].append(self._value(term, hint))
        return [(self.member(key, choice(*values)), target) for (_, target), (key, values) in grouped.items()]


def _linked(node: Node, shared: dict[str, Node]) -> Node:
    """The node with a reference in place of each part that has a shared rule, which goes into `shared`."""
    name = _NAME_OF_SHARED.get(id(node))
    if name is None:
        return map_children(node, lambda part: _linked(part, shared))
    reference = _common(name)
    if name not in shared and reference.common:
        shared.update(reference.common.rules)
    return reference


@cache
def _common(name: str) -> Ref:
    used: dict[str, Node] = {}
    body = map_children(json_text.NAMED[name], lambda part: _linked(part, used))
    return Ref(name, Tree({name: body, **used}, name))


@cache
def _any_value(layout: Layout, portable: bool) -> Tree:
    algebra = Algebra(Logic(Locator(True, {}), limits.SCHEMA_STEPS), Options(True, portable=portable))
    return RuleEmitter(algebra, layout).any_value()


def _follow_skips(states: list[State]) -> tuple[list[bool], list[int]]:
    """For each state: whether it may end, and the first state with edges that its skips lead to."""
    may_end = [state.accepts for state in states]
    landing = list(range(len(states)))
    for number, state in reversed(list(enumerate(states))):  # A skip always leads to a later state.
        if state.skip is not None:
            may_end[number] |= may_end[state.skip]
            landing[number] = number if state.edges else landing[state.skip]
    return may_end, landing
