"""Finds rules that can recur at both their ends, such as `e "+" e`, and proves each ambiguous by a text.

Say that a rule can be itself followed by some text, the *suffix*, and also some *prefix* followed by itself.
Then prefix + text + suffix has two readings, by which of the two is applied first. The same holds where the
suffix is optional after the prefix, as with a dangling `else`. Helper rules in between change nothing.
"""

from collections.abc import Iterator

from gbnf.syntax.analysis import NEVER, Lengths, cycles
from gbnf.syntax.diagnostics import Diagnostic, warning
from gbnf.syntax.printer import quoted, spelled
from gbnf.syntax.ranges import characters_of, holds
from gbnf.syntax.traversal import children
from gbnf.syntax.tree import (
    AnyChar,
    Automaton,
    Chars,
    Choice,
    Literal,
    Node,
    Ref,
    Repeat,
    Sequence,
    SpelledToken,
    Tokens,
    Tree,
)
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

    def shortest(self, node: Node) -> str:
        if self.lengths.nullable(node):
            return ""
        if self._steps.of(node) > 10 * _LONGEST:
            return "…"
        if isinstance(node, Choice):
            return self.shortest(min(node.options, key=self._steps.of))
        if isinstance(node, Automaton):
            text, state, endings = "", 0, self._steps.endings(node)
            while endings[state]:
                label, state = min(
                    node.edges[state], key=lambda way: self._steps.of(way[0]) + endings[way[1]]
                )
                text += self.shortest(label)
            return text
        if isinstance(node, Chars | AnyChar):
            ranges = characters_of(node)
            return next((each for each in _FAVOURITES if holds(ranges, ord(each))), chr(ranges[0][0]))
        if isinstance(node, Literal | Tokens | SpelledToken):
            return node.text if isinstance(node, Literal) else spelled(node)
        return "".join(map(self.shortest, self._parts(node))) * (node.low if isinstance(node, Repeat) else 1)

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
                pending += self._parts(part)
        return ""

    def _parts(self, node: Node) -> tuple[Node, ...]:
        return (self._rules[node.name],) if isinstance(node, Ref) else children(node)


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
    operand = texts.visible(Ref(name)) or texts.shortest(Ref(name))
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
        if isinstance(node, Ref):
            if node.name == name:
                yield before, after
            elif node.name in members:
                pending.append((tree.rules[node.name], before, after))
        elif isinstance(node, Sequence):
            for index, item in enumerate(node.items[:_LONGEST]):
                if children(item) or (isinstance(item, Ref) and item.name in members):
                    sides = Sequence(node.items[:index]), Sequence(node.items[index + 1 :])
                    lefts, rights = (
                        {texts.shortest(side): 0, texts.visible(side) or texts.shortest(side): 0}
                        for side in sides
                    )
                    pending += [(item, before + left, right + after) for left in lefts for right in rights]
        elif isinstance(node, Repeat):
            pending += [
                (node.item, before + left, right + after) for left, right in _other_rounds(node, texts)
            ]
        else:
            pending += [(part, before, after) for part in children(node)]


def _other_rounds(node: Repeat, texts: _Texts) -> list[tuple[str, str]]:
    """Texts of the rounds before and after one round."""
    if node.high == 0 or node.low > _LONGEST:
        return []
    needed = texts.shortest(node.item) * max(node.low - 1, 0)
    ways = [(needed, ""), ("", needed)]
    if node.high is None or node.high > max(node.low, 1):
        one = texts.visible(node.item)
        ways += [(needed, one), (one, needed)]
    return ways
