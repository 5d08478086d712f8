"""How sure the model was of each value: the product of its own probabilities for the tokens that it chose.

They are taken before the grammar and the sampler's options, so a value that the grammar imposed gets little.
"""

from __future__ import annotations

import math
import re

from gbnf.decoding.items import Logits
from gbnf.decoding.transcript import Entry, Transcript
from gbnf.matching.tokens import TokenTable
from gbnf.sampling.ranking import best_first, log_probability

_RIVALS = 16
_AFTER_THE_VALUE = re.compile(rb"(?:[,}]|(?<!\[)\]).*", re.DOTALL)


def gist(token: int, table: TokenTable) -> bytes:
    """The token's part of a value, without case, white space or the punctuation after the value."""
    return b"" if token in table.end else _AFTER_THE_VALUE.sub(b"", table.pieces[token]).strip().lower()


def probability_of(token: int, logits: Logits, table: TokenTable) -> float:
    """The token's probability, plus that of likely tokens with the same `gist`. A lone space has its own."""

    def meaning(other: int) -> tuple[bytes, bool]:
        return gist(other, table), table.pieces[other] == b" "

    rivals = {token, *best_first(logits, _RIVALS).tolist()}
    return math.exp(log_probability(logits, *(other for other in rivals if meaning(other) == meaning(token))))


def entries_of(transcript: Transcript, start: int, end: int, *, is_number: bool) -> list[Entry]:
    """The entries that decided the value between these byte offsets.

    A lone space is chosen for the number that follows, and only the token after a number says it is whole.
    """
    reply, end = transcript.reply, end + is_number
    first = reply.count_before(start)
    first -= first > 0 and reply.text[reply.offset_of(first - 1) : start].isspace()
    entries = transcript.entries[first : reply.count_before(end - 1) + 1]
    return [*entries, transcript.end] if transcript.end and end > len(reply.text) else entries


def confidence_of(entries: list[Entry]) -> float:
    return math.prod((entry.probability for entry in entries if entry.probability is not None), start=1.0)
