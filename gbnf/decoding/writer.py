"""Puts tokens into a transcript, as long as an ending of the reply still fits the budget.

Decoding is written as generators: each yields a `Query`, and is resumed with the logits that answer it.
"""

from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gbnf.chat.request import Request
from gbnf.decoding.cursor import Cursor
from gbnf.decoding.items import Item, Logits
from gbnf.decoding.jump_forward import JumpForward, Run
from gbnf.decoding.token_budget import TokenBudget
from gbnf.decoding.transcript import Encode, Entry, Transcript, after
from gbnf.llama.tokenizer import Tokenizer
from gbnf.matching.interface import Guide
from gbnf.options import Options
from gbnf.results import Chunk, Token, TraceChoice, TraceStep
from gbnf.sampling.chain import SamplerChain
from gbnf.sampling.ranking import best_first, log_softmax

T = TypeVar("T")

_RECENT_RUNS = 32
_LOOK_BACK = 8
_TRACED_CHOICES = 5


class Query(NamedTuple):
    """Asks for the logits after the prompt, the first `kept` tokens of the context, and `branch`.

    The array that comes back may be overwritten at the next query.
    """

    kept: int
    branch: Sequence[int] = ()


Steps: TypeAlias = Generator[Query, Logits, T]


class Setup(NamedTuple):
    """What all attempts at one reply share. `chunks` is where a stream's chunks go."""

    options: Options
    tokenizer: Tokenizer
    jump_forward: JumpForward
    n_ctx: int
    chunks: deque[Chunk[Any]] | None = None
    traced: bool = False

    @property
    def needs_every_row(self) -> bool:
        """Whether the logits before forced tokens are needed too."""
        return self.traced or self.options["logprobs"]


@dataclass(eq=False)
class Writer:
    """The reply may have `max_tokens` tokens, and the transcript's context `room`.

    `healed` is a token that is due next, and is left to the model, which may write a longer one that starts
    alike (token healing). `held_back` are forced tokens that are left to the model in the same way.
    """

    transcript: Transcript
    request: Request
    sampler: SamplerChain
    setup: Setup
    max_tokens: int
    room: int

    def __post_init__(self) -> None:
        self.cursor, self.table = Cursor(self.request), self.setup.tokenizer.table
        self.healed: int | None = None
        self.held_back: Sequence[int] = ()
        self.has_ended = False
        self.last_run = 0  # How many tokens were last written at once.
        self._jump_forward = self.setup.jump_forward if self.setup.options["fast_forward"] else None
        self._budget = self._new_budget()
        # So that a draft that comes true is followed through the grammar only once.
        self._recent_runs: dict[tuple[Guide, int], Run] = {}

    @property
    def guide(self) -> Guide | None:
        return self.transcript.guide

    @property
    def tokens(self) -> list[int]:
        return self.transcript.reply.tokens

    @property
    def remaining(self) -> int:
        return min(self.max_tokens - len(self.transcript), self.room - len(self.transcript.context))

    @property
    def room_to_look(self) -> int:
        """How many tokens a branch may have."""
        if self.setup.options["truncate"]:
            return self.setup.n_ctx // 4
        return self.room - len(self.transcript.context)

    def give(self, tokens: list[int], *, is_whole: bool) -> None:
        """Begins the reply with a prefill, or writes a whole one. The tokens must be allowed, and fit."""
        self.transcript.given = len(tokens)
        if not is_whole and tokens[-1] not in self.table.control:
            *tokens, self.healed = tokens
        self.transcript.append(tokens, self.guide and after(self.guide, tokens))
        self.transcript.committed = len(tokens)
        self.has_ended = is_whole

    def write_forced(self) -> None:
        """Writes what the grammar forces from here on."""
        if (guide := self.guide) and self._jump_forward and self.healed is None and not self.has_ended:
            run = self._jump_forward.at_start(guide, self._before(), self._run_limit)
            if not run.tokens or self._fits(run):
                self._take(run, None)

    def write(self, token: int, entry: Entry) -> bool:
        """Writes an allowed token and what it forces. Returns False if no ending would fit after it."""
        if (guide := self.guide) is None:
            self.transcript.append([token], None, entry)
            return True
        run = self.run_from(guide, [], token)
        if not (self._fits(run) or (run.tokens != [token] and self._fits(run := Run.alone(guide, token)))):
            return False
        self._take(run, entry)
        return True

    def write_toward_ending(self, logits: Logits) -> tuple[int, Entry]:
        """Writes the likeliest token that leads to an ending in time, or ends the reply."""
        guide, entry = self.guide, Entry(forced=False)
        assert guide and self._budget
        token = self._budget.steer(guide, logits, self.remaining)
        if token is None:
            self.has_ended = True
            return min(self.table.end), entry
        self._take(Run.alone(guide, token), entry)
        return token, entry

    def write_unhealed(self, token: int, entry: Entry) -> None:
        """Writes the token that was `healed`, for which the budget is known to have room."""
        assert self.guide
        self._budget = self._new_budget()
        self._take(Run.alone(self.guide, token), entry)

    def run_from(self, guide: Guide, drafted: list[int], token: int) -> Run:
        """What would be written if the allowed token were sampled after the reply and the drafts."""
        if self._jump_forward is None:
            return Run.alone(guide, token)
        run = self._recent_runs.get((guide, token))
        if run is None or len(run.tokens) >= self._run_limit:
            run = self._jump_forward.after(guide, [*self._before(), *drafted], token, self._run_limit)
            self._recent_runs[guide, token] = run
            if len(self._recent_runs) > _RECENT_RUNS:
                del self._recent_runs[next(iter(self._recent_runs))]
        return run

    def only_longer(self, logits: Logits, token: int) -> Logits:
        """The logits, with none left but the token's and those of longer tokens that start alike."""
        longer = set(self.setup.jump_forward.longer_tokens(self.table.pieces[token]).tolist())
        kept, scores = [token, *longer - self.table.control - self.table.end], np.full_like(logits, -np.inf)
        scores[kept] = logits[kept]
        return scores

    def limit_to_ending(self) -> None:
        """Lowers the budget to the tokens that it takes to end the reply."""
        guide = self.guide if self._budget else None
        if (needed := len(guide.ending()) if guide else 0) < self.remaining:
            self.max_tokens, self._budget = len(self.transcript) + needed, self._new_budget()

    def record(self, entry: Entry, token: int, logits: Logits, guide: Guide | None) -> None:
        """Notes log-probabilities, if they are asked for. `logits` and `guide` are those before the token."""
        if not self.setup.needs_every_row:
            return

        def text_of(other: int) -> str:
            return self.table.pieces[other].decode(errors="replace")

        logprobs, options = log_softmax(logits), self.setup.options
        if options["logprobs"]:
            best = best_first(logprobs, options["top_logprobs"]).tolist() if options["top_logprobs"] else []
            entry.logprob = logprobs.item(token)
            entry.top_logprobs = tuple(Token(other, text_of(other), logprobs.item(other)) for other in best)
        if self.setup.traced:
            chances = np.exp(logprobs)
            mask = np.ones(len(chances), dtype=np.bool_) if guide is None else guide.mask()
            top = tuple(
                TraceChoice(other, text_of(other), chances.item(other), mask.item(other))
                for other in best_first(chances, _TRACED_CHOICES).tolist()
            )
            removed = min(1.0, float(chances[~mask].sum()))
            entry.step = TraceStep(token, text_of(token), entry.forced, chances.item(token), top, removed)

    def drop_unexamined(self) -> None:
        """Removes forced tokens, so that the model chooses in their place."""
        dropped, later = self.tokens[self.transcript.examined :], self.guide
        self.transcript.drop_unexamined()
        self.held_back = ()
        if self._budget and self.guide and later:
            self._budget.move_back(dropped, self.guide, later, self.remaining)

    def rewrite(
        self,
        text: bytes,
        *,
        stand_in: bytes | None = None,
        suffix: int = 0,
        heal: bool = False,
        end: bool = False,
    ) -> Steps[bool]:
        """Makes `text` the reply, unless the grammar, the budget or the stream forbids that.

        `stand_in` and `suffix` are as for `Transcript.edit`. With `heal` the last token is left to the model,
        and with `end` the reply ends there.
        """
        transcript = self.transcript
        for encode in self._encodings():
            edit = transcript.edit(text, encode, stand_in, suffix)
            if edit is None:
                return False
            start = transcript.guide_at(edit.kept)
            guide = start and after(start, edit.tokens)
            spelled = self.setup.jump_forward.spell(edit.tokens)
            if spelled == text[transcript.reply.offset_of(edit.kept) :] and (guide or not start):
                break
        else:
            return False
        budget, healed, last = self._new_budget(), None, edit.tokens[-1:]
        reply_size, context_size = edit.kept + len(edit.tokens), edit.kept_context + len(edit.context)
        left = min(self.max_tokens - reply_size, self.room - context_size)
        if left < 0 or (guide and end and not guide.is_complete):
            return False
        if guide and budget and not budget.move([], guide, left):
            return False
        if heal and last and last == edit.context[-1:] and last[0] not in self.table.control:
            healed, edit = edit.tokens[-1], edit._replace(tokens=edit.tokens[:-1], context=edit.context[:-1])
            guide, budget = start and after(start, edit.tokens), self._new_budget()
        if not transcript.may_rewind(edit):
            return False
        self.healed, self.held_back, self.has_ended, self._budget = healed, (), end, budget
        entries = [Entry(forced=True) for _ in edit.tokens]
        if self.setup.needs_every_row:
            offset = transcript.context_offset(transcript.reply.offset_of(edit.kept))
            for index, token in enumerate(edit.tokens):
                logits = yield Query(transcript.context.count_before(offset), edit.tokens[:index])
                self.record(entries[index], token, logits, start and after(start, edit.tokens[:index]))
        transcript.rewind(edit, entries, guide)
        return True

    def _encodings(self) -> list[Encode]:
        """Markup may have tokens of its own, which the same characters in a string must not get."""
        plain = self.setup.tokenizer.tokenize_continuation
        if not self.request.tokens.control:
            return [plain]
        return [lambda part: self.request.tokens.encode(part.decode(errors="replace")), plain]

    def _new_budget(self) -> TokenBudget | None:
        return TokenBudget(self.table.end) if self.request.constrains_answer else None

    def _before(self) -> list[Item]:
        return [*self.request.prompt[-_LOOK_BACK:], *self.transcript.context.tokens[-_LOOK_BACK:]]

    @property
    def _run_limit(self) -> int:
        return min(self.remaining, max(1, self.room_to_look))

    def _fits(self, run: Run) -> bool:
        return self._budget is None or self._budget.move(run.tokens, run.guide, self.remaining)

    def _take(self, run: Run, entry: Entry | None) -> None:
        self.transcript.append(run.tokens, run.guide, entry)
        self.held_back, self.last_run = run.held_back, len(run.tokens)
