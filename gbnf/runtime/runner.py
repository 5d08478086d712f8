"""The inside of a `Model`: it starts completions, and waits for them in a thread or in an event loop."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Collection, Generator, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast

from gbnf.chat.request import make_request
from gbnf.decoding.attempt import Attempt
from gbnf.decoding.jump_forward import JumpForward
from gbnf.decoding.logit_bias import biases_by_id
from gbnf.decoding.transcript import Revision
from gbnf.decoding.writer import Setup
from gbnf.errors import Error, MismatchError
from gbnf.llama.tokenizer import Tokenizer
from gbnf.llama.vision import Projector
from gbnf.options import Options, checked
from gbnf.results import Chunk, Result, TraceStep
from gbnf.runtime.answering import answer
from gbnf.runtime.backend import Backend
from gbnf.runtime.completion import Completion, Deadline, Rounds
from gbnf.runtime.engine import Engine
from gbnf.sampling.chain import SamplerChain
from gbnf.support import checks, forking
from gbnf.support.recursion import deep
from gbnf.support.threads import in_thread

Key = TypeVar("Key")

PARALLEL = 16
# On Windows, Ctrl-C does not end a wait for a lock, and is noticed only between waits.
_LONGEST_WAIT_SECONDS = 0.2


class Runner:
    """`options` are the keywords of `Model.generate`, `output` among them."""

    def __init__(
        self, backend: Backend, tokenizer: Tokenizer, projector: Projector | None, host_bytes: int
    ) -> None:
        self.engine = Engine(backend, host_bytes)
        self._tokenizer = tokenizer
        self._projector = projector
        self._jump_forward = JumpForward(tokenizer)

    @property
    def prompt_tokens_read(self) -> int:
        """How many tokens of prompts the model has read since it was loaded, cached ones included."""
        return self.engine.scheduler.prompt_tokens_read

    @deep
    def start(
        self,
        prompt: Any,
        options: Mapping[str, Any],
        *,
        streamed: bool = False,
        traced: bool = False,
        caller: object = None,
    ) -> Completion:
        """Check the arguments, compile the constraint and lay out the prompt. Nothing is decoded yet.

        Completions with the same `caller` get one share of the model together. By default each has its own.
        """
        settings = self._checked(options)
        deadline = Deadline(settings["timeout"])
        sampler = SamplerChain(settings)
        chunks: deque[Chunk[Any]] = deque()
        n_ctx = self.engine.backend.n_ctx
        setup = Setup(
            settings, self._tokenizer, self._jump_forward, n_ctx, chunks if streamed else None, traced
        )
        self.engine.check_open()
        with forking.postponed():
            request = make_request(
                prompt, options.get("output"), settings, self._tokenizer, self._projector, n_ctx
            )
            rounds = _owned(answer(request, sampler, setup), caller or object(), settings["cache_key"])
            return Completion(rounds, deadline, chunks, is_constrained=request.constrains_answer)

    async def astart(self, prompt: Any, options: Mapping[str, Any], **how: Any) -> Completion:
        """As `start`, without blocking the event loop."""
        return await asyncio.wrap_future(in_thread(lambda: self.start(prompt, options, **how)))

    @deep
    def check_shared(self, options: Mapping[str, Any]) -> None:
        """Raise a mistake that every prompt of a batch would share, in place of failing each."""
        settings = self._checked(options)
        SamplerChain(settings)
        self.engine.check_open()
        if options.get("output") is not None or settings["tools"]:
            with forking.postponed():
                make_request(".", options.get("output"), settings, self._tokenizer)

    def run(self, completion: Completion) -> Generator[Chunk[Any]]:
        """Run the completion to its outcome, and yield its chunks if it is streamed."""
        try:
            while completion.chunks or completion.outcome is None:
                if completion.needs_update:
                    completion.update()
                elif completion.chunks:
                    yield completion.chunks.popleft()
                else:
                    self._wait([completion])
        finally:
            completion.cancel()

    async def arun(self, completion: Completion) -> AsyncGenerator[Chunk[Any]]:
        """As `run`, without blocking the event loop."""
        try:
            while completion.chunks or completion.outcome is None:
                if completion.needs_update:
                    await asyncio.wrap_future(in_thread(completion.update))
                elif completion.chunks:
                    yield completion.chunks.popleft()
                elif sequences := completion.unfinished:
                    news: Future[None] = Future()
                    news.set_running_or_notify_cancel()
                    self.engine.run(sequences, partial(news.set_result, None))
                    woken = asyncio.wrap_future(news)
                    try:  # Before Python 3.12, wait_for would lose a cancellation that comes with the news.
                        await asyncio.wait([woken], timeout=completion.deadline.time_left)
                    finally:
                        woken.cancel()
        finally:
            completion.cancel()

    def run_many(
        self, requests: Iterable[tuple[Key, Any, Mapping[str, Any]]], parallel: int = PARALLEL
    ) -> Generator[tuple[Key, Completion | Exception]]:
        """Each request's key and completion, or what kept it from starting, in the order in which they end.

        A request is a key, a prompt and options. Requests are read only as they are needed.
        """
        requests = iter(requests)
        parallel = min(checks.integer("parallel", parallel, 1), self.engine.backend.n_sequences)
        active: dict[Completion, Key] = {}
        caller = object()
        try:
            while True:
                while len(active) < parallel and (request := next(requests, None)):
                    key, prompt, options = request
                    self.engine.check_open()
                    try:
                        active[self.start(prompt, options, caller=caller)] = key
                    except (Error, TypeError, ValueError) as error:
                        yield key, error
                if not active:
                    return
                self._wait(active)
                for completion in [each for each in active if each.outcome is not None]:
                    yield active.pop(completion), completion
        finally:
            for completion in active:
                completion.cancel()

    def outcomes(
        self, requests: Iterable[tuple[Key, Any, Mapping[str, Any]]], parallel: int = PARALLEL
    ) -> Generator[tuple[Key, Result[Any] | Exception]]:
        """As `run_many`, with each request's result or error."""
        for key, ended in self.run_many(requests, parallel):
            yield key, outcome_of(ended)

    def trace(
        self, prompt: Any, options: Mapping[str, Any]
    ) -> tuple[Result[Any] | MismatchError, list[TraceStep], list[Revision]]:
        """The result or the value that was refused, each token of the reply, and what was decided."""
        completion = self.start(prompt, options, traced=True)
        deque(self.run(completion))
        outcome = completion.outcome if isinstance(completion.outcome, MismatchError) else completion.result()
        if not isinstance(attempt := completion.sequences[0], Attempt):
            return outcome, [], []
        return outcome, attempt.steps(), attempt.revisions

    def _checked(self, options: Mapping[str, Any]) -> Options:
        settings = checked(options)
        settings["logit_bias"] = biases_by_id(settings["logit_bias"], self._tokenizer)
        return settings

    def _wait(self, completions: Collection[Completion]) -> None:
        """Wait until one of the completions has news, and update them."""
        # Read first: a sequence that finishes right now then counts as news, and is not missed.
        sequences = [sequence for completion in completions for sequence in completion.unfinished]
        if not any(completion.needs_update for completion in completions):
            news: SimpleQueue[None] = SimpleQueue()
            self.engine.run(sequences, partial(news.put, None))
            while time_left := min(completion.deadline.time_left for completion in completions):
                with suppress(Empty):
                    news.get(timeout=min(time_left, _LONGEST_WAIT_SECONDS))
                    break
        for completion in completions:
            completion.update()


def _owned(rounds: Rounds[Result[Any]], caller: object, cache_key: str | None) -> Rounds[Result[Any]]:
    """The rounds, with their caller and key set on each sequence."""
    try:
        while True:
            for sequence in (sequences := next(rounds)):
                sequence.caller, sequence.cache_key = caller, cache_key
            yield sequences
    except StopIteration as end:
        return cast(Result[Any], end.value)


def outcome_of(ended: Completion | Exception) -> Result[Any] | Exception:
    outcome = ended if isinstance(ended, Exception) else ended.outcome
    assert outcome is not None
    return outcome
