"""Tiny GGUF models with random weights, one for each kind of KV cache."""

import gguf
import numpy as np

WIDTH = 64
WINDOW = 128
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
_SQUARE, _VECTOR = (WIDTH, WIDTH), (WIDTH,)
_FEED_FORWARD = {"ffn_norm": _VECTOR, "ffn_gate": _SQUARE, "ffn_up": _SQUARE, "ffn_down": _SQUARE}
_ATTENTION = {"attn_norm": _VECTOR, **{f"attn_{part}": _SQUARE for part in ("q", "k", "v", "output")}}
_HEAD_NORMS = {"attn_q_norm": _VECTOR, "attn_k_norm": _VECTOR}
_GEMMA = _ATTENTION | _HEAD_NORMS | _FEED_FORWARD | {"post_attention_norm": _VECTOR, "post_ffw_norm": _VECTOR}
_CONVOLUTION = {
    "attn_norm": _VECTOR,
    "shortconv.conv": (WIDTH, 3),
    "shortconv.in_proj": (3 * WIDTH, WIDTH),
    "shortconv.out_proj": _SQUARE,
}
_MAMBA = {
    "attn_norm": _VECTOR,
    "ssm_in": (4 * WIDTH, WIDTH),
    "ssm_conv1d": (2 * WIDTH, 4),
    "ssm_conv1d.bias": (2 * WIDTH,),
    "ssm_x": (34, 2 * WIDTH),
    "ssm_dt": (2 * WIDTH, 2),
    "ssm_dt.bias": (2 * WIDTH,),
    "ssm_a": (2 * WIDTH, 16),
    "ssm_d": (2 * WIDTH,),
    "ssm_out": (WIDTH, 2 * WIDTH),
}
_SSM_SIZES = {"conv_kernel": 4, "inner_size": 2 * WIDTH, "state_size": 16, "time_step_rank": 2}

# kind: (architecture, settings, layers)
KINDS = {
    "plain": ("llama", {}, [_ATTENTION | _FEED_FORWARD] * 2),
    "sliding-window": ("gemma3", {"attention.sliding_window": WINDOW}, [_GEMMA] * 6),
    "recurrent": ("mamba", {f"ssm.{name}": size for name, size in _SSM_SIZES.items()}, [_MAMBA]),
    "hybrid": (
        "lfm2",
        {"shortconv.l_cache": 3, "attention.head_count_kv": [0, 1]},
        [_CONVOLUTION | _FEED_FORWARD, _ATTENTION | _HEAD_NORMS | _FEED_FORWARD],
    ),
}


def _mixer(name, *, injects=True):
    shapes = {"norm": (2, WIDTH), "up": (2 * WIDTH, 8), "down": (8, 2 * WIDTH)}
    shapes |= {"inject": (2, 2 * WIDTH)} if injects else {}
    return {f"{name}_{part}": shape for part, shape in shapes.items()}


_EXPERTS = {
    **_mixer("hc_attn"),
    **_mixer("hc_ffn"),
    **{f"ffn_{part}_exps": (2, *_SQUARE) for part in ("gate", "up", "down")},
    **{f"ffn_{part}_shexp": _SQUARE for part in ("gate", "up", "down")},
    "ffn_gate_inp": (2, WIDTH),
    "ffn_gate_inp_shexp": _VECTOR,
}
_DELTA_NET = {"attn_qkv": (3 * WIDTH, WIDTH), "ssm_conv1d": (3 * WIDTH, 4), "ssm_norm": (WIDTH // 2,)}
_DELTA_NET |= {"attn_gate": _SQUARE, "ssm_out": _SQUARE, "ssm_beta": (2, WIDTH), "ssm_alpha": (2, WIDTH)}
_DELTA_NET |= {"ssm_dt.bias": (2,), "ssm_a": (2,)}
_SPARSE = dict.fromkeys(("attn_k", "attn_v", "attn_output", "indexer.q_proj", "indexer.k_proj"), _SQUARE)
_SPARSE |= _HEAD_NORMS | {"attn_q": (2 * WIDTH, WIDTH), "indexer.q_norm": _VECTOR, "indexer.k_norm": _VECTOR}
_INDEXED_SIZES = {
    "expert_count": 2,
    "expert_used_count": 2,
    "expert_feed_forward_length": WIDTH,
    "expert_shared_feed_forward_length": WIDTH,
    "hyper_connection.count": 2,
    "hyper_connection.low_rank": 8,
    "ssm.conv_kernel": 4,
    "ssm.inner_size": WIDTH,
    "ssm.state_size": WIDTH // 2,
    "ssm.time_step_rank": 2,
    "ssm.group_count": 2,
    "full_attention_interval": 2,
    "rope.dimension_sections": [8, 8, 8, 8],
    "attention.compress_ratios": [0, 4],
    "attention.indexer.head_count": 1,
    "attention.indexer.key_length": WIDTH,
    "attention.indexer.top_k": 64,
}
# A hybrid with sparse attention, whose cache copies only whole sequences.
_INDEXED = ("qwen4exp", _INDEXED_SIZES, [_EXPERTS | _DELTA_NET, _EXPERTS | _SPARSE])


def tiny_model(folder, kind, *, suppressed=(), template=_TEMPLATE):
    """A model whose tokens are bytes, from id 5 on. It was "trained" on 4,096 of them."""
    architecture, settings, layers = _INDEXED if kind == "indexed" else KINDS[kind]
    path = folder / f"{kind}.gguf"
    writer = gguf.GGUFWriter(path, architecture)
    control = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]
    tokens = ["<unk>", *control, *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
    types = gguf.TokenType
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [int(each) for each in [types.UNKNOWN, *[types.CONTROL] * 4, *[types.BYTE] * 256, 1]]
    )
    writer.add_chat_template(template)
    if suppressed:
        writer.add_array("tokenizer.ggml.suppress_tokens", list(suppressed))
    sizes = {"context_length": 4096, "embedding_length": WIDTH, "block_count": len(layers)}
    if kind != "recurrent":
        sizes |= {"feed_forward_length": WIDTH, "attention.head_count": 1}
    for key, size in (sizes | settings).items():
        (writer.add_array if isinstance(size, list) else writer.add_uint32)(f"{architecture}.{key}", size)
    writer.add_layer_norm_rms_eps(1e-5)

    shapes = {"token_embd": (len(tokens), WIDTH), "output": (len(tokens), WIDTH)}
    last_norm = {"token_embd_norm" if kind == "hybrid" else "output_norm": _VECTOR}
    shapes |= _mixer("output_hc", injects=False) if kind == "indexed" else last_norm
    shapes |= {f"blk.{at}.{name}": shape for at, layer in enumerate(layers) for name, shape in layer.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.normal(1 if "norm" in name else 0, 0.15, shape).astype(np.float32)
        if name.endswith("ssm_a"):
            values = np.full(shape, -0.02, np.float32)
        name += "" if name.endswith(("bias", "ssm_a", "ssm_d")) else ".weight"
        if shape[-1] == WIDTH and len(shape) == 2 and kind in ("plain", "sliding-window"):
            # Small decodes round alike only for quantized weights.
            quantized = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(name, gguf.quantize(values, quantized), raw_dtype=quantized)
        else:
            writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
