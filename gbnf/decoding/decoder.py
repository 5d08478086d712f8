"""Choosing the tokens of one attempt: sampled, forced by the grammar, or steered to an ending."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from gbnf.decoding.jump_forward import JumpForward, Run
from gbnf.decoding.token_budget import TokenBudget
from gbnf.errors import GenerationError
from gbnf.results import StopReason
from gbnf.sampling.chain import NoToken, SamplerChain

if TYPE_CHECKING:
    from gbnf.decoding.items import Item, Logits
    from gbnf.matching.interface import Guide


class Decoder:
    """Never changes a guide in place, so that callers may keep `guide` as the state before a token."""

    def __init__(
        self,
        guide: Guide | None,
        sampler: SamplerChain,
        jump_forward: JumpForward | None,
        *,
        end_tokens: Collection[int],
        budget: int,
        longest_run: int,
        steers: bool,
    ) -> None:
        self.guide = guide
        self.tokens: list[int] = []
        self.held_back: Sequence[int] = ()
        self.stop_reason: StopReason | None = None
        self.end_token: int | None = None
        self._sampler = sampler
        self._jump_forward = jump_forward
        self._end_tokens = end_tokens
        self._budget = budget
        self._longest_run = longest_run
        self._token_budget = TokenBudget(end_tokens) if steers and guide is not None else None
        self._was_steered = False

    @property
    def remaining(self) -> int:
        return self._budget - len(self.tokens)

    def start(self, prompt: Sequence[Item]) -> list[int]:
        """The tokens that the grammar forces before any is sampled."""
        if self.guide is not None and self._jump_forward is not None:
            run = self._jump_forward.at_start(self.guide, prompt, self._run_limit)
            if run.tokens and self._fits(run):
                return self._take(run)
            self.held_back = () if run.tokens else run.held_back
        return self._write([])

    def sample(self, logits: Logits, before: Sequence[Item]) -> list[int]:
        """The next token and those that it forces; none if the model ends its turn."""
        # A guide may depend on what the model would write without one.
        if decided := getattr(self.guide, "decided", None):
            self.guide = decided(logits)
        try:
            token = self._sampler.sample_guided(logits, self.guide, self.tokens)
        except NoToken as error:
            raise GenerationError(f"the model's output is unusable: {error}") from None
        if token in self._end_tokens:
            self.end_token = token
            return self._end()
        if self.guide is None:
            return self._write([token])
        run = self.run_from(self.guide, before, token)
        if self._fits(run):
            return self._take(run)
        if run.tokens != [token] and self._fits(run := _alone(self.guide, token)):
            return self._take(run)
        assert self._token_budget is not None
        self._was_steered = True
        other = self._token_budget.turn(self.guide, logits, self.remaining)
        return self._end() if other is None else self._take(_alone(self.guide, other))

    def run_from(self, guide: Guide, before: Sequence[Item], token: int) -> Run:
        """What would be written if the allowed token were sampled."""
        if self._jump_forward is None:
            return _alone(guide, token)
        return self._jump_forward.after(guide, before, token, self._run_limit)

    @property
    def _run_limit(self) -> int:
        return min(self.remaining, self._longest_run)

    def _fits(self, run: Run) -> bool:
        return self._token_budget is None or self._token_budget.move(run.tokens, run.guide, self.remaining)

    def _take(self, run: Run) -> list[int]:
        self.guide, self.held_back = run.guide, run.held_back
        return self._write(run.tokens)

    def _write(self, tokens: list[int]) -> list[int]:
        self.tokens += tokens
        if self.guide is not None and self.guide.must_end:
            self._end()
        elif self.remaining == 0:
            self.stop_reason = StopReason.out_of_tokens
        return tokens

    def _end(self) -> list[int]:
        self.stop_reason = StopReason.out_of_tokens if self._was_steered else StopReason.end_of_turn
        return []


def _alone(guide: Guide, token: int) -> Run:
    after = guide.copy()
    after.accept(token)
    return Run([token], after)
