"""Many completions over one KV cache. The scripted backend checks positions and room, as llama.cpp does."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, islice
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator

import gbnf
from gbnf.model import runner_of
from tests.support.scripted import random_logits, scripted_model, writes
from tests.support.vocabularies import sentencepiece_gguf

pytestmark = pytest.mark.filterwarnings("ignore:.*closed early")

SHARED = "hello world and the name " * 8
LETTERS = re.compile("name: [a-c]{3,12}, age: [0-9]{2}")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return gbnf.Vocabulary.from_gguf(sentencepiece_gguf(tmp_path_factory.mktemp("spm") / "vocab.gguf"))


def noisy(vocabulary, **options):
    return scripted_model(vocabulary, random_logits(vocabulary), **options)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.sampled_from(["", SHARED]), st.text("abx ", min_size=1, max_size=30)), max_size=6),
    st.fixed_dictionaries(
        {
            "n_ctx": st.sampled_from([160, 250, 2048]),
            "n_batch": st.sampled_from([5, 64, 512]),
            "n_sequences": st.sampled_from([1, 3, 8]),
            "can_rewind": st.booleans(),
            "n_undo": st.sampled_from([0, 7]),
            "cache_mb": st.sampled_from([0, 1]),
        }
    ),
    st.sampled_from([{}, {"temperature": 1.0, "seed": 3}]),
    st.sampled_from([{"output": LETTERS}, {"output": LETTERS, "logprobs": True}, {"max_tokens": 60}]),
)
def test_a_batch_equals_fresh_single_calls_however_tight_the_cache(small, parts, backend, sampling, options):
    prompts = [start + end for start, end in parts]
    options = {**options, **sampling, "raw": True}
    alone = [noisy(small, n_ctx=backend["n_ctx"]).generate(prompt, **options) for prompt in prompts]
    model = noisy(small, **backend)
    assert model.batch(prompts, **options) == alone
    assert [model.generate(prompt, **options) for prompt in prompts] == alone


def test_the_prefix_shared_with_the_previous_call_is_reused(small):
    model = noisy(small)
    first = model.generate(SHARED + "x", raw=True, max_tokens=1)
    second = model.generate(SHARED + "y", raw=True, max_tokens=1)
    assert (first.usage.cached_tokens, second.usage.cached_tokens) == (0, second.usage.prompt_tokens - 1)
    assert model.backend.decoded_tokens == first.usage.prompt_tokens + 1


def test_a_batch_computes_a_shared_prefix_once(small):
    model = noisy(small)
    results = model.batch([SHARED + end for end in "abcxyz" * 3], raw=True, max_tokens=1, parallel=4)
    assert model.backend.decoded_tokens == results[0].usage.prompt_tokens + 17


def test_a_finished_slot_is_refilled_at_once(small):
    model = scripted_model(small, writes(small, "x" * 50))
    lengths = [20, 5, 5, 5, 5]
    model.batch(list("abcde"), raw=True, per_prompt=[{"max_tokens": n} for n in lengths], parallel=2)
    assert [len(spans) for spans in model.backend.decodes] == [2] * 20


def test_each_prompt_can_have_its_own_output_and_options(vocab):
    model = scripted_model(vocab, writes(vocab, "12 monkeys"))
    results = model.batch(["a", "b", "c"], output=[int, None, None], per_prompt=[{}, {"stop": "key"}, {}])
    assert [result.value for result in results] == [12, "12 mon", "12 monkeys"]


def test_one_failing_prompt_does_not_lose_the_others(vocab):
    model = scripted_model(vocab, writes(vocab, "7"), n_ctx=128)
    first, too_long, malformed, last = model.batch(["a", " a" * 200, [{"role": "wizard"}], "b"], output=int)
    assert first.value == last.value == 7
    assert isinstance(too_long, gbnf.GenerationError)
    assert isinstance(malformed, ValueError | TypeError)


@pytest.mark.parametrize(
    ("prompts", "options", "error"),
    [
        ("one prompt", {}, TypeError),
        ([{"role": "user", "content": "Hi"}], {}, TypeError),
        (["a"], {"output": [int, int]}, ValueError),
        (["a"], {"per_prompt": [{"nonsense": 1}]}, TypeError),
        (["a"], {"parallel": 0}, ValueError),
        (["a"], {"top_p": 2}, ValueError),
        (["a"], {"output": {"type": "nonsense"}}, gbnf.SchemaError),
    ],
)
def test_a_mistake_in_the_whole_batch_raises(small, prompts, options, error):
    with pytest.raises(error):
        noisy(small).batch(prompts, **options)


def test_requests_are_read_only_as_needed(small):
    numbers = count()
    requests = ((number, "hello", {"max_tokens": 3}) for number in numbers)
    assert len(dict(islice(runner_of(noisy(small)).outcomes(requests, parallel=4), 10))) == 10
    assert next(numbers) <= 14


@pytest.mark.parametrize("backend", [{}, {"n_sequences": 1}, {"n_ctx": 90}])
def test_streams_can_be_interleaved_and_abandoned(small, backend):
    model = noisy(small, **backend)
    options = {"raw": True, "output": re.compile("[0-9]{20}")}
    expected = [model.generate(SHARED + end, **options) for end in "xy"]
    abandoned = model.stream("z", **options)
    next(abandoned)
    pairs = list(zip(*(model.stream(SHARED + end, **options) for end in "xy"), strict=False))
    texts = ["".join(chunk.text for chunk in chunks) for chunks in zip(*pairs, strict=True)]
    assert all(
        len(text) > 10 and each.text.startswith(text) for each, text in zip(expected, texts, strict=True)
    )
    assert list(abandoned)[-1].result == model.generate("z", **options)


def test_calls_from_several_threads(small):
    model = noisy(small)
    prompts = [SHARED + str(number) for number in range(12)]
    expected = [model.generate(prompt, output=LETTERS) for prompt in prompts]
    ways = [
        lambda prompt: model.generate(prompt, output=LETTERS),
        lambda prompt: list(model.stream(prompt, output=LETTERS))[-1].result,
        lambda prompt: model.batch([prompt, "other"], output=LETTERS)[0],
    ]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda number: ways[number % 3](prompts[number]), range(12))) == expected


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), gbnf.ModelError("out of memory")])
def test_the_model_is_usable_after_a_failure_in_mid_decode(small, failure):
    script, failures = random_logits(small), [failure]

    def failing(prompt, reply):
        if len(reply) > 5 and failures:
            raise failures.pop()
        return script(prompt, reply)

    model = scripted_model(small, failing)
    with pytest.raises(type(failure)):
        model.generate(SHARED, output=LETTERS)
    assert model.generate(SHARED, output=LETTERS) == noisy(small).generate(SHARED, output=LETTERS)


def test_a_validator_may_use_the_model(small):
    model = noisy(small)

    def ask(value):
        return value, model.generate(SHARED, output=LETTERS).text

    results = model.batch(list("abc"), output=Annotated[bool, AfterValidator(ask)], raw=True)
    assert [result.value for result in results] == [
        ask(model.generate(prompt, output=bool, raw=True).value) for prompt in "abc"
    ]


def test_closing_in_mid_decode_waits_for_the_decode(small):
    def closing(prompt, reply):
        model.close()
        assert model.backend._sequences is not None
        return random_logits(small)(prompt, reply)

    model = scripted_model(small, closing)
    with pytest.raises(gbnf.ModelError, match="closed"):
        model.generate("hello", output=LETTERS)
    assert model.backend._sequences is None


@dataclass(frozen=True)
class Picture:
    name: str
    n_tokens: int = 30
    n_positions: int = 6


class Projector:
    def chunks(self, image):
        return (Picture(image),)


@pytest.fixture
def seeing(small, monkeypatch):
    monkeypatch.setattr("gbnf.llama.images.read_image", lambda source: source)
    return noisy(small, projector=Projector(), n_ctx=100)


def test_an_image_is_reused_only_for_the_same_image(seeing):
    results = [
        seeing.generate("hello", images=[name], raw=True, output=LETTERS) for name in ("red", "red", "blue")
    ]
    assert seeing.backend.images == [Picture("red"), Picture("blue")]
    assert results[0] == results[1] != results[2]
    assert seeing.batch(["hello"] * 3, images=["red", ["red"], "blue"], raw=True, output=LETTERS) == results


def test_images_that_overflow_the_context(seeing):
    with pytest.raises(gbnf.GenerationError, match="120 of them for images"):
        seeing.generate("hello", images=list("abcd"), raw=True)
    seeing.generate("hello", images=list("abcd"), raw=True, truncate=True, max_tokens=2)
    assert seeing.backend.images == [Picture(name) for name in "bcd"]
