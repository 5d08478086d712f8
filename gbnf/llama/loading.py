"""The one call that turns a GGUF file into a `llama_model`."""

from __future__ import annotations

import ctypes
import os
from typing import Any

from gbnf.errors import ModelError
from gbnf.llama import library
from gbnf.llama.bindings import ModelPointer
from gbnf.llama.header import Header

# Settings for which llama.cpp has an assertion, which ends the process, in place of an error.
_RANGES = {
    "block_count": (1, 512),
    "expert_count": (0, 1024),
    "attention.layer_norm_epsilon": (0, 1),
    "attention.layer_norm_rms_epsilon": (0, 1),
}
_ROPE_SCALINGS = ("none", "linear", "yarn", "longrope")
# Without this empty list, llama.cpp opens every GPU even if it gets no layer.
_NO_DEVICES = (ctypes.c_void_p * 1)()


def load_model(header: Header, **parameters: object) -> ModelPointer:
    """A model that the caller must free. `parameters` are fields of `llama_model_params`."""
    if header.is_projector:
        raise ModelError(f"{header.path} is an image projector; give it as mmproj, beside its model")
    if header.values.get("split.no", 0) != 0:
        raise ModelError(f"{header.path} is a later part of a split model; give the part numbered 00001")
    if not header.n_tokens:
        raise ModelError(f"{header.path} has no vocabulary, so it is not a language model")
    if not parameters.get("vocab_only"):
        _check_settings(header)
    llama_cpp = library.load()
    params = llama_cpp.llama_model_default_params()
    for name, value in parameters.items():
        setattr(params, name, value)
    if parameters.get("vocab_only") or not params.n_gpu_layers:
        params.devices = ctypes.addressof(_NO_DEVICES)
    pointer = None
    try:
        with library.logged_call() as interrupts:
            params.progress_callback = llama_cpp.llama_progress_callback(lambda *_: not interrupts)
            pointer = llama_cpp.llama_model_load_from_file(os.fsencode(header.path), params)
    except BaseException:
        if pointer:
            llama_cpp.llama_model_free(pointer)
        raise
    if not pointer:
        reason = library.recent_errors()
        header.check_tensors()  # It is slow to import what this needs.
        may_not_fit = not params.devices and llama_cpp.llama_supports_gpu_offload()
        raise ModelError(
            f"llama.cpp cannot load {header.path}: {reason}"
            + ". If it does not fit the GPU, pass a smaller n_gpu_layers (--gpu-layers)." * may_not_fit
        )
    return pointer


def _check_settings(header: Header) -> None:
    def value(name: str, default: object) -> Any:
        return header.values.get(f"{header.values.get('general.architecture')}.{name}", default)

    def refuse(name: str) -> ModelError:
        return ModelError(f"{header.path} is damaged: llama.cpp cannot run {name} = {value(name, None)!r}")

    ranges = _RANGES | {"expert_used_count": (0, value("expert_count", 0))}
    for name, (least, most) in ranges.items():
        if isinstance(value(name, least), str) or not least <= value(name, least) <= most:
            raise refuse(name)
    if value("rope.scaling.type", "none") not in _ROPE_SCALINGS:
        raise refuse("rope.scaling.type")
