"""Tiny Llama checkpoints with random weights, in Hugging Face's layout."""

import json

import numpy as np

from tests.support.vocabularies import CHAT_TEMPLATE

SPECIAL = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]


def _byte_characters():
    """GPT-2's printable stand-in for each byte."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    return [chr(byte if byte in printable else 256 + others.index(byte)) for byte in range(256)]


def tokenizer_json(kind):
    if kind == "bytes":
        merges = [["Ġ", "t"], ["h", "e"], ["Ġt", "he"], ["a", "b"]]
        pieces = _byte_characters()
        steps = {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}}
    else:
        merges = [["b", "c"], ["▁", "t"], ["h", "e"], ["▁t", "he"], ["a", "b"]]
        pieces = [f"<0x{byte:02X}>" for byte in range(256)] + list("▁abcthe")
        space = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
        steps = {
            "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, space]}
        }
    texts = SPECIAL + pieces + sorted(a + b for a, b in merges)
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "added_tokens": [
            {"id": i, "content": text, "special": True, **flags} for i, text in enumerate(SPECIAL)
        ],
        "model": {
            "type": "BPE",
            "byte_fallback": kind != "bytes",
            "unk_token": "<unk>",
            "vocab": {text: token for token, text in enumerate(texts)},
            "merges": merges,
        },
        **steps,
    }


def random_weights(config, seed=0):
    rng = np.random.default_rng(seed)
    width, inner = config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim", width // config["num_attention_heads"])
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    shapes = {"model.embed_tokens.weight": (config["vocab_size"], width), "model.norm.weight": (width,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (config["vocab_size"], width)
    for layer in range(config["num_hidden_layers"]):
        for name, shape in {
            "input_layernorm": (width,),
            "post_attention_layernorm": (width,),
            "self_attn.q_proj": (queries, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, queries),
            "mlp.gate_proj": (inner, width),
            "mlp.up_proj": (inner, width),
            "mlp.down_proj": (width, inner),
        }.items():
            shapes[f"model.layers.{layer}.{name}.weight"] = shape
            if config.get("attention_bias") and name.startswith("self_attn"):
                shapes[f"model.layers.{layer}.{name}.bias"] = shape[:1]
    return {
        name: (
            rng.normal(0, shape[1] ** -0.5, shape) if len(shape) == 2 else rng.normal(1, 0.2, shape)
        ).astype("f4")
        for name, shape in shapes.items()
    }


def with_shared_mlp(weights):
    """As Granite 4 stores them: the gate above the up projection, in one tensor."""
    stored = {name.replace("mlp.down_proj", "shared_mlp.output_linear"): it for name, it in weights.items()}
    for gate in [name for name in stored if "gate_proj" in name]:
        halves = [stored.pop(gate), stored.pop(gate.replace("gate_proj", "up_proj"))]
        stored[gate.replace("mlp.gate_proj", "shared_mlp.input_linear")] = np.concatenate(halves)
    return stored


def write_safetensors(path, weights, dtype="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights.items():
        if dtype == "BF16":
            stored = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        else:
            stored = values.astype({"F32": "<f4", "F16": "<f2", "I8": "i1"}[dtype]).tobytes()
        header[name] = {
            "dtype": dtype,
            "shape": values.shape,
            "data_offsets": [len(data), len(data) + len(stored)],
        }
        data += stored
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def tiny_checkpoint(folder, *, tokenizer="bytes", dtype="F32", seed=0, **settings):
    """Write the model folder, and return its config and weights."""
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 1024,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500.0,
        "tie_word_embeddings": False,
        "vocab_size": 288,
        **settings,
    }
    weights = random_weights(config, seed)
    tokenizer_config = {"bos_token": "<s>", "eos_token": "<|im_end|>", "chat_template": CHAT_TEMPLATE}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer_json(tokenizer)))
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer_config))
    stored = with_shared_mlp(weights) if "shared_intermediate_size" in config else weights
    write_safetensors(folder / "model.safetensors", stored, dtype)
    return config, weights


def tiny_gguf(folder, **settings):
    """A real model of 100 kB that writes nonsense at thousands of tokens a second."""
    from gbnf.models.convert.folder import convert

    tiny_checkpoint(folder, **settings)
    convert(folder, "tiny", folder / "tiny.gguf", folder / "unused.gguf")
    return folder / "tiny.gguf"
