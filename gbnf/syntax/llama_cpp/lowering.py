"""Turns plain GBNF nodes into the very rule elements that llama.cpp's parser makes of their text."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from gbnf import limits
from gbnf.support.threads import check_cancelled
from gbnf.syntax import tree as nodes
from gbnf.syntax.diagnostics import Diagnostic, warning
from gbnf.syntax.llama_cpp import limits as stock
from gbnf.syntax.tree import Node, Tree
from gbnf.syntax.written import WrittenRange, WrittenTree


class ElementType(IntEnum):
    """llama.cpp's `llama_gretype`."""

    END = 0
    ALT = 1
    RULE_REF = 2
    CHAR = 3
    CHAR_NOT = 4
    CHAR_RNG_UPPER = 5
    CHAR_ALT = 6
    CHAR_ANY = 7
    TOKEN = 8
    TOKEN_NOT = 9
    TOKEN_RNG_UPPER = 10
    TOKEN_ALT = 11


class Element(NamedTuple):
    type: ElementType
    value: int


@dataclass(frozen=True)
class Lowered:
    rules: tuple[tuple[Element, ...], ...]
    symbol_ids: Mapping[str, int]
    root: int


END = Element(ElementType.END, 0)
ALT = Element(ElementType.ALT, 0)
_CHAR_TYPES = ElementType.CHAR, ElementType.CHAR_NOT, ElementType.CHAR_ALT, ElementType.CHAR_RNG_UPPER
_TOKEN_TYPES = ElementType.TOKEN, ElementType.TOKEN_NOT, ElementType.TOKEN_ALT, ElementType.TOKEN_RNG_UPPER


@lru_cache(maxsize=4096)
def _character(character: str) -> Element:
    return Element(ElementType.CHAR, ord(character))


class TooLarge(Exception):
    """The elements pass `limits.GRAMMAR_ELEMENTS`."""


class Lowering:
    """`result` is right only if there are no `objections`: what llama.cpp's parser would refuse or change.

    `unresolved` holds the spelled tokens, for which an id of 0 stands in.
    """

    def __init__(self, tree: Tree) -> None:
        self.objections: list[Diagnostic] = []
        self.unresolved: list[nodes.SpelledToken] = []
        self._names = tree.rules
        self._ids: dict[str, int] = {}
        self._rules: dict[int, tuple[Element, ...]] = {}
        self._elements = 0
        definitions = tree.definitions if isinstance(tree, WrittenTree) else tree.rules.items()
        for self._owner, body, *_ in definitions:
            self._define(self._id(self._owner), body, 0)
        root = self._id(tree.root)
        rules = tuple(self._rules.get(index, (END,)) for index in range(len(self._ids)))
        self.result = Lowered(rules, self._ids, root)

    def _id(self, name: str) -> int:
        return self._ids.setdefault(name, len(self._ids))

    def _new_id(self) -> int:
        name = f"{self._owner}_{len(self._ids)}"
        while name in self._names or name in self._ids:
            name += "_"
        return self._id(name)

    def _spend(self, elements: int) -> None:
        check_cancelled()
        self._elements += elements
        if self._elements > limits.GRAMMAR_ELEMENTS:
            raise TooLarge

    def _object(self, node: Node, code: str, message: str) -> list[Element]:
        self.objections.append(warning(code, message, node.span, stock.CONVERT_HINT))
        return [Element(ElementType.CHAR_ANY, 0)]

    def _define(self, rule: int, body: Node, depth: int) -> None:
        elements: list[Element] = []
        for option in (body.options or (body,)) if isinstance(body, nodes.Choice) else (body,):
            for item in option.items if isinstance(option, nodes.Sequence) else (option,):
                elements += self._item(item, depth)[0]
            elements.append(ALT)
        elements[-1] = END
        self._spend(len(elements))
        self._rules[rule] = tuple(elements)

    def _item(self, node: Node, depth: int) -> tuple[list[Element], int]:
        """The elements, and the number of rules that llama.cpp counts if they are repeated."""
        if isinstance(node, nodes.Repeat):
            return self._repeat(node, depth)
        if not isinstance(node, nodes.Group):
            return self._terminal(node), 1
        if depth >= stock.DEPTH:
            message = f"llama.cpp refuses groups nested more than {stock.DEPTH} deep"
            return self._object(node, "stock-nesting", message), 1
        rule = self._new_id()
        self._define(rule, node.item, depth + 1)
        return [Element(ElementType.RULE_REF, rule)], len(self._ids) - rule

    def _terminal(self, node: Node) -> list[Element]:
        if isinstance(node, nodes.Literal):
            return list(map(_character, node.text))
        if isinstance(node, nodes.Ref):
            return [Element(ElementType.RULE_REF, self._id(node.name))]
        if isinstance(node, nodes.AnyChar):
            return [Element(ElementType.CHAR_ANY, 0)]
        if isinstance(node, nodes.SpelledToken):
            self.unresolved.append(node)
            return [Element(_TOKEN_TYPES[node.negated], 0)]
        if not isinstance(node, nodes.Chars | nodes.Tokens) or not node.ranges:
            return self._object(node, "not-plain", f"GBNF has no spelling for this {type(node).__name__}")
        first, negated, further, upper = _CHAR_TYPES if isinstance(node, nodes.Chars) else _TOKEN_TYPES
        elements: list[Element] = []
        for member in node.ranges:
            elements.append(Element(further if elements else negated if node.negated else first, member[0]))
            if member[0] != member[1] or isinstance(member, WrittenRange):
                elements.append(Element(upper, member[1]))
        return elements

    def _repeat(self, node: nodes.Repeat, depth: int) -> tuple[list[Element], int]:
        item, counted = self._item(node.item, depth)
        low, high, most = node.low, node.high, stock.REPETITIONS
        counted *= high or low or 1
        if not item:
            return self._object(node, "stock-repetition", "llama.cpp refuses to repeat the empty text"), 1
        if low <= most and high is not None and high > most:
            message = f"llama.cpp silently drops an upper bound above {most:,}"
            return self._object(node, "stock-bound", message), 1
        if counted > most:
            message = (
                f"llama.cpp refuses a repetition whose count, times the rules inside it, passes {most:,}"
            )
            return self._object(node, "stock-repetition", message), 1
        optional = 1 if high is None else high - low
        self._spend(len(item) * low + (len(item) + 3) * optional)
        rest: list[Element] = []
        for _ in range(optional):
            rule = self._new_id()
            again = [Element(ElementType.RULE_REF, rule)]
            self._rules[rule] = (*item, *(again if high is None else rest), ALT, END)
            rest = again
        return item * low + rest, counted
