"""One try at a reply, as a sequence for the scheduler: it turns the decoder's queries into feeds."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from gbnf.chat.reply import Reply
from gbnf.chat.request import Request
from gbnf.decoding.bans import Bans
from gbnf.decoding.commits import committed_bytes
from gbnf.decoding.decoder import Decoder
from gbnf.decoding.detokenizer import Detokenizer
from gbnf.decoding.drafts.estimates import Estimates
from gbnf.decoding.drafts.speculative import Drafter
from gbnf.decoding.items import Item, Logits, cells, common_prefix
from gbnf.decoding.loops import may_be_looping
from gbnf.decoding.sequence import Feed, Sequence
from gbnf.decoding.transcript import Transcript, after
from gbnf.decoding.window import Window
from gbnf.decoding.writer import Query, Setup, Writer
from gbnf.errors import Error, GenerationError, MismatchError
from gbnf.results import Result, StopReason, TraceStep
from gbnf.sampling.chain import SamplerChain

# With `truncate` no context is too small, so a reply without `max_tokens` needs some other end.
_LEAST_TRUNCATED_BUDGET = 1024


class Progress(NamedTuple):
    """What one attempt at a reply hands on to the next."""

    transcript: Transcript
    detokenizer: Detokenizer
    bans: Bans

    @classmethod
    def of(cls, request: Request, *, is_reasoning: bool = False) -> Progress:
        table = request.tokenizer.table
        transcript = Transcript(table.pieces, request.guide(request.options["engine"]))
        return cls(transcript, Detokenizer(request, transcript, is_reasoning=is_reasoning), Bans(table))


class Attempt(Sequence):
    """Ends as its `Decoder` does, or with a `mismatch`. Making it raises if the request cannot succeed.

    It goes on with the `progress` of an earlier attempt from the byte offset `back_to`, or else starts the
    reply. A `whole_reply` is written as it is. `max_tokens` takes the place of the option.
    """

    def __init__(
        self,
        request: Request,
        sampler: SamplerChain,
        setup: Setup,
        progress: Progress,
        *,
        max_tokens: int | None,
        back_to: int | None = None,
        whole_reply: str | None = None,
        stops_if_unsure: bool = False,
    ) -> None:
        if not request.prompt or not isinstance(request.prompt[-1], int):
            raise ValueError("the prompt is empty or ends with an image, so there is no text to continue")
        options, tokenizer = setup.options, request.tokenizer
        most, room = budget_of(request, setup, max_tokens)
        self.window = Window(setup.n_ctx, len(request.prompt), request.content)
        prompt = self.window.slide(list(request.prompt), min(most, room))
        super().__init__(prompt, tokenizer.table, is_seeded=sampler.is_seeded)
        if setup.chunks is not None:
            self.chunks = setup.chunks
        self.mismatch: MismatchError | None = None
        self._request, self._setup = request, setup
        self.transcript, self._detokenizer, self._bans = progress
        # The model reads `_head`, and then the context from `_head_end` on. Only truncation changes them.
        self._head, self._head_end = self.prompt, 0
        self._writer = Writer(self.transcript, request, sampler, setup, most, room)
        if back_to is None:
            given = request.prefill
            if whole_reply is not None:
                given = tokenizer.tokenize_continuation(whole_reply.encode())
            spare_tokens(request, setup, progress, max_tokens, given)
            if given:
                self._writer.give(given, is_whole=whole_reply is not None)
        self.decoder = Decoder(self._writer, self._bans, stops_if_unsure=stops_if_unsure)
        uses_drafts = request.constrains_answer if options["drafts"] is None else options["drafts"]
        self._drafter = Drafter(self._writer, prompt) if uses_drafts else None
        self._steps = self.decoder.run(back_to)
        self._query = Query(0)
        self._resume(None)

    @property
    def stop_reason(self) -> StopReason | None:
        return StopReason.stop_string if self._detokenizer.met_stop_string else self.decoder.stop_reason

    @property
    def text(self) -> str:
        return self.transcript.reply.text.decode(errors="replace")

    def steps(self) -> list[TraceStep]:
        """The tokens of a traced reply, each with the model's likeliest alternatives."""
        self._detokenizer.read(self.transcript.examined)
        pairs = zip(self.transcript.entries, self._detokenizer.tokens, strict=False)
        return [replace(entry.step, text=token.text) for entry, token in pairs if entry.step]

    def send_chunk(self, reply: Reply | None = None, result: Result[Any] | None = None) -> None:
        """Gives the stream, if there is one, what is new. The last chunk has the whole reply's result."""
        if self._setup.chunks is not None and (chunk := self._detokenizer.chunk(reply)):
            may_restart = self._request.may_be_refused or self._request.may_be_asked_again(chunk.tool_calls)
            self.chunks.append(replace(chunk, result=result, provisional=may_restart and result is None))

    def _feed(self, batch_size: int, estimates: Estimates) -> Feed:
        transcript, (kept, branch) = self.transcript, self._query
        if self._setup.options["truncate"]:
            self._slide()
        if branch or kept < transcript.context_index(transcript.examined):
            items = self._items(self._query)
            return Feed(items, [len(items) - 1])
        # The forced tokens that are still to be examined, and drafts, are decoded along with the query's.
        items = self._items(Query(kept))
        text = transcript.reply.before(len(transcript) - len(transcript.context) + kept)
        rows, runs = [len(items) - 1], [transcript.context.tokens[kept:]]
        if batch_size and self._drafter and not self.decoder.is_over:
            size = (cells(items) if self._request.has_images else len(items)) + len(runs[0])
            known = max(1, self._writer.last_run) if self.has_begun else 1
            # A guess may take the matcher past one of its limits, where the model would never go.
            with suppress(Error):
                runs += self._drafter.guess(estimates, known, self._setup.n_ctx - size, batch_size)
        for run in filter(None, runs):
            for token in run:
                if rows[-1] < len(items) - 1 and self.decoder.needs_logits(text, token):
                    rows.append(len(items) - 1)
                items.append(token)
                text += self._request.tokenizer.table.pieces[token]
            rows += [len(items) - 1] * (not self.decoder.is_over)
        return Feed(items[: rows[-1] + 1], rows)

    def _advance(self, feed: Feed, rows: dict[int, Logits]) -> None:
        """Answers the decoder's queries for as long as the logits that came back are the ones asked for."""
        while not self.is_finished:
            items = self._items(self._query)
            if len(items) - 1 not in rows or common_prefix(items, feed.items) < len(items):
                self.send_chunk()
                return
            self._resume(rows[len(items) - 1])

    def _resume(self, logits: Logits | None) -> None:
        is_finished = True
        try:
            self._query = next(self._steps) if logits is None else self._steps.send(logits)
            is_finished = False
        except StopIteration:
            pass
        except MismatchError as error:
            self.mismatch = error
        if self._setup.chunks is not None:
            if not is_finished:
                self._commit()
            self._detokenizer.read(min(self.transcript.committed, self.transcript.examined))
        elif self._request.stop:
            self._detokenizer.read(self.transcript.examined)
        if is_finished or self._detokenizer.met_stop_string:
            self.is_finished = True

    def _commit(self) -> None:
        """Marks as final the tokens that no revision can take back, so that they can be streamed."""
        transcript, reply = self.transcript, self.transcript.reply
        if self._bans.values or may_be_looping(reply.tokens):
            return
        text = reply.before(transcript.examined)
        size = committed_bytes(self._writer, text)
        if number := self.decoder.number:
            size = min(size, len(text[: number.start].rstrip(b" ")))
        transcript.committed = max(transcript.committed, reply.count_before(size))

    def _items(self, query: Query) -> list[Item]:
        return [*self._head, *self.transcript.context.tokens[self._head_end : query.kept], *query.branch]

    def _slide(self) -> None:
        """Drops the oldest content if the context is full. What has become part of the head is final."""
        transcript, (kept, branch) = self.transcript, self._query
        end = max(kept + len(branch), len(transcript.context))
        items = self._items(Query(end, [0] * (end - len(transcript.context))))
        if cells(items) < self._setup.n_ctx:
            return
        recent = min(self._setup.n_ctx // 8, len(transcript) - transcript.committed)
        head_end = max(self._head_end, min(kept, len(transcript.context) - recent))
        slid = self.window.slide(items, self._writer.remaining + end - head_end, newest=end - head_end + 1)
        self._head, self._head_end = slid[: len(slid) - (end - head_end)], head_end
        final = len(transcript) - (len(transcript.context) - head_end)
        transcript.committed = max(transcript.committed, final)


def budget_of(request: Request, setup: Setup, max_tokens: int | None) -> tuple[int, int]:
    """How many tokens the reply may have, and how many the model may read after the prompt."""
    size, n_ctx = cells(request.prompt), setup.n_ctx
    if setup.options["truncate"]:
        most = max_tokens or max(n_ctx, _LEAST_TRUNCATED_BUDGET)
        return most, 2 * most
    if size >= n_ctx:
        images = size - sum(isinstance(item, int) for item in request.prompt)
        raise GenerationError(
            f"the prompt has {size} tokens{f' ({images} of them for images)' if images else ''} and the "
            f"context holds {n_ctx}, the reply included. Shorten the prompt, load the model with a "
            "larger n_ctx, or pass truncate=True to drop the oldest content.",
            option="prompt",
            code="context_length_exceeded",
        )
    return max_tokens or n_ctx, n_ctx - size


def spare_tokens(
    request: Request, setup: Setup, progress: Progress, max_tokens: int | None, given: list[int] | None = None
) -> int:
    """How many tokens are left, at least, after the given ones and an ending. Raises if those do not fit."""
    budget, given = min(budget_of(request, setup, max_tokens)), given or []
    start = progress.transcript.guide_at(0) if request.constrains_answer else None
    needed = len(given)
    if guide := start and after(start, given):
        needed += bound if (bound := guide.ending_bound()) <= (budget - needed) // 2 else len(guide.ending())
    if needed <= budget:
        return budget - needed
    opening = f"the shortest valid output needs {needed} tokens, but"
    if budget == max_tokens:
        raise GenerationError(f"{opening} max_tokens is {budget}", option="max_tokens")
    cause = f"the prompt of {cells(request.prompt)} leaves {budget} in a context of {setup.n_ctx}"
    raise GenerationError(f"{opening} {cause}", option="prompt", code="context_length_exceeded")
