"""Lets the model write on, on a branch that is then dropped, to see the whole value that it wants."""

import codecs
import re
from collections.abc import Callable

from gbnf.decoding.items import Logits
from gbnf.decoding.transcript import after
from gbnf.decoding.writer import Query, Steps, Writer
from gbnf.matching.interface import Guide
from gbnf.sampling.ranking import log_probability

_NO_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class Branch:
    """Tokens that the model would write after the first `start` of the reply, by default after all.

    `text` is the reply up to there, followed by the branch. `logprob` is the branch's, with no mask.
    """

    def __init__(self, writer: Writer, start: int | None = None) -> None:
        transcript = writer.transcript
        start = len(transcript) if start is None else start
        self.text = transcript.reply.before(start)
        self.tokens: list[int] = []
        self.logprob = 0.0
        self.is_last = False  # The model has ended its turn.
        self.is_noise = False  # It has written bytes that are no text, and so means nothing by them.
        self._before = transcript.reply.tokens[:start]
        self._kept = transcript.context_index(start)
        self._table, self._sampler = writer.table, writer.sampler
        self._room = writer.room_to_look + len(transcript) - start
        self._characters = codecs.getincrementaldecoder("utf-8")()
        self._characters.decode(self.text)

    @property
    def query(self) -> Query:
        return Query(self._kept, self.tokens.copy())

    def add(self, token: int, logits: Logits) -> None:
        self.logprob += log_probability(logits, token)
        if token in self._table.end:
            self.is_last = True
            return
        self.tokens.append(token)
        self.text += self._table.pieces[token]
        try:
            self.is_noise |= bool(_NO_TEXT.search(self._characters.decode(self._table.pieces[token])))
        except UnicodeDecodeError:
            self.is_noise = True

    def run(self, is_enough: Callable[[], bool], most: int, guide: Guide | None = None) -> Steps[bool]:
        """Goes on until `is_enough`, or else returns False after `most` more tokens.

        Without a guide, which must have taken the branch so far, each token is the model's first choice.
        """
        limit = min(len(self.tokens) + most, self._room)
        while not (self.is_noise and guide is None):
            if self.is_last or is_enough():
                return True
            if len(self.tokens) >= limit:
                break
            logits, history = (yield self.query), self._before + self.tokens
            if guide is None:
                self.add(self._sampler.favourite(logits, history), logits)
            else:
                self.add(token := self._sampler.sample_guided(logits, guide, history), logits)
                guide = after(guide, [token])
        return False
