"""Calls from several threads and event loops share one engine, and can be given up at any step."""

import _thread
import asyncio
import math
import pickle
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import numpy as np
import pytest
from pydantic import AfterValidator

import gbnf
from gbnf.model import runner_of
from tests.support.scripted import random_logits, scripted_model, writes
from tests.support.vocabularies import sentencepiece_gguf

DIGITS = re.compile("[0-9]{5}")
ENDLESS = {"output": re.compile("[0-9]{5000}"), "max_tokens": 6000, "raw": True, "drafts": False}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return gbnf.Vocabulary.from_gguf(sentencepiece_gguf(tmp_path_factory.mktemp("spm") / "vocab.gguf"))


@pytest.fixture
def slow(small):
    """A model whose decodes take a few milliseconds each, during which other threads run."""
    model = scripted_model(small, random_logits(small), n_ctx=8192)
    decode = model.backend.decode

    def slowly(spans, **options):
        time.sleep(0.002 + 0.001 * sum(len(span.tokens) for span in spans))
        return decode(spans, **options)

    model.backend.decode = slowly
    with model:
        yield model


@pytest.fixture
def pool():
    threads = ThreadPoolExecutor(8)
    yield threads
    threads.shutdown(wait=False)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def assert_decodes_alone(model):
    """The call that was given up takes no part in a later one's steps, apart from one under way."""
    before = len(model.backend.decodes)
    model.generate("next", output=DIGITS, raw=True)
    assert {len(spans) for spans in model.backend.decodes[before + 1 :]} == {1}


def test_a_short_call_overtakes_a_long_one_and_shares_its_decodes(slow, pool):
    long = pool.submit(slow.generate, "long", **ENDLESS)
    until(lambda: slow.backend.decodes)
    assert DIGITS.fullmatch(slow.generate("short", output=DIGITS).text)
    assert not long.done()
    assert max(map(len, slow.backend.decodes)) == 2


def test_a_long_prompt_is_read_in_parts_beside_a_reply(slow, pool):
    pool.submit(slow.generate, "long", **ENDLESS)
    until(lambda: slow.backend.decodes)
    slow.generate("x" * 700, raw=True, max_tokens=1)
    parts = [spans for spans in slow.backend.decodes if any(len(span.tokens) > 10 for span in spans)]
    assert len(parts) >= 6
    assert {len(spans) for spans in parts} == {2}


def test_a_sequence_whose_steps_are_slow_sits_some_out(slow, pool):
    pool.submit(slow.generate, "long", **ENDLESS)
    until(lambda: slow.backend.decodes)
    [long] = runner_of(slow).engine.scheduler.running
    long.rests_until = math.inf
    slow.generate("short", output=re.compile("[0-9]{30}"), drafts=False)
    assert sum(len(spans) == 2 for spans in slow.backend.decodes) <= 2
    decodes = long.decodes
    until(lambda: long.decodes > decodes)


@pytest.mark.parametrize("n_ctx", [8192, 700])
def test_a_caller_with_many_sequences_yields_a_slot_and_cells_to_another(small, pool, n_ctx):
    with scripted_model(small, random_logits(small), n_ctx=n_ctx) as model:
        runner, caller = runner_of(model), object()
        options = {"output": re.compile("[0-9]{600}"), "max_tokens": 650, "raw": True, "drafts": False}
        many = [runner.start(f"{number}" * 40, options, caller=caller) for number in range(64)]
        sequences = [sequence for completion in many for sequence in completion.sequences]
        runner.engine.run(sequences, lambda: None)
        until(lambda: len(model.backend.decodes) > 2)
        assert DIGITS.fullmatch(model.generate("a short call " * 10, output=DIGITS, raw=True).text)
        assert not any(sequence.is_finished for sequence in sequences)


def test_ctrl_c_is_noticed_where_it_wakes_no_lock(slow, pool):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    pool.submit(lambda: (until(lambda: slow.backend.decodes), _thread.interrupt_main()))
    with pytest.raises(KeyboardInterrupt):
        slow.generate("a", **ENDLESS)
    signal.signal(signal.SIGINT, before)
    assert len(slow.backend.decodes) < 4000


def test_the_tokens_of_a_prompt_are_counted_while_it_is_read(small):
    counts, noise = [], random_logits(small)
    model = scripted_model(small, noise, n_batch=64)
    scheduler = runner_of(model).engine.scheduler
    decode = model.backend.decode
    model.backend.decode = lambda spans: counts.append(scheduler.prompt_tokens_read) or decode(spans)
    size = model.generate("x" * 200, raw=True, max_tokens=5).usage.prompt_tokens
    assert counts[:3] == [0, 64, 128]
    assert scheduler.prompt_tokens_read == size


def test_a_validator_that_waits_does_not_stop_other_calls(slow, pool):
    entered, released = threading.Event(), threading.Event()

    def wait(value):
        entered.set()
        return released.wait(30)

    waiting = pool.submit(slow.generate, "a", output=Annotated[bool, AfterValidator(wait)], raw=True)
    entered.wait(30)
    slow.generate("b", output=DIGITS)
    assert not waiting.done()
    released.set()
    assert waiting.result().value is True


def test_a_timeout_raises_and_frees_the_sequence(slow):
    with pytest.raises(TimeoutError, match=r"timeout of 0\.3 s") as caught:
        slow.generate("a", timeout=0.3, **ENDLESS)
    assert isinstance(caught.value, gbnf.GenerationError)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.text) == (str(caught.value), caught.value.text)
    assert_decodes_alone(slow)


def test_each_prompt_of_a_batch_has_its_own_timeout(slow):
    late, quick = slow.batch(["a", "b"], per_prompt=[{**ENDLESS, "timeout": 0.1}, {"output": DIGITS}])
    assert isinstance(late, gbnf.GenerationTimeout)
    assert DIGITS.fullmatch(quick.text)


def test_a_slowly_read_stream_times_out_while_others_keep_the_engine_busy(slow, pool):
    pool.submit(slow.generate, "long", **ENDLESS)
    with pytest.raises(gbnf.GenerationTimeout):
        for _ in slow.stream("a", output=re.compile("[0-9]{200}"), drafts=False, timeout=0.2):
            time.sleep(0.02)


def test_an_error_in_the_engine_itself_fails_the_call_and_no_later_one(slow, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(runner_of(slow).engine.scheduler, "add", None)
        slow.generate("a", output=DIGITS)
    assert DIGITS.fullmatch(slow.generate("a", output=DIGITS).text)


def test_a_dropped_stream_frees_its_sequence(slow):
    next(slow.stream("a", **ENDLESS))
    assert_decodes_alone(slow)


def test_an_unread_stream_pauses(slow):
    stream = slow.stream("a", **ENDLESS)
    next(stream)
    slow.generate("b", output=re.compile("[0-9]{40}"), drafts=False)
    assert sum(len(spans) == 2 for spans in slow.backend.decodes) <= 8
    assert next(stream).text


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_frees_the_sequence(slow, pool):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    main = threading.get_ident()
    pool.submit(lambda: (until(lambda: slow.backend.decodes), signal.pthread_kill(main, signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        slow.generate("a", **ENDLESS)
    signal.signal(signal.SIGINT, before)
    assert_decodes_alone(slow)


def test_closing_ends_the_calls_of_other_threads(slow, pool):
    calls = [pool.submit(slow.generate, prompt, **ENDLESS) for prompt in "ab"]
    until(lambda: any(len(spans) == 2 for spans in slow.backend.decodes))
    slow.close()
    for call in calls:
        with pytest.raises(gbnf.ModelError, match="closed"):
            call.result(30)


def test_an_idle_model_has_no_thread(slow):
    slow.generate("a", output=DIGITS)
    until(lambda: not any(thread.name == "gbnf-engine" for thread in threading.enumerate()))
    assert DIGITS.fullmatch(slow.generate("a", output=DIGITS).text)


def test_a_failing_sequence_does_not_take_its_neighbours_along(small):
    noise, bad = random_logits(small), small.tokenize("x")[-1]
    model = scripted_model(
        small, lambda prompt, reply: noise(prompt, reply) * (np.nan if bad in prompt else 1)
    )
    failed, fine = model.batch(["x", "a"], output=DIGITS, raw=True)
    assert isinstance(failed, gbnf.GenerationError)
    assert DIGITS.fullmatch(fine.text)


def test_async_calls_equal_the_others_and_share_decodes(slow):
    async def streamed(prompt):
        chunks = [chunk async for chunk in slow.astream(prompt, output=DIGITS)]
        assert "".join(chunk.text for chunk in chunks) == chunks[-1].result.text
        return chunks[-1].result

    async def main():
        endless = asyncio.ensure_future(slow.agenerate("c", **ENDLESS))
        await asyncio.to_thread(until, lambda: slow.backend.decodes)
        results = await asyncio.gather(slow.agenerate("a", output=DIGITS), streamed("b"))
        endless.cancel()
        return results

    assert asyncio.run(main()) == [slow.generate(prompt, output=DIGITS) for prompt in "ab"]
    assert max(map(len, slow.backend.decodes)) > 1
    assert_decodes_alone(slow)


def test_a_cancellation_that_comes_with_a_chunk_is_not_lost(slow):
    async def read(started):
        async for _ in slow.astream("a", **ENDLESS):
            started.set()

    async def main():
        task = asyncio.create_task(read(started := asyncio.Event()))
        await started.wait()
        [sequence] = runner_of(slow).engine.scheduler.running
        until(lambda: sequence.has_news)  # It blocks the loop, so the chunk and the cancellation meet.
        time.sleep(0.05)
        task.cancel()
        await asyncio.wait([task], timeout=10)
        return task.cancelled()

    assert asyncio.run(main())


def test_async_calls_time_out_and_can_be_dropped(slow):
    async def main():
        with pytest.raises(gbnf.GenerationTimeout):
            await slow.agenerate("a", timeout=0.05, **ENDLESS)
        with pytest.raises(gbnf.GenerationTimeout):
            async for _ in slow.astream("a", timeout=0.05, **ENDLESS):
                pass
        with pytest.raises(ValueError, match="max_tokens"):
            await slow.agenerate("a", max_tokens=0)
        stream = slow.astream("a", **ENDLESS)
        await anext(stream)
        await stream.aclose()

    asyncio.run(main())
    assert_decodes_alone(slow)


def test_a_validator_does_not_run_in_the_event_loop(slow):
    where = Annotated[bool, AfterValidator(lambda _: threading.get_ident())]
    assert asyncio.run(slow.agenerate("a", output=where, raw=True)).value != threading.get_ident()


def test_logit_bias_takes_ids_and_the_text_of_a_token(small):
    model = scripted_model(small, writes(small, "1"))
    digit = re.compile("[12]")
    [one] = [token for token in range(len(small)) if small.piece(token) == b"1"][-1:]
    assert model.generate("a", output=digit).text == "1"
    assert model.generate("a", output=digit, logit_bias={"2": 200}).text == "2"
    assert model.generate("a", output=digit, logit_bias={one: -math.inf}).tokens[0].id != one
    for bias in ({"two words": 1}, {len(small): 1}, {one: math.nan}):
        with pytest.raises(ValueError, match="logit_bias"):
            model.generate("a", logit_bias=bias)
