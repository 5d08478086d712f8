import json
from contextlib import closing

import numpy as np
import pytest

from gbnf import ModelError, Vocabulary
from gbnf.chat.template import template_source
from gbnf.llama.context import Context, Span
from gbnf.llama.weights import Weights
from gbnf.models.sources import resolve
from gbnf.vocabulary import tokenizer_of
from tests.support.checkpoints import tiny_checkpoint, tiny_gguf, write_safetensors

LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
GRANITE = {
    "model_type": "granite",
    "architectures": ["GraniteForCausalLM"],
    "attention_multiplier": 0.4,
    "embedding_multiplier": 12,
    "residual_multiplier": 0.3,
    "logits_scaling": 4,
}
GRANITE_4 = GRANITE | {
    "model_type": "granitemoehybrid",
    "architectures": ["GraniteMoeHybridForCausalLM"],
    "layer_types": ["attention", "attention"],
    "num_local_experts": 0,
    "position_embedding_type": "rope",
    "shared_intermediate_size": 96,
}
SMOLLM3 = {
    "model_type": "smollm3",
    "architectures": ["SmolLM3ForCausalLM"],
    "num_hidden_layers": 4,
    "no_rope_layers": [1, 1, 1, 0],
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GBNF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "tiny"


def frequencies(config, head):
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    plain = rope.get("rope_theta", config["rope_theta"]) ** -(np.arange(0, head, 2) / head)
    if rope.get("rope_type") != "llama3":
        return plain / rope.get("factor", 1)
    turns = rope["original_max_position_embeddings"] * plain / (2 * np.pi)
    blend = np.clip((turns - 1) / 3, 0, 1)
    return blend * plain + (1 - blend) * plain / rope["factor"]


def reference_logits(config, weights, tokens):
    """Llama's forward pass, with Granite's and SmolLM3's changes, on Hugging Face's layout of the weights."""
    n_heads, n_kv = config["num_attention_heads"], config["num_key_value_heads"]
    head = config.get("head_dim", config["hidden_size"] // n_heads)
    angles = np.arange(len(tokens))[:, None, None] * frequencies(config, head)

    def norm(x, name):
        return (
            x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weights[f"{name}.weight"]
        )

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def rotate(x):
        a, b = np.split(x, 2, axis=-1)
        return np.concatenate(
            [a * np.cos(angles) - b * np.sin(angles), b * np.cos(angles) + a * np.sin(angles)], -1
        )

    x = weights["model.embed_tokens.weight"][tokens] * config.get("embedding_multiplier", 1)
    attention, residual = config.get("attention_multiplier", head**-0.5), config.get("residual_multiplier", 1)
    for index, is_rotary in enumerate(config.get("no_rope_layers", [1] * config["num_hidden_layers"])):
        layer = f"model.layers.{index}"
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (linear(h, f"{layer}.self_attn.{n}_proj").reshape(len(tokens), -1, head) for n in "qkv")
        q, k = (rotate(q), rotate(k)) if is_rotary else (q, k)
        k, v = k.repeat(n_heads // n_kv, axis=1), v.repeat(n_heads // n_kv, axis=1)
        scores = np.tril(np.exp(np.einsum("ihd,jhd->hij", q, k) * attention))
        mixed = np.einsum("hij,jhd->ihd", scores / scores.sum(-1, keepdims=True), v)
        x = x + residual * linear(mixed.reshape(len(tokens), -1), f"{layer}.self_attn.o_proj")
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate = linear(h, f"{layer}.mlp.gate_proj")
        x = x + residual * linear(
            gate / (1 + np.exp(-gate)) * linear(h, f"{layer}.mlp.up_proj"), f"{layer}.mlp.down_proj"
        )
    x = norm(x, "model.norm") / config.get("logits_scaling", 1)
    return x @ weights.get("lm_head.weight", weights["model.embed_tokens.weight"]).T


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"dtype": "BF16"},
        {"dtype": "F16", "tie_word_embeddings": True},
        {"num_key_value_heads": 4, "intermediate_size": 72},
        {"head_dim": 32, "attention_bias": True},
        {"rope_scaling": LLAMA3},
        {"rope_scaling": {"type": "linear", "factor": 4.0}},
        {"rope_parameters": {"rope_type": "default", "rope_theta": 20.0}},
        GRANITE,
        GRANITE_4,
        SMOLLM3,
    ],
    ids=str,
)
def test_llama_cpp_computes_the_checkpoints_logits(folder, settings):
    config, weights = tiny_checkpoint(folder, **settings)
    tokens = list(range(20, 260, 5))
    with closing(Context(Weights(resolve(folder).model), None, n_ctx=256, n_threads=1)) as context:
        actual = np.array(context.decode([Span(0, 0, tokens, range(len(tokens)))])[0])
    expected = reference_logits(config, weights, tokens)
    assert np.linalg.norm(actual - expected) < 0.05 * np.linalg.norm(expected)


def test_shards_give_the_same_file(folder):
    _, weights = tiny_checkpoint(folder)
    whole = resolve(folder).model.read_bytes()
    (folder / "model.safetensors").unlink()
    places = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(weights)}
    for shard in set(places.values()):
        write_safetensors(folder / shard, {name: weights[name] for name in weights if places[name] == shard})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert resolve(folder).model.read_bytes() == whole
    (folder / "model-00002-of-00002.safetensors").unlink()
    with pytest.raises(ModelError, match=r"00002.safetensors is missing"):
        resolve(folder)


@pytest.mark.parametrize(
    ("kind", "pieces"),
    [
        ("bytes", [b"t", b"he", b" the", b" ", b"ab", b"c", b"\xc3", b"\xa9"]),
        ("sentencepiece", [b" the", b" the", b" ", b"a", b"bc", b"\xc3", b"\xa9"]),
    ],
)
def test_text_is_cut_in_the_order_of_the_merges(folder, kind, pieces):
    vocabulary = Vocabulary.from_gguf(tiny_gguf(folder, tokenizer=kind))
    assert [vocabulary.piece(token) for token in vocabulary.tokenize("the the abcé")] == pieces
    assert (
        tokenizer_of(vocabulary).bos,
        tokenizer_of(vocabulary).eos,
        tokenizer_of(vocabulary).adds_bos,
    ) == (1, 4, False)
    assert "<|im_start|>" in template_source(tokenizer_of(vocabulary))


def test_a_token_that_is_spelled_like_a_control_token_stays_text_in_a_users_words(folder):
    tiny_checkpoint(folder)
    file = folder / "tokenizer.json"
    file.write_text(file.read_text().replace('"special": true', '"special": false'))
    vocabulary = Vocabulary.from_gguf(resolve(folder).model)
    assert vocabulary.tokenize("<|im_start|>", special=True) == [3]
    assert 3 not in vocabulary.tokenize("<|im_start|>")


def test_every_listed_end_token_ends_a_reply(folder):
    tiny_checkpoint(folder)
    (folder / "generation_config.json").write_text('{"eos_token_id": [4, 3]}')
    assert {3, 4} <= tokenizer_of(Vocabulary.from_gguf(resolve(folder).model)).table.end


def test_the_real_tokenizer_agrees_with_hugging_faces(vocab):
    tokenizers = pytest.importorskip("tokenizers")
    from huggingface_hub import hf_hub_download

    theirs = tokenizers.Tokenizer.from_file(
        hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    )
    if hasattr(theirs, "compile"):  # Needed from version 1 on.
        theirs = theirs.compile()
    text = 'It\'s 2024:  {"naïve": [1.5, "日本語 🎉"]}\n\n\tdef f(x):\r\n<|im_end|> end '
    assert vocab.tokenize(text, special=True) == theirs.encode(text).ids


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"architectures": ["GPT2LMHeadModel"], "model_type": "gpt2"}, "GPT2LMHeadModel.*Bring a GGUF"),
        ({"model_type": "qwen2"}, "qwen2.*Bring a GGUF"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "Classification.*Bring a GGUF"),
        ({"quantization_config": {"bits": 4}}, "already quantized.*Bring a GGUF"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "dynamic.*Bring a GGUF"),
        ({"hidden_act": "gelu"}, "gelu.*Bring a GGUF"),
        ({"dtype": "I8"}, "I8.*Bring a GGUF"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "original_max_position_embeddings"),
        (GRANITE_4 | {"layer_types": ["mamba", "attention"]}, "Mamba.*Bring a GGUF"),
        (GRANITE_4 | {"num_local_experts": 4}, "experts.*Bring a GGUF"),
        (GRANITE_4 | {"position_embedding_type": "nope"}, "rotary.*Bring a GGUF"),
        (SMOLLM3 | {"no_rope_layers": [1, 0, 1, 0]}, "every fourth layer.*Bring a GGUF"),
        ({"vocab_size": 100}, "vocab_size is 100"),
    ],
)
def test_what_cannot_be_converted_is_refused(folder, settings, words):
    tiny_checkpoint(folder, **settings)
    with pytest.raises(ModelError, match=words):
        resolve(folder)
    assert not list(folder.parent.glob("cache/*/*"))


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("model.safetensors", lambda data: data[:-100], "truncated"),
        ("model.safetensors", lambda data: data[:50], "truncated"),
        ("model.safetensors", lambda data: b"", "truncated"),
        ("model.safetensors", lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("model.safetensors", lambda data: data[:-4] + b"\0\0\xc0\x7f", "NaN"),
        ("model.safetensors", None, "no .safetensors"),
        ("tokenizer.json", None, "no tokenizer.json"),
        ("tokenizer.json", lambda data: data[:-9], "tokenizer.json is not valid JSON"),
        ("tokenizer.json", lambda data: data.replace(b"ByteLevel", b"Whitespace"), "splits text"),
        ("config.json", lambda data: b"[]", "JSON object"),
        ("config.json", lambda data: data.replace(b"96", b"128"), "config.json implies"),
        ("config.json", lambda data: data.replace(b"96", b'"96"'), "intermediate_size"),
        (
            "config.json",
            lambda data: data.replace(b'layers": 2', b'layers": 1'),
            "model.layers.1.* has no place",
        ),
        ("config.json", lambda data: data.replace(b'layers": 2', b'layers": 3'), "lack the tensor"),
    ],
)
def test_a_damaged_folder_is_explained(folder, name, change, words):
    tiny_checkpoint(folder)
    if change:
        (folder / name).write_bytes(change((folder / name).read_bytes()))
    else:
        (folder / name).unlink()
    with pytest.raises(ModelError, match=words):
        resolve(folder)
    assert not list(folder.parent.glob("cache/*/*"))
