"""Joins thought, answer and tool calls into one grammar for the whole reply."""

import re
from collections.abc import Iterable

from gbnf.chat.formats.description import PLACEHOLDERS, PLAIN_ANSWER, CallFormat
from gbnf.chat.formats.markup import leading_space, marker, words
from gbnf.chat.formats.sections import Sections, Thought
from gbnf.chat.tokens import MarkupTokens
from gbnf.chat.tools import Tool
from gbnf.constraints.constraint import Constraint
from gbnf.regular import charsets
from gbnf.regular.nodes import plain
from gbnf.regular.phrases import text_without
from gbnf.support.caches import derived_cache
from gbnf.syntax.builder import NOTHING, Rules, either, repeated, then
from gbnf.syntax.traversal import leaf_mapper
from gbnf.syntax.tree import EMPTY, Chars, Literal, Node, Ref, Repeat, Tokens, Tree, choice

_MESSAGE = Ref("message")  # All that may follow a thought or a message that has ended.
_LINE_BREAKS = Repeat(Literal("\n"), 0, 2)
# A model that wants prose after its calls may begin it, and is not heard. Else it could be left only a call.
_STRAY_WORD = Repeat(Chars(((0x41, 0x5A), (0x61, 0x7A), (0xC0, 0x10FFFF))), 0, 12)


@derived_cache(32)
def reply_grammar(sections: Sections, tokens: MarkupTokens) -> Constraint:
    is_bare = sections.text == PLAIN_ANSWER and not sections.is_spaced
    if sections.output and is_bare and not (sections.tools or sections.thought):
        return sections.output.constraint
    return Constraint(_ReplyRules(sections, tokens).tree())


def _optional(*items: Node) -> Node:
    return repeated(then(*items), 0, 1)


class _ReplyRules:
    def __init__(self, sections: Sections, tokens: MarkupTokens) -> None:
        self._sections = sections
        self._tokens = tokens
        self._rules = Rules(["root", _MESSAGE.name])

    def tree(self) -> Tree:
        sections = self._sections
        only_calls, after_text = self._starts_of_calls()
        word = _STRAY_WORD if sections.calls.betweens else EMPTY
        body = self._rules.add("body", either(self._text(then(after_text, word)), then(only_calls, word)))
        root = then(_optional(Literal(" ")), body) if sections.is_spaced and not sections.is_free else body
        message: Node = body
        if thought := sections.thought:
            markup = thought.markup
            rest = self._rules.add("thought", self._thought(thought, only_calls))
            whole = then(_optional(self._markup(markup.lead)), self._markup(markup.start), rest)
            skipped = [then(self._end_of(thought), body)] * markup.skippable
            root = rest if thought.opened else choice(whole, root, *skipped)
            message = choice(whole, body) if thought.repeats else body
        return Tree({"root": root, _MESSAGE.name: message, **self._rules.bodies})

    def _thought(self, thought: Thought, calls: Node) -> Node:
        """A thought's text and all that follows: its end and a message, or calls in place of its end."""
        onward = then(self._end_of(thought), _MESSAGE)
        instead = NOTHING if thought.markup.is_message else then(calls, _LINE_BREAKS)
        return then(text_without(frozenset([marker(thought.markup.end)])), either(onward, instead))

    def _end_of(self, thought: Thought) -> Node:
        sections, end = self._sections, self._markup(thought.markup.end)
        if sections.is_exact:
            return then(end, self._markup(thought.markup.gap))
        is_plain_text = sections.is_free and sections.text and "" in sections.text.starts
        return end if is_plain_text else then(end, _LINE_BREAKS)

    def _starts_of_calls(self) -> tuple[Node, Node]:
        """Calls in place of text, and calls after text."""
        if not self._sections.tools:
            return NOTHING, NOTHING
        markup, calls = self._sections.calls, self._rules.add("calls", self._calls())
        space = _optional(self._markup(leading_space(markup.starts[0])))
        first, later = self._any_of(markup.first_starts), self._any_of(markup.later_starts)
        return then(space, first, calls), then(later, calls)

    def _text(self, calls: Node) -> Node:
        """The answer, or free text and what may follow it."""
        sections = self._sections
        if (around := sections.text) is None:
            return NOTHING
        ending = self._stopping_anywhere(around.end)
        if sections.output:
            value = self._rules.embed(sections.output.constraint.runnable, "answer")
            return then(self._any_of(around.starts), value, ending)
        if around.between:
            onward = then(self._markup(around.between), _MESSAGE)
            calls = choice(self._stopping_anywhere(around.between), onward)
        thought_start = sections.thought.markup.start if sections.thought else ""
        openings = {thought_start, sections.calls.opening if sections.tools else ""}
        text = text_without(sections.markers, frozenset(openings - {""}))
        return then(self._any_of((*around.starts, *around.other_starts)), text, either(ending, calls))

    def _calls(self) -> Node:
        """One call or several, from the first tool's name on."""
        calls = self._sections.calls
        named = (self._call(tool, calls, f"tool{n}") for n, tool in enumerate(self._sections.tools))
        call = self._rules.add("call", choice(*named))
        end = self._any_of(map(self._tokens.before_end_of_turn, calls.ends))
        if not calls.betweens:
            return then(call, end)
        # Without it, a model that ends its line would be made to invent another call.
        between, last = calls.betweens[0], calls.ends[0]
        trailer = leading_space(between[len(last) :]) if between.startswith(last) else ""
        more = Repeat(then(self._any_of(calls.betweens), call), 0, None)
        return then(call, more, end, self._stopping_anywhere(trailer))

    def _call(self, tool: Tool, calls: CallFormat, prefix: str) -> Node:
        """A tool's name and arguments. In a notation, markup may be control tokens there too."""
        tree = tool.spelled(calls.whitespace, calls.notation)
        if calls.notation and self._tokens.control:
            with_tokens = leaf_mapper(lambda node: self._markup(node.text) if type(node) is Literal else node)
            tree = Tree({name: with_tokens(body) for name, body in tree.rules.items()}, tree.root)
        return then(self._any_of(calls.named(tool.name)), self._rules.embed(tree, prefix))

    def _stopping_anywhere(self, markup: str) -> Node:
        node: Node = EMPTY
        for word in reversed(words(self._tokens.before_end_of_turn(markup))):
            node = _optional(self._markup(word), node)
        return node

    def _any_of(self, texts: Iterable[str]) -> Node:
        return choice(*map(self._markup, texts))

    def _markup(self, text: str) -> Node:
        nodes: list[Node] = []
        for piece in filter(None, re.split(f"({'|'.join(PLACEHOLDERS)})", text)):
            if piece in PLACEHOLDERS:
                characters, most = PLACEHOLDERS[piece]
                nodes.append(Repeat(plain(charsets.of(characters)), 1, most))
                continue
            for part in self._tokens.split(piece):
                nodes.append(Literal(part) if isinstance(part, str) else Tokens(((part, part),)))
        return then(*nodes)
