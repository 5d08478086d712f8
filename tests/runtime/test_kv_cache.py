"""Whatever the cache has been through, a call gets the logits of a fresh one. On real llama.cpp."""

import random
import re
import string
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

import gbnf
from gbnf.llama.batch import Span
from gbnf.llama.context import Context
from gbnf.llama.weights import Weights
from gbnf.model import runner_of
from tests.support.chats import request_of
from tests.support.tiny_models import KINDS, tiny_model

pytestmark = pytest.mark.filterwarnings("ignore:.*closed early")

REPLY = re.compile("name: [a-c]{3,12}, age: [0-9]{2}")
# Rounding moves a log-probability by less than half of this, and lost cells by 0.6 or more.
TOLERANCE = 0.1


@pytest.fixture(scope="module", params=KINDS)
def path(request, tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny"), request.param)


@pytest.fixture(scope="module")
def fresh(path):
    """llama.cpp alone, as the judge."""
    context = Context(Weights(path), None, n_ctx=1024, n_threads=1)
    yield context
    context.close()


def letters(rng, least, most=None):
    return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(least, most or least)))


def assert_fresh(fresh, model, prompt, result, **options):
    tokens = list(request_of(prompt, model.vocabulary, **options).prompt)
    rows = range(len(tokens) - 1, len(tokens) + len(result.tokens) - 1)
    fresh.clear()
    [logits] = fresh.decode([Span(0, 0, tokens + [token.id for token in result.tokens], rows)])
    expected = [
        row[token.id] - np.logaddexp.reduce(row) for row, token in zip(logits, result.tokens, strict=True)
    ]
    assert [token.logprob for token in result.tokens] == pytest.approx(expected, abs=TOLERANCE)


def test_each_kind_is_recognised(path):
    assert Weights(path).cache_kind == path.stem


def test_prompts_that_share_a_start_and_outgrow_the_window(path, fresh):
    rng = random.Random(0)
    start = letters(rng, 100)
    prompts = [start + letters(rng, 64, 200) for _ in range(24)]
    with gbnf.load(path, n_ctx=1024, n_threads=1) as model:
        options = {"raw": True, "output": REPLY, "logprobs": True}
        results = model.batch(prompts, parallel=2, **options)
        results += [model.generate(prompt, **options) for prompt in prompts[:6]]
        for prompt, result in zip(prompts + prompts[:6], results, strict=True):
            assert_fresh(fresh, model, prompt, result, raw=True)
    assert all(result.usage.cached_tokens >= 100 for result in results[1:])


def test_the_system_message_and_earlier_turns_are_decoded_once(path):
    rng = random.Random(0)
    system = letters(rng, 200)
    with gbnf.load(path, n_threads=1) as model:
        model.generate(letters(rng, 200), system=system, output=REPLY)
        messages = [{"role": "user", "content": letters(rng, 200)}]
        second = model.generate(messages, system=system, output=REPLY)
        messages += [{"role": "assistant", "content": "edited"}, {"role": "user", "content": "And?"}]
        third = model.generate(messages, system=system, output=REPLY)
    assert second.usage.cached_tokens > 200
    assert third.usage.cached_tokens > 400


def test_system_messages_that_alternate_stay_cached(path):
    rng = random.Random(0)
    systems = [letters(rng, 80) for _ in range(3)]
    with gbnf.load(path, n_threads=1) as model:
        results = [model.generate(letters(rng, 30), system=system, output=REPLY) for system in systems * 6]
    assert all(result.usage.cached_tokens > 80 for result in results[3:])


def random_traffic(model, rng, rounds):
    """Calls, batches and dropped streams over a few shared starts. Yields each prompt, options and result."""
    starts = [letters(random.Random(number), 40 + 50 * number) for number in range(3)]

    def prompt():
        return rng.choice(starts)[: rng.choice([20, 1000, 1000])] + letters(rng, 1, 150)

    open_streams = []
    for _ in range(rounds):
        options = {"raw": rng.random() < 0.5, "output": REPLY, "logprobs": True}
        options |= rng.choice([{}, {"temperature": 1.0}, {"temperature": 1.0, "seed": 5}])
        match rng.choice(["call", "batch", "stream", "drop"]):
            case "call":
                yield (text := prompt()), options, model.generate(text, **options)
            case "batch":
                texts = [prompt() for _ in range(rng.randint(2, 6))]
                results = model.batch(texts, parallel=rng.choice([2, 6]), **options)
                yield from ((text, options, result) for text, result in zip(texts, results, strict=True))
            case "stream":
                stream = model.stream(text := prompt(), **options)
                next(stream)
                open_streams.append((text, options, stream))
            case "drop" if open_streams:
                open_streams.pop(0)[2].close()
    yield from ((text, options, list(stream)[-1].result) for text, options, stream in open_streams)


@pytest.mark.parametrize("n_ctx", [512, 2048])
def test_any_mix_of_callers_gets_the_logits_of_a_fresh_cache(path, fresh, n_ctx):
    with gbnf.load(path, n_ctx=n_ctx, n_threads=1) as model, ThreadPoolExecutor(3) as pool:
        runs = pool.map(lambda seed: list(random_traffic(model, random.Random(seed), 12)), range(3))
        done = [each for run in runs for each in run]
        assert len(done) > 30
        for prompt, options, result in done:
            assert_fresh(fresh, model, prompt, result, raw=options["raw"])
        engine = runner_of(model).engine
        for prompt, options, result in done:
            if "seed" in options and engine.backend.n_exact_batch:
                engine.clear_cache()
                assert model.generate(prompt, **options) == result


def test_seeded_calls_start_a_long_one_over_at_most_once(path, monkeypatch):
    with gbnf.load(path, n_threads=1) as model, ThreadPoolExecutor(1) as pool:
        backend, decoded = runner_of(model).engine.backend, []
        decode = backend.decode
        monkeypatch.setattr(
            backend, "decode", lambda spans, **how: decoded.extend(spans) or decode(spans, **how)
        )
        long = pool.submit(model.generate, "x" * 1500, raw=True, max_tokens=1, timeout=60)
        for number in count():
            model.generate(f"{number}", raw=True, max_tokens=2, temperature=1.0, seed=1)
            if long.done():
                break
        assert long.result().usage.prompt_tokens > 1500
    assert sum(len(span.tokens) for span in decoded if len(span.tokens) > 20) < 3100


def test_batches_of_seeded_and_other_prompts_end_in_a_tight_context(path):
    rng = random.Random(0)
    with gbnf.load(path, n_ctx=400, n_threads=1) as model:
        for _ in range(15):
            start = letters(rng, 0, 100)
            prompts = [start + letters(rng, 1, 200) for _ in range(5)]
            own = [rng.choice([{}, {"temperature": 1.0, "seed": 1}]) for _ in prompts]
            results = model.batch(prompts, per_prompt=own, max_tokens=3, timeout=60)
            assert all(isinstance(result, gbnf.Result) for result in results)
