"""Takes a value back when its next token shows that the model has nothing to put there.

A model chooses between a string and null at the opening quotation mark, where all strings together compete
with the one null. Only afterwards does it show which string it meant: one that is not in the source, or, for
want of any, the word "null".
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from gbnf.decoding.items import Logits
from gbnf.llama.tokenizer import Tokenizer
from gbnf.matching.filters.source import Source, spelled
from gbnf.matching.interface import Guide, OpenQuote
from gbnf.sampling.ranking import log_softmax

_NULL_STRING = b'"null"'
_NULLS = (b"null", b"None")
# How much likelier than null the string "null" must be, where the conversation never says that word.
_ODDS_OF_AN_UNSAID_NULL = 1000
_STRING_SO_FAR = re.compile(r'((?:[^"\\]|\\[^u]|\\u[0-9a-fA-F]{4})*)(.?)', re.DOTALL)
_BEFORE_A_STRING = b"\"', \t\r\n"


class Edit(NamedTuple):
    """The reply from byte `start` on becomes `text`. It `withdraws` a value, or else spells it otherwise.

    `stand_in` is what the model should go on reading in place of `text`. A model that reads a null which it
    did not choose takes it for the pattern to follow, and leaves out values that it would have found.
    """

    start: int
    text: bytes
    withdraws: bool = True
    stand_in: bytes = b""


class _Doubt(NamedTuple):
    """A string that opens at `start`, where null was allowed. `odds` are null's against it, as a log."""

    start: int
    odds: float


class Reviser:
    """Serves one attempt. `said` is the conversation's text."""

    def __init__(self, tokenizer: Tokenizer, source: Source, said: str) -> None:
        self._tokenizer = tokenizer
        self._source = source
        self._said = said
        self._doubt: _Doubt | None = None
        self._tried: set[Edit] = set()

    def edits(self, written: bytes, guide: Guide, logits: Logits, token: int) -> Iterator[Edit]:
        """What to do in place of writing the token that the model wants, best first, if anything."""
        piece = self._tokenizer.piece(token)
        if edit := self._null_for_its_name(written, guide, logits, token):
            yield edit
        if (quote := guide.open_quote) and not guide.allows(token):
            wanted, is_whole = _wanted(written[quote.start :] + piece, quote)
            found = self._source.resembling(wanted, is_whole=is_whole) if wanted else None
            edit = Edit(quote.start, spelled(found or "", escaped=quote.escaped), withdraws=False)
            if edit.text not in (b"", written[quote.start :]) and edit not in self._tried:
                self._tried.add(edit)
                yield edit
            yield from _withdrawals(written[: quote.start], wanted if quote.escaped else "")

    def settled(self, written: bytes, guide: Guide) -> int:
        """How many bytes of the reply no edit can change."""
        end = len(written.rstrip(b" "))
        if guide.unfiltered is not guide:
            quote = guide.open_quote
            end = len(written[: quote.start if quote else end].rstrip(_BEFORE_A_STRING))
        return min(end, len(written[: self._doubt.start].rstrip())) if self._doubt else end

    def _null_for_its_name(self, written: bytes, guide: Guide, logits: Logits, token: int) -> Edit | None:
        piece, doubt, self._doubt = self._tokenizer.piece(token), self._doubt, None
        if doubt and len(string := written[doubt.start :]) < len(_NULL_STRING):
            string = (string + piece)[: len(_NULL_STRING)]
            if _NULL_STRING.startswith(string.lower()):
                odds = doubt.odds - log_softmax(logits).item(token)
                if len(string) < len(_NULL_STRING):
                    self._doubt = _Doubt(doubt.start, odds)
                    return None
                is_said = re.search(rf"\b{string[1:-1].decode()}\b", self._said, re.IGNORECASE)
                least = 0 if is_said else -math.log(_ODDS_OF_AN_UNSAID_NULL)
                return Edit(doubt.start, b"null") if odds > least else None
        if piece.strip() == b'"':
            null, trial = self._tokenizer.tokenize_continuation(piece.replace(b'"', b"null")), guide.copy()
            # Inside a string or a thought, the word could be written twice.
            if null and all(map(trial.accept, null)) and not trial.allows(null[-1]):
                odds = logits.item(null[0]) - logits.item(token)
                self._doubt = _Doubt(len(written) + piece.index(b'"'), odds)
        return None


def _wanted(text: bytes, quote: OpenQuote) -> tuple[str, bool]:
    """The characters of a string that begins so, and whether it ends there."""
    characters = text.decode(errors="replace")
    if not quote.escaped:
        return characters, False
    match = _STRING_SO_FAR.match(characters)
    assert match
    try:
        return json.loads(f'"{match[1]}"') + "\ufffd" * (match[2] == "\\"), match[2] == '"'
    except ValueError:
        return "", False


def _withdrawals(before: bytes, wanted: str) -> Iterator[Edit]:
    """Null in place of the string whose characters would come next, or else the end of its list."""
    is_a_value = wanted.strip().lower() not in ("", "null")
    stand_in = json.dumps(wanted.strip(), ensure_ascii=False).encode(errors="replace") if is_a_value else b""
    before = before[:-1] if before.endswith((b'"', b"'")) else before
    yield from (Edit(len(before), null, stand_in=stand_in) for null in _NULLS)
    before = before.rstrip()
    if before.endswith((b",", b"[")):
        yield Edit(len(before.removesuffix(b",")), b"]")
