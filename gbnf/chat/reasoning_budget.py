"""What a grammar cannot say of a thought: that the model must want it, and how many tokens it may take."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gbnf.chat.formats.sections import Thought
from gbnf.chat.tokens import MarkupTokens
from gbnf.matching.interface import Guide, GuideWrapper
from gbnf.matching.masks.sets import Flags, handed_out


class ThoughtGuide(GuideWrapper):
    """Allows only the thought's last words and its end once its budget is spent.

    `thoughtless` makes the guide for a reply without a thought. It takes over unless the model's likeliest
    token opens one, since otherwise a constraint that forbids the model's answer would push it into thinking.
    """

    def __init__(
        self, inner: Guide, thought: Thought, tokens: MarkupTokens, thoughtless: Callable[[], Guide] | None
    ) -> None:
        self._first = inner
        self._thinking = thinking = thought.markup
        self._table = tokens.tokenizer.table
        self._encode = tokens.encode
        self._budget, self._opened = thought.budget, thought.opened
        self._thoughtless = thoughtless
        self._start, self._end = thinking.start.encode(), thinking.end.encode()
        self._closing = thought.last_words + thinking.end
        self.reset()

    def reset(self) -> None:
        self.inner = self._first.copy()
        self._opening: tuple[int, ...] | None = None if self._opened else ()  # While it may be one.
        self._in_thought = self._opened
        self._thought_tokens = 0
        self._latest = b""

    def decided(self, logits: NDArray[np.float32]) -> Guide:
        if self._thoughtless is None or self._opening is None:
            return self
        wanted = self._latest + self._table.pieces[int(np.argmax(logits))]
        skips = self._thinking.skippable and self._end.startswith(wanted)
        # A lone `<` is no wish to think where `<think>` is one token.
        least = len(self._table.pieces[self._encode(self._thinking.start)[0]])
        is_telling = len(wanted.lstrip()) >= least or wanted == self._thinking.lead.encode()
        if skips or (is_telling and self._may_open(wanted)):
            return self
        guide = self._thoughtless()
        return guide if all(map(guide.accept, self._opening)) else self

    def mask(self, out: Flags | None = None) -> Flags:
        if (token := self._closing_token()) is None:
            return self.inner.mask(out)
        return handed_out(np.arange(len(self._table)) == token, out)

    def allows(self, token: int) -> bool:
        closing = self._closing_token()
        return self.inner.allows(token) if closing is None else token == closing

    def accept(self, token: int) -> bool:
        """Also takes a token that skips the last words, as the shortest ending does."""
        if not self.inner.accept(token):
            return False
        written = self._latest + self._table.pieces[token]
        if self._in_thought:
            self._thought_tokens += 1
            self._in_thought = self._end not in written
            self._latest = written[-len(self._closing.encode()) :]
        elif self._opening is not None:
            self._in_thought = written.lstrip().startswith(self._start)
            goes_on = self._may_open(written) and not self._in_thought
            self._opening, self._latest = ((*self._opening, token), written) if goes_on else (None, b"")
        return True

    def forced_bytes(self) -> bytes:
        if self._closing_token() is None:
            return self.inner.forced_bytes()
        tokens = self._encode(self._missing())
        length = next((n for n, token in enumerate(tokens) if token in self._table.control), len(tokens))
        return b"".join(self._table.pieces[token] for token in tokens[:length])

    def _may_open(self, written: bytes) -> bool:
        written = written.lstrip()
        return self._start.startswith(written) or written.startswith(self._start)

    def _missing(self) -> str:
        """What is left to write of the closing, or of the end mark if that has been begun."""
        for text in (self._closing, self._thinking.end):
            for done in reversed(range(1, len(text))):
                if self._latest.endswith(text[:done].encode()):
                    return text[done:]
        return self._closing

    def _closing_token(self) -> int | None:
        """The token that must come next, if the budget is spent and no character is half written."""
        if not self._in_thought or self._budget is None or self._thought_tokens < self._budget:
            return None
        token = self._encode(self._missing())[0]
        return token if self.inner.allows(token) else None
