"""What the loop needs of a model. `llama.context.Context` is the real one, and documents the methods."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from gbnf.llama.context import Span
    from gbnf.llama.vision import ImageChunk

Item: TypeAlias = "int | ImageChunk"
Logits: TypeAlias = "NDArray[np.float32]"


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


def cells(items: Iterable[Item]) -> int:
    """How much of the context the items fill."""
    return sum(1 if isinstance(item, int) else item.n_tokens for item in items)


def positions(items: Iterable[Item]) -> int:
    """How far the items advance the position, which for some models' images is less than their cells."""
    return sum(1 if isinstance(item, int) else item.n_positions for item in items)


def common_prefix(first: list[Item], second: list[Item]) -> int:
    length = min(len(first), len(second))
    start = 0
    while start < length and first[start : start + 64] == second[start : start + 64]:
        start += 64
    while start < length and first[start] == second[start]:
        start += 1
    return min(start, length)
