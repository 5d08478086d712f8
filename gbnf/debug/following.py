"""What may follow a prefix."""

from gbnf.constraints.constraint import Constraint
from gbnf.errors import GrammarError
from gbnf.syntax.earley import Chart
from gbnf.syntax.printer import spelled
from gbnf.syntax.ranges import class_of, merged
from gbnf.syntax.tree import SpelledToken, Tokens


def allowed_characters(chart: Chart) -> str | None:
    """One GBNF class, or None if no character may follow."""
    of_text = {each for each, _ in chart.expected() if not isinstance(each.node, Tokens | SpelledToken)}
    ranges = merged(pair for terminal in of_text for pair in terminal.ranges)
    return spelled(class_of(ranges)) if ranges else None


def allowed_tokens(constraint: Constraint, prefix: str, model: str) -> list[tuple[int, str]]:
    """The id and text of each token that may follow. Only the model's vocabulary is loaded."""
    from gbnf.models.sources import resolve
    from gbnf.vocabulary import Vocabulary, tokenizer_of

    vocabulary = Vocabulary.from_gguf(resolve(model).model)
    matcher = constraint.matcher(tokenizer_of(vocabulary))
    if constraint.names_tokens:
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
