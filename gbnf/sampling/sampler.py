"""The public sampler, which needs no model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gbnf.options import checked
from gbnf.sampling import checks
from gbnf.sampling.chain import SamplerChain


class Sampler:
    """Chooses tokens from logits.

    The steps, in order: logit bias, repetition penalty, presence and frequency penalties, n-gram ban, mask,
    temperature, top-k, top-p, min-p. The last three leave at least `min_keep` tokens. A temperature up to
    1e-5 is greedy; a `top_k` of 0 or -1 is off.

    `logit_bias` maps token ids to what is added to their logits; -inf bans a token. The logit of a token in
    the history loses `presence_penalty` once, and `frequency_penalty` for each occurrence.
    """

    def __init__(
        self,
        *,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        min_p: float = 0.0,
        min_keep: int = 1,
        repetition_penalty: float = 1.0,
        no_repeat_ngram_size: int = 0,
        presence_penalty: float = 0.0,
        frequency_penalty: float = 0.0,
        logit_bias: Mapping[int, float] | None = None,
        seed: int | None = None,
    ) -> None:
        options = {name: value for name, value in locals().items() if name not in ("self", "logit_bias")}
        settings = checked(options)
        settings["logit_bias"] = checks.biases(logit_bias)
        self._chain = SamplerChain(settings)

    def sample(
        self,
        logits: ArrayLike,
        mask: ArrayLike | None = None,
        history: Sequence[int] | Sequence[Sequence[int]] | NDArray[np.integer] = (),
    ) -> Any:
        """A token id for `[vocab]` logits, or an array of ids for `[batch, vocab]`.

        `mask` is true for the allowed tokens, and `history` holds the earlier ones. For a batch, give one
        history for each row, and one mask for each row or for all.
        """
        rows = checks.logits_array(logits)
        masks = None if mask is None else checks.mask_array(mask, rows.shape)
        size = rows.shape[-1]
        if rows.ndim == 1:
            return self._chain.sample_row(rows, masks, checks.history_array(history, size))
        if len(history) not in (0, len(rows)):
            raise ValueError(f"history must have one list for each of the {len(rows)} rows of logits")
        histories: list[Any] = [checks.history_array(row, size) for row in history] or [()] * len(rows)
        tokens = [
            self._chain.sample_row(row, None if masks is None else masks[index], histories[index])
            for index, row in enumerate(rows)
        ]
        return np.array(tokens, dtype=np.int64)
