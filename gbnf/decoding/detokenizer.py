"""The tokens of one attempt as the caller sees them: text, stop strings, log-probabilities, stream chunks."""

from __future__ import annotations

import codecs
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gbnf.results import Chunk, Token, TraceChoice, TraceStep
from gbnf.sampling.ranking import best_first, log_softmax

if TYPE_CHECKING:
    from gbnf.chat.formats.parser import ReplyParser
    from gbnf.chat.reply import Reply
    from gbnf.decoding.items import Logits
    from gbnf.llama.tokenizer import Tokenizer
    from gbnf.matching.interface import Guide
    from gbnf.options import Options

_TRACED_CHOICES = 5
_LONGEST_CHARACTER = 4  # In bytes, and so in tokens.


class Detokenizer:
    """The parser, and so a stream, gets a token only once it is settled: when no revision can undo it."""

    def __init__(
        self, parser: ReplyParser, tokenizer: Tokenizer, options: Options, stops: tuple[str, ...]
    ) -> None:
        self.tokens: list[Token] = []
        self.steps: list[TraceStep] = []
        self.parser = parser
        self._tokenizer = tokenizer
        self._options = options
        self._stops = stops
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._settled = 0
        self._searched = 0
        self._stop_at: int | None = None
        self._sent_text = 0
        self._sent_reasoning = 0
        self._sent_tokens = 0

    @property
    def met_stop_string(self) -> bool:
        return self._stop_at is not None

    @property
    def text(self) -> str:
        """Everything that the model wrote, markup included."""
        return "".join(token.text for token in self.tokens)

    def add(self, token: int, *, forced: bool, logits: Logits | None) -> None:
        """`logits` are those before the token, and are needed for log-probabilities only."""
        entry = Token(token, self._decoder.decode(self._tokenizer.piece(token)), forced=forced)
        if self._options["logprobs"] and logits is not None:
            logprobs = log_softmax(logits)
            count = self._options["top_logprobs"]
            best = best_first(logprobs, count).tolist() if count else []
            top = tuple(Token(other, self._text_of(other), logprobs.item(other)) for other in best)
            entry = replace(entry, logprob=logprobs.item(token), top_logprobs=top)
        self.tokens.append(entry)

    def settle(self, count: int) -> None:
        """The first so many tokens are final."""
        for token in self.tokens[self._settled : count]:
            self.parser.feed(token.id)
            self._settled += 1
            if self._stops and not self.met_stop_string:
                self._find_stop_string()

    def take_back(self, count: int) -> None:
        """Keep only the first so many tokens."""
        assert count >= self._settled
        del self.tokens[count:], self.steps[count:]
        self._decoder.reset()
        for token in self.tokens[-_LONGEST_CHARACTER:]:
            self._decoder.decode(self._tokenizer.piece(token.id))

    def trace(self, logits: Logits, guide: Guide | None) -> None:
        """Record what the model wanted in place of the latest token, given the guide before it."""
        token = self.tokens[-1]
        chances = np.exp(log_softmax(logits))
        mask = np.ones(len(chances), dtype=np.bool_) if guide is None else guide.mask()
        top = tuple(
            TraceChoice(other, self._text_of(other), chances.item(other), mask.item(other))
            for other in best_first(chances, _TRACED_CHOICES).tolist()
        )
        removed = min(1.0, float(chances[~mask].sum()))
        self.steps.append(TraceStep(token.id, token.text, token.forced, chances.item(token.id), top, removed))

    def finish(self, *, closed_early: bool) -> Reply:
        self.settle(len(self.tokens))
        reply = self.parser.finish(closed_early=closed_early)
        return self._cut(reply, self._stop_at) if self.met_stop_string else reply

    def chunk(self, final: Reply | None = None) -> Chunk[Any] | None:
        """What is new since the last chunk, or None if no token is."""
        if final is None and self._sent_tokens == self._settled:
            return None
        reply = final or self.parser.partial()
        if final is None and self._stops:
            reply = self._cut(reply, self._before_unfinished_stop_string(reply.text))
        reasoning = reply.reasoning or ""
        chunk: Chunk[Any] = Chunk(
            reply.text[self._sent_text :],
            reasoning[self._sent_reasoning :],
            reply.value,
            reply.tool_calls,
            tokens=tuple(self.tokens[self._sent_tokens : self._settled]),
        )
        self._sent_text += len(chunk.text)
        self._sent_reasoning += len(chunk.reasoning)
        self._sent_tokens = self._settled
        return chunk

    def _find_stop_string(self) -> None:
        text = self.parser.text
        found = [text.find(stop, max(0, self._searched - len(stop) + 1)) for stop in self._stops]
        self._stop_at = min((start for start in found if start >= 0), default=None)
        self._searched = len(text)

    def _before_unfinished_stop_string(self, text: str) -> int:
        stops = self._stops
        for start in range(max(0, len(text) - max(map(len, stops)) + 1), len(text)):
            if any(stop.startswith(text[start:]) for stop in stops):
                return start
        return len(text)

    @staticmethod
    def _cut(reply: Reply, length: int | None) -> Reply:
        text = reply.text[:length]
        return replace(reply, text=text, value=text if reply.value == reply.text else reply.value)

    def _text_of(self, token: int) -> str:
        return self._tokenizer.piece(token).decode(errors="replace")
