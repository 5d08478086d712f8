"""Choosing the tokens of one attempt: given, sampled, forced, revised, or steered to an ending."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gbnf.decoding.confidence import Decisions
from gbnf.decoding.items import Item, Logits, common_prefix
from gbnf.decoding.jump_forward import JumpForward, Run
from gbnf.decoding.revision import Edit, Reviser
from gbnf.decoding.token_budget import TokenBudget
from gbnf.errors import GenerationError
from gbnf.llama.tokenizer import Tokenizer
from gbnf.matching.filters.quote_guide import QuoteGuide
from gbnf.matching.interface import Guide
from gbnf.results import StopReason
from gbnf.sampling.chain import NoToken, SamplerChain

_RECENT_RUNS = 32


class Decoder:
    """Never changes a guide in place, so that callers may keep `guide` as the state before a token.

    A revision takes tokens back, so those that a method returns are the end of `tokens`, whatever that was.
    """

    def __init__(
        self,
        guide: Guide | None,
        sampler: SamplerChain,
        jump_forward: JumpForward | None,
        tokenizer: Tokenizer,
        *,
        budget: int,
        longest_run: int,
        steers: bool,
        reviser: Reviser | None = None,
        decisions: Decisions | None = None,
    ) -> None:
        self.guide = guide
        self.tokens: list[int] = []
        self.held_back: Sequence[int] = ()
        self.stop_reason: StopReason | None = None
        self.end_token: int | None = None
        self.decisions = decisions
        self._sampler = sampler
        self._jump_forward = jump_forward
        self._tokenizer = tokenizer
        self._table = tokenizer.table
        self._budget = budget
        self._longest_run = longest_run
        self._token_budget = TokenBudget(self._table.end) if steers and guide is not None else None
        self._was_steered = False
        self._reviser = reviser
        self._written = b""
        self._awaits_stand_in: Edit | None = None
        self._last_given: int | None = None
        # The guide after so many tokens, for a revision to start from.
        self._earlier: dict[int, Guide] = {}
        # So that a draft that comes true is followed through the grammar only once.
        self._recent_runs: dict[tuple[Guide, int], Run] = {}

    @property
    def remaining(self) -> int:
        return self._budget - len(self.tokens)

    @property
    def settled(self) -> int:
        """How many of the tokens will not be taken back."""
        if self._reviser is None or self.guide is None or self.stop_reason:
            return len(self.tokens)
        return self._tokens_before(self._reviser.settled(self._written, self.guide))

    def guide_at(self, count: int) -> Guide | None:
        """The guide after the first so many tokens."""
        if self.guide is None or count == len(self.tokens):
            return self.guide
        start = next(each for each in reversed(self._earlier) if each <= count)
        return _after(self._earlier[start], self.tokens[start:count])

    def start(self, prompt: Sequence[Item]) -> list[int]:
        """The tokens that the grammar forces before any is sampled."""
        if self.guide is not None and self._jump_forward is not None:
            run = self._jump_forward.at_start(self.guide, prompt, self._run_limit)
            if run.tokens and self._fits(run):
                return self._take(run)
            self.held_back = () if run.tokens else run.held_back
        return self._write([])

    def start_with(self, tokens: list[int], *, is_whole: bool) -> list[int]:
        """Begins with tokens that the guide allows and the budget holds, in place of `start`.

        Unless they are the whole reply, the model writes the last itself, or a longer one (token healing).
        """
        if not is_whole and tokens[-1] not in self._table.control:
            *tokens, self._last_given = tokens
        if self.guide is None or (guide := _after(self.guide, tokens)) is None:
            return self._write(tokens)
        self._take(Run(tokens, guide))
        if is_whole:
            self._end()
        return tokens

    def sample(self, logits: Logits, before: Sequence[Item]) -> list[int]:
        """The next token and those that it forces; none if the model ends its turn."""
        # A guide may depend on what the model would write without one.
        self.guide = self.guide and self.guide.decided(logits)
        guide, given, self._last_given = self.guide, self._last_given, None
        if given is not None:
            logits = self._only_longer(logits, given)
        token = self._draw(logits, guide.inner if isinstance(guide, QuoteGuide) else guide)
        if guide is not None and self._reviser is not None and given is None:
            for edit in self._reviser.edits(self._written, guide, logits, token):
                if (tokens := self._revise(edit, guide, logits, token)) is not None:
                    return tokens
        if isinstance(guide, QuoteGuide) and not guide.allows(token):
            token = self._draw(logits, guide)
        if token in self._table.end:
            self._note(logits, token, token)
            self.end_token = token
            return self._end()
        if guide is None:
            return self._write([token])
        run = self.run_from(guide, before, token)
        if self._fits(run) or (run.tokens != [token] and self._fits(run := _alone(guide, token))):
            self._note(logits, token, token)
            return self._take(run)
        assert self._token_budget is not None
        if given is not None:
            self._token_budget = TokenBudget(self._table.end)
            return self._take(_alone(guide, given))
        self._was_steered = True
        other = self._token_budget.turn(guide, logits, self.remaining)
        self._note(logits, min(self._table.end, default=token) if other is None else other, token)
        return self._end() if other is None else self._take(_alone(guide, other))

    def run_from(self, guide: Guide, before: Sequence[Item], token: int) -> Run:
        """What would be written if the allowed token were sampled."""
        if self._jump_forward is None:
            return _alone(guide, token)
        run = self._recent_runs.get((guide, token))
        if run is None or len(run.tokens) >= self._run_limit:
            run = self._recent_runs[guide, token] = self._jump_forward.after(
                guide, before, token, self._run_limit
            )
            if len(self._recent_runs) > _RECENT_RUNS:
                del self._recent_runs[next(iter(self._recent_runs))]
        return run

    def take_stand_in(self) -> tuple[slice, list[int]] | None:
        """Once an edit is settled: its tokens, counted from the end, and those to read in their place."""
        if (edit := self._awaits_stand_in) is None:
            return None
        # The character after a string shares a token with its closing quotation mark.
        first, last = self._tokens_before(edit.start), self._tokens_before(edit.start + len(edit.text)) + 1
        if last > self.settled:
            return None
        self._awaits_stand_in = None
        text = self._spell(self.tokens[first:last]).replace(edit.text, edit.stand_in, 1)
        place = slice(first - len(self.tokens), last - len(self.tokens) or None)
        return place, self._tokenizer.tokenize_continuation(text)

    def shorten_budget(self, count: int) -> bool:
        """Gives up so many tokens, unless the reply needs them to end."""
        left = self.remaining - count
        if left <= 0 or (
            self._token_budget and self.guide and not self._token_budget.move([], self.guide, left)
        ):
            return False
        self._budget -= count
        return True

    def _draw(self, logits: Logits, guide: Guide | None) -> int:
        try:
            return self._sampler.sample_guided(logits, guide, self.tokens)
        except NoToken as error:
            raise GenerationError(f"the model's output is unusable: {error}") from None

    def _only_longer(self, logits: Logits, token: int) -> Logits:
        start = self._table.pieces[token]
        is_longer = np.array([piece.startswith(start) for piece in self._table.pieces])
        is_longer[list(self._table.control | self._table.end)] = False
        return np.where(is_longer, logits, np.float32(-np.inf))

    def _revise(self, edit: Edit, guide: Guide, logits: Logits, wanted: int) -> list[int] | None:
        """The tokens from the first that the edit changes, or None if the guide or the budget forbids it."""
        # The space before a word belongs to its token.
        count = self._tokens_before(len(self._written[: edit.start].rstrip(b" ")))
        text = self._written[len(self._spell(self.tokens[:count])) : edit.start] + edit.text
        tokens = self._tokenizer.tokenize_continuation(text)
        start = self.guide_at(count)
        last = start and self._spell(tokens) == text and _after(start, tokens[:-1])
        if not last or not last.allows(tokens[-1]):
            return None
        run = self.run_from(last, [*self.tokens[:count], *tokens[:-1]], tokens[-1])
        tokens[-1:] = run.tokens
        room, budget = self._budget - count, TokenBudget(self._table.end)
        if len(tokens) > room or (self._token_budget and not budget.move(tokens, run.guide, room)):
            return None
        self._token_budget = self._token_budget and budget
        if self.decisions and edit.withdraws:
            self.decisions.withdraw(edit.start)
        elif self.decisions:
            self.decisions.add(len(self._written), guide, logits, wanted, wanted=wanted)
            self.decisions.respell(edit.start)
        self._awaits_stand_in = edit if edit.stand_in else None
        same = common_prefix([*self.tokens[count:]], [*tokens[:-1]])
        self.guide = self.guide_at(count + same)
        del self.tokens[count + same :]
        self._written = self._spell(self.tokens)
        self._earlier = {each: then for each, then in self._earlier.items() if each < len(self.tokens)}
        return self._take(run._replace(tokens=tokens[same:]))

    def _note(self, logits: Logits, token: int, wanted: int) -> None:
        if self.decisions and self.guide is not None:
            self.decisions.add(len(self._written), self.guide, logits, token, wanted=wanted)

    @property
    def _run_limit(self) -> int:
        return min(self.remaining, self._longest_run)

    def _fits(self, run: Run) -> bool:
        return self._token_budget is None or self._token_budget.move(run.tokens, run.guide, self.remaining)

    def _take(self, run: Run) -> list[int]:
        assert self.guide is not None
        self._earlier.setdefault(len(self.tokens), self.guide)
        if len(self._earlier) > 1 and self.settled == len(self.tokens):
            self._earlier = {len(self.tokens): self.guide}
        self.guide, self.held_back = run.guide, run.held_back
        return self._write(run.tokens)

    def _write(self, tokens: list[int]) -> list[int]:
        self.tokens += tokens
        self._written += self._spell(tokens)
        if self.guide is not None and self.guide.must_end:
            self._end()
        elif self.remaining == 0:
            self.stop_reason = StopReason.out_of_tokens
        return tokens

    def _end(self) -> list[int]:
        self.stop_reason = StopReason.out_of_tokens if self._was_steered else StopReason.end_of_turn
        return []

    def _tokens_before(self, offset: int) -> int:
        """How many tokens lie wholly before the byte offset."""
        count, end = len(self.tokens), len(self._written)
        while end > offset:
            count -= 1
            end -= len(self._table.pieces[self.tokens[count]])
        return count

    def _spell(self, tokens: Sequence[int]) -> bytes:
        return b"".join([self._table.pieces[token] for token in tokens])


def _after(guide: Guide, tokens: Sequence[int]) -> Guide | None:
    guide = guide.copy()
    return guide if all(map(guide.accept, tokens)) else None


def _alone(guide: Guide, token: int) -> Run:
    after = guide.copy()
    after.accept(token)
    return Run([token], after)
