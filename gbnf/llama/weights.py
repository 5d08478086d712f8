"""A model's weights in llama.cpp."""

import os
from typing import Any, Literal

from gbnf.errors import ModelError
from gbnf.llama import library
from gbnf.llama.header import read_header
from gbnf.llama.loading import load_model
from gbnf.llama.tokenizer import Tokenizer

# A model up to this size is read into memory, where it decodes faster; a larger one is mapped.
_READ_BYTES = 1 << 30
_M_ROPE = 8  # The bit of a `llama_rope_type` for positions in several dimensions.


class Weights:
    """Owns a `llama_model`. Close its contexts and projectors first; `tokenizer` stays valid after."""

    def __init__(self, source: Tokenizer | str | os.PathLike[str], **parameters: Any) -> None:
        """`source` is the file, or its tokenizer. `parameters` are fields of `llama_model_params`."""
        self.tokenizer = source if isinstance(source, Tokenizer) else Tokenizer(read_header(source))
        header = self.tokenizer.header
        self.path = header.path
        self.lora: Any = None
        if not header.has_weights:
            raise ModelError(f"{self.path} holds a vocabulary but no weights")
        llama = library.load()
        self.uses_gpu: bool = parameters.get("n_gpu_layers") != 0 and llama.llama_supports_gpu_offload()
        is_small = self.path.stat().st_size <= _READ_BYTES and "split.count" not in header.values
        reading = {"load_mode": llama.LLAMA_LOAD_MODE_NONE} if is_small else {}
        pointer, self.close = load_model(header, self, **(reading | parameters))
        self._pointer = pointer
        self.n_ctx_train: int = llama.llama_model_n_ctx_train(pointer)
        is_causal = header.setting("attention.causal") is not False
        if llama.llama_model_has_encoder(pointer) or llama.llama_model_is_diffusion(pointer) or not is_causal:
            self.close()
            raise ModelError(
                f"{self.path} is a {header.architecture} model, which does not write token by token; "
                "give a decoder-only language model"
            )

    @property
    def pointer(self) -> Any:
        if not self.close.alive:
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
        setting = self.tokenizer.header.setting
        has_index = setting("attention.indexer.top_k") is not None and setting("ple.ngram_size") is None
        return not (has_index and library.load().llama_model_rope_type(self.pointer) & _M_ROPE)

    def load_lora(self, path: str | os.PathLike[str]) -> None:
        """Read a LoRA adapter for the contexts that are made from now on. It is freed with the model."""
        header = read_header(path, "lora")
        header.check_tensors()
        with library.logged_call():
            self.lora = library.load().llama_adapter_lora_init(self.pointer, os.fsencode(header.path))
        if not self.lora:
            raise library.failure(f"load {header.path} as a LoRA adapter for {self.path.name}")
