"""Splits GBNF text into rules and parses each one, going on after a mistake."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from lark import Lark, Token, UnexpectedToken

from gbnf import limits
from gbnf.support.spans import Span
from gbnf.syntax.diagnostics import Diagnostic, Mistake
from gbnf.syntax.parse import mistakes
from gbnf.syntax.parse.nodes import NodeBuilder, span_of, too_many_repetitions
from gbnf.syntax.traversal import children
from gbnf.syntax.tree import Group, Node, Repeat
from gbnf.syntax.written import Definition

# A line that was meant to start a rule, even if it does so wrongly.
_RULE_START = re.compile(r"(?:^|(?<=\r))[ \t]*<?([\w-]+)>?[ \t]*(?:::?=?|=|->|<-|→)", re.MULTILINE)

# Mistakes that leave the rest of their rule readable.
_LOCAL = frozenset({"bad-escape", "bad-token", "reversed-range", "wrong-quotes"})
_REREAD_PARTS = 200_000  # After so many, a rule is no longer read again for its next error.


@dataclass
class Reading:
    """`line_breaks` are those that we read as a rule going on, and llama.cpp as its end."""

    definitions: list[Definition] = field(default_factory=list)
    patched: list[Definition] = field(default_factory=list)  # Rules with their errors blanked out.
    errors: list[Diagnostic] = field(default_factory=list)
    unreadable: dict[str, int] = field(default_factory=dict)  # The offsets of the rules with errors.
    line_breaks: set[Span] = field(default_factory=set)
    offset: int = 0  # Where the rule that is being read starts.
    parts: int = 0
    stopped: bool = False

    def written(self) -> list[Definition]:
        """The rules with and without errors, in the order of the text."""
        return sorted(self.definitions + self.patched, key=lambda definition: definition.span or (0, 0))


@cache
def _lark() -> Lark:
    syntax = Path(__file__).with_name("gbnf.lark").read_text(encoding="utf-8")
    return Lark(syntax, start=["rule", "unparsed"], parser="lalr", lexer="basic", transformer=NodeBuilder())


def read(text: str) -> Reading:
    if refusal := mistakes.not_gbnf(text):
        return Reading(errors=[refusal], stopped=True)
    reading = Reading()
    patched_rule = None
    while not reading.stopped:
        try:
            for tokens in _statements(text, reading):
                kept = reading.patched if reading.offset == patched_rule else reading.definitions
                kept.append(_definition(text, tokens))
            break
        except Mistake as mistake:
            error = mistake
        reading.errors.append(error)
        # Going on after a mistake may cost a pass over the text, so a long one gets fewer.
        most = min(limits.REPORTED_MISTAKES, 2 * limits.GRAMMAR_CHARACTERS // (len(text) + 1))
        reading.stopped = error.code == "limit" or len(reading.errors) >= most
        start, end = error.span or (reading.offset, reading.offset)
        following = _RULE_START.search(text, max(reading.offset, start) + 1)
        next_rule = following.start() if following else len(text)
        line_start = max(text.rfind("\n", 0, reading.offset), text.rfind("\r", 0, reading.offset)) + 1
        reading.unreadable |= {
            rule[1]: rule.start(1) for rule in _RULE_START.finditer(text, line_start, next_rule)
        }
        patch = _patch(error.code, text[start:end])
        if patch is not None and start > reading.offset and reading.parts < _REREAD_PARTS:
            text = text[:start] + patch + text[end:]
            patched_rule = reading.offset
        else:
            reading.offset = next_rule
    return reading


def _patch(code: str, wrong: str) -> str | None:
    """Text as long as a mistake, to put in its place so that the rule's other errors can be found."""
    if code == "wrong-define" and wrong != ":":  # What follows a bare colon is seldom GBNF at all.
        return "\0".ljust(len(wrong))
    return "." * len(wrong) if code in _LOCAL else None  # Dots are valid in literals, classes and outside.


def _statements(text: str, reading: Reading) -> Iterator[list[Token]]:
    """The tokens of each rule. A line break ends a rule, but not inside ( ), after ::= or |, or before |."""
    tokens: list[Token] = []
    offset = reading.offset
    depth = 0
    after_break = False
    for token in _lark().lex(text[offset:]):
        kind = token.type
        if kind == "NEWLINE":
            after_break = bool(tokens)
            continue
        token.start_pos = start = (token.start_pos or 0) + offset
        if after_break:
            after_break = False
            goes_on = depth > 0 or tokens[-1].type in ("_DEFINE", "_PIPE")
            if kind == "_PIPE" and not goes_on:
                reading.line_breaks.add(span_of(token))
            elif not goes_on or (kind == "NAME" and mistakes.DEFINITION.match(text, start)):
                if goes_on and depth <= 0:
                    _definition(text, tokens)
                    raise mistakes.runs_into_next_rule(tokens)
                yield tokens
                tokens, depth = [], 0
        if not tokens:
            reading.offset = start
        if kind == "REPEAT" and depth == 0 and ("\n" in token or "\r" in token):
            reading.line_breaks.add(span_of(token))
        depth += (kind == "OPEN") - (kind == "CLOSE")
        reading.parts += 1
        tokens.append(token)
        if kind == "STRAY":
            break
    if tokens:
        yield tokens


def _definition(text: str, tokens: list[Token]) -> Definition:
    parser = _lark().parse_interactive(start="rule")
    try:
        for token in tokens:
            parser.feed_token(token)
        definition: Definition = parser.feed_token(Token("$END", ""))
    except UnexpectedToken as error:
        cause = mistakes.unclosed_on_its_line(tokens) or mistakes.unexpected(text, tokens, error.token)
        raise cause from None
    except Mistake as mistake:
        raise mistakes.unclosed_on_its_line(tokens) or mistake from None
    _check_nesting(definition.body)
    return definition


def _check_nesting(body: Node) -> None:
    pending = [(body, 0, 1)]
    while pending:
        node, depth, repetitions = pending.pop()
        if isinstance(node, Repeat):
            repetitions *= max(node.low, node.high or 1)
            if repetitions > limits.GRAMMAR_REPETITIONS:
                raise too_many_repetitions(node.span)
        if isinstance(node, Group) or (isinstance(node, Repeat) and isinstance(node.item, Repeat)):
            depth += 1
            if depth > limits.GRAMMAR_NESTING:
                raise mistakes.too_deep(node.span)
        pending.extend((child, depth, repetitions) for child in children(node))
