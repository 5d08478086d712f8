"""The real llama.cpp context, on tiny models with random weights."""

import platform
import re
import subprocess
import sys

import numpy as np
import pytest

import gbnf
from gbnf.llama import library
from gbnf.llama.batch import Span
from gbnf.llama.context import Context
from gbnf.llama.weights import Weights
from gbnf.model import runner_of
from gbnf.models.convert.folder import convert
from tests.support.checkpoints import tiny_checkpoint, tiny_gguf
from tests.support.tiny_models import tiny_model

pytestmark = pytest.mark.filterwarnings("ignore:.*closed early")

WORDS = re.compile("name: [a-z]{3,12}, age: [0-9]{2}")
PROMPTS = [f"a shared start, then {'x' * number} {number}" for number in range(12)]


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def mamba(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("mamba"), "recurrent")


@pytest.fixture
def context(transformer):
    context = Context(Weights(transformer), None, n_ctx=256, n_threads=1)
    yield context
    context.close()


def test_shared_and_rewound_tokens_give_the_logits_of_a_fresh_decode(context):
    fresh = context.decode([Span(0, 0, [10, 11, 12, 13], [3])])[0][0].copy()
    context.share(0, 1, 2)
    context.forget(0, 3)
    [rewound], [other, shared] = context.decode([Span(0, 3, [13], [0]), Span(1, 2, [12, 13], [0, 1])])
    assert rewound == pytest.approx(fresh, abs=1e-3)
    assert shared == pytest.approx(fresh, abs=1e-3)
    assert other != pytest.approx(fresh, abs=1e-3)


@pytest.mark.parametrize("span", [Span(0, 0, [1] * 300, []), Span(0, 0, [10**6], [0]), Span(99, 0, [1], [0])])
def test_a_batch_that_llama_cpp_cannot_take_is_an_error(context, span):
    with pytest.raises(gbnf.ModelError, match="decode"):
        context.decode([span])


@pytest.mark.parametrize("n_ctx", [64, 256])
@pytest.mark.parametrize("kind", ["transformer", "mamba"])
def test_a_batch_that_overflows_the_cache_equals_single_calls(request, kind, n_ctx):
    options = {"raw": True, "output": WORDS}
    with gbnf.load(request.getfixturevalue(kind), n_ctx=n_ctx, n_threads=1) as model:
        assert runner_of(model).engine.backend.can_rewind == (kind == "transformer")
        prompts = [prompt[-20:] for prompt in PROMPTS] if n_ctx == 64 else PROMPTS
        alone = []
        for prompt in prompts:
            runner_of(model).engine.clear_cache()
            alone.append(model.generate(prompt, **options))
        assert [model.generate(prompt, **options) for prompt in prompts] == alone
        assert model.batch(prompts, **options) == alone


@pytest.mark.parametrize("kind", ["transformer", "mamba"])
def test_the_smallest_context_slides(request, kind):
    with gbnf.load(request.getfixturevalue(kind), n_ctx=16, n_threads=1) as model:
        for result in model.batch(PROMPTS[:3], raw=True, output=WORDS, truncate=True, logprobs=True):
            assert WORDS.fullmatch(result.text)


def test_a_context_beyond_the_trained_length_warns(mamba):
    with pytest.warns(UserWarning, match="trained on 4096"):
        gbnf.load(mamba, n_ctx=8192).close()


def test_suppressed_tokens_are_never_written(tmp_path):
    digits = [5 + byte for byte in b"012345678"]
    with gbnf.load(tiny_model(tmp_path, "plain", suppressed=digits), n_threads=1) as model:
        assert model.generate("Go", output=re.compile("[0-9]{9}"), temperature=1.0).text == "9" * 9


def test_a_decode_of_one_token_rounds_as_that_of_several_in_a_long_context(tmp_path):
    context = Context(Weights(tiny_model(tmp_path, "plain")), None, n_ctx=1024, n_threads=2)
    if not context.n_exact_batch:
        pytest.skip("this build of llama.cpp rounds differently for each size of decode")
    context.decode([Span(0, 0, [5 + number % 200 for number in range(400)], [])])
    together = context.decode([Span(0, 400, [7, 8], [1])])[0][0].copy()
    context.forget(0, 401)
    assert (context.decode([Span(0, 401, [8], [0])])[0][0] == together).all()


def test_more_outputs_than_llama_cpp_has_room_for_and_spans_of_any_length(transformer):
    spans = [Span(at, 0, range(10, 10 + size), range(size)) for at, size in enumerate([3, 3, 40, 250, 40])]
    context = Context(Weights(transformer), None, n_ctx=512, n_threads=1)
    together = [np.array(rows) for rows in context.decode(spans)]
    context.clear()
    alone = np.array([context.decode([Span(0, at, [10 + at], [0])])[0][0].copy() for at in range(250)])
    for span, rows in zip(spans, together, strict=True):
        assert rows == pytest.approx(alone[: len(span.tokens)], abs=0.05)


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K"])
def test_a_seeded_call_depends_on_no_other_wherever_decodes_are_taken_for_exact(tmp_path, kind):
    tiny_checkpoint(tmp_path, hidden_size=256, intermediate_size=256)
    convert(tmp_path, "tiny", tmp_path / "tiny.gguf", tmp_path / "unused.gguf", kind)
    options = {"raw": True, "temperature": 1.0, "output": WORDS, "logprobs": True}
    with gbnf.load(tmp_path / "tiny.gguf", n_threads=1) as model:
        if platform.machine() != "x86_64" and not runner_of(model).engine.backend.n_exact_batch:
            pytest.skip("this build of llama.cpp rounds differently for each size of decode")
        alone = model.generate(PROMPTS[0], seed=0, **options)
        runner_of(model).engine.clear_cache()
        among = model.batch(PROMPTS, per_prompt=[{"seed": seed} for seed in range(12)], **options)[0]
    assert [token.logprob for token in among.tokens] == [token.logprob for token in alone.tokens]


@pytest.mark.parametrize("failures", [1, 2])
def test_a_backend_has_failed_for_good_only_if_it_decodes_nothing_more(transformer, monkeypatch, failures):
    llama, statuses = library.load(), [-3] * failures
    decode = llama.llama_decode
    with gbnf.load(transformer, n_threads=1) as model:
        monkeypatch.setattr(
            llama, "llama_decode", lambda *given: statuses.pop() if statuses else decode(*given)
        )
        with pytest.raises(gbnf.ModelError, match="status -3") as caught:
            model.generate("a", max_tokens=1)
        assert runner_of(model).engine.backend.failure is (caught.value if failures == 2 else None)
        model.generate("a", max_tokens=1)
        assert runner_of(model).engine.backend.failure is None


def test_a_model_that_is_still_open_is_freed_at_exit(transformer):
    script = (
        "import gbnf, llama_cpp, sys\n"
        "free = llama_cpp.llama_model_free\n"
        "llama_cpp.llama_model_free = lambda pointer: (free(pointer), print('freed'))\n"
        "model = gbnf.load(sys.argv[1], n_threads=1)\n"
        "model.generate('a', max_tokens=2)\n"
    )
    assert subprocess.check_output([sys.executable, "-c", script, transformer], text=True) == "freed\n"
