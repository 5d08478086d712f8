"""Rewrites any tree into plain GBNF nodes that stay inside llama.cpp's limits."""

import re
from functools import cache

from gbnf.syntax.analysis import Lengths, components, reachable, walk
from gbnf.syntax.builder import Rules, either, is_empty, is_nothing, joined, map_flat, repeated, then
from gbnf.syntax.llama_cpp import limits as stock
from gbnf.syntax.llama_cpp.automata import automaton_rules
from gbnf.syntax.llama_cpp.exceptions import WordRemover
from gbnf.syntax.ranges import LAST_CODE_POINT
from gbnf.syntax.traversal import children
from gbnf.syntax.tree import (
    EMPTY,
    AnyChar,
    AnyOrder,
    Automaton,
    Chars,
    Choice,
    Except,
    Group,
    Literal,
    Mark,
    Node,
    Ref,
    Repeat,
    Sequence,
    Tokens,
    Tree,
    choice,
)

_NO_CHARACTER = Chars(((0, LAST_CODE_POINT),), negated=True)
_BLOCK = 100  # A large repetition counts in blocks of this many items.
_NESTING = 12  # Deeper groups become rules.
_CHAIN = stock.DEPTH // 2
_SHORT_LABEL = 6


def portable(tree: Tree) -> Tree:
    """The same language, starting at `root`, with a Group wherever the text needs parentheses.

    Left recursion stays, so the tree must be runnable if llama.cpp is to load the result.
    """
    rules = _Expander(tree).expand()
    _Grouper(rules).group_all()
    _cut_long_chains(rules)
    return Tree({name: rules.bodies[name] for name in reachable(rules.bodies, "root")})


def _plain_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]+", "-", name).strip("-") or "rule"


class _Expander:
    """Renames the rules, and writes out automata, exceptions and large bounds."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        kept = {name for name in tree.rules if stock.NAME.fullmatch(name)} - {"root", tree.root}
        self._rules = Rules({"root", *kept})
        self._names = {tree.root: "root"}
        for name in tree.rules:
            if name != tree.root:
                self._names[name] = name if name in kept else self._rules.name(_plain_name(name))
        self._originals = {new: name for name, new in self._names.items()}
        self._owner = "root"
        self._expanded = cache(self._expand)
        self._named: dict[Node, Ref] = {}
        self._remover = WordRemover(self._body, self._rules.add)

    def expand(self) -> Rules:
        for name in self._originals:
            self._body(name)
        return self._rules

    def _body(self, name: str) -> Node:
        if name not in self._rules.bodies:
            outer, self._owner = self._owner, name
            self._rules.bodies[name] = self._plain(self._tree.rules[self._originals[name]])
            self._owner = outer
        return self._rules.bodies[name]

    def _plain(self, node: Node) -> Node:
        if isinstance(node, Ref):
            return Ref(self._names[node.name])
        if isinstance(node, Automaton) and node.written:
            return self._plain(node.written)
        if isinstance(node, Automaton | Except) or (isinstance(node, AnyOrder) and node.counts):
            return self._expanded(node)
        if isinstance(node, Mark):
            return self._plain(node.item)
        if isinstance(node, Repeat):
            return self._repeat(self._plain(node.item), node.low, node.high)
        if isinstance(node, Chars):
            return _tidy_class(node) if node.ranges else AnyChar() if node.negated else either()
        if isinstance(node, Tokens) and not node.ranges:
            last = 2**32 - 1
            return Tokens(((last, last),), negated=True) if node.negated else either()
        return map_flat(node, self._plain)

    def _expand(self, node: Automaton | Except | AnyOrder) -> Node:
        if isinstance(node, Except):
            return self._remover.remove(self._plain(node.item), node.words, f"{self._owner}-other")
        return self._automaton(node) if isinstance(node, Automaton) else self._every_order(node)

    def _rule_for(self, node: Node, name: str) -> Ref:
        if isinstance(node, Ref):
            return node
        if node not in self._named:
            self._named[node] = self._rules.add(name, node)
        return self._named[node]

    def _repeat(self, item: Node, low: int, high: int | None) -> Node:
        if max(low, high or 0) <= stock.REPETITIONS or is_empty(item) or is_nothing(item):
            return repeated(item, low, high)
        one = self._rule_for(item, f"{self._owner}-item")
        block = self._rule_for(Repeat(one, _BLOCK, _BLOCK), f"{one.name}-x{_BLOCK}")

        def exactly(count: int) -> Node:
            blocks, rest = divmod(count, _BLOCK)
            return then(self._repeat(block, blocks, blocks), repeated(one, rest, rest))

        if high is None or high - low <= stock.REPETITIONS:
            return then(exactly(low), repeated(one, 0, None if high is None else high - low))
        # Each count has one reading: fewer than all the blocks and any rest, or all of them and a short one.
        blocks, rest = divmod(high - low, _BLOCK)
        fewer = then(self._repeat(block, 0, blocks - 1), repeated(one, 0, _BLOCK - 1))
        most = then(self._repeat(block, blocks, blocks), repeated(one, 0, rest))
        return then(exactly(low), self._rule_for(either(fewer, most), f"{one.name}-up-to-{high - low}"))

    def _every_order(self, node: AnyOrder) -> Node:
        """A rule for each set of members that may have been written."""
        members, separator = [self._plain(member) for member in node.members], self._plain(node.separator)
        low, high = node.counts or (0, 0)

        @cache
        def one_more(written: int) -> Node:
            name = self._rules.name(f"{self._owner}-rest")
            options = (
                then(each, after(written | 1 << n)) for n, each in enumerate(members) if not written >> n & 1
            )
            self._rules.bodies[name] = either(*options)
            return Ref(name)

        def after(written: int) -> Node:
            count = written.bit_count()
            return (
                EMPTY if count == high else repeated(then(separator, one_more(written)), int(count < low), 1)
            )

        return one_more(0)

    def _automaton(self, automaton: Automaton) -> Node:
        name = _plain_name(automaton.name)
        labels: dict[int, Node] = {}

        def label(node: Node) -> Node:
            if id(node) not in labels:
                plain = self._plain(node)
                short = isinstance(plain, Literal) or _size(plain) <= _SHORT_LABEL
                labels[id(node)] = plain if short else self._rule_for(plain, f"{name}-char")
            return labels[id(node)]

        return automaton_rules(automaton, name, self._rules, label)


def _tidy_class(node: Chars) -> Node:
    """`"a"` for `[a]`, and `[ab]` for `[a-b]`."""
    (low, high), *others = node.ranges
    if low == high <= LAST_CODE_POINT and not others and not node.negated:
        return Literal(chr(low))
    pairs = (((a, a), (b, b)) if b == a + 1 else ((a, b),) for a, b in node.ranges)
    return Chars(tuple(pair for some in pairs for pair in some), node.negated)


def _size(node: Node) -> int:
    """At least the number of elements that llama.cpp copies, and of rules that it counts, to repeat it."""
    size = 0
    for part in walk(node):
        if isinstance(part, Literal):
            size += len(part.text)
        elif isinstance(part, Chars | Tokens):
            size += len(part.ranges)
        elif isinstance(part, Repeat):
            size += 1 if part.high is None else part.high - part.low
        else:
            size += not isinstance(part, Sequence | Choice)
    return size


class _Grouper:
    """Adds parentheses, and moves what is too deep or too large to repeat into rules."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._owner = "root"
        self._clashing = stock.clashing_token_sets(rules.bodies.values())
        self._long_repeats: dict[Node, Node | None] = {}

    def group_all(self) -> None:
        for name, body in list(self._rules.bodies.items()):
            self._owner = name
            self._rules.bodies[name] = self._alternatives(body, 0)

    def _alternatives(self, node: Node, depth: int) -> Node:
        if is_nothing(node):
            return _NO_CHARACTER
        options = node.options if isinstance(node, Choice) else (node,)
        rows = (option.items if isinstance(option, Sequence) else (option,) for option in options)
        return choice(*[joined(*[self._item(item, depth) for item in row]) for row in rows])

    def _atom(self, node: Node, depth: int) -> Node:
        if isinstance(node, Tokens) and node in self._clashing:
            return Group(Group(node))
        if not isinstance(node, Sequence | Choice | Repeat):
            return node
        if depth >= _NESTING:
            return self._rules.add(f"{self._owner}-part", self._alternatives(node, 0))
        return Group(self._alternatives(node, depth + 1))

    def _item(self, node: Node, depth: int) -> Node:
        if not isinstance(node, Repeat):
            return self._atom(node, depth)
        item = self._atom(node.item, depth)
        count = max(node.low, node.high or 1)
        if _size(item) * count > stock.REPETITIONS:
            item = self._rules.add(f"{self._owner}-item", item.item if isinstance(item, Group) else item)
        result = Repeat(item, node.low, node.high)
        if count <= _BLOCK:
            return result
        # llama.cpp writes out each long repetition, so all but the first of a kind share a rule.
        if result not in self._long_repeats:
            self._long_repeats[result] = None
            return result
        name = f"{item.name if isinstance(item, Ref) else self._owner}-up-to-{count}"
        shared = self._long_repeats[result] or self._rules.add(name, result)
        self._long_repeats[result] = shared
        return shared


def _cut_long_chains(rules: Rules) -> None:
    """Keeps llama.cpp's search for left recursion short.

    That search refuses a long chain of rules that each start with the next, and takes exponential
    time where chains fork and meet. It stops at a rule that is empty only by way of another rule.
    """
    lengths = Lengths(Tree(rules.bodies))
    leaders = {name: [ref.name for ref in lengths.leading(body)] for name, body in rules.bodies.items()}
    depths: dict[str, int] = {}
    visits: dict[str, int] = {}
    gap: Ref | None = None
    for name in (name for component in components(leaders) for name in component):
        body = rules.bodies[name]
        depths[name] = 1 + _nesting(body) + max((depths.get(other, 0) for other in leaders[name]), default=0)
        visits[name] = 1 + sum(visits.get(other, 0) for other in leaders[name])
        if depths[name] > _CHAIN or visits[name] > stock.SEARCH_STEPS // 100:
            gap = gap or rules.add("no-text", Group(EMPTY))
            rules.bodies[name] = Sequence((gap, Group(body)))
            depths[name], visits[name] = 3, 3


def _nesting(node: Node) -> int:
    return isinstance(node, Group | Repeat) + max(map(_nesting, children(node)), default=0)
