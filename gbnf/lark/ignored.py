"""What `%ignore` allows before each terminal and at the end, within bounds, so that no model loops on it.

An ignored terminal is *blank* if it holds only white space, and any other is called a *comment*. lark
skips the longest text that one matches, so what follows cannot start with a character that extends it:
a comment such as `#[^\\n]*` needs its line break.
"""

from gbnf.lark.terminals import Lexeme
from gbnf.regular import charsets
from gbnf.regular.expression import either, times
from gbnf.syntax import builder
from gbnf.syntax.builder import NOTHING, Rules, is_nothing, repeated, then
from gbnf.syntax.tree import EMPTY, Literal, Node, Ranges, Ref

BLANK_CHARACTERS = 64  # In one run.
COMMENT_CHARACTERS = 200
COMMENTS = 8  # Between two terminals.


class Ignored:
    """Adds the rules for the ignored text to `rules`. `gap` is all of it but a last, open comment.

    With `once`, a gap holds at most one ignored terminal, so that its own bounds hold.
    """

    def __init__(self, terminals: list[Lexeme], rules: Rules, *, once: bool) -> None:
        self._rules = rules
        blanks = [terminal for terminal in terminals if once or _is_blank(terminal)]
        self._extending_blank = charsets.merged(pair for blank in blanks for pair in blank.extending)
        any_blank = either(*(blank.expression for blank in blanks))
        self._blank = Lexeme("blank", times(any_blank, 1, 1 if once else None))
        self._comments = [
            (rules.add(f"ignored-{comment.name}", comment.node(COMMENT_CHARACTERS)), comment.extending)
            for comment in terminals
            if comment not in blanks
        ]
        blank = self._blank_after((), "ignored-blank")
        spaced = [
            then(
                comment,
                self._blank_after(extending, f"{comment.name}-end") if extending else repeated(blank, 0, 1),
            )
            for comment, extending in self._comments
        ]
        gap = then(repeated(blank, 0, 1), repeated(builder.either(*spaced), 0, COMMENTS))
        self.gap = rules.add("ignored", gap) if terminals else EMPTY
        self.example_bodies: dict[str, Node] = {}
        space = next((text for text in " \t\n" if self._blank.dfa.matches(text)), None)
        if space and isinstance(self.gap, Ref):
            # A lexer then reads an example as we do, since no two terminals touch.
            self.example_bodies = {ref.name: NOTHING for ref, _ in self._comments}
            self.example_bodies[self.gap.name] = Literal(space)

    def _blank_after(self, extending: Ranges, name: str) -> Node:
        node = self._blank.not_starting_with(extending).node(BLANK_CHARACTERS) if self._blank.dfa else NOTHING
        return node if is_nothing(node) else self._rules.add(name, node)

    def before(self, terminal: Lexeme, node: Node) -> Node:
        """The terminal's node, and what may be ignored before it."""
        if self.gap is EMPTY:
            return node

        def after(extending: Ranges) -> Node:
            rest = terminal.not_starting_with(extending)
            return node if rest is terminal else rest.node()

        spaced = after(self._extending_blank)
        options = [spaced] + [
            then(comment, after(extending))
            for comment, extending in self._comments
            if extending or spaced is not node
        ]
        whole = then(self.gap, builder.either(*options))
        return whole if spaced is node else builder.either(node, whole)

    def at_end(self) -> Node:
        open_ended = [comment for comment, extending in self._comments if extending]
        return then(self.gap, repeated(builder.either(*open_ended), 0, 1))


def _is_blank(terminal: Lexeme) -> bool:
    read = (ranges for row in terminal.dfa.edges for ranges, _ in row)
    space = charsets.python_class("s", ascii_only=False)
    return all(charsets.intersection(ranges, space) == ranges for ranges in read)
