"""The one call that turns a GGUF file into a `llama_model`."""

import ctypes
import os
from typing import Any

from gbnf.errors import ModelError
from gbnf.llama import library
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


def load_model(header: Header, owner: object, **parameters: object) -> tuple[Any, Any]:
    """A model and the finalizer that frees it with `owner`. `parameters` are of `llama_model_params`."""
    if header.architecture == "clip":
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
    with library.logged_call() as interrupts:
        params.progress_callback = llama_cpp.llama_progress_callback(lambda *_: not interrupts)
        if pointer := llama_cpp.llama_model_load_from_file(os.fsencode(header.path), params):
            return pointer, library.freed_with(owner, llama_cpp.llama_model_free, pointer)
    header.check_tensors()  # Only now, as it is slow to import what this needs.
    may_not_fit = not params.devices and llama_cpp.llama_supports_gpu_offload()
    advice = ". If it does not fit the GPU, pass a smaller n_gpu_layers (--gpu-layers)."
    raise library.failure(f"load {header.path}", advice * may_not_fit)


def _check_settings(header: Header) -> None:
    ranges = _RANGES | {"expert_used_count": (0, header.setting("expert_count", 0))}
    for name, (least, most) in ranges.items():
        if isinstance(value := header.setting(name, least), str) or not least <= value <= most:
            raise ModelError(f"{header.path} is damaged: llama.cpp cannot run {name} = {value!r}")
    if (value := header.setting("rope.scaling.type", "none")) not in _ROPE_SCALINGS:
        raise ModelError(f"{header.path} is damaged: llama.cpp cannot run rope.scaling.type = {value!r}")
