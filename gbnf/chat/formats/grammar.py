"""Joins thought, answer and tool calls into one grammar for the whole reply."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from gbnf.chat.formats.layout import EXACT_GAP, Layout
from gbnf.constraint import Constraint
from gbnf.recursion import deep
from gbnf.regular.phrases import text_without
from gbnf.syntax.tree import (
    Choice,
    Distinct,
    Except,
    Group,
    Literal,
    Node,
    Ref,
    Repeat,
    Sequence,
    Tokens,
    Tree,
    choice,
    sequence,
)


@lru_cache(maxsize=32)
def reply_grammar(layout: Layout, control_tokens: tuple[tuple[str, int], ...]) -> Constraint:
    """`control_tokens` gives the ids of the markup that the vocabulary does not treat as text."""
    if layout.output and not (layout.tools or layout.thinking or (layout.spaced and not layout.exact)):
        return layout.output.constraint
    return Constraint(deep(lambda: _Builder(layout, dict(control_tokens)).tree()))


def markup_of(layout: Layout) -> list[str]:
    """The words of the layout that a vocabulary may hold as control tokens."""
    words = [layout.thinking.start, layout.thinking.end] if layout.thinking else []
    if layout.toolbox:
        words += [*layout.call_format.markers, layout.call_format.lead]
    return [word for word in words if word]


def _optional(item: Node) -> Node:
    return Repeat(item, 0, 1)


class _Builder:
    def __init__(self, layout: Layout, control_tokens: Mapping[str, int]) -> None:
        self._layout = layout
        self._format = layout.call_format
        self._control_tokens = control_tokens
        self._rules: dict[str, Node] = {}

    def tree(self) -> Tree:
        layout = self._layout
        body = self._rule("body", self._body())
        padded = layout.spaced and not layout.exact and not layout.free
        root = sequence(_optional(Literal(" ")), body) if padded else body
        if thinking := layout.thinking:
            gap = [] if layout.free else [Literal(EXACT_GAP) if layout.exact else Repeat(Literal("\n"), 0, 2)]
            rest = [text_without(frozenset([thinking.end])), self._markup(thinking.end), *gap, body]
            root = (
                sequence(*rest)
                if thinking.opened
                else choice(sequence(self._markup(thinking.start), *rest), root)
            )
        return Tree({"root": root, **self._rules})

    def _body(self) -> Node:
        layout = self._layout
        if layout.must_call:
            return self._calls()
        if layout.output:
            answer = self._embedded("answer", layout.output.constraint.runnable)
            return choice(answer, self._calls()) if layout.tools else answer
        return sequence(self._text(), _optional(self._calls())) if layout.tools else self._text()

    def _text(self) -> Node:
        layout = self._layout
        words = set()
        openings = {layout.thinking.start} if layout.thinking else set()
        if layout.toolbox:
            words = {*self._format.markers, self._format.lead} - {""}
            if self._format.opening:
                for tool in (*layout.tools, *layout.toolbox.withheld):
                    words.update(self._format.spellings(self._format.naming(tool.name)))
                openings |= {self._format.opening} if layout.tools else set()
        return text_without(frozenset(words), frozenset(openings))

    def _calls(self) -> Node:
        call_format = self._format
        before_name = call_format.before_name
        named = [
            sequence(
                self._markup(call_format.head(tool.name).removeprefix(before_name)),
                self._embedded(f"tool{index}", tool.arguments.compiled.tree),
            )
            for index, tool in enumerate(self._layout.tools)
        ]
        opening = choice(*map(self._markup, call_format.spellings(before_name)))
        call = self._rule("call", sequence(opening, choice(*named), self._markup(call_format.tail)))
        items = [self._markup(call_format.start), call]
        if call_format.lead:
            items.insert(0, _optional(self._markup(call_format.lead)))
        if self._layout.parallel:
            items.append(Repeat(sequence(self._markup(call_format.separator), call), 0, None))
            if call_format.trailer:
                # Without it, a model that ends its line would be made to invent another call.
                items.append(_optional(Literal(call_format.trailer)))
        return sequence(*items, self._markup(call_format.end))

    def _markup(self, text: str) -> Node:
        pieces = re.split(f"({'|'.join(map(re.escape, self._control_tokens)) or '(?!)'})", text)
        nodes: list[Node] = []
        for piece in filter(None, pieces):
            token = self._control_tokens.get(piece)
            nodes.append(Literal(piece) if token is None else Tokens(((token, token),)))
        return sequence(*nodes)

    def _rule(self, name: str, body: Node) -> Ref:
        self._rules[name] = body
        return Ref(name)

    def _embedded(self, prefix: str, tree: Tree) -> Ref:
        """Adds another tree's rules, under names of their own."""
        done: dict[int, Node] = {}

        def renamed(node: Node) -> Node:
            if id(node) not in done:
                match node:
                    case Ref(name):
                        done[id(node)] = Ref(f"{prefix}-{name}")
                    case Sequence(items):
                        done[id(node)] = Sequence(tuple([renamed(item) for item in items]))
                    case Choice(options):
                        done[id(node)] = Choice(tuple([renamed(option) for option in options]))
                    case Group() | Repeat() | Except() | Distinct():
                        done[id(node)] = replace(node, item=renamed(node.item))
                    case _:
                        return node
            return done[id(node)]

        for name, body in tree.rules.items():
            self._rules[f"{prefix}-{name}"] = renamed(body)
        return Ref(f"{prefix}-{tree.root}")
