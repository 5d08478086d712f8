"""The real llama.cpp context, on tiny models with random weights."""

import re

import gguf
import numpy as np
import pytest

import gbnf
from gbnf.llama.context import Context, Span
from gbnf.llama.weights import Weights
from gbnf.model import runner_of
from tests.support.checkpoints import tiny_gguf

pytestmark = pytest.mark.filterwarnings("ignore:.*closed early")

WORDS = re.compile("name: [a-z]{3,12}, age: [0-9]{2}")
PROMPTS = [f"a shared start, then {'x' * number} {number}" for number in range(12)]


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def mamba(tmp_path_factory):
    path = tmp_path_factory.mktemp("mamba") / "mamba.gguf"
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
    kinds = gguf.TokenType
    writer = gguf.GGUFWriter(path, "mamba")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [int(kind) for kind in [kinds.UNKNOWN, *[kinds.CONTROL] * 2, *[kinds.BYTE] * 256, 1]]
    )
    sizes = {"context_length": 512, "embedding_length": 32, "block_count": 1, "ssm.conv_kernel": 4}
    sizes |= {"ssm.inner_size": 64, "ssm.state_size": 16, "ssm.time_step_rank": 2}
    for key, size in sizes.items():
        writer.add_uint32(f"mamba.{key}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    shapes = {
        "token_embd.weight": (len(tokens), 32),
        "output_norm.weight": (32,),
        "blk.0.attn_norm.weight": (32,),
        "blk.0.ssm_in.weight": (128, 32),
        "blk.0.ssm_conv1d.weight": (64, 4),
        "blk.0.ssm_conv1d.bias": (64,),
        "blk.0.ssm_x.weight": (34, 64),
        "blk.0.ssm_dt.weight": (64, 2),
        "blk.0.ssm_dt.bias": (64,),
        "blk.0.ssm_d": (64,),
        "blk.0.ssm_out.weight": (32, 64),
    }
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(name, random.normal(0, 0.5, shape).astype(np.float32))
    writer.add_tensor("blk.0.ssm_a", np.full((64, 16), -0.05, dtype=np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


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
    with pytest.warns(UserWarning, match="trained on 512"):
        gbnf.load(mamba, n_ctx=1024).close()
