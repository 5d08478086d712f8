"""The interface that every engine offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Self


class Matcher(ABC):
    """The state of one completion under one grammar. Get one from `Grammar.matcher`."""

    @abstractmethod
    def mask(self, out: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
        """An array over the vocabulary, true for each token that may come next.

        It is read-only and never changes. Given `out`, an array of bool as long as the vocabulary, the
        mask is written there instead, and `out` is returned.
        """

    @abstractmethod
    def accept(self, token: int) -> bool:
        """Move past the token. If it is not allowed, return False and change nothing."""

    @property
    @abstractmethod
    def is_complete(self) -> bool:
        """Whether the text so far is a whole match, so that an end-of-generation token may follow."""

    @abstractmethod
    def reset(self) -> None:
        """Return to the start of the grammar."""

    @abstractmethod
    def copy(self) -> Self:
        """An independent matcher in the same state."""


class Guide(Matcher):
    """A matcher that can also look ahead, as the decoding loop needs."""

    quote_starts: tuple[int, ...] = ()  # The byte offsets at which the quotes so far start.

    @abstractmethod
    def allows(self, token: int) -> bool:
        """`mask()[token]`, at a fraction of the cost."""

    @abstractmethod
    def forced_bytes(self) -> bytes:
        """The text that every continuation starts with. It may end inside a character."""

    @property
    @abstractmethod
    def must_end(self) -> bool:
        """Whether nothing but an end-of-generation token may follow."""

    @abstractmethod
    def ending(self) -> list[int]:
        """Few tokens that complete the match, without the end-of-generation token."""

    @abstractmethod
    def ending_bound(self) -> int:
        """A quick upper bound on `len(ending())`."""

    def decided(self, logits: NDArray[np.float32]) -> Guide:
        """The guide to go on with, now that the model's logits for the next token are known."""
        return self

    def continuation(self) -> bytes:
        """A guess at the next bytes, for drafts: what follows the open quote in the source."""
        return b""

    def _with(self, **changes: object) -> Self:
        """A shallow copy with other values for some attributes."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, **changes)
        return twin


class GuideWrapper(Guide):
    """Passes calls on to `inner`. A subclass says which tokens it allows and accepts."""

    def __init__(self, inner: Guide) -> None:
        self.inner = inner

    def mask(self, out: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
        return self.inner.mask(out)

    @property
    def is_complete(self) -> bool:
        return self.inner.is_complete

    @property
    def must_end(self) -> bool:
        return self.inner.must_end

    def reset(self) -> None:
        self.inner.reset()

    def copy(self) -> Self:
        return self._with(inner=self.inner.copy())

    def forced_bytes(self) -> bytes:
        return self.inner.forced_bytes()

    def ending(self) -> list[int]:
        return self.inner.ending()

    def ending_bound(self) -> int:
        return self.inner.ending_bound()

    def decided(self, logits: NDArray[np.float32]) -> Guide:
        inner = self.inner.decided(logits)
        return self if inner is self.inner else self._with(inner=inner)
