"""Reads a Hugging Face model folder: its JSON files and its safetensors."""

import json
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gbnf.errors import ModelError

# By name, read-only views of the mapped files. BF16, which numpy lacks, appears as uint16.
Tensors: TypeAlias = dict[str, NDArray[Any]]

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4", "F64": "<f8"}
_MAX_HEADER_BYTES = 100_000_000  # The safetensors format's own limit.


class Unsupported(ModelError):
    """The checkpoint may be sound, but this converter does not cover it."""


def as_floats(stored: NDArray[Any]) -> NDArray[np.float32]:
    if stored.dtype.kind == "u":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32)


def read_json(path: Path, *, optional: bool = False) -> dict[str, Any]:
    if not path.is_file():
        if optional:
            return {}
        raise Unsupported(f"it has no {path.name}")
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path.name} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ModelError(f"{path.name} does not hold a JSON object")
    return value


def setting(config: dict[str, Any], key: str, default: int | None = None) -> int:
    """A size from config.json."""
    value = default if config.get(key) is None else config[key]
    if type(value) is not int or not 0 < value < 2**31:
        raise ModelError(f"config.json needs a positive integer for {key}, but has {value!r}")
    return value


def read_tensors(folder: Path) -> Tensors:
    if (folder / "model.safetensors").is_file():
        names = ["model.safetensors"]
    elif index := read_json(folder / "model.safetensors.index.json", optional=True):
        names = sorted({Path(name).name for name in index["weight_map"].values()})
    else:
        names = sorted(path.name for path in folder.glob("*.safetensors"))
    if not names:
        raise Unsupported("it has no .safetensors weights")
    tensors: Tensors = {}
    for name in names:
        if not (folder / name).is_file():
            raise ModelError(f"{name} is missing. Fetch the model again.")
        tensors |= _read_safetensors(folder / name)
    return tensors


def _read_safetensors(path: Path) -> Tensors:
    tensors = {}
    try:
        data = np.asarray(np.memmap(path, mode="r"))
        if data[:8].tobytes() == b"version ":
            raise ModelError(f"{path} is a Git LFS pointer; run `git lfs pull` to fetch the file itself")
        start = 8 + min(int.from_bytes(data[:8].tobytes(), "little"), _MAX_HEADER_BYTES)
        entries = json.loads(data[8:start].tobytes())
        entries.pop("__metadata__", None)
        for name, entry in entries.items():
            dtype, (begin, end) = entry["dtype"], entry["data_offsets"]
            if dtype not in _STORED_AS:
                raise Unsupported(f"its tensor {name} is stored as {dtype}, not as plain floats")
            tensors[name] = data[start:][begin:end].view(_STORED_AS[dtype]).reshape(entry["shape"])
    except (ValueError, RecursionError):
        raise ModelError(f"{path} is truncated or damaged. Delete it and fetch it again.") from None
    return tensors
