"""A llama.cpp context: tokens of several sequences in, logits out, over one shared KV cache."""

import math
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import psutil
from numpy.typing import NDArray

from gbnf.errors import ModelError
from gbnf.llama import library
from gbnf.llama.batch import Span
from gbnf.llama.native_context import BATCH_TOKENS, FEWEST_CELLS, KERNEL_LIMITS, NativeContext
from gbnf.llama.vision import ImageChunk, Projector
from gbnf.llama.weights import Weights
from gbnf.support.threads import cached_property, in_thread

T = TypeVar("T")
# A part of a sequence, in host memory.
State: TypeAlias = list[NDArray[np.uint8]]

_SEQUENCES = 32
# A recurrent model keeps whole states for each sequence, used or not. This is the budget for all.
_STATE_BYTES = 1 << 30
_FEWEST_SEQUENCES = 6
_MOST_UNDO = 15
# In a longer context, a sliding window's cache holds only the windows, which can be a quarter of the size.
_LONGEST_FULL_WINDOW_CACHE = 16384
# The flag that selects what cannot be cut back: a recurrent state, and the cells of a sliding window.
_PARTIAL = 1


class Context:
    """The scheduler's *backend*. Not thread-safe. `parameters` are fields of `llama_context_params`.

    All `n_sequences` share `n_ctx` cells, one for each token. With `can_rewind`, a sequence can go back to
    any position. Without, as in a recurrent model, it needs checkpoints for more than `n_undo` tokens of its
    last decode, and has its own copy of any sliding `window`. Since `failure`, nothing could be decoded.

    A sliding window's cache normally has room for all cells, and is made to act as a plain one: llama.cpp
    overwrites an old cell only if just one sequence has it, so each has a *twin* with the same cells.
    """

    def __init__(self, weights: Weights, projector: Projector | None, **parameters: Any) -> None:
        """Keeps the weights and the projector alive, and closes them with itself."""
        self._llama = llama = library.load()
        self._weights, self._projector, self._parameters = weights, projector, parameters
        self.n_ctx: int = parameters["n_ctx"]
        self.failure: Exception | None = None
        window = llama.llama_model_n_swa(weights.pointer)
        has_state = weights.cache_kind in ("recurrent", "hybrid")
        is_full = self.n_ctx <= max(_LONGEST_FULL_WINDOW_CACHE, window * _SEQUENCES)
        chosen: dict[str, Any] = {"n_seq_max": _SEQUENCES, "swa_full": is_full}
        chosen |= (_sizes_for_states(weights, parameters) if has_state else {}) | parameters
        self.n_sequences: int = chosen["n_seq_max"]
        self.can_rewind = not has_state and (chosen["swa_full"] or not window)
        # Two more sequences hold the cells that `forget` keeps, and those that are being saved or restored.
        self._keeper, self._scratch = self.n_sequences, self.n_sequences + 1
        if self.can_rewind:
            chosen["n_seq_max"] = (self.n_sequences + 2) * (2 if window else 1)
        self._native = native = NativeContext(weights, chosen)
        self._memory, self.n_batch = native.memory, native.n_batch
        self.close = library.freed_with(self, _close_all, native, projector, weights)
        # Some caches with a window compress their cells, and llama.cpp cannot be asked about that.
        self.can_rewind = self.can_rewind and (not window or _in_own_thread(native.can_take_back))
        self._pinned_window = window if self.can_rewind else 0
        self.window = 0 if self.can_rewind else window
        self.n_undo = llama.llama_n_rs_seq(native.pointer) if has_state or chosen["swa_full"] else _MOST_UNDO
        self._undoable: dict[int, int] = {}

    @cached_property
    def n_exact_batch(self) -> int:
        """The most tokens in a decode that gives each the logits that it would get alone, bit for bit, or 0.

        Finding out takes some decodes, so it waits for the first seeded call.
        """
        if not self.can_rewind:
            return 0
        small = {"n_ctx": FEWEST_CELLS, "n_seq_max": 2, "n_batch": min(self.n_batch, KERNEL_LIMITS[-1])}
        with closing(NativeContext(self._weights, self._parameters | small)) as native:
            return _in_own_thread(native.largest_exact_decode)

    def is_known_exact(self, tokens: int) -> bool:
        """Whether `n_exact_batch` has been measured, and allows so many."""
        return tokens <= int(vars(self).get("n_exact_batch", 0))

    def decode(self, spans: Sequence[Span]) -> list[list[NDArray[np.float32]]]:
        """For each span, the logits at its outputs. They may be views that the next call overwrites."""
        if sum(len(span.tokens) for span in spans) > self.n_batch:
            raise ModelError(f"one decode takes at most {self.n_batch} tokens")
        try:
            logits = self._native.decode(spans)
        except ModelError as error:
            self.failure = None if self._native.still_decodes() else error
            raise
        self.failure = None
        # llama.cpp keeps the earlier states of a short span, until another sequence moves them.
        is_short = len(spans) == 1 and len(spans[0].tokens) <= self.n_undo + 1
        self._undoable = {spans[0].sequence: spans[0].position} if is_short else {}
        for span in spans:
            self._pin(span.sequence, span.position)
        return logits

    def decode_image(self, image: ImageChunk, sequence: int, position: int) -> None:
        assert self._projector is not None
        self._undoable = {}
        self._projector.evaluate(self._native, image, sequence, position)
        self._pin(sequence, position)

    def can_resume(self, sequence: int, position: int) -> bool:
        """Whether `forget` can take the sequence back to this earlier position."""
        return self.can_rewind or position > self._undoable.get(sequence, math.inf)

    def forget(self, sequence: int, position: int, *, keep_cells: bool = False) -> None:
        """Remove the sequence's tokens from `position` on, which is 0 or one where it `can_resume`.

        With `keep_cells`, their cells stay occupied until `free_kept_cells`.
        """
        if keep_cells:
            self._copy(sequence, self._keeper, position, -1)
        self._undoable.pop(sequence, None)
        for each in self._with_twin(sequence):
            if not self._llama.llama_memory_seq_rm(self._memory, each, position, -1):
                raise ModelError(f"llama.cpp could not rewind this model's cache to position {position}")

    def free_kept_cells(self) -> None:
        self.forget(self._keeper, 0)

    def share(self, source: int, target: int, position: int) -> None:
        """Give the empty sequence `target` the tokens of `source` before `position`, at no cost in space.

        Without `can_rewind` it gets them all, as some caches abort on less, and `return_to` must follow.
        """
        self._undoable = {}
        self._copy(source, target, 0, position if self.can_rewind else -1)

    def save(self, sequence: int, start: int, end: int) -> State:
        """A copy of the sequence's tokens at these positions. Without `can_rewind`, of them all."""
        if not self.can_rewind:
            return [self._native.read(sequence)]
        # Of a sliding window's cells, llama.cpp saves only those that the last token attends to.
        step = self._pinned_window or end
        pieces = []
        for first, last in pairwise([start, *range(start - start % step + step, end, step), end]):
            self._copy(sequence, self._scratch, first, last)
            pieces.append(self._native.read(self._scratch))
            self.forget(self._scratch, 0)
        return pieces

    def restore(self, sequence: int, state: State) -> None:
        """Append what `save` returned to a sequence that ends where that starts."""
        if not self.can_rewind:
            return self._native.write(sequence, state[0])
        for piece in state:
            self._native.write(self._scratch, piece)
            self._copy(self._scratch, sequence, 0, -1)
            self.forget(self._scratch, 0)

    def checkpoint(self, sequence: int) -> State:
        """What `return_to` needs to take the sequence back to where it is now."""
        return [self._native.read(sequence, _PARTIAL)]

    def return_to(self, sequence: int, position: int, checkpoint: State) -> None:
        self._native.write(sequence, checkpoint[0], _PARTIAL)
        self.forget(sequence, position)

    def clear(self) -> None:
        self._undoable = {}
        self._native.clear()

    def _with_twin(self, sequence: int) -> list[int]:
        return [sequence, sequence + self._scratch + 1] if self._pinned_window else [sequence]

    def _copy(self, source: int, target: int, start: int, end: int) -> None:
        for each in self._with_twin(target):
            self._llama.llama_memory_seq_cp(self._memory, source, each, start, end)

    def _pin(self, sequence: int, start: int) -> None:
        if self._pinned_window:
            self._copy(sequence, sequence, start, -1)


def _sizes_for_states(weights: Weights, parameters: dict[str, Any]) -> dict[str, int]:
    """Shares the budget for recurrent states between sequences, and the earlier states that drafts need."""
    small = {"n_ctx": FEWEST_CELLS, "n_seq_max": 1, "n_batch": 16, "n_ubatch": 16, "n_rs_seq": 1}
    with closing(NativeContext(weights, parameters | small)) as native:
        _in_own_thread(lambda: native.decode([Span(0, 0, [0], [])]))  # An empty sequence has no size.
        states = _STATE_BYTES // max(1, len(native.read(0)))
        can_undo = library.load().llama_n_rs_seq(native.pointer) > 0
    most = min(_MOST_UNDO, *(parameters.get(name, BATCH_TOKENS) - 2 for name in ("n_batch", "n_ubatch")))
    undo = max(0, min(most, math.isqrt(states) - 1)) if can_undo else 0
    return {"n_rs_seq": undo, "n_seq_max": max(_FEWEST_SEQUENCES, min(_SEQUENCES, states // (1 + undo)))}


def _in_own_thread(decode: Callable[[], T]) -> T:
    """A thread that has decoded would wait for its OpenMP threads in a forked child, which has none."""
    with library.logged_call():
        return in_thread(decode).result()


def _close_all(*parts: NativeContext | Projector | Weights | None) -> None:
    with library.logged_call():
        for part in filter(None, parts):
            part.close()


def default_threads() -> int:
    """A thread for each physical core that this process may use. More would spin, and slow llama.cpp down."""
    logical = psutil.cpu_count() or 1
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else logical
    threads = usable * (psutil.cpu_count(logical=False) or logical) // logical
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        if sys.platform == "darwin":  # Every thread would wait for those on the slow efficiency cores.
            threads = int(subprocess.check_output(["/usr/sbin/sysctl", "-in", "hw.perflevel0.physicalcpu"]))
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        threads = min(threads, int(quota) // int(period))
    return max(1, threads)
