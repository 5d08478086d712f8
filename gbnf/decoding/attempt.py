"""One try at a reply: a sequence that samples tokens until the reply ends."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from gbnf.chat.reply import Reply
from gbnf.chat.request import Request
from gbnf.decoding.confidence import Decisions
from gbnf.decoding.decoder import Decoder
from gbnf.decoding.detokenizer import Detokenizer
from gbnf.decoding.drafts.estimates import Estimates
from gbnf.decoding.drafts.speculative import Drafter
from gbnf.decoding.items import Logits, cells, common_prefix
from gbnf.decoding.jump_forward import JumpForward
from gbnf.decoding.sequence import Feed, Sequence
from gbnf.decoding.window import Window
from gbnf.errors import Error, GenerationError
from gbnf.llama.tokenizer import Tokenizer
from gbnf.matching.interface import Guide
from gbnf.options import Options
from gbnf.results import Chunk, Result, StopReason
from gbnf.sampling.chain import SamplerChain


class Setup(NamedTuple):
    """What all attempts at one reply share. `chunks` is where a stream's chunks go."""

    options: Options
    tokenizer: Tokenizer
    jump_forward: JumpForward
    n_ctx: int
    chunks: deque[Chunk[Any]] | None = None
    traced: bool = False


class _Unrecorded(NamedTuple):
    token: int
    forced: bool
    guide_before: Guide | None


class Attempt(Sequence):
    """Raises at once if the request cannot succeed. `is_retry` tells a stream to discard what it has.

    A `whole_reply` is written as it is, and nothing is sampled.
    """

    def __init__(
        self,
        request: Request,
        sampler: SamplerChain,
        setup: Setup,
        *,
        is_retry: bool,
        whole_reply: str | None = None,
    ) -> None:
        if not request.prompt or not isinstance(request.prompt[-1], int):
            raise ValueError("the prompt is empty or ends with an image, so there is no text to continue")
        options, tokenizer = setup.options, setup.tokenizer
        self._setup = setup
        self._options = options
        self._n_ctx = setup.n_ctx
        self._budget = self._find_budget(request)
        self.window = Window(setup.n_ctx, len(request.prompt), request.content)
        prompt = self.window.slide(list(request.prompt), self._budget)
        self._image_cells = cells(prompt) - len(prompt)
        super().__init__(prompt, tokenizer.table, is_seeded=sampler.is_seeded)
        if setup.chunks is not None:
            self.chunks = setup.chunks

        guide = request.guide(options["engine"])
        given = (
            request.prefill if whole_reply is None else tokenizer.tokenize_continuation(whole_reply.encode())
        )
        self._check_budget(guide if request.constrains_answer else None, given)
        self.detokenizer = Detokenizer(request.parser(), tokenizer, options, request.stop)
        self.decoder = Decoder(
            guide,
            sampler,
            setup.jump_forward if options["fast_forward"] else None,
            tokenizer,
            budget=self._budget,
            longest_run=max(1, self._n_ctx // 4) if options["truncate"] else self._budget,
            steers=request.constrains_answer,
            reviser=request.reviser(),
            decisions=Decisions(tokenizer.table) if options["confidence"] else None,
        )
        drafts = request.constrains_answer if options["drafts"] is None else options["drafts"]
        self._drafter = Drafter(tokenizer.table.pieces, setup.jump_forward, prompt) if drafts else None
        self._needs_every_row = setup.traced or options["logprobs"]
        self._restarts_stream = is_retry
        self._may_be_refused = setup.chunks is not None and request.may_be_refused
        self._items = prompt.copy()
        # Tokens that wait for the logits before them, from which their log-probabilities come.
        self._unrecorded: deque[_Unrecorded] = deque()
        if given:
            self._append(
                self.decoder.start_with(given, is_whole=whole_reply is not None), guide, sampled=False
            )
        else:
            self._append(self.decoder.start(self._items), guide, sampled=False)
        self.is_finished = self.stop_reason is not None

    @property
    def stop_reason(self) -> StopReason | None:
        if self.detokenizer.met_stop_string:
            return StopReason.stop_string
        return None if self._unrecorded else self.decoder.stop_reason

    @property
    def text(self) -> str:
        return self.detokenizer.text

    def send_chunk(self, reply: Reply | None = None, result: Result[Any] | None = None) -> None:
        """Give the stream, if there is one, what is new. The last chunk has the whole reply's result."""
        if self._setup.chunks is not None and (chunk := self.detokenizer.chunk(reply)):
            provisional = self._may_be_refused and result is None
            self.chunks.append(
                replace(chunk, restarted=self._restarts_stream, result=result, provisional=provisional)
            )
            self._restarts_stream = False

    def _feed(self, company: int, estimates: Estimates) -> Feed:
        if self._options["truncate"]:
            newest = max(len(self._unrecorded), len(self.decoder.tokens) - self.decoder.settled) + 1
            self._items = self.window.slide(
                self._items, self.decoder.remaining + len(self._unrecorded), newest=newest
            )
            self._image_cells = cells(self._items) - len(self._items)
        first = len(self._items) - len(self._unrecorded) - 1
        if self.decoder.stop_reason:
            return Feed(self._items[:-1], list(range(first, len(self._items) - 1)))
        items, rows = self._items.copy(), [len(self._items) - 1]
        if company and self._drafter:
            room = min(self.decoder.remaining - 1, self._n_ctx - len(items) - self._image_cells - 1)
            known = self._undecoded if self.has_begun else 1
            # A guess may take the matcher past one of its limits, where the model would never go.
            with suppress(Error):
                for run in self._drafter.guess(
                    self.decoder, items, estimates, known=known, room=room, company=company
                ):
                    items += run
                    rows.append(len(items) - 1)
        return Feed(items, list(range(first, len(items))) if self._needs_every_row else rows)

    def _advance(self, feed: Feed, rows: dict[int, Logits]) -> None:
        """Go on for as long as the logits that came back are those of the tokens chosen."""
        while not self.stop_reason:
            if not self._unrecorded and (stand_in := self.decoder.take_stand_in()):
                self._read_instead(*stand_in)
            row = len(self._items) - len(self._unrecorded) - 1
            if row not in rows or common_prefix(self._items, feed.items) <= row:
                self.send_chunk()
                return
            if self._unrecorded:
                self._record(rows[row])
            else:
                self._sample(rows[row])
        self.is_finished = True

    def _find_budget(self, request: Request) -> int:
        limit, size = self._options["max_tokens"] or self._n_ctx, cells(request.prompt)
        if self._options["truncate"]:
            return limit
        if size >= self._n_ctx:
            images = size - sum(isinstance(item, int) for item in request.prompt)
            raise GenerationError(
                f"the prompt has {size} tokens{f' ({images} of them for images)' if images else ''} and the "
                f"context holds {self._n_ctx}, the reply included. Shorten the prompt, load the model with a "
                "larger n_ctx, or pass truncate=True to drop the oldest content.",
                option="prompt",
                code="context_length_exceeded",
            )
        return min(limit, self._n_ctx - size)

    def _check_budget(self, guide: Guide | None, given: list[int]) -> None:
        """The given tokens, and then some ending, must fit."""
        room = self._budget - len(given)
        guide = guide and guide.copy()
        if guide is None or not all(map(guide.accept, given)):
            needed = len(given)
        else:
            needed = len(given) + (0 if guide.ending_bound() <= room else len(guide.ending()))
        if needed <= self._budget:
            return
        start = f"the shortest valid output needs {needed} tokens, but"
        if self._budget == self._options["max_tokens"]:
            raise GenerationError(f"{start} max_tokens is {self._budget}", option="max_tokens")
        cause = f"the prompt of {cells(self.prompt)} leaves {self._budget} in a context of {self._n_ctx}"
        raise GenerationError(f"{start} {cause}", option="prompt", code="context_length_exceeded")

    def _sample(self, logits: Logits) -> None:
        guide, count = self.decoder.guide, len(self.decoder.tokens)
        tokens = self.decoder.sample(logits, self._items)
        if (kept := len(self.decoder.tokens) - len(tokens)) < count:
            del self._items[kept - count :]
            self.detokenizer.take_back(kept)
            guide = self.decoder.guide_at(kept) if self._setup.traced else None
            if self._drafter:
                self._drafter = Drafter(
                    self._setup.tokenizer.table.pieces, self._setup.jump_forward, self.prompt
                )
        self._append(tokens, guide, sampled=kept == count)

    def _read_instead(self, place: slice, tokens: list[int]) -> None:
        """Changes what the model reads, and not the reply, if the context has the room."""
        if self.window.dropped:
            return
        items = self._items.copy()
        items[place] = tokens
        lacking = cells(items) + self.decoder.remaining - self._n_ctx
        if lacking <= 0 or self._options["truncate"] or self.decoder.shorten_budget(lacking):
            self._items = items

    def _append(self, tokens: list[int], guide: Guide | None, *, sampled: bool) -> None:
        self._items += tokens
        self._undecoded = max(1, len(tokens))
        for index, token in enumerate(tokens):
            self._unrecorded.append(_Unrecorded(token, index > 0 or not sampled, guide))
            if self._setup.traced and guide is not None:
                guide = guide.copy()
                guide.accept(token)
        while self._unrecorded and not self._needs_every_row:
            self._record(None)

    def _record(self, logits: Logits | None) -> None:
        token, forced, guide = self._unrecorded.popleft()
        self.detokenizer.add(token, forced=forced, logits=logits)
        self.detokenizer.settle(self.decoder.settled)
        if self._setup.traced and logits is not None:
            self.detokenizer.trace(logits, guide)
        if self.detokenizer.met_stop_string:
            self._unrecorded.clear()
