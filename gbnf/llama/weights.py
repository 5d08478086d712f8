"""A model's weights in llama.cpp."""

from __future__ import annotations

import ctypes
import os
import weakref
from typing import Any, Literal

from gbnf.errors import ModelError
from gbnf.llama import library
from gbnf.llama.bindings import CData, ContextPointer, ModelPointer
from gbnf.llama.header import as_path, read_header
from gbnf.llama.loading import load_model
from gbnf.llama.tokenizer import Tokenizer

# A model up to this size is read into memory, where it decodes faster; a larger one is mapped.
_READ_BYTES = 1 << 30
_M_ROPE = 8  # The bit of a `llama_rope_type` for positions in several dimensions.


class Weights:
    """Owns a `llama_model`. Close its contexts and projectors first; `tokenizer` stays valid after."""

    def __init__(self, source: Tokenizer | str | os.PathLike[str], **parameters: Any) -> None:
        """`source` is the file, or its tokenizer. `parameters` are fields of `llama_model_params`."""
        self.tokenizer = (
            source if isinstance(source, Tokenizer) else Tokenizer(read_header(as_path(source, "path")))
        )
        self._header = header = self.tokenizer.header
        self.path = header.path
        self._lora: CData = None
        if not header.n_tensors and "split.count" not in header.values:
            raise ModelError(f"{self.path} holds a vocabulary but no weights")
        llama = library.load()
        self.n_gpu_layers: int = parameters.setdefault("n_gpu_layers", -1)
        self.uses_gpu = self.n_gpu_layers != 0 and llama.llama_supports_gpu_offload()
        is_small = self.path.stat().st_size <= _READ_BYTES and "split.count" not in header.values
        reading = {"load_mode": llama.LLAMA_LOAD_MODE_NONE} if is_small else {}
        self._pointer = pointer = load_model(header, **(reading | parameters))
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

    @property
    def survives_saving(self) -> bool:
        """Whether a sequence comes back from host memory as it was.

        llama.cpp loses the 2D positions of a sparse attention's index, unless it saves them for n-grams.
        """
        names = ("attention.indexer.top_k", "ple.ngram_size")
        index, ngrams = (self.metadata(f"{self.metadata('general.architecture')}.{name}") for name in names)
        return not index or bool(ngrams) or not library.load().llama_model_rope_type(self.pointer) & _M_ROPE

    def load_lora(self, path: str | os.PathLike[str]) -> None:
        """Read a LoRA adapter for the contexts that are made from now on. It is freed with the model."""
        header = read_header(as_path(path, "lora"))
        header.check_tensors()
        with library.logged_call():
            self._lora = library.load().llama_adapter_lora_init(self.pointer, os.fsencode(header.path))
        if not self._lora:
            raise ModelError(
                f"llama.cpp cannot load {header.path} as a LoRA adapter for {self.path.name}: "
                f"{library.recent_errors()}"
            )

    def apply_lora(self, context: ContextPointer) -> None:
        if self._lora:
            adapters, scales = ctypes.pointer(self._lora), ctypes.pointer(ctypes.c_float(1))
            library.load().llama_set_adapters_lora(context, adapters, 1, scales)

    def metadata(self, key: str) -> str | None:
        """A string or number of the GGUF's header, as text."""
        value = self._header.values.get(key)
        if isinstance(value, bool):
            return str(value).lower()
        return None if value is None else str(value)

    def close(self) -> None:
        self._free()
