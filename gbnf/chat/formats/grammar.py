"""Joins thought, answer and tool calls into one grammar for the whole reply."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from gbnf.chat.formats.description import PLACEHOLDERS, split_at_placeholders
from gbnf.chat.formats.layout import Layout
from gbnf.chat.formats.markup import leading_space, marker, words
from gbnf.chat.tokens import MarkupTokens
from gbnf.chat.tools import Tool
from gbnf.constraints.constraint import Constraint
from gbnf.regular import charsets
from gbnf.regular.nodes import plain
from gbnf.regular.phrases import text_without
from gbnf.syntax.builder import Rules, then
from gbnf.syntax.traversal import leaf_mapper
from gbnf.syntax.tree import EMPTY, Literal, Node, Repeat, Tokens, Tree, choice


@lru_cache(maxsize=32)
def reply_grammar(layout: Layout, tokens: MarkupTokens) -> Constraint:
    is_bare = not (layout.tools or layout.thinking or layout.answer.end or any(layout.answer.starts))
    if layout.output and is_bare and (layout.exact or not layout.spaced):
        return layout.output.constraint
    return Constraint(_ReplyRules(layout, tokens).tree())


def _optional(*items: Node) -> Node:
    item = then(*items)
    return EMPTY if item == EMPTY else Repeat(item, 0, 1)


class _ReplyRules:
    def __init__(self, layout: Layout, tokens: MarkupTokens) -> None:
        self._layout = layout
        self._tokens = tokens
        self._rules = Rules(["root"])

    def tree(self) -> Tree:
        layout = self._layout
        body = self._rules.add("body", self._body())
        padded = layout.spaced and not layout.exact and not layout.free
        root = then(_optional(Literal(" ")), body) if padded else body
        if thinking := layout.thinking:
            is_plain_text = layout.free and "" in layout.answer.starts
            gap = (
                self._markup(thinking.gap)
                if layout.exact
                else EMPTY
                if is_plain_text
                else Repeat(Literal("\n"), 0, 2)
            )
            after = then(self._markup(thinking.end), gap, body)
            rest = then(text_without(frozenset([marker(thinking.end)])), after)
            start = then(_optional(self._markup(thinking.lead)), self._markup(thinking.start))
            root = rest if thinking.opened else choice(then(start, rest), root, *[after] * thinking.skippable)
        return Tree({"root": root, **self._rules.bodies})

    def _body(self) -> Node:
        layout, starts = self._layout, self._layout.calls.starts
        calls = self._rules.add("calls", self._calls()) if layout.tools else EMPTY
        space = _optional(self._markup(leading_space(starts[0])))
        only_calls = then(space, self._any_of(map(str.lstrip, starts)), calls)
        if layout.must_call:
            return only_calls
        ending = self._stopping_anywhere(layout.answer.end)
        if layout.output:
            value = self._rules.embed(layout.output.constraint.runnable, "answer")
            answer = then(self._any_of(layout.answer.starts), value, ending)
        else:
            if layout.tools and layout.calls.after_text:
                ending = choice(ending, then(self._any_of(layout.calls.after_text), calls))
            starts = (*layout.answer.starts, *layout.answer.other_starts)
            answer = then(self._any_of(starts), self._text(), ending)
        return choice(answer, only_calls) if layout.tools else answer

    def _text(self) -> Node:
        layout = self._layout
        openings = {
            layout.thinking.start if layout.thinking else "",
            layout.calls.opening if layout.tools else "",
        }
        return text_without(layout.markers, frozenset(openings - {""}))

    def _calls(self) -> Node:
        """From the first tool's name on."""
        layout, calls = self._layout, self._layout.calls
        named = [
            then(
                self._any_of(calls.named(tool.name)), self._rules.embed(self._arguments(tool), f"tool{index}")
            )
            for index, tool in enumerate(layout.tools)
        ]
        call = self._rules.add("call", choice(*named))
        end = self._any_of(map(self._tokens.before_end_of_turn, calls.ends))
        if not (layout.parallel and calls.betweens):
            return then(call, end)
        # Without it, a model that ends its line would be made to invent another call.
        between = calls.betweens[0]
        trailer = (
            leading_space(between.removeprefix(calls.ends[0])) if between.startswith(calls.ends[0]) else ""
        )
        more = Repeat(then(self._any_of(calls.betweens), call), 0, None)
        return then(call, more, end, self._stopping_anywhere(trailer))

    def _arguments(self, tool: Tool) -> Tree:
        calls = self._layout.calls
        tree = tool.spelled(whitespace=calls.whitespace, notation=calls.notation).tree
        if calls.notation is None or not self._tokens.control:
            return tree
        with_tokens = leaf_mapper(lambda node: self._markup(node.text) if type(node) is Literal else node)
        return Tree({name: with_tokens(body) for name, body in tree.rules.items()}, tree.root)

    def _stopping_anywhere(self, markup: str) -> Node:
        node: Node = EMPTY
        for word in reversed(words(self._tokens.before_end_of_turn(markup))):
            node = _optional(self._markup(word), node)
        return node

    def _any_of(self, texts: Iterable[str]) -> Node:
        return choice(*map(self._markup, texts))

    def _markup(self, text: str) -> Node:
        nodes: list[Node] = []
        for piece in split_at_placeholders(text):
            if piece in PLACEHOLDERS:
                characters, most = PLACEHOLDERS[piece]
                nodes.append(Repeat(plain(charsets.of(characters)), 1, most))
                continue
            for part in self._tokens.split(piece):
                nodes.append(Literal(part) if isinstance(part, str) else Tokens(((part, part),)))
        return then(*nodes)
