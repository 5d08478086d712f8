"""What the scheduler needs of a model. `llama.context.Context` is the real one, and documents the methods."""

from collections.abc import Sequence
from typing import Protocol

from gbnf.decoding.items import Logits
from gbnf.llama.batch import Span
from gbnf.llama.vision import ImageChunk


class Backend(Protocol):
    # The cells of the KV cache, which all sequences share. A token takes one.
    n_ctx: int
    # The most tokens in one decode, and the most that get the same logits as they would one by one (or 0).
    n_batch: int
    n_exact_batch: int
    n_sequences: int
    # False for a recurrent or hybrid model, whose state cannot be cut back or shared in part.
    can_rewind: bool
    # The length of a sliding window, or 0. Cells that have left the window may be overwritten.
    window: int

    def decode(self, spans: Sequence[Span], *, exact: bool = False) -> list[list[Logits]]: ...

    def decode_image(self, image: ImageChunk, sequence: int, position: int) -> None: ...

    def can_resume(self, sequence: int, position: int) -> bool: ...

    def forget(self, sequence: int, position: int, *, keep_cells: bool = False) -> None: ...

    def free_kept_cells(self) -> None: ...

    def share(self, source: int, target: int, position: int) -> None: ...

    def clear(self) -> None: ...

    def close(self) -> None: ...
