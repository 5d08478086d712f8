"""Tracks UTF-8 across tokens, for engines and terminals that do not look at a token's bytes."""

from gbnf.matching.expressions.compiler import Program
from gbnf.matching.expressions.core import Expr, advance
from gbnf.matching.masks.scanner import Scanner
from gbnf.matching.masks.sets import Flags
from gbnf.matching.matcher import TextMatcher
from gbnf.matching.tokens import TokenTable
from gbnf.syntax.ranges import EVERY_CHARACTER

# Finds at least the tokens that stop inside a character.
_UNFINISHED = rb"(?:[\xc0-\xff]|[\xe0-\xff].|[\xf0-\xff]..|\A[\x80-\xbf]+)\Z"


class Utf8Matcher(TextMatcher):
    """Allows any text token that keeps the text well-formed. It is complete between characters."""

    def __init__(self, table: TokenTable, scanner: Scanner) -> None:
        pool = scanner.pool
        any_text = pool.repeat(pool.characters(EVERY_CHARACTER), 0, None)
        super().__init__(Program(pool, any_text), table, scanner)

    def ends_character(self, token: int) -> bool:
        state = self.successor(token)
        return state is not None and state.nullable

    def mask_of_character_ends(self) -> Flags:
        """`ends_character` for every text token."""
        return self.scanner.interned(_character_ends, self.state)


def _character_ends(scanner: Scanner, state: Expr) -> Flags:
    flags = scanner.find_mask(state).array().copy()
    for token in scanner.corpus.tokens_matching(_UNFINISHED, flags):
        flags[token] = (after := advance(state, scanner.corpus.pieces[token])) and after.nullable
    scanner.tables.spend(flags.nbytes)
    return flags
