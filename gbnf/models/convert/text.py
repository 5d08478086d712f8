"""A text model, from Hugging Face's layout to llama.cpp's."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from gbnf.errors import ModelError
from gbnf.models.convert.architectures import Config, architecture_of, in_llama_layout
from gbnf.models.convert.checkpoint import Tensors, Unsupported, setting
from gbnf.models.convert.tokenizer import add_tokenizer
from gbnf.models.convert.writer import GgufFile


def text_model(folder: Path, config: Config, tensors: Tensors, kind: str) -> GgufFile:
    architecture, extra_settings = architecture_of(config)
    if config.get("hidden_act", "silu") != "silu":
        raise Unsupported(f"it uses the activation {config['hidden_act']}, where Llama has silu")
    width = setting(config, "hidden_size")
    inner = setting(config, "shared_intermediate_size", setting(config, "intermediate_size"))
    n_layers, n_tokens = setting(config, "num_hidden_layers"), setting(config, "vocab_size")
    n_heads = setting(config, "num_attention_heads", 32)
    n_kv_heads = setting(config, "num_key_value_heads", n_heads)
    head = setting(config, "head_dim", width // n_heads)
    if n_heads % n_kv_heads or head % 2:
        raise ModelError("config.json describes attention heads that do not divide evenly")

    output = GgufFile(architecture, in_llama_layout(tensors), kind)
    output.take("model.embed_tokens.weight", "token_embd.weight", (n_tokens, width))
    for layer in range(n_layers):
        source, name = f"model.layers.{layer}.", f"blk.{layer}."
        output.take(source + "input_layernorm.weight", name + "attn_norm.weight", (width,))
        output.take(source + "post_attention_layernorm.weight", name + "ffn_norm.weight", (width,))
        for theirs, ours, shape, order in (
            ("self_attn.q_proj", "attn_q", (n_heads * head, width), _rotary_order(n_heads, head)),
            ("self_attn.k_proj", "attn_k", (n_kv_heads * head, width), _rotary_order(n_kv_heads, head)),
            ("self_attn.v_proj", "attn_v", (n_kv_heads * head, width), None),
            ("self_attn.o_proj", "attn_output", (width, n_heads * head), None),
            ("mlp.gate_proj", "ffn_gate", (inner, width), None),
            ("mlp.up_proj", "ffn_up", (inner, width), None),
            ("mlp.down_proj", "ffn_down", (width, inner), None),
        ):
            output.take(f"{source}{theirs}.weight", f"{name}{ours}.weight", shape, order)
            if f"{source}{theirs}.bias" in output.unused:
                output.take(f"{source}{theirs}.bias", f"{name}{ours}.bias", shape[:1], order)
    output.take("model.norm.weight", "output_norm.weight", (width,))
    if "lm_head.weight" in output.unused or not config.get("tie_word_embeddings"):
        output.take("lm_head.weight", "output.weight", (n_tokens, width))

    header = output.header
    header.add_vocab_size(n_tokens)
    header.add_context_length(setting(config, "max_position_embeddings", 2048))
    header.add_embedding_length(width)
    header.add_feed_forward_length(inner)
    header.add_block_count(n_layers)
    header.add_head_count(n_heads)
    header.add_head_count_kv(n_kv_heads)
    header.add_key_length(head)
    header.add_value_length(head)
    header.add_layer_norm_rms_eps(float(config.get("rms_norm_eps", 1e-6)))
    for key, value in extra_settings.items():
        header.add_float32(f"{architecture}.{key}", value)
    _add_rotary_settings(output, config, head)
    add_tokenizer(header, folder, n_tokens)
    return output


def _rotary_order(n_heads: int, head: int) -> NDArray[np.int_]:
    """Hugging Face rotates row i of a head with row i + head/2; llama.cpp rotates neighbours."""
    rows = np.arange(n_heads * head)
    within = rows % head
    return rows - within + within // 2 + within % 2 * (head // 2)


def _add_rotary_settings(output: GgufFile, config: Config, head: int) -> None:
    rope: Any = config.get("rope_parameters") or config.get("rope_scaling") or {}
    base = float(rope.get("rope_theta", config.get("rope_theta", 10_000)))
    output.header.add_rope_dimension_count(head)
    output.header.add_rope_freq_base(base)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "linear":
        output.header.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        output.header.add_rope_scaling_factor(float(rope["factor"]))
    elif kind == "llama3":
        # Slow rotations are slowed by the factor, fast ones are kept, and those between are blended.
        frequencies = base ** -(np.arange(0, head, 2) / head)
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        output.add("rope_freqs.weight", (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32))
    elif kind != "default":
        raise Unsupported(f"it scales positions by the method {kind!r}")
