"""Writes one GGUF file, a tensor at a time."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from gbnf.errors import ModelError
from gbnf.models.convert.checkpoint import Tensors, Unsupported, as_floats

_ELEMENTS_AT_ONCE = 1 << 20
# The order in which a tensor's rows are written, unless it is their own.
Order = NDArray[np.int_] | None


class GgufFile:
    """A GGUF file in the making. Add settings to `header`, take tensors from the checkpoint, and `write`."""

    def __init__(self, architecture: str, tensors: Tensors, kind: str) -> None:
        """Matrices are stored as `kind`: Q8_0 or a type of floats."""
        self.header = gguf.GGUFWriter(None, architecture)
        self.header.add_file_type(gguf.LlamaFileType["ALL_F32" if kind == "F32" else f"MOSTLY_{kind}"])
        self.header.add_quantization_version(gguf.GGML_QUANT_VERSION)
        self.unused = dict(tensors)
        self._kind = Type[kind]
        self._tensors: dict[str, tuple[NDArray[Any], Order]] = {}

    def take(
        self, source: str, name: str, shape: tuple[int, ...], order: Order = None, *, quantize: bool = True
    ) -> None:
        """Store the checkpoint's tensor `source`, which must have this shape, under llama.cpp's `name`."""
        tensor = self.unused.pop(source, None)
        if tensor is None:
            raise ModelError(f"its weights lack the tensor {source}")
        if tensor.shape != shape:
            raise ModelError(
                f"its tensor {source} has the shape {tensor.shape}, but config.json implies {shape}"
            )
        kind = Type.F16 if shape[-1] % gguf.GGML_QUANT_SIZES[self._kind][0] else self._kind
        self.add(name, tensor, kind if quantize and len(shape) == 2 else Type.F32, order)

    def add(self, name: str, values: NDArray[Any], kind: Type = Type.F32, order: Order = None) -> None:
        block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        size = values.size // block * block_bytes
        self.header.add_tensor_info(name, values.shape, np.dtype(np.float32), size, kind)
        self._tensors[name] = values, order

    def write(self, path: Path) -> None:
        """A terminal shows the progress."""
        # A tensor that is left over belongs to a layer that llama.cpp would not run.
        if left := [name for name in self.unused if not name.endswith(".rotary_emb.inv_freq")]:
            raise Unsupported(f"its tensor {left[0]} has no place in the architecture that it declares")
        try:
            self.header.write_header_to_file(path)
            self.header.write_kv_data_to_file()
            self.header.write_ti_data_to_file()
        finally:
            self.header.close()
        console = Console(stderr=True)
        is_shown = console.is_terminal or console.is_jupyter
        with path.open("ab") as file:
            for name in track(self._tensors, "Writing", console=console, disable=not is_shown):
                self.header.write_padding(file, file.tell())
                values, order = self._tensors[name]
                order = np.arange(len(values)) if order is None else order
                step = max(1, _ELEMENTS_AT_ONCE // values[0].size)
                for first in range(0, len(order), step):
                    rows = as_floats(values[order[first : first + step]])
                    if not np.isfinite(rows).all():
                        raise ModelError(f"its weights for {name} hold NaN or infinity")
                    file.write(gguf.quantize(rows, self.header.tensors[0][name].dtype).tobytes())
            self.header.write_padding(file, file.tell())
