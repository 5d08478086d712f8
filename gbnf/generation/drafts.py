"""Drafts: guesses at the next tokens, decoded along with the known ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gbnf.generation.backend import Item
    from gbnf.generation.forcing import Forcer
    from gbnf.generation.writer import Writer
    from gbnf.llama.vocabulary import Vocabulary


class Drafter:
    def __init__(self, vocabulary: Vocabulary, forcer: Forcer, prompt: list[Item]) -> None:
        pass

    def guess(self, writer: Writer, items: list[Item], room: int, company: int) -> list[list[int]]:
        return [[token] for token in writer.held_back[:room]]
