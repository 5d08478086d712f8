"""Our token masks as a logits processor for llama-cpp-python's `Llama`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gbnf.llama import library
from gbnf.llama.header import read_header
from gbnf.llama.tokenizer import Tokenizer
from gbnf.matching.interface import Matcher

_tokenizers: WeakKeyDictionary[Any, Tokenizer] = WeakKeyDictionary()


class LogitsProcessor:
    """Goes into a `LogitsProcessorList`, or stands in for one. It serves one completion at a time."""

    def __init__(self, make_matcher: Callable[[Tokenizer], Matcher], llama: Any) -> None:
        if not isinstance(llama, library.load().Llama):
            raise TypeError(f"expected a llama_cpp.Llama, not {type(llama).__name__}")
        if llama.draft_model is not None:
            raise ValueError("no grammar can follow a Llama with a draft_model, which shows it guesses")
        if (tokenizer := _tokenizers.get(llama)) is None:
            tokenizer = _tokenizers[llama] = Tokenizer(read_header(llama.model_path))
        self._matcher = make_matcher(tokenizer)
        self._end_tokens = tokenizer.table.end
        self._llama = llama
        self._run: object = None
        self._seen: NDArray[Any] = np.empty(0)

    def __call__(self, input_ids: NDArray[np.intc], scores: NDArray[np.single]) -> NDArray[np.single]:
        ids = np.array(input_ids)
        # `Llama` never says that a completion begins, but it makes this object anew for each.
        run = getattr(self._llama, "_mirostat_mu", None)
        if run is not self._run or not self._follow(ids):
            self._matcher.reset()
        self._run, self._seen = run, ids
        return np.where(self._matcher.mask(), scores, np.single(-np.inf))

    def _follow(self, ids: NDArray[Any]) -> bool:
        """Move past the newest token, unless the ids cannot belong to the same completion."""
        if np.array_equal(ids, self._seen):
            return True
        if not len(self._seen) or not np.array_equal(ids[:-1], self._seen):
            return False
        token = int(ids[-1])
        return token not in self._end_tokens and self._matcher.accept(token)

    def __iter__(self) -> Iterator["LogitsProcessor"]:
        yield self

    def extend(self, others: Iterable[Any]) -> list[Any]:
        """Given `logit_bias`, `Llama` goes on with what this returns. A real list would lose the grammar."""
        return [*others, self]
