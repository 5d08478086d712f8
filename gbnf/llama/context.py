"""A llama.cpp context: tokens of several sequences in, logits out, over one shared KV cache."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gbnf.errors import ModelError
from gbnf.llama import library
from gbnf.llama.batch import Batch, Span
from gbnf.llama.bindings import ContextPointer
from gbnf.support.threads import in_thread

if TYPE_CHECKING:
    from gbnf.llama.vision import ImageChunk, Projector
    from gbnf.llama.weights import Weights

BATCH_TOKENS = 512
# From 64 tokens on, llama.cpp's CPU attention takes a faster path that rounds differently.
_EXACT_BATCH_TOKENS = 63
# Enough to reach the kernels for several tokens, some of which take four at a time.
_PROBE_TOKENS = 4
_SEQUENCES = 32
# A recurrent model keeps a whole state for each sequence, used or not. This is the budget for all.
_STATE_BYTES = 512 << 20
_FEWEST_SEQUENCES = 8


class Context:
    """Owns the weights and the projector that it is given. Not thread-safe."""

    def __init__(self, weights: Weights, projector: Projector | None, *, n_ctx: int, n_threads: int) -> None:
        self._llama = llama = library.load()
        has_state = weights.cache_kind in ("recurrent", "hybrid")
        self.n_ctx = n_ctx
        self.n_sequences = min(_sequences_with_state(weights) if has_state else _SEQUENCES, n_ctx - 1)
        self.window = llama.llama_model_n_swa(weights.pointer)
        # One more sequence holds the cells that `forget` keeps.
        self._pointer = _new_context(weights, n_ctx, self.n_sequences + (not has_state), n_threads)
        self.n_batch = llama.llama_n_batch(self._pointer)
        self._batch = Batch(self.n_batch)
        self._projector = projector
        self._n_vocab = len(weights.tokenizer)
        self._row_type = ctypes.c_float * self._n_vocab
        self._suppressed = weights.tokenizer.suppressed
        self._free = weakref.finalize(self, _free, self._pointer, projector, weights)
        # At exit a daemon thread may still be decoding.
        self._free.atexit = False
        self._memory = llama.llama_get_memory(self._pointer)
        if not self._memory:
            self.close()
            raise ModelError("this is an embedding model, which cannot generate text")
        self.can_rewind = False
        self.n_exact_batch = 0
        if not has_state:
            _in_own_thread(self._probe)

    def decode(self, spans: Sequence[Span], *, exact: bool = False) -> list[list[NDArray[np.float32]]]:
        """For each span, the logits at its outputs. They are views that the next call overwrites.

        `exact` gives a lone token the logits that it would get among others, at the cost of a free cell.
        """
        size = sum(len(span.tokens) for span in spans)
        if size > self.n_batch:
            raise ModelError(f"one decode takes at most {self.n_batch} tokens")
        if exact and size == 1:
            # In a long context, llama.cpp's CPU attention sums in another order for a single token.
            [span] = spans
            logits = self.decode([span._replace(tokens=[*span.tokens] * 2)])
            self.forget(span.sequence, span.position + 1)
            return logits
        outputs = self._batch.fill(spans)
        if status := self._llama.llama_decode(self._pointer, self._batch.native):
            raise ModelError(f"llama.cpp failed to decode (status {status}): {library.recent_errors()}")
        return [[self._logits(output) for output in wanted] for wanted in outputs]

    def decode_image(self, image: ImageChunk, sequence: int, position: int) -> None:
        assert self._projector is not None
        self._projector.evaluate(
            self._pointer, image, sequence=sequence, position=position, n_batch=self.n_batch
        )

    def can_resume(self, sequence: int, position: int) -> bool:
        """Whether the sequence still has every cell that a token at this earlier position attends to."""
        oldest = self._llama.llama_memory_seq_pos_min(self._memory, sequence)
        return self.can_rewind and 0 <= oldest <= max(0, position - self.window)

    def forget(self, sequence: int, position: int, *, keep_cells: bool = False) -> None:
        """Remove the sequence's tokens from `position` on, which is 0 or one where it `can_resume`.

        With `keep_cells`, their cells stay occupied until `free_kept_cells`.
        """
        if keep_cells:
            self._llama.llama_memory_seq_cp(self._memory, sequence, self.n_sequences, position, -1)
        if not self._llama.llama_memory_seq_rm(self._memory, sequence, position, -1):
            raise ModelError(f"llama.cpp could not rewind this model's cache to position {position}")

    def free_kept_cells(self) -> None:
        self.forget(self.n_sequences, 0)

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
        row = self._row_type.from_address(ctypes.addressof(pointer.contents))
        logits = np.frombuffer(memoryview(row), np.float32)
        if self._suppressed:
            logits[self._suppressed] = -np.inf
        return logits


def _new_context(weights: Weights, n_ctx: int, n_sequences: int, n_threads: int) -> ContextPointer:
    llama = library.load()
    params = llama.llama_context_default_params()
    params.n_ctx = n_ctx
    params.n_batch = params.n_ubatch = BATCH_TOKENS
    params.n_seq_max = n_sequences
    params.kv_unified = params.swa_full = params.no_perf = True
    params.offload_kqv = params.op_offload = weights.n_gpu_layers != 0
    params.n_threads = params.n_threads_batch = n_threads
    with library.logged_call():
        pointer = llama.llama_init_from_model(weights.pointer, params)
    if not pointer:
        raise ModelError(
            f"llama.cpp could not make a context of {n_ctx} tokens ({library.recent_errors()}); "
            "try a smaller n_ctx"
        )
    return pointer


def _sequences_with_state(weights: Weights) -> int:
    """How many states fit their budget. Only a context that has decoded something tells their size."""
    llama, batch = library.load(), Batch(1)
    batch.fill([Span(0, 0, [0], [])])
    pointer = _new_context(weights, 16, 1, 1)
    try:
        _in_own_thread(lambda: llama.llama_decode(pointer, batch.native))
        size = llama.llama_state_seq_get_size(pointer, 0)
    finally:
        with library.logged_call():
            llama.llama_free(pointer)
    return max(_FEWEST_SEQUENCES, min(_SEQUENCES, _STATE_BYTES // max(1, size)))


def _in_own_thread(decode: Callable[[], object]) -> None:
    """A thread that has decoded would wait for its OpenMP threads in a forked child, which has none."""
    with library.logged_call():
        in_thread(decode).result()


def _free(pointer: ContextPointer, projector: Projector | None, weights: Weights) -> None:
    with library.logged_call():
        library.load().llama_free(pointer)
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
