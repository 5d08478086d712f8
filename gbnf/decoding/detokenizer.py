"""The tokens of a reply as the caller sees them: text, stop strings and stream chunks."""

import codecs
import os
from dataclasses import replace
from typing import Any

from gbnf.chat.formats.markup import start_of_unfinished
from gbnf.chat.reply import Reply
from gbnf.chat.request import Request
from gbnf.decoding.transcript import Transcript
from gbnf.results import Chunk, Token


class Detokenizer:
    """Follows a transcript over all attempts. `reasoning` is what the model wrote in a turn of its own.

    If the transcript `is_reasoning` itself, its text is streamed as such.
    """

    def __init__(self, request: Request, transcript: Transcript, *, is_reasoning: bool = False) -> None:
        self.reasoning = ""
        self._is_reasoning = is_reasoning
        self._sent: Chunk[Any] = Chunk()  # All that has been sent, as one chunk.
        self._sent_tokens = 0
        self.is_restarted = False  # The next chunk tells the stream to discard what it has, and repeats all.
        self.follow(request, transcript)

    def follow(self, request: Request, transcript: Transcript) -> None:
        """Starts to read a transcript from its first token."""
        self.parser = request.parser()
        self.tokens: list[Token] = []
        self._request, self._transcript = request, transcript
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._rewinds = transcript.rewinds
        self._searched = 0
        self._stop_at: int | None = None

    def add_reasoning(self, text: str) -> None:
        """Takes note of reasoning that has been streamed already."""
        self.reasoning += text
        self._sent = replace(self._sent, reasoning=self._sent.reasoning + text)

    @property
    def met_stop_string(self) -> bool:
        return self._stop_at is not None

    @property
    def thought_tokens(self) -> int:
        """How many of the tokens are a thought of the model's own, with its markup."""
        thought, reply = self._request.sections.thought, self._transcript.reply
        if thought is None or self.parser.partial().reasoning is None:
            return 0
        end = thought.markup.end.encode()
        return reply.count_before(reply.text.index(end) + len(end)) if end in reply.text else len(self.tokens)

    def read(self, count: int) -> None:
        """Gives the parser the first so many tokens, but none beyond a stop string."""
        transcript, tokenizer = self._transcript, self._request.tokenizer
        if self._rewinds != transcript.rewinds:
            self._rewinds = transcript.rewinds
            if [token.id for token in self.tokens] != transcript.reply.tokens[: len(self.tokens)]:
                self.follow(self._request, transcript)
        while len(self.tokens) < count and not self.met_stop_string:
            token, entry = transcript.reply.tokens[len(self.tokens)], transcript.entries[len(self.tokens)]
            text = self._decoder.decode(tokenizer.piece(token))
            self.tokens.append(Token(token, text, entry.logprob, entry.top_logprobs, entry.forced))
            self.parser.feed(token)
            if self._request.stop:
                self._find_stop_string()

    def candidate(self) -> str:
        """A text that is the same for finished replies with the same value, however they spell it."""
        self.read(len(self._transcript))
        output = self._request.sections.output
        if output and output.shape and not self._request.sections.tools:
            return repr([(leaf.pointer, leaf.value) for leaf in self.parser.leaves()])
        return self._transcript.reply.text.decode(errors="replace")

    def finish(self, *, closed_early: bool) -> Reply:
        """The validated reply. This runs the caller's validators."""
        self.read(len(self._transcript))
        reply = self.parser.finish(closed_early=closed_early)
        reply = replace(reply, reasoning=self.reasoning) if self.reasoning else reply
        return _cut(reply, self._stop_at) if self.met_stop_string else reply

    def chunk(self, final: Reply | None = None) -> Chunk[Any] | None:
        """What is new since the last chunk, or None if no token is."""
        if final is None and len(self.tokens) == (0 if self.is_restarted else self._sent_tokens):
            return None
        reply = final or self.parser.partial()
        if final is None and self._request.stop:
            reply = _cut(reply, start_of_unfinished(reply.text, self._request.stop))
        text, reasoning = reply.text, self.reasoning or reply.reasoning or ""
        sent, is_restarted = self._sent, self.is_restarted
        self._sent, self.is_restarted = Chunk(text, reasoning), False
        first, self._sent_tokens = 0 if is_restarted else self._sent_tokens, len(self.tokens)
        if self._is_reasoning:
            return Chunk(reasoning=text[len(sent.text) :])
        chunk: Chunk[Any] = Chunk(
            text, reasoning, reply.value, reply.tool_calls, tokens=tuple(self.tokens[first:])
        )
        if is_restarted:
            kept = len(os.path.commonprefix([sent.text, text]))  # noqa: RUF071
            return replace(chunk, restarted=True, taken_back=len(sent.text) - kept)
        return replace(chunk, text=text[len(sent.text) :], reasoning=reasoning[len(sent.reasoning) :])

    def _find_stop_string(self) -> None:
        text = self.parser.text
        found = [text.find(stop, max(0, self._searched - len(stop) + 1)) for stop in self._request.stop]
        self._stop_at = min((start for start in found if start >= 0), default=None)
        self._searched = len(text)


def _cut(reply: Reply, length: int | None) -> Reply:
    text = reply.text[:length]
    return replace(reply, text=text, value=text if reply.value == reply.text else reply.value)
