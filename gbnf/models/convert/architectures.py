"""The text architectures that are converted. Each is Llama with a few changes."""

from typing import Any

from gbnf.models.convert.checkpoint import Tensors, Unsupported, setting

Config = dict[str, Any]

MODEL_CLASSES = {  # By config.json's model_type.
    "llama": "LlamaForCausalLM",
    "granite": "GraniteForCausalLM",
    "granitemoehybrid": "GraniteMoeHybridForCausalLM",
    "smollm3": "SmolLM3ForCausalLM",
}


def architecture_of(config: Config) -> tuple[str, dict[str, float]]:
    """llama.cpp's name for the architecture, and the GGUF settings that Llama lacks.

    It raises for a variant that llama.cpp would not compute correctly under that name.
    """
    kind = config.get("model_type") or "llama"
    if kind == "smollm3":
        layers = range(1, setting(config, "num_hidden_layers") + 1)
        interval = setting(config, "no_rope_layer_interval", 4)
        rotary = config.get("no_rope_layers") or [layer % interval for layer in layers]
        if [bool(flag) for flag in rotary] != [layer % 4 != 0 for layer in layers]:
            raise Unsupported("llama.cpp leaves out rotary positions in every fourth layer, and it does not")
        if config.get("use_sliding_window"):
            raise Unsupported("it attends within a sliding window")
    if kind == "granitemoehybrid":
        if set(config.get("layer_types") or ["mamba"]) != {"attention"}:
            raise Unsupported("it has Mamba layers")
        if config.get("num_local_experts") != 0:
            raise Unsupported("it is a mixture of experts")
        if config.get("position_embedding_type") != "rope":
            raise Unsupported("it does not use rotary positions")
    if kind.startswith("granite"):
        return "granite", {
            "attention.scale": float(config.get("attention_multiplier", 1)),
            "embedding_scale": float(config.get("embedding_multiplier", 1)),
            "residual_scale": float(config.get("residual_multiplier", 1)),
            "logit_scale": float(config.get("logits_scaling", 1)),
        }
    return kind, {}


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
