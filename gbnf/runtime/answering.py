"""From a request to its result, over as many attempts as that takes.

This runs in the caller's thread, and so do the caller's validators and check.
"""

from dataclasses import replace
from typing import Any

from gbnf.chat.reply import InvalidReply, Reply
from gbnf.chat.request import Request
from gbnf.decoding.attempt import Attempt, Progress, spare_tokens
from gbnf.decoding.fields import fields_of, in_bytes
from gbnf.decoding.items import cells
from gbnf.decoding.refusals import Checker, as_mismatch, refuse
from gbnf.decoding.writer import Setup
from gbnf.errors import GenerationError, MismatchError
from gbnf.results import Result, StopReason, Usage
from gbnf.runtime.completion import Rounds
from gbnf.runtime.scoring import Scores, score_texts
from gbnf.sampling.chain import SamplerChain
from gbnf.values.provenance import has_number, is_taken

# For a reply that fails a check of the schema's own, even without `retries`.
_ATTEMPTS = 3
# The most tokens that a model reasons for unasked, and the fewest that are worth it.
_UNASKED_REASONING, _LEAST_UNASKED_REASONING = 512, 48
# Llama 3 ends with this token when it expects a tool's reply.
_END_OF_MESSAGE = b"<|eom_id|>"


class Answering:
    """Makes the attempts at one reply. `_request` includes the model's reasoning, once there is some."""

    def __init__(self, request: Request, sampler: SamplerChain, setup: Setup) -> None:
        self._request, self._sampler, self._setup = request, sampler, setup
        self._options = setup.options
        self._progress = Progress.of(request)
        self._checker = Checker(setup.options["check"])
        self._attempts: list[Attempt] = []
        self._reasoning_tokens = self._reasoning_in_prompt = 0
        self._scores: Scores | None = None
        self._faults = 0
        # A call's mismatch, about which the model was told although the caller asked for no retries.
        self._misfit: MismatchError | None = None

    def run(self) -> Rounds[Result[Any]]:
        budget, whole_reply = self._options["reasoning_budget"], None
        if budget and (tokens := self._room_to_reason(budget)):
            yield from self._reason(tokens)
        if self._options["probabilities"]:
            whole_reply = yield from self._score()
        may_stop = budget is None and self._room_to_reason(_UNASKED_REASONING) >= _LEAST_UNASKED_REASONING
        asked = self._request
        attempt = self._attempt(asked, whole_reply=whole_reply, stops_if_unsure=may_stop)
        while True:
            yield [attempt]
            if (offset := attempt.decoder.unsure_at) is not None:
                yield from self._reason(self._room_to_reason(_UNASKED_REASONING), is_for_a_number=True)
                attempt = self._attempt(asked := self._request, back_to=offset)
                continue
            try:
                reply = self._validated(attempt)
                break
            except (InvalidReply, MismatchError) as fault:
                asked, attempt = self._after_fault(fault, attempt)
        result = self._result(reply, asked, attempt)
        if self._scores:
            result = _with_probabilities(result, asked, self._scores)
        attempt.send_chunk(reply, result)
        return result

    def _attempt(self, request: Request, **how: Any) -> Attempt:
        # A model that is not told what was wrong must sample, or it would write the same again.
        is_untold = self._faults and not (self._options["retries"] or self._misfit)
        sampler, most = self._sampler, self._options["max_tokens"]
        if is_untold or not sampler.is_greedy:
            sampler = sampler.for_attempt(self._faults)
        left = most and most - self._reasoning_tokens
        attempt = Attempt(request, sampler, self._setup, self._progress, max_tokens=left, **how)
        self._attempts.append(attempt)
        return attempt

    def _room_to_reason(self, most: int) -> int:
        """How many tokens a model with no reasoning mode may write freely before its answer, up to `most`."""
        request, options = self._request, self._options
        if not request.constrains_answer or request.can_think or options["raw"] or request.prefill:
            return 0
        spare = spare_tokens(request, self._setup, self._progress, options["max_tokens"])
        # The instructions move behind the reasoning, with a few more words and two turns' markup.
        in_context = spare_tokens(request, self._setup, self._progress, None) - 48
        return max(0, min(most, 3 * min(spare, in_context) // 4))

    def _reason(self, tokens: int, *, is_for_a_number: bool = False) -> Rounds[None]:
        request = self._request.free()
        progress = Progress.of(request, is_reasoning=True)
        attempt = Attempt(request, self._sampler.for_attempt(0), self._setup, progress, max_tokens=tokens)
        self._attempts.append(attempt)
        yield [attempt]
        reply = progress.detokenizer.finish(closed_early=False)
        attempt.send_chunk(reply)
        self._progress.detokenizer.add_reasoning(reply.text)
        self._reasoning_tokens = len(progress.transcript)
        # A reply without a number, such as an apology, would only lead the model away from its first answer.
        if not is_for_a_number or has_number(reply.text):
            self._request = self._request.after_reasoning(reply.text)
            self._reasoning_in_prompt = self._reasoning_tokens

    def _score(self) -> Rounds[str | None]:
        """Finds the probabilities of a choice. Returns the likeliest value's JSON if that is the answer."""
        request, sampler, most = self._request, self._sampler, self._options["max_tokens"]
        probe = Attempt(request, sampler, self._setup, Progress.of(request), max_tokens=most)
        self._scores = yield from score_texts(
            probe.prompt, request.labels or (), self._setup, is_seeded=sampler.is_seeded
        )
        return next(iter(_by_answer(request, self._scores))) if sampler.is_greedy else None

    def _validated(self, attempt: Attempt) -> Reply:
        if attempt.mismatch:
            raise attempt.mismatch
        detokenizer, is_cut = self._progress.detokenizer, attempt.stop_reason is StopReason.out_of_tokens
        candidate = detokenizer.candidate() if self._options["retries"] else attempt.text
        reply = self._checker.validated(candidate, lambda: detokenizer.finish(closed_early=is_cut))
        if misfit := self._misfit:
            argument = misfit.pointer.split("/")[3:]
            for leaf in detokenizer.parser.leaves():
                if leaf.pointer.split("/")[3:] == argument and not is_taken(leaf.text, self._request.said):
                    raise misfit
        return reply

    def _after_fault(self, fault: InvalidReply | MismatchError, attempt: Attempt) -> tuple[Request, Attempt]:
        """The next attempt, which goes back no further than it must. Raises if there is to be none."""
        request, retries, progress = self._request, self._options["retries"], self._progress
        self._faults += 1
        if isinstance(fault, InvalidReply) and not (retries or fault.by_validator):
            # A value that was taken from the conversation must not be replaced by sampling again.
            fault = as_mismatch(fault, progress.detokenizer.parser.leaves(), request.said) or fault
        may_answer_in_words = isinstance(fault, MismatchError) and request.may_decline(fault.pointer)
        if isinstance(fault, MismatchError):
            if self._faults > max(retries, may_answer_in_words):
                raise fault
        elif self._faults > max(retries, 0 if fault.by_validator else _ATTEMPTS - 1):
            message = f"no valid result in {self._faults} attempts: " * (self._faults > 1) + str(fault)
            raise GenerationError(message, text=fault.text or attempt.text) from fault.__cause__
        if retries or may_answer_in_words:
            request = request.after_refusal(
                attempt.mismatch.text if attempt.mismatch else attempt.text, str(fault)
            )
        progress.detokenizer.is_restarted = True
        if may_answer_in_words and isinstance(fault, MismatchError):
            self._misfit = None if retries else fault
            self._progress = progress._replace(transcript=Progress.of(request).transcript)
            progress.detokenizer.follow(request, self._progress.transcript)
            return request, self._attempt(request)
        return request, self._attempt(request, back_to=refuse(fault, self._request, progress))

    def _result(self, reply: Reply, request: Request, last: Attempt) -> Result[Any]:
        (transcript, detokenizer, _), reason, end = self._progress, last.stop_reason, last.decoder.end_token
        assert reason is not None
        waits = reply.tool_calls or (end is not None and request.tokenizer.piece(end) == _END_OF_MESSAGE)
        if reason is StopReason.end_of_turn and waits:
            reason = StopReason.end_of_message
        tokens, attempts = tuple(detokenizer.tokens), self._attempts
        usage = Usage(
            prompt_tokens=cells(last.prompt) - self._reasoning_in_prompt,
            completion_tokens=len(tokens) + self._reasoning_tokens,
            forced_tokens=sum(token.forced for token in tokens),
            cached_tokens=min(attempts[0].cached_tokens or 0, cells(last.prompt)),
            decodes=sum(attempt.decodes for attempt in attempts),
            truncated_tokens=request.truncated_tokens + last.window.dropped,
            reasoning_tokens=self._reasoning_tokens + detokenizer.thought_tokens,
        )
        leaves = in_bytes(detokenizer.parser.leaves(), transcript)
        return Result(
            reply.text,
            reply.value,
            tokens,
            reason,
            usage,
            reply.tool_calls,
            reply.reasoning,
            fields=fields_of(leaves, transcript, request.source, with_confidence=self._options["confidence"]),
            source=request.source.text if request.has_quotes else None,
            captures=reply.captures,
            looped=any(attempt.decoder.loops for attempt in attempts),
        )


def _by_answer(request: Request, scores: Scores) -> dict[str, float]:
    """The probability of each answer's JSON, over all its spellings, likeliest first."""
    totals: dict[str, float] = {}
    for spelling, (text, _) in (request.labels or {}).items():
        totals[text] = totals.get(text, 0.0) + scores.probabilities[spelling]
    return dict(sorted(totals.items(), key=lambda total: -total[1]))


def _with_probabilities(result: Result[Any], request: Request, scores: Scores) -> Result[Any]:
    totals = _by_answer(request, scores)
    values = dict((request.labels or {}).values())
    probabilities: dict[Any, float] = {}
    for text, probability in totals.items():
        probabilities[values[text]] = probabilities.get(values[text], 0.0) + probability
    fields = {
        pointer: each if each.confidence is None else replace(each, confidence=totals[result.text])
        for pointer, each in result.fields.items()
    }
    usage = replace(
        result.usage, decodes=result.usage.decodes + scores.decodes, cached_tokens=scores.cached_tokens
    )
    return replace(result, probabilities=probabilities, fields=fields, usage=usage)
