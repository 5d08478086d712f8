"""The image side of Idefics3 (SmolVLM): a SigLIP encoder and the projection into the text model."""

from pathlib import Path
from typing import Any

import numpy as np

from gbnf.models.convert.checkpoint import Tensors, Unsupported, read_json, setting
from gbnf.models.convert.writer import GgufFile


def projector(folder: Path, config: dict[str, Any], tensors: Tensors) -> GgufFile:
    vision = config["vision_config"]
    if vision.get("hidden_act", "gelu_pytorch_tanh") != "gelu_pytorch_tanh":
        raise Unsupported(f"its image encoder uses the activation {vision['hidden_act']}")
    # The defaults are those of Hugging Face's Idefics3VisionConfig, which config.json may leave out.
    width, inner = setting(vision, "hidden_size", 1152), setting(vision, "intermediate_size", 3072)
    n_layers, n_heads = setting(vision, "num_hidden_layers", 12), setting(vision, "num_attention_heads", 16)
    tile, patch = setting(vision, "image_size", 224), setting(vision, "patch_size", 32)
    text_width, scale = setting(config["text_config"], "hidden_size"), setting(config, "scale_factor", 2)

    output = GgufFile("clip", tensors, "Q8_0")

    def take_with_bias(source: str, name: str, shape: tuple[int, ...]) -> None:
        output.take(f"model.vision_model.{source}.weight", f"v.{name}.weight", shape)
        output.take(f"model.vision_model.{source}.bias", f"v.{name}.bias", shape[:1])

    take_with_bias("embeddings.patch_embedding", "patch_embd", (width, 3, patch, patch))
    positions = "model.vision_model.embeddings.position_embedding.weight"
    output.take(positions, "v.position_embd.weight", ((tile // patch) ** 2, width), quantize=False)
    for layer in range(n_layers):
        for theirs, ours, shape in (
            ("layer_norm1", "ln1", (width,)),
            ("layer_norm2", "ln2", (width,)),
            ("self_attn.q_proj", "attn_q", (width, width)),
            ("self_attn.k_proj", "attn_k", (width, width)),
            ("self_attn.v_proj", "attn_v", (width, width)),
            ("self_attn.out_proj", "attn_out", (width, width)),
            ("mlp.fc1", "ffn_up", (inner, width)),
            ("mlp.fc2", "ffn_down", (width, inner)),
        ):
            take_with_bias(f"encoder.layers.{layer}.{theirs}", f"blk.{layer}.{ours}", shape)
    take_with_bias("post_layernorm", "post_ln", (width,))
    projection = "model.connector.modality_projection.proj.weight"
    output.take(projection, "mm.model.fc.weight", (text_width, width * scale**2))

    preprocessing = read_json(folder / "preprocessor_config.json")
    header = output.header
    header.add_type("mmproj")
    header.add_clip_has_vision_encoder(True)
    header.add_clip_projector_type("idefics3")
    header.add_vision_projection_dim(text_width)
    header.add_vision_image_size(tile)
    header.add_vision_patch_size(patch)
    header.add_vision_embedding_length(width)
    header.add_vision_feed_forward_length(inner)
    header.add_vision_block_count(n_layers)
    header.add_vision_head_count(n_heads)
    header.add_vision_attention_layernorm_eps(float(vision.get("layer_norm_eps", 1e-6)))
    header.add_vision_projector_scale_factor(scale)
    header.add_vision_use_gelu(True)
    header.add_vision_image_mean(np.array(preprocessing["image_mean"], float).reshape(3).tolist())
    header.add_vision_image_std(np.array(preprocessing["image_std"], float).reshape(3).tolist())
    header.add_vision_preproc_image_size(setting(preprocessing.get("size", {}), "longest_edge", tile))
    return output
