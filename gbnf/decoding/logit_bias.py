"""Reads the `logit_bias` option."""

import math
from collections.abc import Mapping
from numbers import Real

from gbnf.errors import about
from gbnf.llama.tokenizer import Tokenizer
from gbnf.support import checks


@about("logit_bias")
def biases_by_id(given: object, tokenizer: Tokenizer) -> dict[int, float] | None:
    """A key is a token's id, or the text of one token. A bias of -inf bans the token."""
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise TypeError(f"logit_bias must be a dict from tokens to numbers, not {type(given).__name__}")
    biases = {}
    for key, bias in given.items():
        if isinstance(bias, bool) or not isinstance(bias, Real) or not float(bias) < math.inf:
            raise ValueError(f"logit_bias[{key!r}] must be a finite number or -inf, not {bias!r}")
        biases[_token_id(key, tokenizer)] = float(bias)
    return biases


def _token_id(key: object, tokenizer: Tokenizer) -> int:
    if not isinstance(key, str):
        return checks.integer("a token id in logit_bias", key, 0, len(tokenizer) - 1)
    token = tokenizer.token_spelled(key)
    if token is None:
        pieces = [tokenizer.detokenize([each]) for each in tokenizer.tokenize(key)]
        raise ValueError(f"a key of logit_bias must be one token, but this model cuts {key!r} into {pieces}")
    return token
