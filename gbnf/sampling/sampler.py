"""The public sampler, which needs no model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gbnf.options import checked
from gbnf.sampling import checks
from gbnf.sampling.chain import NO_HISTORY, SamplerChain


class Sampler:
    """Chooses tokens from logits.

    The steps, in order: repetition penalty, n-gram ban, mask, temperature, top-k, top-p, min-p. The last
    three leave at least `min_keep` tokens. A temperature up to 1e-5 is greedy; a `top_k` of 0 or -1 is off.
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
        seed: int | None = None,
    ) -> None:
        options = {name: value for name, value in locals().items() if name != "self"}
        self._chain = SamplerChain(checked(options))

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
        histories = [checks.history_array(row, size) for row in history] or [NO_HISTORY] * len(rows)
        tokens = [
            self._chain.sample_row(row, None if masks is None else masks[index], histories[index])
            for index, row in enumerate(rows)
        ]
        return np.array(tokens, dtype=np.int64)
