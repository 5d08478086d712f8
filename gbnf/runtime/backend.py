"""What the scheduler needs of a model. `llama.context.Context` is the real one, and documents the methods."""

from collections.abc import Sequence
from typing import Protocol

from gbnf.decoding.items import Logits
from gbnf.llama.batch import Span
from gbnf.llama.context import State
from gbnf.llama.vision import ImageChunk


class Backend(Protocol):
    # The cells of the KV cache, which all sequences share. A token takes one.
    n_ctx: int
    # The most tokens in one decode.
    n_batch: int
    n_sequences: int
    # Whether a sequence can go back to any position. If not, as in a recurrent model, it needs checkpoints.
    can_rewind: bool
    # Without `can_rewind`: how many tokens of its last decode a sequence can still take back.
    n_undo: int
    # Without `can_rewind`: the length of a sliding window, of which each sequence has its own copy, or 0.
    window: int
    # The error since which nothing can be decoded.
    failure: Exception | None

    @property
    def n_exact_batch(self) -> int: ...

    def is_known_exact(self, tokens: int) -> bool: ...

    def decode(self, spans: Sequence[Span]) -> list[list[Logits]]: ...

    def decode_image(self, image: ImageChunk, sequence: int, position: int) -> None: ...

    def can_resume(self, sequence: int, position: int) -> bool: ...

    def forget(self, sequence: int, position: int, *, keep_cells: bool = False) -> None: ...

    def free_kept_cells(self) -> None: ...

    def share(self, source: int, target: int, position: int) -> None: ...

    def save(self, sequence: int, start: int, end: int) -> State: ...

    def restore(self, sequence: int, state: State) -> None: ...

    def checkpoint(self, sequence: int) -> State: ...

    def return_to(self, sequence: int, position: int, checkpoint: State) -> None: ...

    def clear(self) -> None: ...

    def close(self) -> None: ...
