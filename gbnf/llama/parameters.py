"""The settings that a user gives to llama.cpp, checked, since it ends the process on many that are wrong."""

import ctypes
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from gbnf.errors import OptionError
from gbnf.llama import library
from gbnf.support import checks

KV_TYPES = ("f16", "bf16", "f32", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl")
_RANGES = {
    "n_ctx": (16, 2**24),
    "n_threads": (1, 512),
    "n_gpu_layers": (-1, 2**31 - 1),
    "n_threads_batch": (1, 512),
    "n_batch": (2, 2**16),
    "n_ubatch": (2, 2**16),
    "n_seq_max": (1, 126),
    "n_rs_seq": (0, 64),
    "n_outputs_max": (1, 2**16),
}
# With another value, no text could be generated for sequences that share one cache.
_FIXED = {
    "vocab_only": False,
    "no_alloc": False,
    "embeddings": False,
    "kv_unified": True,
    "ctx_type": 0,
    "attention_type": -1,
    "n_samplers": 0,
}
_INTEGERS = (ctypes.c_int32, ctypes.c_uint32, ctypes.c_size_t)


def split_parameters(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The given fields of `llama_model_params`, and those of `llama_context_params`."""
    llama = library.load()
    model, context = (
        {name: kind for name, kind in params._fields_ if kind in (ctypes.c_bool, ctypes.c_float, *_INTEGERS)}
        for params in (llama.llama_model_default_params(), llama.llama_context_default_params())
    )
    kinds = model | context
    for name in given.keys() - kinds.keys():
        close = get_close_matches(str(name), kinds, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"those are {', '.join(kinds)}"
        raise OptionError(f"llama.cpp has no number or flag {name!r} among its parameters; {hint}")
    values: dict[str, Any] = {name: _checked(name, value, kinds[name]) for name, value in given.items()}
    if 0 < values.get("n_rs_seq", 0) >= min(values.get("n_ubatch", 512), values.get("n_batch", 512)) - 1:
        raise OptionError("n_batch and n_ubatch must exceed n_rs_seq by at least 2")
    of_model = {name: values.pop(name) for name in model if name in values}
    return of_model, values


def _checked(name: str, value: object, kind: type) -> object:
    if name in _FIXED and value != _FIXED[name]:
        raise OptionError(f"{name} must stay {_FIXED[name]}, or the model cannot generate text here")
    if choices := _choices(name):
        found = [n for word, n in choices.items() if str(value).lower() in (word, str(n))]
        return found[0] if found else checks.one_of(name, value, list(choices))
    if kind is ctypes.c_bool:
        return checks.flag(name, bool(value) if value in (0, 1) else value)
    if kind is ctypes.c_float:
        return checks.number(name, value, -1 if name.startswith("yarn") else 0, 1e30)
    least, most = _RANGES.get(name, (0, 2**63 if kind is ctypes.c_size_t else 2**31 - 1))
    return checks.integer(name, value, least, most)


def _choices(name: str) -> dict[str, int]:
    """The values of a field that is an enumeration, by their names in lower case."""
    constants = vars(library.load())
    if name in ("type_k", "type_v"):
        return {word: constants.get(f"GGML_TYPE_{word.upper()}", 30) for word in KV_TYPES}  # 30 is bf16.
    prefix = f"LLAMA_{name.upper()}_"
    return {key.removeprefix(prefix).lower(): n for key, n in constants.items() if key.startswith(prefix)}
