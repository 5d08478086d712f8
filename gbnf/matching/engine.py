"""Picks the matcher that a program needs."""

from gbnf.matching.compiler import Program
from gbnf.matching.distinct import DistinctGuide
from gbnf.matching.interface import Guide
from gbnf.matching.matcher import TextMatcher
from gbnf.matching.terminals import TerminalMatcher
from gbnf.matching.tokens import TokenTable


def numpy_guide(program: Program, table: TokenTable, *, forbid_repeats: bool) -> Guide:
    if program.named_tokens:
        matcher: TextMatcher = TerminalMatcher(program.start, table, program.named_tokens)
    else:
        matcher = TextMatcher(program.start, table)
    return DistinctGuide(matcher) if forbid_repeats else matcher
