"""Whatever the cache has been through, a call gets the logits of a fresh one. On real llama.cpp."""

import random
import re
import string
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, pairwise

import numpy as np
import pytest

import gbnf
from gbnf.decoding.sequence import Feed, Sequence
from gbnf.llama.batch import Span
from gbnf.llama.context import Context
from gbnf.llama.weights import Weights
from gbnf.model import runner_of
from gbnf.vocabulary import tokenizer_of
from tests.support.chats import request_of
from tests.support.tiny_models import KINDS, tiny_model

pytestmark = pytest.mark.filterwarnings("ignore:.*closed early")

REPLY = re.compile("name: [a-c]{3,12}, age: [0-9]{2}")
# Rounding moves a log-probability by less than half of this, and lost cells by 0.6 or more.
TOLERANCE = 0.1


@pytest.fixture(scope="module", params=[*KINDS, "small-window"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def path(kind, tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny"), kind.replace("small", "sliding"))


@pytest.fixture
def load(kind, path):
    """A "small-window" cache holds only each sequence's window, as it does in a long context."""
    return partial(gbnf.load, path, n_threads=1, llama={"swa_full": kind != "small-window"})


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


def test_prompts_that_share_a_start_and_outgrow_the_window(load, fresh):
    rng = random.Random(0)
    start = letters(rng, 100)
    prompts = [start + letters(rng, 64, 200) for _ in range(24)]
    with load(n_ctx=1024) as model:
        options = {"raw": True, "output": REPLY, "logprobs": True}
        results = model.batch(prompts, parallel=2, **options)
        results += [model.generate(prompt, **options) for prompt in prompts[:6]]
        for prompt, result in zip(prompts + prompts[:6], results, strict=True):
            assert_fresh(fresh, model, prompt, result, raw=True)
    assert all(result.usage.cached_tokens >= 100 for result in results[1:])


def test_the_system_message_and_earlier_turns_are_decoded_once(load):
    rng = random.Random(0)
    system = letters(rng, 200)
    with load() as model:
        model.generate(letters(rng, 200), system=system, output=REPLY)
        messages = [{"role": "user", "content": letters(rng, 200)}]
        second = model.generate(messages, system=system, output=REPLY)
        messages += [{"role": "assistant", "content": "edited"}, {"role": "user", "content": "And?"}]
        third = model.generate(messages, system=system, output=REPLY)
    assert second.usage.cached_tokens > 200
    assert third.usage.cached_tokens > 400


def test_system_messages_that_alternate_stay_cached(load):
    rng = random.Random(0)
    systems = [letters(rng, 80) for _ in range(3)]
    with load() as model:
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


@pytest.mark.parametrize(("n_ctx", "cache_mb"), [(512, 0), (512, 64), (2048, 1)])
def test_any_mix_of_callers_gets_the_logits_of_a_fresh_cache(load, fresh, n_ctx, cache_mb):
    with load(n_ctx=n_ctx, cache_mb=cache_mb) as model, ThreadPoolExecutor(3) as pool:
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


def test_seeded_calls_never_start_a_long_one_over(load, monkeypatch):
    with load() as model, ThreadPoolExecutor(1) as pool:
        decoded = decoded_spans(model, monkeypatch)
        long = pool.submit(model.generate, "x" * 1500, raw=True, max_tokens=1, timeout=60)
        for number in count():
            model.generate(f"{number}", raw=True, max_tokens=2, temperature=1.0, seed=1)
            if long.done():
                break
        assert long.result().usage.prompt_tokens > 1500
    assert sum(len(span.tokens) for span in decoded if len(span.tokens) > 20) < 1600


def test_batches_of_seeded_and_other_prompts_end_in_a_tight_context(load):
    rng = random.Random(0)
    with load(n_ctx=400) as model:
        for _ in range(15):
            start = letters(rng, 0, 100)
            prompts = [start + letters(rng, 1, 200) for _ in range(5)]
            own = [rng.choice([{}, {"temperature": 1.0, "seed": 1}]) for _ in prompts]
            results = model.batch(prompts, per_prompt=own, max_tokens=3, timeout=60)
            assert all(isinstance(result, gbnf.Result) for result in results)


def decoded_spans(model, monkeypatch):
    backend, spans = runner_of(model).engine.backend, []
    decode = backend.decode
    monkeypatch.setattr(backend, "decode", lambda new: spans.extend(new) or decode(new))
    return spans


def test_conversations_that_outgrow_the_context_come_back_from_host_memory(load, fresh):
    rng = random.Random(0)
    chats = [[{"role": "user", "content": letters(rng, 200)}] for _ in range(12)]
    with load(n_ctx=1024) as model:
        for turn in range(3):
            for messages in chats:
                result = model.generate(messages, output=REPLY, logprobs=True)
                assert result.usage.cached_tokens > 200 or turn == 0
                assert_fresh(fresh, model, messages, result)
                messages += [{"role": "assistant", "content": "Yes"}, {"role": "user", "content": "And?"}]


def test_host_memory_stays_within_cache_mb_and_keeps_the_latest(load):
    rng = random.Random(0)
    prompts = [letters(rng, 400) for _ in range(80)]
    with load(n_ctx=512, cache_mb=1) as model:
        for prompt in prompts:
            model.generate(prompt, raw=True, max_tokens=1)
        entries = runner_of(model).engine.scheduler.cache.host.entries
        assert (
            0 < sum(len(piece) for each in entries for *_, state in each.blocks for piece in state) <= 2**20
        )
        assert model.generate(prompts[-2], raw=True, max_tokens=1).usage.cached_tokens >= 400
        assert model.generate(prompts[0], raw=True, max_tokens=1).usage.cached_tokens < 10


@pytest.mark.parametrize("n_ctx", [256, 2048])
def test_calls_with_different_keys_share_nothing(load, n_ctx):
    prompt = letters(random.Random(0), 200)
    with load(n_ctx=n_ctx) as model:
        keys = [{"cache_key": key} for key in ("a", "b", None, "")]
        for is_first in (True, False):
            for result in model.batch([prompt] * 4, per_prompt=keys, raw=True, max_tokens=2):
                assert result.usage.cached_tokens == (0 if is_first else result.usage.prompt_tokens - 1)


def test_seeded_calls_leave_the_cached_prompts_of_others(load):
    rng = random.Random(0)
    prompts = [letters(rng, 100) for _ in range(4)]
    with load() as model:
        model.batch(prompts, raw=True, max_tokens=1)
        model.generate("new", raw=True, max_tokens=5, temperature=1.0, seed=1)
        assert not runner_of(model).engine.scheduler.cache.host.entries
        for prompt in prompts:
            assert model.generate(prompt + "more", raw=True, max_tokens=1).usage.cached_tokens >= 100


class Rewinder(Sequence):
    """Appends tokens and takes up to 40 back, as the decoder does, and keeps the logits that it gets."""

    def __init__(self, rng, table):
        super().__init__([rng.randrange(5, 261) for _ in range(300)], table)
        self.rng, self.items, self.seen, self.rewinds = rng, self.prompt.copy(), [], 0

    def _feed(self, company, estimates):
        return Feed(self.items.copy(), [len(self.items) - 1])

    def _advance(self, feed, rows):
        for logits in rows.values():
            self.seen.append((feed.items, logits.copy()))
            if self.rng.random() < 0.08:
                del self.items[max(len(self.prompt), len(self.items) - self.rng.randint(1, 40)) :]
                self.rewinds += 1
            self.items += [self.rng.randrange(5, 261) for _ in range(self.rng.randint(1, 5))]
        self.is_finished = len(self.seen) == 100


@pytest.mark.parametrize("count", [1, 3])
def test_a_rewound_sequence_has_fresh_logits_and_does_not_read_its_prompt_again(
    load, fresh, monkeypatch, count
):
    with load(n_ctx=2048, cache_mb=0) as model:
        spans = decoded_spans(model, monkeypatch)
        sequences = [Rewinder(random.Random(n), tokenizer_of(model.vocabulary).table) for n in range(count)]
        while unfinished := [each for each in sequences if not each.is_finished]:
            runner_of(model).engine.run(unfinished, (news := threading.Event()).set)
            news.wait()
    assert sum(max(0, min(len(span.tokens), 299 - span.position)) for span in spans) == 299 * count
    for sequence in sequences:
        assert sequence.error is None
        assert sequence.rewinds > 2
        for items, logits in sequence.seen[::3]:
            fresh.clear()
            assert logits == pytest.approx(fresh.decode([Span(0, 0, items, [len(items) - 1])])[0][0], abs=0.2)
    written = sum(3 * len(each.seen) + 40 * each.rewinds for each in sequences)
    assert sum(len(span.tokens) for span in spans) < 300 * count + 1.2 * written


def test_drafts_are_taken_back_wherever_llama_cpp_can(kind, load, fresh, monkeypatch):
    monkeypatch.setattr("gbnf.decoding.drafts.estimates.Estimates.note_decode", lambda *_: None)
    prompt, output = "abcabacbbca" * 8, re.compile("[a-c]{60}")
    with load() as model:
        spans = decoded_spans(model, monkeypatch)
        result = model.generate(prompt, raw=True, output=output, logprobs=True, temperature=2.0, seed=1)
        assert_fresh(fresh, model, prompt, result, raw=True)
    taken_back = sum(after.position < one.position + len(one.tokens) for one, after in pairwise(spans))
    assert (taken_back > 0) == (kind != "recurrent")  # llama.cpp keeps no earlier states of Mamba.
    assert all(after.position > one.position for one, after in pairwise(spans))


def test_a_cache_that_copies_only_whole_sequences_and_cannot_be_saved(tmp_path):
    rng, path = random.Random(0), tiny_model(tmp_path, "indexed")
    fresh = Context(Weights(path), None, n_ctx=1024, n_threads=1)
    system, texts = letters(rng, 50), [letters(rng, 200) for _ in range(5)] * 2
    with gbnf.load(path, n_ctx=600, n_threads=1) as model:
        results = model.batch(texts, system=system, output=REPLY, logprobs=True, parallel=2)
        for text, result in zip(texts, results, strict=True):
            assert_fresh(fresh, model, text, result, system=system)
    assert any(result.usage.cached_tokens for result in results)
