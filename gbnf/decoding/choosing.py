"""Compares whole values by the model's own probability of them, where one token at a time would mislead."""

import math
import re

import numpy as np

from gbnf.decoding.cursor import Spot
from gbnf.decoding.items import Logits
from gbnf.decoding.lookahead import Branch
from gbnf.decoding.transcript import after
from gbnf.decoding.writer import Query, Steps, Writer
from gbnf.sampling.chain import NoToken
from gbnf.sampling.ranking import log_probability

_TOKENS_OF_A_VALUE = 64
# How many first tokens are tried for a label or a number. Any other string gets one.
_STARTS = 3
# How much likelier than null the string "null" must be, where the conversation never says that word.
_ODDS_OF_AN_UNSAID_NULL = 1000


def best_valid_value(writer: Writer, spot: Spot, logits: Logits, *, is_string: bool) -> Steps[Branch | None]:
    """The likeliest of a few values under the constraint. Only a label may start as the refused one did.

    `logits` are those for the next token. Returns None if the model has yet to begin the value.
    """
    transcript, reply = writer.transcript, writer.transcript.reply
    index = max(transcript.committed, min(reply.count_before(spot.start), len(reply)))
    while index < len(reply) and (
        transcript.entries[index].forced or not spot.read(reply.before(index + 1)).text
    ):
        index += 1
    if index < len(reply):
        logits = yield Branch(writer, index).query
    logits, scores, guide = logits.copy(), logits.copy(), transcript.guide_at(index)
    assert guide is not None
    if index < len(reply) and not spot.schema.is_choice:
        # Rules out the token, and the longer and shorter ones with which the same text could start.
        piece, jump_forward = writer.table.pieces[reply.tokens[index]], writer.setup.jump_forward
        starts = (piece[:length] for length in range(1, len(piece)) if piece[:length].strip(b' "'))
        shorter = (tokens[0] for tokens in map(jump_forward.tokenize, starts) if len(tokens) == 1)
        scores[[reply.tokens[index], *shorter, *jump_forward.longer_tokens(piece).tolist()]] = -np.inf
    best: Branch | None = None

    def is_behind() -> bool:
        return best is not None and branch.logprob <= best.logprob

    for _ in range(1 if is_string and not spot.schema.is_choice else _STARTS):
        try:
            token = writer.sampler.sample_guided(scores, guide, reply.tokens[:index])
        except NoToken:
            break
        scores[token], branch = -np.inf, Branch(writer, index)
        branch.add(token, logits)
        if is_behind() or (best is None and index == len(reply) and not spot.read(branch.text).text):
            break
        is_whole = yield from branch.run(
            lambda: is_behind() or spot.read(branch.text).rest is not None,  # noqa: B023
            _TOKENS_OF_A_VALUE,
            after(guide, branch.tokens),
        )
        best = branch if is_whole and not is_behind() else best
    return best


def means_null(writer: Writer, spot: Spot, branch: Branch) -> Steps[bool]:
    """Whether null is likelier than the string "null", which the branch ends.

    At an opening quotation mark all strings together compete with null, so a model may open a string and
    then find nothing better for it than that word.
    """
    reply, said = writer.transcript.reply, writer.request.said
    index = reply.start_of_edit(spot.start, writer.transcript.committed)
    lead = branch.text[reply.offset_of(index) : spot.start]
    null = writer.setup.tokenizer.tokenize_continuation(lead + b"null")
    if not spot.schema.is_nullable or index >= len(reply) or not null:
        return False
    odds, kept = -branch.logprob, writer.transcript.context_index(index)
    for count, token in enumerate(reply.tokens[index:]):
        logits = yield Query(kept + count)
        odds += (log_probability(logits, null[0]) if count == 0 else 0) - log_probability(logits, token)
    return odds > (0 if re.search(r"\bnull\b", said, re.IGNORECASE) else -math.log(_ODDS_OF_AN_UNSAID_NULL))
