"""One `llama_context`, and the experiments that find out what llama.cpp does not tell about it."""

import ctypes
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbnf.errors import ModelError
from gbnf.llama import library
from gbnf.llama.batch import Batch, Span, attend_apart, split
from gbnf.llama.weights import Weights

BATCH_TOKENS = 512
# llama.cpp makes no smaller cache than this.
FEWEST_CELLS = 256
# The largest decodes before llama.cpp may change kernels: for repacked weights, for K-quants, to BLAS,
# and for attention.
KERNEL_LIMITS = (3, 7, 31, 63)
# llama.cpp reserves room for this many rows of logits, and ends the process on more.
_OUTPUTS = 96


class NativeContext:
    """`parameters` are fields of `llama_context_params`. The caller must close it, before its weights."""

    def __init__(self, weights: Weights, parameters: Mapping[str, Any]) -> None:
        self._llama = llama = library.load()
        params = llama.llama_context_default_params()
        params.n_ubatch, params.n_outputs_max = BATCH_TOKENS, _OUTPUTS
        params.n_batch = max(BATCH_TOKENS, parameters.get("n_ubatch", 0))
        params.n_threads_batch = parameters["n_threads"]
        params.kv_unified = params.no_perf = True
        params.offload_kqv = params.op_offload = weights.uses_gpu
        for name, value in parameters.items():
            setattr(params, name, value)
        params.n_ctx = max(params.n_ctx, FEWEST_CELLS)
        params.n_outputs_max = self._most_outputs = max(params.n_outputs_max, params.n_seq_max)
        with library.logged_call():
            pointer = llama.llama_init_from_model(weights.pointer, params)
        if not pointer:
            advice = f". If memory is short, try a smaller n_ctx{' or n_gpu_layers' * weights.uses_gpu}."
            raise library.failure(f"make a context of {params.n_ctx} tokens", advice)
        self.pointer = pointer
        self.memory = llama.llama_get_memory(pointer)
        self.n_batch, self.n_ubatch = llama.llama_n_batch(pointer), llama.llama_n_ubatch(pointer)
        self._uses_gpu = weights.uses_gpu
        self._batch = Batch(self.n_batch)
        self._n_vocab = len(weights.tokenizer)
        self._suppressed = weights.tokenizer.suppressed
        if not self.memory:
            self.close()
            raise ModelError("this is an embedding model, which cannot generate text")
        if weights.lora:
            llama.llama_set_adapters_lora(pointer, ctypes.pointer(weights.lora), 1, (ctypes.c_float * 1)(1))

    def decode(self, spans: Sequence[Span]) -> list[list[NDArray[np.float32]]]:
        rows: list[NDArray[np.float32]] = []
        most_uneven = KERNEL_LIMITS[-1] if not self._uses_gpu and attend_apart(spans) else self.n_batch
        for part in split(spans, self._most_outputs, most_uneven):
            rows = [row if row.base is None else row.copy() for row in rows]  # The decode overwrites views.
            n_outputs = self._batch.fill(part)
            if status := self._llama.llama_decode(self.pointer, self._batch.native):
                raise library.failure(f"decode (status {status})")
            # This waits for a GPU to finish, which the caller's timing needs even without outputs.
            pointer = self._llama.llama_get_logits(self.pointer)
            if n_outputs:
                logits = np.ctypeslib.as_array(pointer, (n_outputs, self._n_vocab))
                logits[:, self._suppressed] = -np.inf
                rows.extend(logits)
        remaining = iter(rows)
        return [list(islice(remaining, len(span.outputs))) for span in spans]

    def read(self, sequence: int, flags: int = 0) -> NDArray[np.uint8]:
        data = np.empty(self._llama.llama_state_seq_get_size_ext(self.pointer, sequence, flags), np.uint8)
        self._transfer(self._llama.llama_state_seq_get_data_ext, sequence, data, flags)
        return data

    def write(self, sequence: int, data: NDArray[np.uint8], flags: int = 0) -> None:
        self._transfer(self._llama.llama_state_seq_set_data_ext, sequence, data, flags)

    def clear(self) -> None:
        self._llama.llama_memory_clear(self.memory, False)

    def close(self) -> None:
        with library.logged_call():
            self._llama.llama_free(self.pointer)

    def still_decodes(self) -> bool:
        """Whether one token can be decoded after an error. This empties the cache."""
        try:
            self.clear()
            self.decode([Span(0, 0, [0], [0])])
        except ModelError:
            return False
        finally:
            self.clear()
        return True

    def can_take_back(self) -> bool:
        """Whether the last token of a sequence can be removed. The cache must be empty."""
        self.decode([Span(0, 0, [0], [])])
        self.decode([Span(0, 1, [0], [])])
        is_removed: bool = self._llama.llama_memory_seq_rm(self.memory, 0, 1, -1)
        self.clear()
        return is_removed

    def largest_exact_decode(self) -> int:
        """The largest of `KERNEL_LIMITS` up to which a token gets the logits that it gets alone, or 0."""
        tokens = [token % self._n_vocab for token in range(KERNEL_LIMITS[-1])]
        alone = [self.decode([Span(0, at, [tokens[at]], [0])])[0][0].copy() for at in range(3)]
        largest = 0
        for size in (2, *(limit for limit in KERNEL_LIMITS if limit <= self.n_batch)):
            self._llama.llama_memory_seq_rm(self.memory, 1, 0, -1)
            [rows] = self.decode([Span(1, 0, tokens[:size], range(size))])
            if not all(map(np.array_equal, rows, alone)):
                break
            # Kernels that take several tokens at a time leave the last ones to another.
            last = rows[-1].copy()
            self._llama.llama_memory_seq_rm(self.memory, 1, size - 1, -1)
            if not np.array_equal(last, self.decode([Span(1, size - 1, [tokens[size - 1]], [0])])[0][0]):
                break
            largest = size
        return largest if largest in KERNEL_LIMITS else 0

    def _transfer(self, function: Any, sequence: int, data: NDArray[np.uint8], flags: int) -> None:
        address = data.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
        if function(self.pointer, address, len(data), sequence, flags) != len(data):
            raise library.failure("copy a sequence's state")
