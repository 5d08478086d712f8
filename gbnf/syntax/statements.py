"""Splits GBNF text into rules and parses each one, going on after a mistake."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from lark import Lark, Token, UnexpectedToken
from lark.lark import PostLex

from gbnf import limits
from gbnf.syntax import mistakes
from gbnf.syntax.analysis import children
from gbnf.syntax.diagnostics import Diagnostic, Mistake
from gbnf.syntax.nodes import NodeBuilder, span_of, too_many_repetitions
from gbnf.syntax.tree import Group, Node, Repeat, Span
from gbnf.syntax.written import Definition

# A line that was meant to start a rule, even if it does so wrongly.
_RULE_START = re.compile(r"(?:^|(?<=\r))[ \t]*<?([\w-]+)>?[ \t]*(?:::?=?|=|->|<-|→)", re.MULTILINE)


@dataclass
class Reading:
    """`line_breaks` are those that we read as a rule going on, and llama.cpp as its end."""

    definitions: list[Definition] = field(default_factory=list)
    errors: list[Diagnostic] = field(default_factory=list)
    unreadable: set[str] = field(default_factory=set)
    line_breaks: list[Span] = field(default_factory=list)
    parts: int = 0
    stopped: bool = False


@cache
def _lark() -> Lark:
    syntax = Path(__file__).with_name("gbnf.lark").read_text(encoding="utf-8")
    return Lark(
        syntax, start="rule", parser="lalr", lexer="basic", transformer=NodeBuilder(), postlex=_Keep()
    )


class _Keep(PostLex):
    """Makes lark keep the terminals that no rule uses."""

    always_accept = ("NEWLINE", "STRAY")

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


def read(text: str) -> Reading:
    reading = Reading()
    if mistake := mistakes.not_gbnf(text):
        reading.errors.append(mistake)
        reading.stopped = True
    offset: int | None = 0
    while offset is not None and not reading.stopped:
        offset = _read_from(text, offset, reading)
    return reading


def _read_from(text: str, offset: int, reading: Reading) -> int | None:
    """Read up to the first mistake, and return where to go on."""
    try:
        for tokens in _statements(text, offset, reading):
            offset = span_of(tokens[0]).start
            reading.definitions.append(_definition(text, tokens))
    except Mistake as mistake:
        diagnostic = mistake.diagnostic
        reading.errors.append(diagnostic)
        reading.stopped = diagnostic.code == "limit" or len(reading.errors) >= limits.REPORTED_MISTAKES
        following = _RULE_START.search(text, max(offset, diagnostic.span.start if diagnostic.span else 0) + 1)
        line_start = max(text.rfind("\n", 0, offset), text.rfind("\r", 0, offset)) + 1
        end = following.start() if following else len(text)
        reading.unreadable.update(match[1] for match in _RULE_START.finditer(text, line_start, end))
        return following.start() if following else None
    return None


def _statements(text: str, offset: int, reading: Reading) -> Iterator[list[Token]]:
    """The tokens of each rule. A line break ends a rule, but not inside ( ), after ::= or |, or before |."""
    tokens: list[Token] = []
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
                reading.line_breaks.append(span_of(token))
            elif not goes_on or (kind == "NAME" and mistakes.DEFINITION.match(text, start)):
                if goes_on and depth <= 0:
                    _definition(text, tokens)
                    raise mistakes.runs_into_next_rule(tokens)
                yield tokens
                tokens, depth = [], 0
        if kind == "REPEAT" and depth == 0 and ("\n" in token or "\r" in token):
            reading.line_breaks.append(span_of(token))
        depth += (kind == "OPEN") - (kind == "CLOSE")
        reading.parts += 1
        if depth > limits.GRAMMAR_NESTING:
            raise _too_deep(span_of(token))
        if reading.parts > limits.GRAMMAR_PARTS:
            message = f"the grammar has more parts than the limit of {limits.GRAMMAR_PARTS:,}"
            raise Mistake("limit", message, span_of(token), "put what is written many times into a rule")
        tokens.append(token)
        if kind == "STRAY":
            break
    if tokens:
        yield tokens


def _definition(text: str, tokens: list[Token]) -> Definition:
    parser = _lark().parse_interactive()
    try:
        for token in tokens:
            parser.feed_token(token)
        definition: Definition = parser.feed_token(Token("$END", ""))
    except UnexpectedToken as error:
        raise mistakes.unclosed_on_its_line(tokens) or mistakes.unexpected(
            text, tokens, error.token
        ) from None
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
                raise _too_deep(node.span)
        pending.extend((child, depth, repetitions) for child in children(node))


def _too_deep(span: Span | None) -> Mistake:
    message = f"this is nested deeper than the limit of {limits.GRAMMAR_NESTING:,} levels"
    return Mistake("limit", message, span, "move inner groups into rules of their own")
