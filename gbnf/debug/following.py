"""What may follow a prefix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gbnf.debug.explain import Verdict, names_tokens, read, verdict_of
from gbnf.errors import GrammarError
from gbnf.syntax.printer import spelled
from gbnf.syntax.ranges import class_of, merged
from gbnf.syntax.tree import SpelledToken, Tokens

if TYPE_CHECKING:
    from gbnf.grammar import Grammar


@dataclass(frozen=True)
class Following:
    """`characters` is one GBNF class, or None if no character may follow."""

    verdict: Verdict
    characters: str | None
    forced: str


def following(grammar: Grammar, prefix: str) -> Following:
    chart = read(grammar, prefix)
    of_text = [
        terminal for terminal in chart.expected() if not isinstance(terminal.node, Tokens | SpelledToken)
    ]
    ranges = merged(pair for terminal in of_text for pair in terminal.ranges)
    verdict = verdict_of(grammar, chart, prefix)
    return Following(verdict, spelled(class_of(ranges)) if ranges else None, chart.read_forced())


def allowed_tokens(grammar: Grammar, prefix: str, model: str) -> list[tuple[int, str]]:
    """The id and text of each token that may follow. Only the model's vocabulary is loaded."""
    from gbnf.models.sources import resolve
    from gbnf.vocabulary import Vocabulary, tokenizer_of

    vocabulary = Vocabulary.from_gguf(resolve(model).model)
    matcher = grammar.matcher(vocabulary)
    if names_tokens(grammar):
        tokens = vocabulary.tokenize(prefix, special=True)
    else:
        tokens = tokenizer_of(vocabulary).tokenize_continuation(prefix.encode())
    for token in tokens:
        if not matcher.accept(token):
            piece = vocabulary.piece(token).decode(errors="backslashreplace")
            raise GrammarError(
                f"the prefix holds token {token} ({piece!r}) where the grammar does not allow it"
            )
    allowed = map(int, matcher.mask().nonzero()[0])
    return [(token, vocabulary.piece(token).decode(errors="backslashreplace")) for token in allowed]
