"""From a request to its result, over as many attempts as that takes."""

from __future__ import annotations

from typing import Any

from gbnf.decoding.items import cells
from gbnf.decoding.request import InvalidReply, Reply, Request
from gbnf.errors import GenerationError
from gbnf.results import Result, StopReason, Usage
from gbnf.runtime.attempt import Attempt, Setup
from gbnf.runtime.completion import Rounds
from gbnf.sampling.chain import SamplerChain

_ATTEMPTS = 3
# Llama 3 ends with this token when it expects a tool's reply.
_END_OF_MESSAGE = b"<|eom_id|>"


def answer(request: Request, sampler: SamplerChain, setup: Setup) -> Rounds[Result[Any]]:
    """Runs in the caller's thread, and so do the caller's validators."""
    attempts: list[Attempt] = []
    while True:
        attempt = Attempt(request, sampler.for_attempt(len(attempts)), setup, is_retry=bool(attempts))
        attempts.append(attempt)
        yield [attempt]
        try:
            reply = attempt.detokenizer.finish(closed_early=attempt.stop_reason is StopReason.out_of_tokens)
        except InvalidReply as fault:
            if len(attempts) < _ATTEMPTS:
                continue
            message = f"no valid result in {_ATTEMPTS} attempts: {fault}"
            raise GenerationError(message, text=attempt.text) from fault.__cause__
        result = _result(reply, attempts, setup)
        attempt.send_chunk(reply, result)
        return result


def _result(reply: Reply, attempts: list[Attempt], setup: Setup) -> Result[Any]:
    last = attempts[-1]
    reason, end = last.stop_reason, last.decoder.end_token
    assert reason is not None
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
    )
    return Result(reply.text, reply.value, tokens, reason, usage, reply.tool_calls, reply.reasoning)
