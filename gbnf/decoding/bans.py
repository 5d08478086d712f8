"""What a reply may not write again: values that a check has refused, and the next round of a loop."""

import re

import numpy as np

from gbnf.decoding.items import Logits
from gbnf.decoding.writer import Steps, Writer
from gbnf.matching.interface import Guide
from gbnf.matching.tokens import TokenTable
from gbnf.sampling.ranking import best_first
from gbnf.support.spans import Span

# Stands for the end of the reply.
_END = b"\xff"
_AFTER_A_VALUE = rb"(?=\s*[,}\])<\xff]|\n)"
_KEY_BEFORE = re.compile(rb"\w+\W{1,4}\Z")
# Only the likeliest tokens are compared with what is banned. Any other is caught once it has been written.
_COMPARED = 48
_MOST_AT_ONE_POINT = 8


class Bans:
    """Lasts over all attempts at one reply. `values` has each refused value's pattern and longest match."""

    def __init__(self, table: TokenTable) -> None:
        self._table = table
        self.values: list[tuple[re.Pattern[bytes], int]] = []
        self._continuations: dict[bytes, list[bytes]] = {}

    def refuse(self, text: bytes, span: Span | None, spellings: list[bytes]) -> None:
        """Bans the value at this span of the reply, under its key and in any of its spellings, or else the
        whole reply.
        """
        if span is None:
            pattern, longest = rb"\A(%b)%b" % (re.escape(text), _END), len(text)
        else:
            key = _KEY_BEFORE.search(text, max(0, span.start - 64), span.start)
            spellings = [text[span.start : span.end], *spellings]
            before = re.escape(key[0]) if key and key[0].rstrip()[-1:] in b":>=" else rb"(?<![-.\w])"
            pattern = b"%b(%b)%b" % (before, b"|".join(map(re.escape, spellings)), _AFTER_A_VALUE)
            longest = max(map(len, spellings)) + 64
        self.values.append((re.compile(pattern), longest))

    def written(self, text: bytes, new: int, *, has_ended: bool) -> Span | None:
        """Where the reply has completed a banned value, in its bytes from the offset `new` on."""
        for pattern, longest in self.values:
            for found in pattern.finditer(text + _END * has_ended, max(0, new - longest - 1)):
                if found.end(1) >= new - 1:
                    return Span(*found.span(1))
        return None

    def avoid(self, writer: Writer, banned: Span) -> Steps[None]:
        """Goes back into a banned text, to where the model was least sure, and bans the token there."""
        transcript, reply = writer.transcript, writer.transcript.reply
        first = max(transcript.committed, reply.count_before(banned.start))
        entries = [*transcript.entries[first:], transcript.end][: reply.count_before(banned.end) + 1 - first]
        choices = [
            (entry.certainty, index)
            for index, entry in enumerate(entries, first)
            if entry and entry.certainty is not None
            if len(self._continuations.get(reply.before(index), ())) < _MOST_AT_ONE_POINT
        ]
        yield from self.branch_off(writer, min(choices, default=(0, first))[1])

    def branch_off(self, writer: Writer, index: int) -> Steps[None]:
        """Goes back to the token with this index. What is written there may not start the same text again."""
        reply = writer.transcript.reply
        text, rest = reply.before(index), reply.text[reply.offset_of(index) :]
        if (yield from writer.rewrite(text)):
            self._continuations.setdefault(text, []).append(_plain(rest) or rest or _END)

    def applied(self, logits: Logits, text: bytes, guide: Guide | None) -> Logits:
        """The logits after this text, with those of banned tokens as low as can be."""
        if not self._continuations or not (forbidden := self._continuations.get(text)):
            return logits
        logits = logits.copy()
        allowed = np.where(guide.mask(), logits, -np.inf) if guide else logits
        for token in best_first(allowed, _COMPARED).tolist():
            piece = _END if token in self._table.end else self._table.pieces[token]
            piece = _plain(piece) or piece
            if any(each.startswith(piece) or piece.startswith(each) for each in forbidden):
                logits[token] = np.finfo(np.float32).min / 4  # It is still taken if nothing else is allowed.
        return logits


def _plain(text: bytes) -> bytes:
    return text.lstrip(b' "').lower()
