"""Reads a Hugging Face model folder: its JSON files and its safetensors."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbnf.errors import ModelError

BRING_A_GGUF = (
    "Bring a GGUF instead: give the path of a .gguf file, or owner/repo/file.gguf on the Hugging Face Hub."
)

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4", "F64": "<f8"}
_MAX_HEADER_BYTES = 100_000_000  # The safetensors format's own limit.


class Unsupported(ModelError):
    """The checkpoint may be sound, but this converter does not cover it."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}. {BRING_A_GGUF}")


@dataclass(frozen=True)
class StoredTensor:
    """Where a tensor lies. Its data is read only on request."""

    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def read(self, rows: slice = slice(None)) -> NDArray[np.float32]:
        first, end, _ = rows.indices(self.shape[0])
        stored = np.dtype(_STORED_AS[self.dtype])
        row = math.prod(self.shape[1:])
        data = np.fromfile(
            self.file, stored, (end - first) * row, offset=self.offset + first * row * stored.itemsize
        ).reshape(-1, *self.shape[1:])
        if self.dtype == "BF16":
            return (data.astype(np.uint32) << 16).view(np.float32)
        return data.astype(np.float32)

    def halves(self) -> tuple[StoredTensor, StoredTensor]:
        """The first and the second half of its rows."""
        first = replace(self, shape=(self.shape[0] // 2, *self.shape[1:]))
        size = math.prod(first.shape) * np.dtype(_STORED_AS[self.dtype]).itemsize
        return first, replace(first, offset=self.offset + size)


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


def read_tensors(folder: Path) -> dict[str, StoredTensor]:
    index = read_json(folder / "model.safetensors.index.json", optional=True)
    if (folder / "model.safetensors").is_file():
        names = ["model.safetensors"]
    elif index:
        names = sorted({Path(name).name for name in index["weight_map"].values()})
    else:
        names = sorted(path.name for path in folder.glob("*.safetensors"))
    if not names:
        raise Unsupported("it has no .safetensors weights")
    tensors: dict[str, StoredTensor] = {}
    for name in names:
        if not (folder / name).is_file():
            raise ModelError(f"{name} is missing. Fetch the model again.")
        tensors |= _read_safetensors(folder / name)
    return tensors


def _read_safetensors(path: Path) -> dict[str, StoredTensor]:
    damaged = ModelError(f"{path} is truncated or damaged. Delete it and fetch it again.")
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(8)
        if start == b"version ":
            raise ModelError(f"{path} is a Git LFS pointer; run `git lfs pull` to fetch the file itself")
        header_size = int.from_bytes(start, "little")
        if header_size > min(size, _MAX_HEADER_BYTES):
            raise damaged
        try:
            entries = json.loads(file.read(header_size))
        except (ValueError, RecursionError):
            raise damaged from None
    tensors = {}
    for name, entry in entries.items():
        if name == "__metadata__":
            continue
        dtype, shape, (begin, end) = entry["dtype"], tuple(entry["shape"]), entry["data_offsets"]
        if dtype not in _STORED_AS:
            raise Unsupported(f"its tensor {name} is stored as {dtype}, not as plain floating-point numbers")
        expected = math.prod(shape) * np.dtype(_STORED_AS[dtype]).itemsize
        if begin < 0 or end - begin != expected or 8 + header_size + end > size:
            raise damaged
        tensors[name] = StoredTensor(path, 8 + header_size + begin, dtype, shape)
    return tensors
