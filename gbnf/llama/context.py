"""A llama.cpp context: tokens of several sequences in, logits out, over one shared KV cache."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbnf.errors import ModelError
from gbnf.llama import library

if TYPE_CHECKING:
    from gbnf.llama.vision import ImageChunk, Projector
    from gbnf.llama.weights import Weights

_BATCH_TOKENS = 512
# From 64 tokens on, llama.cpp's CPU attention takes a faster path that rounds differently.
_EXACT_BATCH_TOKENS = 63
# Enough to reach the kernels for several tokens, some of which take four at a time.
_PROBE_TOKENS = 4
_SEQUENCES = 32
# A recurrent model keeps a whole state for each sequence, used or not.
_RECURRENT_SEQUENCES = 4


class Span(NamedTuple):
    """Consecutive tokens of one sequence, and the offsets among them after which logits are wanted."""

    sequence: int
    position: int
    tokens: Sequence[int]
    outputs: Sequence[int]


class Context:
    """Owns the weights and the projector that it is given. Not thread-safe."""

    def __init__(self, weights: Weights, projector: Projector | None, *, n_ctx: int, n_threads: int) -> None:
        self._llama = llama = library.load()
        model = weights.pointer
        is_recurrent = llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model)
        self.n_ctx = n_ctx
        self.n_sequences = min(_RECURRENT_SEQUENCES if is_recurrent else _SEQUENCES, n_ctx)

        params = llama.llama_context_default_params()
        params.n_ctx = n_ctx
        params.n_batch = params.n_ubatch = _BATCH_TOKENS
        params.n_seq_max = self.n_sequences
        params.kv_unified = True
        params.n_threads = params.n_threads_batch = n_threads
        params.no_perf = True
        with library.logged_call():
            self._pointer = llama.llama_init_from_model(model, params)
        if not self._pointer:
            raise ModelError(
                f"llama.cpp could not make a context of {n_ctx} tokens ({library.recent_errors()}); "
                "try a smaller n_ctx"
            )
        self.n_batch = int(llama.llama_n_batch(self._pointer))
        self._batch = llama.llama_batch_init(self.n_batch, 0, 1)
        self._projector = projector
        self._n_vocab = len(weights.tokenizer)
        self._free = weakref.finalize(self, _free, llama, self._pointer, self._batch, projector, weights)
        # At exit a daemon thread may still be decoding.
        self._free.atexit = False
        self._memory = llama.llama_get_memory(self._pointer)
        if not self._memory:
            self.close()
            raise ModelError("this is an embedding model, which cannot generate text")
        self.can_rewind = False
        self.n_exact_batch = 0
        if not is_recurrent:
            self._probe()

    def decode(self, spans: Sequence[Span]) -> list[list[NDArray[np.float32]]]:
        """For each span, the logits at its outputs. They are views that the next call overwrites."""
        batch = self._batch
        if sum(len(span.tokens) for span in spans) > self.n_batch:
            raise ModelError(f"one decode takes at most {self.n_batch} tokens")
        outputs = []
        index = 0
        for span in spans:
            first = index
            for position, token in enumerate(span.tokens, span.position):
                batch.token[index] = token
                batch.pos[index] = position
                batch.n_seq_id[index] = 1
                batch.seq_id[index][0] = span.sequence
                batch.logits[index] = False
                index += 1
            outputs.append([first + offset for offset in span.outputs])
            for output in outputs[-1]:
                batch.logits[output] = True
        batch.n_tokens = index
        if status := self._llama.llama_decode(self._pointer, batch):
            raise ModelError(f"llama.cpp failed to decode (status {status}): {library.recent_errors()}")
        return [[self._logits(output) for output in wanted] for wanted in outputs]

    def decode_image(self, image: ImageChunk, sequence: int, position: int) -> None:
        assert self._projector is not None
        self._projector.evaluate(
            self._pointer, image, sequence=sequence, position=position, n_batch=self.n_batch
        )

    def forget(self, sequence: int, position: int) -> None:
        """Remove the sequence's tokens from `position` on. Without `can_rewind`, only 0 works."""
        if not self._llama.llama_memory_seq_rm(self._memory, sequence, position, -1):
            raise ModelError(f"llama.cpp could not rewind this model's cache to position {position}")

    def share(self, source: int, target: int, position: int) -> None:
        """Give the empty sequence `target` the tokens of `source` before `position`, at no cost in space."""
        self._llama.llama_memory_seq_cp(self._memory, source, target, 0, position)

    def clear(self) -> None:
        self._llama.llama_memory_clear(self._memory, False)

    def close(self) -> None:
        self._free()

    def _probe(self) -> None:
        """Decode a token among others and then alone, as llama.cpp cannot be asked what that tells."""
        tokens = [token % self._n_vocab for token in range(_PROBE_TOKENS)]
        last = len(tokens) - 1
        together = self.decode([Span(0, 0, tokens, [last])])[0][0].copy()
        self.can_rewind = self._llama.llama_memory_seq_rm(self._memory, 0, last, -1)
        if self.can_rewind and (self.decode([Span(0, last, tokens[last:], [0])])[0][0] == together).all():
            self.n_exact_batch = min(self.n_batch, _EXACT_BATCH_TOKENS)
        self.clear()

    def _logits(self, index: int) -> NDArray[np.float32]:
        pointer = self._llama.llama_get_logits_ith(self._pointer, index)
        if not pointer:
            raise ModelError(f"llama.cpp gave no logits: {library.recent_errors()}")
        return np.ctypeslib.as_array(pointer, shape=(self._n_vocab,))


def _free(llama: Any, pointer: Any, batch: Any, projector: Projector | None, weights: Weights) -> None:
    llama.llama_batch_free(batch)
    llama.llama_free(pointer)
    if projector is not None:
        projector.close()
    weights.close()


def default_threads() -> int:
    """A thread for each core that this process may use. Threads beyond that spin, and slow llama.cpp down."""
    machine = os.cpu_count() or 1
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    # Larger machines mostly have two logical CPUs a core, or slow efficiency cores.
    threads = min(usable, max(4, machine // 2), 16)
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(threads, int(quota) // int(period)))
    except (OSError, ValueError):
        return threads
