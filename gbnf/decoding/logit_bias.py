"""Reads the `logit_bias` option."""

from gbnf.errors import about
from gbnf.llama.tokenizer import Tokenizer
from gbnf.sampling.checks import biases


@about("logit_bias")
def biases_by_id(given: object, tokenizer: Tokenizer) -> dict[int, float]:
    """A key is a token's id, or the text of one token. A bias of -inf bans the token."""
    return biases(given, len(tokenizer) - 1, lambda text: _token_id(text, tokenizer))


def _token_id(key: str, tokenizer: Tokenizer) -> int:
    token = tokenizer.token_spelled(key)
    if token is None:
        pieces = [tokenizer.detokenize([each]) for each in tokenizer.tokenize(key)]
        raise ValueError(f"a key of logit_bias must be one token, but this model cuts {key!r} into {pieces}")
    return token
