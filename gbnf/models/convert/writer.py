"""Writes one GGUF file, a tensor at a time."""

from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from gbnf.errors import ModelError
from gbnf.models.convert.checkpoint import Tensors, Unsupported, as_floats

_ELEMENTS_AT_ONCE = 1 << 20


class _Planned(NamedTuple):
    name: str
    values: NDArray[Any]
    is_matrix: bool = False
    row_order: NDArray[np.int_] | None = None

    def stored_as(self, kind: str) -> Type:
        if not self.is_matrix:
            return Type.F32
        return Type.F16 if self.values.shape[1] % gguf.GGML_QUANT_SIZES[Type[kind]][0] else Type[kind]


class GgufFile:
    """A GGUF file in the making. Add settings to `header`, take tensors from the checkpoint, and `write`."""

    def __init__(self, architecture: str, tensors: Tensors) -> None:
        self.header = gguf.GGUFWriter(None, architecture)
        self.header.add_file_type(0)  # `write` sets it. Jobs know a model by its bytes, so it stays here.
        self.header.add_quantization_version(gguf.GGML_QUANT_VERSION)
        self.unused = dict(tensors)
        self._planned: list[_Planned] = []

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
        tensor = self.unused.pop(source, None)
        if tensor is None:
            raise ModelError(f"its weights lack the tensor {source}")
        if tensor.shape != shape:
            raise ModelError(
                f"its tensor {source} has the shape {tensor.shape}, but config.json implies {shape}"
            )
        self._planned.append(_Planned(name, tensor, quantize and len(shape) == 2, row_order))

    def add(self, name: str, values: NDArray[np.float32]) -> None:
        self._planned.append(_Planned(name, values))

    def check_all_taken(self, *, but: tuple[str, ...] = ()) -> None:
        """A tensor that is left over belongs to a layer that llama.cpp would not run."""
        if left := [name for name in self.unused if not name.endswith(but)]:
            raise Unsupported(f"its tensor {left[0]} has no place in the architecture that it declares")

    def write(self, path: Path, kind: str) -> None:
        """Write the matrices as Q8_0 or a type of floats. A terminal shows the progress."""
        file_type = gguf.LlamaFileType["ALL_F32" if kind == "F32" else f"MOSTLY_{kind}"]
        self.header.kv_data[0][gguf.Keys.General.FILE_TYPE].value = file_type
        for tensor in self._planned:
            values, stored_as = tensor.values, tensor.stored_as(kind)
            block, block_bytes = gguf.GGML_QUANT_SIZES[stored_as]
            size = values.size // block * block_bytes
            self.header.add_tensor_info(tensor.name, values.shape, np.dtype(np.float32), size, stored_as)
        try:
            self.header.write_header_to_file(path)
            self.header.write_kv_data_to_file()
            self.header.write_ti_data_to_file()
        finally:
            self.header.close()
        console = Console(stderr=True)
        is_shown = console.is_terminal or console.is_jupyter
        with path.open("ab") as file:
            for tensor in track(self._planned, "Writing", console=console, disable=not is_shown):
                self.header.write_padding(file, file.tell())
                order = np.arange(len(tensor.values)) if tensor.row_order is None else tensor.row_order
                step = max(1, _ELEMENTS_AT_ONCE // tensor.values[0].size)
                for first in range(0, len(order), step):
                    rows = as_floats(tensor.values[order[first : first + step]])
                    if not np.isfinite(rows).all():
                        raise ModelError(f"its weights for {tensor.name} hold NaN or infinity")
                    file.write(gguf.quantize(rows, tensor.stored_as(kind)).tobytes())
            self.header.write_padding(file, file.tell())
