"""Puts tokens into a transcript, and keeps the promise that some ending still fits the budget."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gbnf.decoding.cursor import Cursor
from gbnf.decoding.items import Item, Logits
from gbnf.decoding.jump_forward import JumpForward, Run
from gbnf.decoding.logprobs import record_logprobs
from gbnf.decoding.lookahead import Branch, Query, Steps
from gbnf.decoding.token_budget import TokenBudget
from gbnf.decoding.transcript import Edit, Encode, Entry, Transcript, after
from gbnf.matching.interface import Guide
from gbnf.sampling.chain import SamplerChain

if TYPE_CHECKING:
    from collections import deque

    from gbnf.chat.request import Request
    from gbnf.llama.tokenizer import Tokenizer
    from gbnf.options import Options
    from gbnf.results import Chunk

_RECENT_RUNS = 32
_LOOK_BACK = 8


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


class Writer:
    """The reply may have `most` tokens, and the context `room`.

    `healed` is a token that is due next, and is left to the model, which may write a longer one that starts
    alike (token healing). `held_back` are forced tokens that are left to the model in the same way.
    """

    def __init__(
        self,
        transcript: Transcript,
        request: Request,
        sampler: SamplerChain,
        setup: Setup,
        most: int,
        room: int,
    ) -> None:
        self.transcript, self.cursor = transcript, Cursor(request)
        self.sampler, self.tokenizer = sampler, request.tokenizer
        self.healed: int | None = None
        self.held_back: Sequence[int] = ()
        self.has_ended = False
        self.last_run = 0  # How many tokens were last written at once.
        self._request = request
        self._setup = setup
        self._most, self._room = most, room
        self._table = request.tokenizer.table
        self._jump_forward = setup.jump_forward if setup.options["fast_forward"] else None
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
        return min(self._most - len(self.transcript), self._room - len(self.transcript.context))

    @property
    def room_to_look(self) -> int:
        """How many tokens a branch may have."""
        if self._setup.options["truncate"]:
            return self._setup.n_ctx // 4
        return self._room - len(self.transcript.context)

    def give(self, tokens: list[int], *, is_whole: bool) -> None:
        """Begins the reply with tokens that the guide allows and the budget holds. They are final."""
        self.transcript.given = len(tokens)
        if not is_whole and tokens[-1] not in self._table.control:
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
        run = self.run_from(guide, self._before(), token)
        if not (self._fits(run) or (run.tokens != [token] and self._fits(run := _alone(guide, token)))):
            return False
        self._take(run, entry)
        return True

    def write_toward_ending(self, logits: Logits) -> tuple[int, Entry]:
        """Writes the likeliest token that leads to an ending in time, or ends the reply."""
        guide, entry = self.guide, Entry(forced=False)
        assert guide and self._budget
        token = self._budget.turn(guide, logits, self.remaining)
        if token is None:
            self.has_ended = True
            return min(self._table.end), entry
        self._take(_alone(guide, token), entry)
        return token, entry

    def write_unhealed(self, token: int, entry: Entry) -> None:
        """Writes the token that was `healed`, for which the budget is known to have room."""
        assert self.guide
        self._budget = self._new_budget()
        self._take(_alone(self.guide, token), entry)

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

    def branch(self, start: int | None = None) -> Branch:
        """A branch from the token with this index on, or from the end of the reply."""
        start = len(self.transcript) if start is None else start
        return Branch(
            self.transcript,
            start,
            self._table,
            self.sampler,
            self.room_to_look + len(self.transcript) - start,
        )

    def overlapping(self, token: int) -> list[int]:
        """The token, and the longer and shorter ones with which the same text could start."""
        piece = self._table.pieces[token]
        starts = (piece[:length] for length in range(1, len(piece)) if piece[:length].strip(b' "'))
        shorter = (tokens[0] for tokens in map(self._setup.jump_forward.tokenize, starts) if len(tokens) == 1)
        return [token, *shorter, *self._setup.jump_forward.longer_tokens(piece).tolist()]

    def only_longer(self, logits: Logits, token: int) -> Logits:
        """The logits, with none left but the token's and those of longer tokens that start alike."""
        longer = (
            set(self._setup.jump_forward.longer_tokens(self._table.pieces[token]).tolist())
            - self._table.control
            - self._table.end
        )
        kept, scores = [token, *longer], np.full_like(logits, -np.inf)
        scores[kept] = logits[kept]
        return scores

    def hurry(self) -> None:
        """Leaves just the tokens that it takes to end the reply."""
        guide = self.guide if self._budget else None
        if (needed := len(guide.ending()) if guide else 0) < self.remaining:
            self._most, self._budget = len(self.transcript) + needed, self._new_budget()

    def record(self, entry: Entry, token: int, logits: Logits, guide: Guide | None) -> None:
        """Notes log-probabilities, if they are asked for. `logits` and `guide` are those before the token."""
        if self._setup.needs_every_row:
            record_logprobs(
                entry, token, logits, guide, self.tokenizer, self._setup.options, self._setup.traced
            )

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
        alike: int = 0,
        heal: bool = False,
        end: bool = False,
    ) -> Steps[bool]:
        """Makes `text` the reply, unless the grammar, the budget or the stream forbids that.

        `stand_in` and `alike` are as for `Transcript.edit`. With `heal` the last token is left to the model,
        and with `end` the reply ends there.
        """
        transcript, pieces = self.transcript, self._table.pieces
        for encode in self._encodings(text):
            edit = transcript.edit(text, encode, stand_in, alike)
            if edit is None:
                return False
            start = transcript.guide_at(edit.kept)
            guide = start and after(start, edit.tokens)
            spelled = b"".join(map(pieces.__getitem__, edit.tokens))
            if spelled == text[transcript.reply.offset_of(edit.kept) :] and (guide or not start):
                break
        else:
            return False
        budget = self._new_budget()
        left = min(
            self._most - edit.kept - len(edit.tokens), self._room - edit.kept_context - len(edit.context)
        )
        if left < 0 or (
            guide and ((end and not guide.is_complete) or (budget and not budget.move([], guide, left)))
        ):
            return False
        healed = None
        if (
            heal
            and edit.tokens[-1:] == edit.context[-1:] != []
            and edit.tokens[-1] not in self._table.control
        ):
            healed, edit = edit.tokens[-1], edit._replace(tokens=edit.tokens[:-1], context=edit.context[:-1])
            guide, budget = start and after(start, edit.tokens), self._new_budget()
        if not transcript.may_rewind(edit):
            return False
        self.healed, self.held_back, self.has_ended, self._budget = healed, (), end, budget
        yield from self._apply(edit, guide)
        return True

    def _apply(self, edit: Edit, guide: Guide | None) -> Steps[None]:
        transcript, entries = self.transcript, [Entry(forced=True) for _ in edit.tokens]
        if self._setup.needs_every_row:
            kept = transcript.context.count_before(
                transcript.context_offset(transcript.reply.offset_of(edit.kept))
            )
            start = transcript.guide_at(edit.kept)
            for index, (token, entry) in enumerate(zip(edit.tokens, entries, strict=True)):
                logits = yield Query(kept, edit.tokens[:index])
                self.record(entry, token, logits, start and after(start, edit.tokens[:index]))
        transcript.rewind(edit, entries, guide)

    def _encodings(self, text: bytes) -> list[Encode]:
        """Markup may have tokens of its own, which the same characters in a string must not get."""
        plain = self.tokenizer.tokenize_continuation
        if not self._request.tokens.control:
            return [plain]
        return [lambda part: self._request.tokens.encode(part.decode(errors="replace")), plain]

    def _new_budget(self) -> TokenBudget | None:
        return TokenBudget(self._table.end) if self._request.constrains_answer else None

    def _before(self) -> list[Item]:
        return [*self._request.prompt[-_LOOK_BACK:], *self.transcript.context.tokens[-_LOOK_BACK:]]

    @property
    def _run_limit(self) -> int:
        return min(self.remaining, max(1, self.room_to_look))

    def _fits(self, run: Run) -> bool:
        return self._budget is None or self._budget.move(run.tokens, run.guide, self.remaining)

    def _take(self, run: Run, entry: Entry | None) -> None:
        self.transcript.append(run.tokens, run.guide, entry)
        self.held_back, self.last_run = run.held_back, len(run.tokens)


def _alone(guide: Guide, token: int) -> Run:
    following = guide.copy()
    following.accept(token)
    return Run([token], following)
