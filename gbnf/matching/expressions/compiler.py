"""Turns a runnable syntax tree into an expression."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias
from weakref import WeakKeyDictionary

from gbnf.matching.caches import Memo
from gbnf.matching.expressions import core as ex
from gbnf.matching.expressions.any_order import Members
from gbnf.matching.expressions.automata import Machine, capped
from gbnf.matching.expressions.choices import Choices
from gbnf.matching.expressions.core import EMPTY, Expr, Pool, Rule
from gbnf.matching.expressions.without import without
from gbnf.matching.filters.distinct import NOT_BEGUN
from gbnf.matching.filters.interface import Filter, Filtered
from gbnf.matching.tokens import TokenTable
from gbnf.support.threads import check_cancelled
from gbnf.syntax import tree as nodes
from gbnf.syntax.analysis import Lengths, components, reachable, references
from gbnf.syntax.member_sets import bits
from gbnf.syntax.ranges import EVERY_CHARACTER, characters_of, merged
from gbnf.syntax.tree import Node, Ranges, Tree

_LONGEST_LITERAL = 256
_MANY_RULES = 3000

QuoteFilter: TypeAlias = Callable[[nodes.Quoted], Filter]


@dataclass(eq=False)
class Program:
    """A compiled grammar, with what it has met on each vocabulary."""

    pool: Pool
    start: Expr = EMPTY
    named_tokens: Ranges = ()
    terminals: dict[int, ex.Terminal] = field(default_factory=dict)  # By their `first`.
    spells_tokens: bool = False
    has_distinct_marks: bool = False
    has_binding_marks: bool = False
    has_any_order: bool = False
    quotes: dict[nodes.Quoted, Expr] = field(default_factory=dict)  # Each with the strings that it allows.
    containers: set[Expr] = field(default_factory=set)  # The arrays and objects that forbid repeats.
    memos: WeakKeyDictionary[TokenTable, Memo] = field(default_factory=WeakKeyDictionary)


def _compile_label(pool: Pool, label: Node) -> Expr:
    return Compiler(Tree({}), pool, False).expression(label)


def _class(pool: Pool, ranges: Ranges, negated: bool) -> Expr:
    ranges = characters_of(nodes.Chars(ranges, negated))
    is_one_character = len(ranges) == 1 and ranges[0][0] == ranges[0][1]
    return pool.literal(chr(ranges[0][0]).encode()) if is_one_character else pool.characters(ranges)


class Compiler:
    """`Distinct` marks take effect with `forbid_repeats`, and `Quoted` ones with a `quote_filter`."""

    _is_common = False

    def __init__(
        self, tree: Tree, pool: Pool, forbid_repeats: bool, quote_filter: QuoteFilter | None = None
    ) -> None:
        self._tree = tree
        self._pool = pool
        self._shared = pool.shared
        self._choices = Choices(pool)
        self._forbid_repeats = forbid_repeats
        self._quote_filter = quote_filter
        self._done: dict[str, Expr] = {}
        self._started: set[str] = set()
        self._openings: dict[str, tuple[int, bool]] = {}
        self._terminals: dict[nodes.Tokens, int] = {}
        self._program = Program(pool)
        self._lengths = cache(lambda: Lengths(tree))

    def run(self) -> Program:
        rules = self._tree.rules
        if len(rules) > _MANY_RULES:  # With the used rules first, a long chain needs no deep recursion.
            used = reachable(rules, self._tree.root)
            for name, *_ in components({name: references(rules[name]) for name in rules if name in used}):
                self._rule(name)
        self._program.start = self._rule(self._tree.root)
        self._program.named_tokens = merged(pair for each in self._terminals for pair in each.ranges)
        return self._program

    def expression(self, node: Node) -> Expr:
        match node:
            case nodes.Ref():
                return self._rule(node.name) if node.common is None else self._common(node.common)
            case nodes.Literal():
                return self._literal(node.text.encode())
            case nodes.Sequence():
                expr = EMPTY
                for item in reversed(node.items):
                    expr = self._pool.concat(self.expression(item), expr)
                return expr
            case nodes.Choice():
                return self._choices.of([self.expression(option) for option in node.options])
            case nodes.Repeat():
                return self._repeat(node)
            case nodes.Chars():
                return self._shared.interned(_class, node.ranges, node.negated)
            case nodes.AnyChar():
                return self._shared.characters(EVERY_CHARACTER)
            case nodes.Group():
                return self.expression(node.item)
            case nodes.Automaton():
                automaton, room = node.counted or (node, None)
                machine = self._shared.interned(Machine, automaton, _compile_label)
                return machine.state(0) if room is None else capped(machine, machine.state(0), room)
            case nodes.Except():
                expr = self.expression(node.item)
                return without(expr.pool, expr, frozenset(map(str.encode, node.words)))
            case nodes.Distinct():
                return self._distinct(node)
            case nodes.AnyOrder():
                return self._any_order(node)
            case nodes.Quoted():
                expr = self._program.quotes[node] = self.expression(node.item)
                quote_filter = self._quote_filter
                return self._pool.interned(Filtered, expr, quote_filter(node)) if quote_filter else expr
            case nodes.Tokens():
                number = self._terminals.setdefault(node, len(self._terminals))
                terminal = self._shared.interned(ex.Terminal, node.ranges, node.negated, number)
                return self._program.terminals.setdefault(terminal.first, terminal)
        assert isinstance(node, nodes.SpelledToken)
        self._program.spells_tokens = True
        return ex.Terminal(self._pool, (), node.negated, 0)

    def _rule(self, name: str) -> Expr:
        """A rule that turns out to use itself becomes a `Rule`. Any other is just its definition."""
        if name in self._done:
            return self._done[name]
        check_cancelled()
        if name in self._started:
            rule = self._done[name] = Rule(self._pool, *self._opening(nodes.Ref(name)))
            return self._pool.hide(rule) if self._is_common else rule
        self._started.add(name)
        definition = self.expression(self._tree.rules[name])
        if isinstance(pending := self._done.get(name), Rule):
            pending.body = definition
        return self._done.setdefault(name, definition)

    def _common(self, tree: Tree) -> Expr:
        """A rule that many grammars have. It is compiled once, and kept for good."""
        key = (tree, self._forbid_repeats)
        if key not in self._shared.common:
            compiler = Compiler(tree, self._shared, self._forbid_repeats)
            compiler._is_common = True
            self._shared.common[key] = compiler.run()
        program: Program = self._shared.common[key]
        self._program.has_distinct_marks |= program.has_distinct_marks
        self._program.has_binding_marks |= program.has_binding_marks
        self._program.containers |= program.containers
        return program.start

    def _opening(self, node: Node) -> tuple[int, bool]:
        """`first` and `nullable` of a node whose rules may not be compiled yet."""
        if isinstance(node, nodes.Ref):
            if node.name not in self._openings:
                self._openings[node.name] = self._opening(self._tree.rules[node.name])
            return self._openings[node.name]
        if isinstance(node, nodes.Repeat):
            return (0, True) if node.high == 0 else (self._opening(node.item)[0], node.low == 0)
        if isinstance(node, nodes.Group | nodes.Distinct | nodes.Except):
            return self._opening(node.item)
        if isinstance(node, nodes.AnyOrder):
            first_members = bits(node.sets.outlook(node.sets.start)[0])
            return self._opening(nodes.Choice(tuple(node.members[number] for number in first_members)))
        if isinstance(node, nodes.Sequence | nodes.Choice):
            is_sequence = isinstance(node, nodes.Sequence)
            first, nullable = 0, is_sequence
            for part in node.items if isinstance(node, nodes.Sequence) else node.options:
                part_first, part_nullable = self._opening(part)
                first |= part_first
                if is_sequence and not part_nullable:
                    return first, False
                nullable |= part_nullable
            return first, nullable
        leaf = self.expression(node)
        return leaf.first, leaf.nullable

    def _literal(self, text: bytes) -> Expr:
        if len(text) <= _LONGEST_LITERAL:
            return self._shared.literal(text)
        starts = range(0, len(text), _LONGEST_LITERAL)
        return self._shared.sequence(*[self._literal(text[at : at + _LONGEST_LITERAL]) for at in starts])

    def _repeat(self, node: nodes.Repeat) -> Expr:
        if node.high == 0:
            return EMPTY
        item = self.expression(node.item)
        if node.high == 1:
            return item if node.low else self._pool.alternatives((item, EMPTY))
        if node.high is None and not node.low and type(item) is ex.Alt:
            return self._star_of_choice(item)
        return self._pool.repeat(item, node.low, node.high)

    def _star_of_choice(self, choice: ex.Alt) -> Expr:
        """`(unit | other)*` as `unit* (other unit*)*`, so that a run of units is read at once."""
        pool = self._pool
        units = [
            option
            for option in choice.options
            if type(option) is ex.Branch or (type(option) is ex.Lit and len(option.text) == 1)
        ]
        if not units or pool.is_unit(choice) or not pool.is_unit(unit := pool.alternatives(units)):
            return pool.repeat(choice, 0, None)
        run = pool.repeat(unit, 0, None)
        other = pool.alternatives(option for option in choice.options if option not in units)
        return pool.concat(run, pool.repeat(pool.concat(other, run), 0, None))

    def _distinct(self, node: nodes.Distinct) -> Expr:
        self._program.has_distinct_marks = True
        self._program.has_binding_marks |= node.binding
        item = self.expression(node.item)
        if self._forbid_repeats:
            item = item.pool.interned(Filtered, item, NOT_BEGUN[node.needs_members])
            self._program.containers.add(item)
        return item

    def _any_order(self, node: nodes.AnyOrder) -> Expr:
        self._program.has_any_order |= not node.counts
        each = tuple([self.expression(member) for member in node.members])
        members = self._pool.interned(Members, node.sets, each, self.expression(node.separator))
        lengths = self._lengths
        members.lengths = cache(lambda: [lengths().of(member) for member in node.members])
        return members.start
