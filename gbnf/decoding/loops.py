"""Finds a reply that repeats itself without end, and tells it from data that truly repeats."""

import re
from collections import Counter

from gbnf.decoding.bans import Bans
from gbnf.decoding.transcript import Transcript
from gbnf.decoding.writer import Steps, Writer
from gbnf.support.spans import Span

# A loop has gone round so often, and for so many tokens.
_ROUNDS = 4
_TOKENS = 128
# A number in the conversation may be how many rounds were asked for, if they take no more tokens than this.
_LONGEST_ASKED_FOR = 2048
_WORD = re.compile(r"\w+")


class LoopFinder:
    def __init__(self, transcript: Transcript, said: str) -> None:
        self._transcript = transcript
        self._said = said
        self._next_look = _TOKENS

    def find(self, remaining: int) -> Span | None:
        """The first round of the loop that the reply ends in, if that could use up the `remaining` tokens."""
        reply = self._transcript.reply
        tokens = reply.tokens
        if len(tokens) < self._next_look:
            return None
        self._next_look = len(tokens) + _TOKENS // 8
        if not (period := _period(tokens, _ROUNDS, _TOKENS)):
            return None
        size = len(reply.text) - reply.offset_of(len(tokens) - period)
        start = len(reply.text) - size
        while start and reply.text[start - 1] == reply.text[start - 1 + size]:
            start -= 1
        rounds = (len(reply.text) - start) // size
        expected = self._rounds_expected(reply.text[-3 * size :].decode(errors="replace"), period)
        to_come = max(expected - rounds, self._rounds_allowed(tokens[-period:], remaining))
        if to_come >= 0:
            self._next_look += to_come * period
            return None
        self._next_look = _TOKENS
        return Span(start, start + size)

    def _rounds_expected(self, three_rounds: str, period: int) -> int:
        """How often the conversation has the round's words, or the largest count that it may ask for."""
        said = Counter(_WORD.findall(self._said.lower()))
        counts = [said[word] for word in _WORD.findall(three_rounds.lower())[1:-1] if word in said]
        numbers = [int(word) for word in said if word.isdecimal() and len(word) < 5]
        return max([min(counts, default=0), *(n for n in numbers if n * period <= _LONGEST_ASKED_FOR)])

    def _rounds_allowed(self, one_round: list[int], remaining: int) -> int:
        """After how many more rounds the grammar ends the loop, or -1 if it does not in time."""
        if (guide := self._transcript.guide) is not None:
            guide = guide.copy()
            for rounds in range(remaining // len(one_round)):
                if not all(map(guide.accept, one_round)):
                    return rounds
        return -1


def leave(first_round: Span, writer: Writer, bans: Bans) -> Steps[None]:
    """Ends a list of copies after the first. Other text goes on differently where it began to repeat."""
    transcript, reply = writer.transcript, writer.transcript.reply
    again, spot = max(first_round.end, reply.offset_of(transcript.committed)), writer.cursor.at(reply.text)
    for item in spot.items if spot else ():
        for offset in range(again, item.start + 2) if item.start > again else ():
            if (copy := writer.cursor.sibling(item, reply.text[:offset])) and copy.start >= again:
                closed = reply.text[: copy.cut] + copy.close
                if (yield from writer.rewrite(closed, heal=True)):
                    return
    first = max(reply.count_before(again), transcript.committed)
    last = min(reply.count_before(again + first_round.end - first_round.start), len(reply) - 1)
    chosen = [index for index in range(first, last + 1) if not transcript.entries[index].forced]
    sentences = [index for index in chosen if reply.before(index).endswith((b".", b"!", b"?", b"\n"))]
    yield from bans.branch_off(writer, [*sentences, *chosen, first][0])


def may_be_looping(tokens: list[int]) -> bool:
    """Whether the reply has begun to repeat itself, so that a stream had better wait."""
    return _period(tokens, _ROUNDS - 1, _TOKENS // 4) > 0


def _period(tokens: list[int], rounds: int, least: int) -> int:
    """The shortest period that the end repeats `rounds` times and for `least` tokens or more, or else 0."""
    for period in range(1, len(tokens) // rounds + 1) if len(tokens) >= least else ():
        if tokens[-1] == tokens[-1 - period]:
            length = max(least, rounds * period)
            if all(tokens[-back] == tokens[-back - period] for back in range(2, length - period + 1)):
                return period
    return 0
