"""Turns a runnable syntax tree into an expression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from gbnf.matching.caches import Caches, Memo
from gbnf.matching.expressions import core as ex
from gbnf.matching.expressions.any_order import Members
from gbnf.matching.expressions.automata import Machine, capped
from gbnf.matching.expressions.choices import Choices
from gbnf.matching.expressions.core import EMPTY, Expr, LocalPool, Pool, Rule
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
    spells_tokens: bool = False
    has_distinct_marks: bool = False
    has_binding_marks: bool = False
    has_any_order: bool = False
    quotes: dict[nodes.Quoted, Expr] = field(default_factory=dict)  # Each with the strings that it allows.
    containers: set[Expr] = field(default_factory=set)  # The arrays and objects that forbid repeats.
    memos: WeakKeyDictionary[TokenTable, Memo] = field(default_factory=WeakKeyDictionary)


def compile_tree(
    tree: Tree,
    pool: Pool | None = None,
    *,
    forbid_repeats: bool = False,
    quote_filter: QuoteFilter | None = None,
) -> Program:
    """`Distinct` marks take effect with `forbid_repeats`, and `Quoted` ones with a `quote_filter`.

    Recursive rules are shared between the grammars of a pool by a guess: the latest rule of the same name is
    taken to be this one. That is right if each such rule's definition then compiles to the object it has.
    """
    pool = pool or Pool(Caches())
    pool = LocalPool(pool) if quote_filter else pool
    guesses = pool.latest_rules
    order = _dependencies_first(tree) if len(tree.rules) > _MANY_RULES else []
    for last_try in (False, False, True):
        compiler = _Compiler(tree, pool, {} if last_try else guesses, forbid_repeats, quote_filter)
        for name in order:
            compiler.rule(name)
        compiler.program.start = compiler.rule(tree.root)
        if not compiler.wrong_guesses:
            break
        for name in compiler.wrong_guesses:
            guesses.pop(name, None)
    guesses.update(compiler.recursive)
    compiler.program.named_tokens = merged(compiler.named_tokens)
    return compiler.program


def _dependencies_first(tree: Tree) -> list[str]:
    """Compiling in this order, a long chain of rules needs no deep recursion."""
    used = reachable(tree.rules, tree.root)
    graph = {name: references(body) for name, body in tree.rules.items() if name in used}
    return [component[0] for component in components(graph)]


def _compile_common(pool: Pool, tree: Tree, forbid_repeats: bool) -> Program:
    if (tree, forbid_repeats) not in pool.common:
        compiler = _Compiler(tree, pool, {}, forbid_repeats)
        compiler.is_common = True
        compiler.program.start = compiler.rule(tree.root)
        pool.common[tree, forbid_repeats] = compiler.program
    program: Program = pool.common[tree, forbid_repeats]
    return program


def _compile_label(pool: Pool, label: Node) -> Expr:
    return _Compiler(Tree({}), pool, {}, False).expression(label)


def _class(pool: Pool, ranges: Ranges, negated: bool) -> Expr:
    ranges = characters_of(nodes.Chars(ranges, negated))
    is_one_character = len(ranges) == 1 and ranges[0][0] == ranges[0][1]
    return pool.literal(chr(ranges[0][0]).encode()) if is_one_character else pool.characters(ranges)


class _Compiler:
    is_common = False

    def __init__(
        self,
        tree: Tree,
        pool: Pool,
        guesses: dict[str, Rule],
        forbid_repeats: bool,
        quote_filter: QuoteFilter | None = None,
    ) -> None:
        self._pool = pool
        self._shared = pool.shared
        self._choices = Choices(pool)
        self._rules = tree.rules
        self._guesses = guesses
        self._forbid_repeats = forbid_repeats
        self._quote_filter = quote_filter
        self._done: dict[str, Expr] = {}
        self._started: set[str] = set()
        self._openings: dict[str, tuple[int, bool]] = {}
        self.recursive: dict[str, Rule] = {}
        self.wrong_guesses: list[str] = []
        self.named_tokens: set[tuple[int, int]] = set()
        self.program = Program(pool)
        self._lengths = cache(lambda: Lengths(tree))

    def expression(self, node: Node) -> Expr:
        return _BUILDERS[type(node)](self, node)

    def rule(self, name: str) -> Expr:
        done = self._done.get(name)
        if done is not None:
            return done
        check_cancelled()
        if name in self._started:
            rule = self._guesses.get(name) or Rule(self._pool, *self._opening(nodes.Ref(name)))
            self._done[name] = self.recursive[name] = self._pool.hide(rule) if self.is_common else rule
            return rule
        self._started.add(name)
        node = self._rules[name]
        definition = _BUILDERS[type(node)](self, node)
        if name not in self.recursive:
            self._done[name] = definition
            return definition
        rule = self.recursive[name]
        if not hasattr(rule, "definition"):
            rule.definition = definition
        elif rule.definition is not definition:
            self.wrong_guesses.append(name)
        return rule

    def _opening(self, node: Node) -> tuple[int, bool]:
        """`first` and `nullable` of a node whose rules may not be compiled yet."""
        if isinstance(node, nodes.Ref):
            if node.name not in self._openings:
                self._openings[node.name] = self._opening(self._rules[node.name])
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

    def _literal(self, node: nodes.Literal) -> Expr:
        text = node.text.encode()
        if len(text) <= _LONGEST_LITERAL:
            return self._shared.literal(text)
        expr = EMPTY
        for start in reversed(range(0, len(text), _LONGEST_LITERAL)):
            expr = self._pool.concat(self._shared.literal(text[start : start + _LONGEST_LITERAL]), expr)
        return expr

    def _chars(self, node: nodes.Chars) -> Expr:
        return self._shared.interned(_class, node.ranges, node.negated)

    def _any_char(self, node: nodes.AnyChar) -> Expr:
        return self._shared.characters(EVERY_CHARACTER)

    def _tokens(self, node: nodes.Tokens) -> Expr:
        self.named_tokens.update(node.ranges)
        return self._shared.interned(ex.Terminal, node.ranges, node.negated)

    def _spelled_token(self, node: nodes.SpelledToken) -> Expr:
        self.program.spells_tokens = True
        return ex.Terminal(self._pool, (), node.negated)

    def _ref(self, node: nodes.Ref) -> Expr:
        if node.common is None:
            return self._done.get(node.name) or self.rule(node.name)
        program = _compile_common(self._shared, node.common, self._forbid_repeats)
        self.program.has_distinct_marks |= program.has_distinct_marks
        self.program.has_binding_marks |= program.has_binding_marks
        self.program.containers |= program.containers
        return program.start

    def _sequence(self, node: nodes.Sequence) -> Expr:
        expr = EMPTY
        for item in reversed(node.items):
            expr = self._pool.concat(_BUILDERS[type(item)](self, item), expr)
        return expr

    def _choice(self, node: nodes.Choice) -> Expr:
        return self._choices.of([_BUILDERS[type(option)](self, option) for option in node.options])

    def _group(self, node: nodes.Group) -> Expr:
        return self.expression(node.item)

    def _quoted(self, node: nodes.Quoted) -> Expr:
        item = self.program.quotes[node] = self.expression(node.item)
        return self._pool.interned(Filtered, item, self._quote_filter(node)) if self._quote_filter else item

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
            if type(option) is ex.Class or (type(option) is ex.Lit and len(option.text) == 1)
        ]
        if not units or pool.is_unit(choice) or not pool.is_unit(unit := pool.alternatives(units)):
            return pool.repeat(choice, 0, None)
        run = pool.repeat(unit, 0, None)
        other = pool.alternatives(option for option in choice.options if option not in units)
        return pool.concat(run, pool.repeat(pool.concat(other, run), 0, None))

    def _automaton(self, node: nodes.Automaton) -> Expr:
        automaton, room = node.counted or (node, None)
        machine = self._shared.interned(Machine, automaton, _compile_label)
        return machine.state(0) if room is None else capped(machine, machine.state(0), room)

    def _except(self, node: nodes.Except) -> Expr:
        item = self.expression(node.item)
        return without(item.pool, item, frozenset(map(str.encode, node.words)))

    def _distinct(self, node: nodes.Distinct) -> Expr:
        self.program.has_distinct_marks = True
        self.program.has_binding_marks |= node.binding
        item = self.expression(node.item)
        if self._forbid_repeats:
            item = item.pool.interned(Filtered, item, NOT_BEGUN[node.needs_members])
            self.program.containers.add(item)
        return item

    def _any_order(self, node: nodes.AnyOrder) -> Expr:
        self.program.has_any_order |= not node.counts
        each = tuple([self.expression(member) for member in node.members])
        members = self._pool.interned(Members, node.sets, each, self.expression(node.separator))
        lengths = self._lengths
        members.measure = lambda: [lengths().of(member) for member in node.members]
        return members.start


_BUILDERS: dict[type[Node], Callable[[_Compiler, Any], Expr]] = {
    nodes.Literal: _Compiler._literal,
    nodes.Chars: _Compiler._chars,
    nodes.AnyChar: _Compiler._any_char,
    nodes.Tokens: _Compiler._tokens,
    nodes.SpelledToken: _Compiler._spelled_token,
    nodes.Ref: _Compiler._ref,
    nodes.Sequence: _Compiler._sequence,
    nodes.Choice: _Compiler._choice,
    nodes.Group: _Compiler._group,
    nodes.Repeat: _Compiler._repeat,
    nodes.Automaton: _Compiler._automaton,
    nodes.Except: _Compiler._except,
    nodes.Distinct: _Compiler._distinct,
    nodes.Quoted: _Compiler._quoted,
    nodes.AnyOrder: _Compiler._any_order,
}
