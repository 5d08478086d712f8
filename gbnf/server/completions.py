"""Runs the choices of one request on the engine, within the limits on slow schemas and grammars."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from functools import partial
from itertools import starmap, zip_longest
from typing import Any, TypeVar

from gbnf.errors import GenerationError, GrammarError, SchemaError
from gbnf.results import Chunk, ToolCall
from gbnf.runtime.completion import Completion
from gbnf.runtime.runner import Runner
from gbnf.server.body import ApiRequest
from gbnf.server.errors import BAD_ARGUMENTS, ApiError, refusal
from gbnf.server.monitoring import Record
from gbnf.support.threads import in_thread

_WATCH_SECONDS = 0.25

T = TypeVar("T")


async def in_time(work: Callable[[], T], params: Mapping[str, str], limit: float) -> T:
    """Read a request or compile its constraint, in a thread that is stopped after `limit` seconds."""
    done = asyncio.wrap_future(in_thread(work))
    try:
        if (await asyncio.wait([done], timeout=limit))[0]:
            return done.result()
    except BAD_ARGUMENTS as error:
        raise refusal(error, params) from None
    finally:
        done.cancel()
    raise _too_slow(params, "compiling the constraint and reading the prompt took", limit)


def check_engine(runner: Runner) -> None:
    if runner.engine.backend.failure is not None:
        message = "llama.cpp has failed and can decode no more; the server must be restarted"
        raise ApiError(message, status=503, code="backend_failed")


async def chunks(
    runner: Runner, request: ApiRequest, record: Record, limit: float
) -> AsyncGenerator[tuple[int, Chunk[Any]]]:
    """The chunks of all choices as they come, each with its choice's index. None of them is taken back.

    A choice ends with a chunk that has its result, which is the only one unless the request is streamed.
    The engine never waits for a client that reads slowly, as the queue takes all that is left.
    """
    queue: asyncio.Queue[tuple[int, Chunk[Any]] | Exception] = asyncio.Queue()
    # With one caller, all choices together get the share of the slots that a single reply would.
    start = partial(runner.start, streamed=request.body.stream, caller=object())
    check_engine(runner)
    completions = await in_time(lambda: [*starmap(start, request.choices())], request.params, limit)
    is_constrained = "output" in request.params
    record.sequences = [sequence for completion in completions for sequence in completion.sequences]

    async def run(index: int, completion: Completion) -> None:
        try:
            async with aclosing(_final_chunks(runner, completion, is_constrained)) as final:
                async for chunk in final:
                    if chunk.result:
                        record.add(completion, with_prompt=index % request.body.n == 0)
                    queue.put_nowait((index, chunk))
        except (GenerationError, GrammarError, SchemaError, ValueError) as error:
            queue.put_nowait(refusal(error, request.params))
        except Exception as error:
            queue.put_nowait(error)

    async def watch() -> None:
        overtime: dict[object, float] = {}
        while sum(overtime.values()) <= limit:
            await asyncio.sleep(_WATCH_SECONDS)
            overtime |= {each: each.overtime for completion in completions for each in completion.sequences}
        queue.put_nowait(_too_slow(request.params, "matching the constraint held up the engine for", limit))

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


async def _final_chunks(
    runner: Runner, completion: Completion, is_constrained: bool
) -> AsyncGenerator[Chunk[Any]]:
    """Passes chunks on until one may be taken back. The rest of the reply then comes with its result."""
    sent: list[Chunk[Any]] = []
    is_held = False
    async with aclosing(runner.arun(completion)) as attempts:
        async for chunk in attempts:
            is_held |= chunk.provisional or chunk.restarted
            if not (is_held or chunk.result):
                sent.append(chunk)
                yield chunk
    result, text = completion.result(), "".join(chunk.text for chunk in sent)
    calls = zip_longest(sent[-1].tool_calls if sent else (), result.tool_calls)
    if (is_constrained and not result.text.startswith(text)) or not all(starmap(_grows_into, calls)):
        raise GenerationError(
            "the reply was refused after a part of it was streamed; ask again without stream"
        )
    yield Chunk(
        _rest(result.text, text),
        _rest(result.reasoning or "", "".join(chunk.reasoning for chunk in sent)),
        tool_calls=result.tool_calls,
        result=result,
        tokens=result.tokens[sum(len(chunk.tokens) for chunk in sent) :],
    )


def _grows_into(sent: ToolCall | None, call: ToolCall | None) -> bool:
    return not sent or bool(
        call and call.name == sent.name and call.arguments_json.startswith(sent.arguments_json)
    )


def _rest(whole: str, sent: str) -> str:
    """What is left to send. If the model was asked again and began otherwise, that is a new paragraph."""
    return whole[len(sent) :] if whole.startswith(sent.rstrip()) else whole and f"\n\n{whole}"


def _too_slow(params: Mapping[str, str], what: str, limit: float) -> ApiError:
    message = f"{what} more than {limit:g} s, the server's limit (--grammar-timeout); make it simpler"
    return ApiError(message, params.get("output") or params.get("tools"), code="too_slow")
