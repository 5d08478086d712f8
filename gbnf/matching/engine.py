"""Picks the matcher that a program needs."""

from gbnf.matching.compiler import Program
from gbnf.matching.matcher import TextMatcher
from gbnf.matching.terminals import TerminalMatcher
from gbnf.matching.tokens import TokenTable


def numpy_matcher(program: Program, table: TokenTable) -> TextMatcher:
    if program.named_tokens:
        return TerminalMatcher(program.start, table, program.named_tokens)
    return TextMatcher(program.start, table)
