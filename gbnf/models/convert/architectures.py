"""The text architectures that are converted. Each is Llama with a few changes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gbnf.models.convert.checkpoint import Tensors, Unsupported, setting

Config = dict[str, Any]


@dataclass(frozen=True)
class Architecture:
    """`gguf_name` is llama.cpp's name for it, and `model_class` is the name in config.json.

    `extra_settings` gives the GGUF settings that Llama lacks. It raises for a variant that llama.cpp
    would not compute correctly under this name.
    """

    gguf_name: str
    model_class: str
    extra_settings: Callable[[Config], dict[str, float]] = lambda _: {}


def _granite_settings(config: Config) -> dict[str, float]:
    return {
        "attention.scale": float(config.get("attention_multiplier", 1)),
        "embedding_scale": float(config.get("embedding_multiplier", 1)),
        "residual_scale": float(config.get("residual_multiplier", 1)),
        "logit_scale": float(config.get("logits_scaling", 1)),
    }


def _granite_4_settings(config: Config) -> dict[str, float]:
    if set(config.get("layer_types") or ["mamba"]) != {"attention"}:
        raise Unsupported("it has Mamba layers")
    if config.get("num_local_experts") != 0:
        raise Unsupported("it is a mixture of experts")
    if config.get("position_embedding_type") != "rope":
        raise Unsupported("it does not use rotary positions")
    return _granite_settings(config)


def _smollm3_settings(config: Config) -> dict[str, float]:
    layers = range(1, setting(config, "num_hidden_layers") + 1)
    interval = setting(config, "no_rope_layer_interval", 4)
    rotary = config.get("no_rope_layers") or [layer % interval for layer in layers]
    if [bool(flag) for flag in rotary] != [layer % 4 != 0 for layer in layers]:
        raise Unsupported("llama.cpp leaves out rotary positions in every fourth layer, and it does not")
    if config.get("use_sliding_window"):
        raise Unsupported("it attends within a sliding window")
    return {}


ARCHITECTURES = {  # By config.json's model_type.
    "llama": Architecture("llama", "LlamaForCausalLM"),
    "granite": Architecture("granite", "GraniteForCausalLM", _granite_settings),
    "granitemoehybrid": Architecture("granite", "GraniteMoeHybridForCausalLM", _granite_4_settings),
    "smollm3": Architecture("smollm3", "SmolLM3ForCausalLM", _smollm3_settings),
}


def in_llama_layout(tensors: Tensors) -> Tensors:
    """The tensors under Llama's names. Granite 4 stacks the gate and the up projection in one tensor."""
    renamed = {}
    for name, tensor in tensors.items():
        layer, _, part = name.partition(".shared_mlp.")
        if part == "input_linear.weight":
            renamed[f"{layer}.mlp.gate_proj.weight"] = tensor[: len(tensor) // 2]
            renamed[f"{layer}.mlp.up_proj.weight"] = tensor[len(tensor) // 2 :]
        elif part == "output_linear.weight":
            renamed[f"{layer}.mlp.down_proj.weight"] = tensor
        else:
            renamed[name] = tensor
    return renamed
