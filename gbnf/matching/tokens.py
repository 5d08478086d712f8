"""What the matcher needs to know of a vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(eq=False)
class TokenTable:
    """Each token's bytes, and which tokens are not text.

    A control token is matched only by a token terminal, and an end token only by a complete match.
    """

    pieces: Sequence[bytes] = field(repr=False)
    order: Sequence[int] = field(repr=False)  # The tokens, sorted by their pieces.
    control: frozenset[int]
    end: frozenset[int]

    def __len__(self) -> int:
        return len(self.pieces)
