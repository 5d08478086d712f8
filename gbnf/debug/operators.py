"""Finds rules that can recur at both their ends, such as `e "+" e`, and proves each ambiguous by a text.

Say that a rule can be itself followed by some text, the *suffix*, and also some *prefix* followed by itself.
Then prefix + text + suffix has two readings, by which of the two is applied first. The same holds where the
suffix is optional after the prefix, as with a dangling `else`. Helper rules in between change nothing.
"""

from collections.abc import Iterator
from itertools import product, starmap

from gbnf.syntax.analysis import NEVER, Lengths, cycles
from gbnf.syntax.builder import repeated
from gbnf.syntax.diagnostics import Diagnostic, warning
from gbnf.syntax.printer import quoted, spelled
from gbnf.syntax.ranges import characters_of, holds
from gbnf.syntax.traversal import children, ways
from gbnf.syntax.tree import EMPTY, AnyChar, Chars, Literal, Node, Ref, Repeat, Sequence, Tree
from gbnf.syntax.written import hidden_rules, span_of_rule

_LONGEST = 200  # Of one part of a witness.
_RULES = 100  # Of one recursion that are tried.
_FAVOURITES = "a1A x"


class _Texts:
    """Short texts for nodes."""

    def __init__(self, tree: Tree) -> None:
        self._rules = tree.rules
        self._steps = Lengths(tree, rule_cost=1)  # Following its shortest options always ends.
        self.lengths = Lengths(tree)
        self._hidden = hidden_rules(tree)

    def shortest(self, node: Node, index: int = 0) -> str:
        if not index and self.lengths.nullable(node):
            return ""
        if self._steps.of(node) > 10 * _LONGEST:
            return "…"
        if onward := ways(node, index):
            return "".join(starmap(self.shortest, min(onward, key=self._steps.of_way)))
        if isinstance(node, Ref):
            return self.shortest(self._rules[node.name])
        if isinstance(node, Chars | AnyChar):
            ranges = characters_of(node)
            return next((each for each in _FAVOURITES if holds(ranges, ord(each))), chr(ranges[0][0]))
        return node.text if isinstance(node, Literal) else spelled(node)

    def visible(self, node: Node) -> str:
        """A short text that is not all whitespace, or else "". Outer optional parts come first."""
        pending, seen = [node], set()
        for part in pending:  # The list grows meanwhile.
            if id(part) in seen or self.lengths.of(part) == NEVER:
                continue
            seen.add(id(part))
            if (text := self.shortest(part)).strip():
                return text
            is_unused = isinstance(part, Repeat) and part.high == 0
            if not text and not is_unused and not (isinstance(part, Ref) and part.name in self._hidden):
                pending += (self._rules[part.name],) if isinstance(part, Ref) else children(part)
        return ""

    def variants(self, node: Node) -> list[str]:
        """The shortest text, and a visible one if that differs."""
        shortest = self.shortest(node)
        return list(dict.fromkeys([shortest, self.visible(node) or shortest]))


def two_sided_recursions(tree: Tree, uses: dict[str, list[str]]) -> Iterator[Diagnostic]:
    """At most one finding for each set of rules that use each other."""
    texts = _Texts(tree)
    order = {name: index for index, name in enumerate(tree.rules)}
    for members in cycles(uses):
        inside = set(members)
        for name in sorted(members, key=order.__getitem__)[:_RULES]:
            if readings := _readings(tree, texts, name, inside):
                one, other = readings
                text = one.replace("‹", "").replace("›", "")
                message = (
                    f"'{name}' can recur at both ends, so {quoted(text)} reads as {one} and as {other}; "
                    "longer texts have ever more readings, which is slow in llama.cpp"
                )
                hint = "write it as operand (operator operand)*, or put the inner one in brackets"
                yield warning("ambiguous", message, span_of_rule(tree, name), hint)
                break


def _readings(tree: Tree, texts: _Texts, name: str, members: set[str]) -> tuple[str, str] | None:
    if texts.lengths.rules[name] == NEVER:
        return None
    around = list(_contexts(tree, texts, name, members))
    operand = texts.variants(Ref(name))[-1]
    prefixes = [before for before, after in around if before.strip() and not after]
    suffixes = [after for before, after in around if after.strip() and not before]
    if prefixes and suffixes:
        prefix, suffix = prefixes[0], suffixes[0]
        return f"‹{prefix}{operand}›{suffix}", f"{prefix}‹{operand}{suffix}›"
    for prefix, suffix in around:
        if suffix.strip() and prefix in prefixes:
            return f"{prefix}‹{prefix}{operand}›{suffix}", f"{prefix}‹{prefix}{operand}{suffix}›"
    return None


def _contexts(tree: Tree, texts: _Texts, name: str, members: set[str]) -> Iterator[tuple[str, str]]:
    """Pairs of texts between which the rule can be itself again, without passing through itself."""
    pending: list[tuple[Node, str, str]] = [(tree.rules[name], "", "")]
    seen = set()
    for node, before, after in pending:  # The list grows meanwhile.
        key = id(node), bool(before), bool(after), bool(before.strip()), bool(after.strip())
        if key in seen or texts.lengths.of(node) == NEVER or len(before + after) > _LONGEST:
            continue
        seen.add(key)
        if node == Ref(name):
            yield before, after
        elif isinstance(node, Ref) and node.name in members:
            pending.append((tree.rules[node.name], before, after))
        for left, part, right in _with_sides(node):
            if children(part) or (isinstance(part, Ref) and part.name in members):
                sides = product(texts.variants(left), texts.variants(right))
                pending += [(part, before + earlier, later + after) for earlier, later in sides]


def _with_sides(node: Node) -> list[tuple[Node, Node, Node]]:
    """Each part of a node, between what the node matches before and after it."""
    if isinstance(node, Sequence):
        items, places = node.items, range(min(len(node.items), _LONGEST))
        return [(Sequence(items[:at]), items[at], Sequence(items[at + 1 :])) for at in places]
    if isinstance(node, Repeat):
        rounds = max(node.low, 1)
        needed = repeated(node.item, rounds - 1, rounds - 1)
        optional = repeated(node.item, 0, node.high and node.high - rounds)
        return [] if node.high == 0 else [(needed, node.item, optional), (optional, node.item, needed)]
    return [(EMPTY, part, EMPTY) for part in children(node)]
