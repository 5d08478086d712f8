"""Runs the choices of one request on the engine, within the limits on slow schemas and grammars."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from gbnf.errors import GenerationError, GrammarError, SchemaError
from gbnf.results import Chunk
from gbnf.runtime.completion import Completion
from gbnf.runtime.runner import Runner
from gbnf.server.errors import BAD_ARGUMENTS, ApiError, refusal
from gbnf.server.requests import ApiRequest
from gbnf.support.threads import in_thread

_WATCH_SECONDS = 0.25


async def start(runner: Runner, request: ApiRequest, limit: float) -> list[Completion]:
    """Compile the constraint and lay out the prompts, in a thread that is stopped after `limit` seconds."""

    def start_all() -> list[Completion]:
        return [
            runner.start(prompt, options, streamed=request.stream) for prompt, options in request.choices()
        ]

    started = asyncio.wrap_future(in_thread(start_all))
    try:
        if (await asyncio.wait([started], timeout=limit))[0]:
            return started.result()
    except BAD_ARGUMENTS as error:
        raise refusal(error, request.fields, request.constraint) from None
    finally:
        started.cancel()
    raise _too_slow(request, "compiling the constraint and reading the prompt took", limit)


async def chunks(
    runner: Runner, request: ApiRequest, completions: list[Completion], limit: float
) -> AsyncGenerator[tuple[int, Chunk[Any]]]:
    """The chunks of all choices as they come, each with its choice's index. None of them is taken back.

    A choice ends with a chunk that has its result, which is the only one unless the request is streamed.
    The engine never waits for a client that reads slowly, as the queue takes all that is left.
    """
    queue: asyncio.Queue[tuple[int, Chunk[Any]] | Exception] = asyncio.Queue()

    async def run(index: int, completion: Completion) -> None:
        try:
            async with aclosing(_final_chunks(runner, completion)) as final:
                async for chunk in final:
                    queue.put_nowait((index, chunk))
        except (GenerationError, GrammarError, SchemaError, ValueError) as error:
            queue.put_nowait(refusal(error, request.fields, request.constraint))
        except Exception as error:
            queue.put_nowait(error)

    async def watch() -> None:
        overtime: dict[object, float] = {}
        while sum(overtime.values()) <= limit:
            await asyncio.sleep(_WATCH_SECONDS)
            overtime |= {each: each.overtime for completion in completions for each in completion.sequences}
        queue.put_nowait(_too_slow(request, "matching the constraint held up the engine for", limit))

    tasks = [asyncio.create_task(work) for work in (watch(), *map(run, range(len(completions)), completions))]
    try:
        running = len(completions)
        while running:
            if isinstance(item := await queue.get(), Exception):
                raise item
            running -= item[1].result is not None
            yield item
    finally:
        for task in tasks:
            task.cancel()


async def _final_chunks(runner: Runner, completion: Completion) -> AsyncGenerator[Chunk[Any]]:
    """Holds back the chunks of an attempt that may yet be generated again, until it has its result."""
    held: list[Chunk[Any]] = []
    has_sent = has_ended = False
    async with aclosing(runner.arun(completion)) as attempts:
        async for chunk in attempts:
            if chunk.restarted and has_sent:
                raise GenerationError(
                    "the reply failed a check after it was streamed; ask again without stream"
                )
            if chunk.restarted:
                held.clear()
            held.append(chunk)
            if chunk.result or not chunk.provisional:
                for each in held:
                    yield each
                held.clear()
                has_sent, has_ended = True, chunk.result is not None
    if not has_ended:
        yield Chunk(result=completion.result())


def _too_slow(request: ApiRequest, what: str, limit: float) -> ApiError:
    param = request.constraint or ("tools" if "tools" in request.fields else None)
    message = f"{what} more than {limit:g} s, the server's limit (--grammar-timeout); make it simpler"
    return ApiError(message, param, code="too_slow")
