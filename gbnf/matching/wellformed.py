"""Tracks UTF-8 across tokens, for engines and terminals that do not look at a token's bytes."""

from __future__ import annotations

import numpy as np

from gbnf.matching.expressions import endings
from gbnf.matching.expressions.compiler import Program
from gbnf.matching.masks.scanner import Scanner
from gbnf.matching.masks.sets import Flags
from gbnf.matching.matcher import TextMatcher
from gbnf.matching.tokens import TokenTable
from gbnf.syntax.ranges import EVERY_CHARACTER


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
        state = self.state
        cache = self.scanner.character_ends
        flags = cache.get(state)
        if flags is None:
            flags = self.mask().copy()
            pieces = self.table.pieces
            missing = endings.distance(state)
            for token in np.flatnonzero(flags).tolist():
                flags[token] = len(pieces[token]) >= missing and _decodes(pieces[token][missing:])
            cache[state] = flags
        return flags


def _decodes(piece: bytes) -> bool:
    try:
        piece.decode()
    except UnicodeDecodeError:
        return False
    return True
