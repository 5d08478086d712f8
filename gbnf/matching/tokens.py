"""What the matcher needs to know of a vocabulary."""

from collections.abc import Iterable, Sequence


class TokenTable:
    """Each token's bytes, and which tokens are not text.

    A control token is matched only by a token terminal, and an end token only by a complete match.
    """

    def __init__(
        self,
        pieces: Sequence[bytes],
        *,
        control: Iterable[int],
        end: Iterable[int],
        order: Sequence[int] = (),
    ) -> None:
        self.pieces = pieces
        # The tokens, sorted by their pieces.
        self.order = order or sorted(range(len(pieces)), key=pieces.__getitem__)
        self.control = frozenset(control)
        self.end = frozenset(end)

    def __len__(self) -> int:
        return len(self.pieces)
