"""A model's weights in llama.cpp."""

from __future__ import annotations

import os
import weakref
from typing import Literal

from gbnf.errors import ModelError
from gbnf.llama import library
from gbnf.llama.bindings import ModelPointer
from gbnf.llama.loading import load_model
from gbnf.llama.tokenizer import Tokenizer
from gbnf.models.header import as_path, read_header

# A model up to this size is read into memory, where it decodes faster; a larger one is mapped.
_READ_BYTES = 1 << 30


class Weights:
    """Owns a `llama_model`. Close its contexts and projectors first; `tokenizer` stays valid after."""

    def __init__(self, path: str | os.PathLike[str], *, n_gpu_layers: int | None = None) -> None:
        """`n_gpu_layers` is negative or None for all layers, where there is a GPU."""
        self.path = as_path(path, "path")
        self._header = header = read_header(self.path)
        header.check_tensors()
        self.tokenizer = Tokenizer(header)
        if not header.n_tensors and "split.count" not in header.values:
            raise ModelError(f"{self.path} holds a vocabulary but no weights")
        llama = library.load()
        self.n_gpu_layers = -1 if n_gpu_layers is None else max(-1, min(n_gpu_layers, 2**31 - 1))
        is_small = self.path.stat().st_size <= _READ_BYTES and "split.count" not in header.values
        reading = {"load_mode": llama.LLAMA_LOAD_MODE_NONE} if is_small else {}
        self._pointer = pointer = load_model(header, n_gpu_layers=self.n_gpu_layers, **reading)
        self._free = weakref.finalize(self, llama.llama_model_free, pointer)
        self._free.atexit = False  # At exit a daemon thread may still be decoding.
        self.n_ctx_train: int = llama.llama_model_n_ctx_train(pointer)
        architecture = self.metadata("general.architecture")
        if (
            llama.llama_model_has_encoder(pointer)
            or llama.llama_model_is_diffusion(pointer)
            or header.values.get(f"{architecture}.attention.causal") is False
        ):
            self.close()
            raise ModelError(
                f"{self.path} is a {architecture} model, which does not write one token after another; "
                "give a decoder-only language model"
            )

    @property
    def pointer(self) -> ModelPointer:
        if not self._free.alive:
            raise ModelError("the model is closed")
        return self._pointer

    @property
    def cache_kind(self) -> Literal["plain", "sliding-window", "recurrent", "hybrid"]:
        """What the model keeps of earlier tokens: all their cells, recent ones, a state, or a mix."""
        llama = library.load()
        if llama.llama_model_is_hybrid(self.pointer):
            return "hybrid"
        if llama.llama_model_is_recurrent(self.pointer):
            return "recurrent"
        return "sliding-window" if llama.llama_model_n_swa(self.pointer) else "plain"

    def metadata(self, key: str) -> str | None:
        """A string or number of the GGUF's header, as text."""
        value = self._header.values.get(key)
        if isinstance(value, bool):
            return str(value).lower()
        return None if value is None else str(value)

    def close(self) -> None:
        self._free()
