"""What the loop needs of a model. `llama.context.Context` is the real one, and documents the methods."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from gbnf.decoding.items import Logits
    from gbnf.llama.context import Span
    from gbnf.llama.vision import ImageChunk


class Backend(Protocol):
    # The cells of the KV cache, which all sequences share.
    n_ctx: int
    # The most tokens in one decode, and the most that get the same logits as they would one by one (or 0).
    n_batch: int
    n_exact_batch: int
    n_sequences: int
    # False for a recurrent model, whose state cannot be cut back or shared in part.
    can_rewind: bool

    def decode(self, spans: Sequence[Span]) -> list[list[Logits]]: ...

    def decode_image(self, image: ImageChunk, sequence: int, position: int) -> None: ...

    def forget(self, sequence: int, position: int) -> None: ...

    def share(self, source: int, target: int, position: int) -> None: ...

    def clear(self) -> None: ...

    def close(self) -> None: ...
