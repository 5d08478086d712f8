"""`load` and `Model` on a real model."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import gbnf
from gbnf.model import runner_of
from tests.conftest import THREADS
from tests.support.checkpoints import tiny_gguf

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
PEOPLE = {"Alice": 31, "Bob": 45, "Carol": 27}
PROMPTS = [f"Extract the person: {name} is {age} years old." for name, age in PEOPLE.items()]
STORY = "Tell me a story about " + "a very " * 40 + "small dog."


@pytest.mark.parametrize("options", [{}, {"engine": "llama.cpp"}, {"fast_forward": False, "drafts": False}])
def test_extraction(model, options):
    result = model.generate(PROMPTS[0], output=PERSON, **options)
    assert (result.value, result.stop_reason) == ({"name": "Alice", "age": 31}, "end_of_turn")


def test_a_batch_keeps_the_order(model):
    results = model.batch(PROMPTS, output=PERSON, parallel=2)
    assert [result.value for result in results] == [
        {"name": name, "age": age} for name, age in PEOPLE.items()
    ]
    assert all(result.usage.cached_tokens > 10 for result in results[1:])


def test_a_repeated_call_has_the_same_logits_although_its_prompt_is_cached(model):
    first = model.generate(STORY, max_tokens=5, logprobs=True)
    again = list(model.stream(STORY, max_tokens=5, logprobs=True))[-1].result
    assert again.usage.cached_tokens > first.usage.cached_tokens + 64
    assert first == again


def test_a_seed_reproduces_a_run_bit_for_bit_whatever_ran_before_or_beside_it(model):
    if not runner_of(model).engine.backend.n_exact_batch:
        pytest.skip("this build of llama.cpp rounds differently for each size of decode")
    options = {"temperature": 1.0, "max_tokens": 10, "logprobs": True, "seed": 1}
    first = model.generate(STORY, **options)
    assert model.generate(STORY, **{**options, "seed": 2}).text != first.text
    model.generate("Hello", max_tokens=1)
    model.generate(STORY + " Please.", max_tokens=1)
    assert model.generate(STORY, **options) == first
    lengths = [{"max_tokens": count} for count in (2, 10, 3, 10)]
    results = model.batch(["Hi", STORY, "Why?", STORY], per_prompt=lengths, parallel=2, **options)
    assert results[1] == results[3] == first


def test_log_probabilities_do_not_depend_on_fast_forward(model):
    fast, slow = (
        model.generate(PROMPTS[1], output=PERSON, logprobs=True, fast_forward=flag, drafts=flag)
        for flag in (True, False)
    )
    assert fast.usage.forced_tokens > 0
    assert [token.id for token in fast.tokens] == [token.id for token in slow.tokens]
    assert [token.logprob for token in fast.tokens] == pytest.approx(
        [token.logprob for token in slow.tokens], abs=0.3
    )


def test_a_small_context(model_path):
    with gbnf.load(model_path, n_ctx=48, n_threads=THREADS) as model:
        assert (model.n_ctx, model.path) == (48, model_path)
        counting = " ".join(str(number % 10) for number in range(40))
        with pytest.raises(gbnf.GenerationError, match="context holds 48"):
            model.generate(counting, raw=True)
        result = model.generate(counting, raw=True, truncate=True, max_tokens=40)
        assert result.text == (" " + counting)[:40]
        results = model.batch([f"{word} 1 2 3 4 5 6" for word in "ABCDE"], raw=True, max_tokens=6)
        assert [result.text for result in results] == [" 7 8 9"] * 5


def test_use_after_close(model_path):
    model = gbnf.load(model_path, n_ctx=64, n_threads=THREADS)
    stream = model.stream("Once upon a time", raw=True)
    next(stream)
    model.close()
    model.close()
    calls = (lambda: next(stream), lambda: model.generate("Hi"), lambda: model.batch(["Hi"]))
    for call in calls:
        with pytest.raises(gbnf.ModelError, match="closed"):
            call()
    assert model.vocabulary.tokenize("Hi")


def test_a_model_does_not_pickle(model):
    with pytest.raises(TypeError, match=r"model\.path"):
        pickle.dumps(model)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("n_ctx", 0, ValueError),
        ("n_ctx", "8k", TypeError),
        ("n_threads", 0, ValueError),
        ("verbose", 2, TypeError),
    ],
)
def test_bad_load_options(name, value, error):
    with pytest.raises(error, match=name):
        gbnf.load("never opened", **{name: value})


def test_the_runtime_is_not_imported_before_the_weights_are_read():
    code = "import sys, gbnf.model; print(sorted({'gbnf.chat', 'pydantic', 'jinja2'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


MEMORY_AFTER_ROUNDS = """
import gc, re, sys, tracemalloc, gbnf
from tests.support.scripted import random_logits, scripted_model

vocab = gbnf.Vocabulary.from_gguf(sys.argv[1])
model = scripted_model(vocab, random_logits(vocab))
for round in range(5):
    for number in range(100):
        model.generate(f"Prompt {number}", output=re.compile("[a-z]{3}, [0-9]"))
        model.backend.prompts.clear()
        model.backend.decodes.clear()
    gc.collect()
    print(tracemalloc.get_traced_memory()[0])
    tracemalloc.start()
"""


def test_finished_completions_leave_nothing_behind(tmp_path):
    """In a new process, whose shared caches and threads owe nothing to other tests."""
    command = [sys.executable, "-c", MEMORY_AFTER_ROUNDS, tiny_gguf(tmp_path)]
    *_, before, after = map(int, subprocess.check_output(command, cwd=Path(__file__).parents[1]).split())
    assert after - before < 20_000
