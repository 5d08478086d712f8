"""Records the model's own view of a token, for `logprobs` and for traces."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gbnf.results import Token, TraceChoice, TraceStep
from gbnf.sampling.ranking import best_first, log_softmax

if TYPE_CHECKING:
    from gbnf.decoding.items import Logits
    from gbnf.decoding.transcript import Entry
    from gbnf.llama.tokenizer import Tokenizer
    from gbnf.matching.interface import Guide
    from gbnf.options import Options

_TRACED_CHOICES = 5


def record_logprobs(
    entry: Entry,
    token: int,
    logits: Logits,
    guide: Guide | None,
    tokenizer: Tokenizer,
    options: Options,
    traced: bool,
) -> None:
    """`logits` and `guide` are those before the token."""

    def text_of(other: int) -> str:
        return tokenizer.piece(other).decode(errors="replace")

    logprobs = log_softmax(logits)
    if options["logprobs"]:
        best = best_first(logprobs, options["top_logprobs"]).tolist() if options["top_logprobs"] else []
        entry.logprob = logprobs.item(token)
        entry.top_logprobs = tuple(Token(other, text_of(other), logprobs.item(other)) for other in best)
    if traced:
        chances = np.exp(logprobs)
        mask = np.ones(len(chances), dtype=np.bool_) if guide is None else guide.mask()
        top = tuple(
            TraceChoice(other, text_of(other), chances.item(other), mask.item(other))
            for other in best_first(chances, _TRACED_CHOICES).tolist()
        )
        removed = min(1.0, float(chances[~mask].sum()))
        entry.step = TraceStep(token, text_of(token), entry.forced, chances.item(token), top, removed)
