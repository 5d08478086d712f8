"""From a request to its result, over as many attempts as that takes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gbnf.chat.reply import InvalidReply, Reply
from gbnf.chat.request import Request
from gbnf.decoding.attempt import Attempt, Setup
from gbnf.decoding.fields import fields_of
from gbnf.decoding.items import cells
from gbnf.errors import GenerationError
from gbnf.matching.filters.quote_guide import QuoteGuide
from gbnf.results import Result, StopReason, Usage
from gbnf.runtime.completion import Rounds
from gbnf.runtime.scoring import Scores, score_texts
from gbnf.sampling.chain import SamplerChain

# For a reply that fails a check of the schema's own, even without `retries`.
_ATTEMPTS = 3
# Llama 3 ends with this token when it expects a tool's reply.
_END_OF_MESSAGE = b"<|eom_id|>"


def answer(request: Request, sampler: SamplerChain, setup: Setup) -> Rounds[Result[Any]]:
    """Runs in the caller's thread, and so do the caller's validators."""
    retries = setup.options["retries"]
    attempts: list[Attempt] = []
    refused: list[str] = []
    asked, scores = request, None
    while True:
        # A model that is shown its fault stays greedy, until it writes what was refused before.
        draws = len(refused) - len(set(refused)) if retries else len(refused)
        attempt = Attempt(asked, sampler.for_attempt(draws), setup, is_retry=bool(attempts))
        if setup.options["probabilities"] and not attempts:
            scores = yield from score_texts(
                attempt.prompt, request.labels or (), setup, is_seeded=sampler.is_seeded
            )
            if sampler.is_greedy:
                likeliest = next(iter(_by_answer(request, scores)))
                attempt = Attempt(asked, sampler, setup, is_retry=False, whole_reply=likeliest)
        attempts.append(attempt)
        yield [attempt]
        try:
            reply = attempt.detokenizer.finish(closed_early=attempt.stop_reason is StopReason.out_of_tokens)
            break
        except InvalidReply as fault:
            if len(attempts) >= max(retries + 1, 1 if fault.by_validator else _ATTEMPTS):
                message = f"no valid result in {len(attempts)} attempts: " * (len(attempts) > 1) + str(fault)
                raise GenerationError(message, text=fault.text or attempt.text) from fault.__cause__
            refused.append(fault.text or attempt.text)
            if retries:
                asked = request.after_refusal(refused[-1], str(fault))
    result = _result(reply, asked, attempts, setup)
    if scores:
        result = _with_probabilities(result, request, scores)
    attempt.send_chunk(reply, result)
    return result


def _result(reply: Reply, request: Request, attempts: list[Attempt], setup: Setup) -> Result[Any]:
    last = attempts[-1]
    reason, decoder = last.stop_reason, last.decoder
    assert reason is not None
    end = decoder.end_token
    waits = reply.tool_calls or (end is not None and setup.tokenizer.piece(end) == _END_OF_MESSAGE)
    if reason is StopReason.end_of_turn and waits:
        reason = StopReason.end_of_message
    tokens = tuple(last.detokenizer.tokens)
    usage = Usage(
        prompt_tokens=cells(last.prompt),
        completion_tokens=len(tokens),
        forced_tokens=sum(token.forced for token in tokens),
        cached_tokens=min(attempts[0].cached_tokens or 0, cells(last.prompt)),
        decodes=sum(attempt.decodes for attempt in attempts),
        truncated_tokens=request.truncated_tokens + last.window.dropped,
    )
    quotes = decoder.guide if isinstance(decoder.guide, QuoteGuide) else None
    starts = quotes.quote_starts if quotes else ()
    fields = fields_of(last.detokenizer.parser.leaves(), last.text, starts, request.source, decoder.decisions)
    return Result(
        reply.text,
        reply.value,
        tokens,
        reason,
        usage,
        reply.tool_calls,
        reply.reasoning,
        fields=fields,
        source=request.source.text if quotes else None,
        captures=reply.captures,
    )


def _by_answer(request: Request, scores: Scores) -> dict[str, float]:
    """The probability of each answer's JSON, over all its spellings, likeliest first."""
    totals: dict[str, float] = {}
    for spelling, label in (request.labels or {}).items():
        totals[label.text] = totals.get(label.text, 0.0) + scores.probabilities[spelling]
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
