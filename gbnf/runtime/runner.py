"""The inside of a `Model`: it starts completions, and waits for them in a thread or in an event loop."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Collection, Generator, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from gbnf.chat.request import make_request
from gbnf.decoding.attempt import Attempt
from gbnf.decoding.jump_forward import JumpForward
from gbnf.decoding.logit_bias import biases_by_id
from gbnf.decoding.transcript import Revision
from gbnf.decoding.writer import Setup
from gbnf.errors import Error, MismatchError
from gbnf.llama.context import Context
from gbnf.llama.tokenizer import Tokenizer
from gbnf.llama.vision import Projector
from gbnf.options import PARALLEL, Options, checked
from gbnf.results import Chunk, Result, TraceStep
from gbnf.runtime.answering import Answering
from gbnf.runtime.completion import Completion
from gbnf.runtime.engine import Engine
from gbnf.sampling.chain import SamplerChain
from gbnf.support import checks, forking
from gbnf.support.recursion import deep
from gbnf.support.threads import in_thread

Key = TypeVar("Key")

# On Windows, Ctrl-C does not end a wait for a lock, and is noticed only between waits.
_LONGEST_WAIT_SECONDS = 0.2


class Runner:
    """`options` are the keywords of `Model.generate`, `output` among them."""

    def __init__(
        self, backend: Context, tokenizer: Tokenizer, projector: Projector | None, host_bytes: int
    ) -> None:
        self.engine = Engine(backend, host_bytes)
        self._tokenizer = tokenizer
        self._projector = projector
        self._jump_forward = JumpForward(tokenizer)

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
        asked_at = time.monotonic()
        settings, sampler = self._checked(options)
        chunks: deque[Chunk[Any]] = deque()
        n_ctx = self.engine.backend.n_ctx
        setup = Setup(
            settings, self._tokenizer, self._jump_forward, n_ctx, chunks if streamed else None, traced
        )
        with forking.postponed():
            request = make_request(
                prompt, options.get("output"), settings, self._tokenizer, self._projector, n_ctx
            )
            rounds = Answering(request, sampler, setup).run()
            return Completion(
                rounds, settings, asked_at, chunks, caller or object(), request.constrains_answer
            )

    async def astart(self, prompt: Any, options: Mapping[str, Any], **how: Any) -> Completion:
        """As `start`, without blocking the event loop."""
        return await asyncio.wrap_future(in_thread(lambda: self.start(prompt, options, **how)))

    @deep
    def check_shared(self, options: Mapping[str, Any]) -> None:
        """Raise a mistake that every prompt of a batch would share, in place of failing each."""
        settings, _ = self._checked(options)
        if options.get("output") is not None or settings["tools"]:
            with forking.postponed():
                make_request(".", options.get("output"), settings, self._tokenizer)

    def run(self, completion: Completion) -> Generator[Chunk[Any]]:
        """Run the completion to its outcome, and yield its chunks if it is streamed."""
        try:
            while completion.chunks or completion.outcome is None:
                if completion.chunks and not completion.needs_update:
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
                        await asyncio.wait([woken], timeout=completion.time_left)
                    finally:
                        woken.cancel()
        finally:
            completion.cancel()

    def outcomes(
        self,
        requests: Iterable[tuple[Key, Any, Mapping[str, Any]]],
        parallel: int = PARALLEL,
        on_end: Callable[[Completion], object] = lambda _: None,
    ) -> Generator[tuple[Key, Result[Any] | Exception]]:
        """Each request's key with its result or error, in the order in which they end.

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
                for completion in list(active):
                    if completion.outcome is not None:
                        on_end(completion)
                        yield active.pop(completion), completion.outcome
        finally:
            for completion in active:
                completion.cancel()

    def trace(
        self, prompt: Any, options: Mapping[str, Any]
    ) -> tuple[Result[Any] | MismatchError, list[TraceStep], list[Revision]]:
        """The result or the value that was refused, each token of the reply, and what was decided."""
        completion = self.start(prompt, options, traced=True)
        deque(self.run(completion))
        outcome = completion.outcome if isinstance(completion.outcome, MismatchError) else completion.result()
        if not isinstance(attempt := completion.sequences[0], Attempt):
            return outcome, [], []
        return outcome, attempt.steps(), attempt.transcript.revisions

    def _checked(self, options: Mapping[str, Any]) -> tuple[Options, SamplerChain]:
        settings = checked(options)
        settings["logit_bias"] = biases_by_id(settings["logit_bias"], self._tokenizer)
        self.engine.check_open()
        return settings, SamplerChain(settings)

    def _wait(self, completions: Collection[Completion]) -> None:
        """Wait until one of the completions has news, and update them."""
        # Read first: a sequence that finishes right now then counts as news, and is not missed.
        sequences = [sequence for completion in completions for sequence in completion.unfinished]
        if not any(completion.needs_update for completion in completions):
            news: SimpleQueue[None] = SimpleQueue()
            self.engine.run(sequences, partial(news.put, None))
            while time_left := min(completion.time_left for completion in completions):
                with suppress(Empty):
                    news.get(timeout=min(time_left, _LONGEST_WAIT_SECONDS))
                    break
        for completion in completions:
            completion.update()
