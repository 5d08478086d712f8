"""One prompt on its way to a result: what to decode next, and what to make of the logits."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from gbnf.decoding.decoder import Decoder
from gbnf.decoding.detokenizer import Detokenizer
from gbnf.decoding.items import Item, Logits, cells, common_prefix
from gbnf.decoding.request import InvalidReply, Reply, Request
from gbnf.decoding.speculative import Drafter
from gbnf.errors import Error, GenerationError
from gbnf.results import Chunk, Result, StopReason, TraceStep, Usage
from gbnf.sampling.chain import SamplerChain

if TYPE_CHECKING:
    from gbnf.decoding.jump_forward import JumpForward
    from gbnf.llama.tokenizer import Tokenizer
    from gbnf.matching.interface import Guide
    from gbnf.options import Options

_ATTEMPTS = 3
# Llama 3 ends with this token when it expects a tool's reply.
_END_OF_MESSAGE = b"<|eom_id|>"


@dataclass(frozen=True)
class Feed:
    """The items that the cache should hold, drafts included, and the indices whose logits are wanted."""

    items: list[Item]
    rows: list[int]
    is_first: bool

    @cached_property
    def reusable(self) -> list[Item]:
        """The items that need not be decoded again if the cache has them."""
        return self.items[: self.rows[0]]


class _Unrecorded(NamedTuple):
    token: int
    forced: bool
    guide_before: Guide | None


class Completion:
    """Raises at once if the request cannot succeed. Later failures end up in `error`."""

    # Each attempt sets these anew.
    _items: list[Item]
    _undecoded: int
    _decoder: Decoder
    _drafter: Drafter

    def __init__(
        self,
        request: Request,
        options: Options,
        tokenizer: Tokenizer,
        jump_forward: JumpForward,
        n_ctx: int,
        *,
        traced: bool = False,
    ) -> None:
        self._sampler = SamplerChain(options)
        if not request.prompt or not isinstance(request.prompt[-1], int):
            raise ValueError("the prompt is empty or ends with an image, so there is no text to continue")
        self.result: Result[Any] | None = None
        self.error: Exception | None = None
        self.is_over = False
        self.was_closed_early = False
        self.is_seeded = self._sampler.is_seeded
        self._request = request
        self._options = options
        self._tokenizer = tokenizer
        self._jump_forward = jump_forward
        self._n_ctx = n_ctx
        self._traced = traced
        self._drafts = request.constrains_answer if options["drafts"] is None else options["drafts"]
        self._needs_every_row = traced or options["logprobs"]
        self._budget = self._find_budget()
        self._prompt = self._window(list(request.prompt), self._budget)
        self._cached: int | None = None
        self._decodes = 0
        self._is_first = True
        self._attempt = self._streamed_attempt = 0
        self._begin()
        self.conclude()

    @property
    def steps(self) -> list[TraceStep]:
        return self._detokenizer.steps

    def feed(self, company: int | None) -> Feed:
        """`company` is the number of completions in the step, or None to rule out drafts."""
        if self._options["truncate"]:
            self._items = self._window(self._items, self._decoder.remaining + len(self._unrecorded))
        first = len(self._items) - len(self._unrecorded) - 1
        if self._decoder.stop_reason:
            return Feed(self._items[:-1], list(range(first, len(self._items) - 1)), self._is_first)
        items, rows = self._items.copy(), [len(self._items) - 1]
        if company and self._drafts:
            room = min(self._decoder.remaining - 1, self._n_ctx - self._cells(items))
            known = 1 if self._is_first else self._undecoded
            # A guess may take the matcher past one of its limits, where the model would never go.
            with suppress(Error):
                for run in self._drafter.guess(self._decoder, items, known=known, room=room, company=company):
                    items += run
                    rows.append(len(items) - 1)
        return Feed(items, list(range(first, len(items))) if self._needs_every_row else rows, self._is_first)

    def advance(self, feed: Feed, rows: dict[int, Logits]) -> None:
        """Go on for as long as the logits that came back are those of the tokens chosen."""
        self._decodes += 1
        self._is_first = self._is_first and not rows
        try:
            while not self._has_ended:
                row = len(self._items) - len(self._unrecorded) - 1
                if row not in rows or common_prefix(self._items, feed.items) <= row:
                    return
                if self._unrecorded:
                    self._record(rows[row])
                else:
                    guide = self._decoder.guide
                    self._append(self._decoder.sample(rows[row], self._items), guide, sampled=True)
        except Error as error:
            self.fail(error)

    def conclude(self) -> None:
        """If the attempt has ended, make the result of it or begin the next."""
        try:
            while self._has_ended and not self.is_over:
                self._finish()
        except Exception as error:  # The caller's validators can raise anything.
            self.fail(error)

    def note_cached(self, tokens: int) -> None:
        if self._cached is None:
            self._cached = min(tokens, cells(self._prompt))

    def fail(self, error: Exception) -> None:
        self.error = error
        self.is_over = True

    def abandon(self) -> None:
        self.is_over = True

    def chunk(self) -> Chunk[Any] | None:
        """The stream's next chunk, if there is news."""
        chunk = self._detokenizer.chunk(self._reply if self.result else None)
        if chunk is None:
            return None
        restarted = self._streamed_attempt != self._attempt
        self._streamed_attempt = self._attempt
        return replace(chunk, restarted=restarted, result=self.result)

    def _find_budget(self) -> int:
        limit, size = self._options["max_tokens"] or self._n_ctx, cells(self._request.prompt)
        if self._options["truncate"]:
            return limit
        if size >= self._n_ctx:
            images = size - sum(isinstance(item, int) for item in self._request.prompt)
            raise GenerationError(
                f"the prompt has {size} tokens{f' ({images} of them for images)' if images else ''} and the "
                f"context holds {self._n_ctx}, the reply included. Shorten the prompt, load the model with a "
                "larger n_ctx, or pass truncate=True to drop the oldest tokens."
            )
        return min(limit, self._n_ctx - size)

    def _window(self, items: list[Item], to_come: int) -> list[Item]:
        """The items, or the newest of them and room for more if they fill the context. BOS stays."""
        excess = self._cells(items) - self._n_ctx
        if excess < 0 or not self._options["truncate"]:
            return items
        excess += max(1, min(to_come, self._n_ctx // 4))
        head = start = int(items[0] == self._tokenizer.bos)
        while excess > 0 and start < len(items) - 1:
            excess -= cells([items[start]])
            start += 1
        return items[:head] + items[start:]

    def _cells(self, items: list[Item]) -> int:
        return cells(items) if self._has_images else len(items)

    @cached_property
    def _has_images(self) -> bool:
        return cells(self._request.prompt) != len(self._request.prompt)

    def _begin(self) -> None:
        guide = self._request.guide(self._options["engine"])
        if guide is not None and self._request.constrains_answer:
            self._check_budget(guide)
        self._items = self._prompt.copy()
        self._unrecorded: deque[_Unrecorded] = deque()
        self._detokenizer = Detokenizer(self._request.parser(), self._tokenizer, self._options)
        self._drafter = Drafter(self._tokenizer.table.pieces, self._jump_forward, self._prompt)
        self._decoder = Decoder(
            guide,
            self._sampler.for_attempt(self._attempt),
            self._jump_forward if self._options["fast_forward"] else None,
            end_tokens=self._tokenizer.table.end,
            budget=self._budget,
            longest_run=max(1, self._n_ctx // 4) if self._options["truncate"] else self._budget,
            steers=self._request.constrains_answer,
        )
        self._append(self._decoder.start(self._items), guide, sampled=False)

    def _check_budget(self, guide: Guide) -> None:
        if guide.ending_bound() <= self._budget or (needed := len(guide.ending())) <= self._budget:
            return
        if self._budget == self._options["max_tokens"]:
            cause = f"max_tokens is {self._budget}"
        else:
            cause = f"the prompt of {cells(self._prompt)} leaves {self._budget} in a context of {self._n_ctx}"
        raise GenerationError(f"the shortest valid output needs {needed} tokens, but {cause}")

    def _append(self, tokens: list[int], guide: Guide | None, *, sampled: bool) -> None:
        self._items += tokens
        self._undecoded = max(1, len(tokens))
        for index, token in enumerate(tokens):
            self._unrecorded.append(_Unrecorded(token, index > 0 or not sampled, guide))
            if self._traced and guide is not None:
                guide = guide.copy()
                guide.accept(token)
        while self._unrecorded and not self._needs_every_row:
            self._record(None)

    def _record(self, logits: Logits | None) -> None:
        token, forced, guide = self._unrecorded.popleft()
        self._detokenizer.add(token, forced=forced, logits=logits)
        if self._traced and logits is not None:
            self._detokenizer.trace(logits, guide)
        if self._detokenizer.met_stop_string:
            self._unrecorded.clear()

    @property
    def _has_ended(self) -> bool:
        return self._detokenizer.met_stop_string or bool(self._decoder.stop_reason and not self._unrecorded)

    def _finish(self) -> None:
        reason = StopReason.stop_string if self._detokenizer.met_stop_string else self._decoder.stop_reason
        assert reason is not None
        try:
            self._reply: Reply = self._detokenizer.finish(closed_early=reason is StopReason.out_of_tokens)
        except InvalidReply as fault:
            self._retry(fault)
            return
        end = self._decoder.end_token
        waits = self._reply.tool_calls or (end is not None and self._tokenizer.piece(end) == _END_OF_MESSAGE)
        if reason is StopReason.end_of_turn and waits:
            reason = StopReason.end_of_message
        tokens = tuple(self._detokenizer.tokens)
        usage = Usage(
            prompt_tokens=cells(self._prompt),
            completion_tokens=len(tokens),
            forced_tokens=sum(token.forced for token in tokens),
            cached_tokens=self._cached or 0,
            decodes=self._decodes,
        )
        reply = self._reply
        self.result = Result(
            reply.text, reply.value, tokens, reason, usage, reply.tool_calls, reply.reasoning
        )
        self.was_closed_early = reason is StopReason.out_of_tokens and self._request.constrains_answer
        self.is_over = True

    def _retry(self, fault: InvalidReply) -> None:
        self._attempt += 1
        if self._attempt == _ATTEMPTS:
            raise GenerationError(
                f"no valid result in {_ATTEMPTS} attempts: {fault}", text=self._detokenizer.text
            ) from fault.__cause__
        self._begin()
