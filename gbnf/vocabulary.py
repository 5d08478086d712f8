"""The public vocabulary."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from gbnf.llama.header import read_header
from gbnf.llama.tokenizer import Tokenizer


class Vocabulary:
    """The tokens of a model. Get one from `Vocabulary.from_gguf`."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        if not isinstance(tokenizer, Tokenizer):
            raise TypeError("use Vocabulary.from_gguf(path) to open a vocabulary")
        self._tokenizer = tokenizer

    @classmethod
    def from_gguf(cls, path: str | os.PathLike[str]) -> Vocabulary:
        """Read the vocabulary of a GGUF file. No weights are loaded."""
        return cls(Tokenizer(read_header(path)))

    def __len__(self) -> int:
        return len(self._tokenizer)

    def __repr__(self) -> str:
        return f"<Vocabulary of {self._tokenizer.header.path.name}: {len(self):,} tokens>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary.from_gguf, (self._tokenizer.header.path.absolute(),)

    def tokenize(self, text: str, *, special: bool = False, add_bos: bool = False) -> list[int]:
        """The tokens of a text, as the model's tokenizer cuts it.

        The spelling of a control token stays text unless `special` is true. `add_bos` puts the
        beginning-of-text token first, if the vocabulary has one.
        """
        return self._tokenizer.tokenize(text, special=special, add_bos=add_bos)

    def detokenize(self, tokens: Iterable[int]) -> str:
        """The text of the tokens' pieces. Bytes that are no whole character become U+FFFD."""
        return self._tokenizer.detokenize(tokens)

    def piece(self, token: int) -> bytes:
        """A token's bytes, which may be part of a character. For a control token, its spelling."""
        return self._tokenizer.piece(token)


def tokenizer_of(vocabulary: Vocabulary) -> Tokenizer:
    """The inside of a vocabulary."""
    if not isinstance(vocabulary, Vocabulary):
        raise TypeError(f"vocab must be a gbnf.Vocabulary, not {type(vocabulary).__name__}")
    return vocabulary._tokenizer
