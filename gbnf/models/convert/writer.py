"""Writes one GGUF file, a tensor at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from gbnf.errors import ModelError
from gbnf.models.convert.checkpoint import StoredTensor, Unsupported

_ELEMENTS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class _Planned:
    name: str
    shape: tuple[int, ...]
    is_matrix: bool
    read: Callable[[slice], NDArray[np.float32]]

    def stored_as(self, kind: str) -> Type:
        if not self.is_matrix:
            return Type.F32
        return Type.F16 if self.shape[1] % gguf.GGML_QUANT_SIZES[Type[kind]][0] else Type[kind]


class GgufFile:
    """A GGUF file in the making. Add settings to `header`, take tensors from the checkpoint, and `write`."""

    def __init__(self, architecture: str, tensors: dict[str, StoredTensor]) -> None:
        self.header = gguf.GGUFWriter(None, architecture)
        self.header.add_file_type(0)  # `write` sets it. Jobs know a model by its bytes, so it stays here.
        self.header.add_quantization_version(gguf.GGML_QUANT_VERSION)
        self._unused = dict(tensors)
        self._planned: list[_Planned] = []

    @property
    def n_elements(self) -> int:
        return sum(math.prod(tensor.shape) for tensor in self._planned)

    def has(self, source: str) -> bool:
        return source in self._unused

    def take(
        self,
        source: str,
        name: str,
        shape: tuple[int, ...],
        *,
        quantize: bool = True,
        row_order: NDArray[np.int_] | None = None,
    ) -> None:
        """Store the checkpoint's tensor `source`, which must have this shape, under llama.cpp's `name`."""
        tensor = self._unused.pop(source, None)
        if tensor is None:
            raise ModelError(f"its weights lack the tensor {source}")
        if tensor.shape != shape:
            raise ModelError(
                f"its tensor {source} has the shape {tensor.shape}, but config.json implies {shape}"
            )
        read = tensor.read if row_order is None else lambda rows: tensor.read()[row_order[rows]]
        self._planned.append(_Planned(name, shape, quantize and len(shape) == 2, read))

    def add(self, name: str, values: NDArray[np.float32]) -> None:
        self._planned.append(_Planned(name, values.shape, False, values.__getitem__))

    def check_all_taken(self, *, but: tuple[str, ...] = ()) -> None:
        """A tensor that is left over belongs to a layer that llama.cpp would not run."""
        if left := [name for name in self._unused if not name.endswith(but)]:
            raise Unsupported(f"its tensor {left[0]} has no place in the architecture that it declares")

    def write(self, path: Path, kind: str, advance: Callable[[int], object]) -> None:
        """Write the matrices as Q8_0 or a type of floats. `advance` is told each number of elements done."""
        file_type = gguf.LlamaFileType["ALL_F32" if kind == "F32" else f"MOSTLY_{kind}"]
        self.header.kv_data[0][gguf.Keys.General.FILE_TYPE].value = file_type
        for tensor in self._planned:
            stored_as = tensor.stored_as(kind)
            block, block_bytes = gguf.GGML_QUANT_SIZES[stored_as]
            size = math.prod(tensor.shape) // block * block_bytes
            self.header.add_tensor_info(tensor.name, tensor.shape, np.dtype(np.float32), size, stored_as)
        try:
            self.header.write_header_to_file(path)
            self.header.write_kv_data_to_file()
            self.header.write_ti_data_to_file()
        finally:
            self.header.close()
        with path.open("ab") as file:
            for tensor in self._planned:
                self.header.write_padding(file, file.tell())
                step = max(1, _ELEMENTS_AT_ONCE // math.prod(tensor.shape[1:]))
                for first in range(0, tensor.shape[0], step):
                    rows = tensor.read(slice(first, first + step))
                    if not np.isfinite(rows).all():
                        raise ModelError(f"its weights for {tensor.name} hold NaN or infinity")
                    file.write(gguf.quantize(rows, tensor.stored_as(kind)).tobytes())
                    advance(rows.size)
            self.header.write_padding(file, file.tell())
