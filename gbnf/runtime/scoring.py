"""The probability of each of some texts as the model's next words, from as few decodes as will tell.

The texts' tokens form a trie. Its likeliest branches are decoded first, side by side over the shared prompt,
and the search stops when the others together could not move any probability by more than a tolerance.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from gbnf.decoding.drafts.estimates import Estimates
from gbnf.decoding.items import Item, Logits, cells
from gbnf.decoding.sequence import Feed, Sequence
from gbnf.decoding.writer import Setup
from gbnf.errors import GenerationError
from gbnf.runtime.completion import Rounds
from gbnf.sampling.ranking import log_softmax

_TOLERANCE = 0.005
# The texts below a branch that is not decoded have anything from none to all of its probability.
_KEPT_SHARE = 0.5
# One round takes at most so many branches, and none much less likely than its best.
_MOST_BRANCHES = 16
_LEAST_SHARE = 0.02
_CLOSING = re.compile(rb'[]}"\s]+')


class Scores(NamedTuple):
    """`probabilities` sum to 1. The counts are as in `Usage`."""

    probabilities: dict[str, float]
    decodes: int
    cached_tokens: int


@dataclass(eq=False)
class _Node:
    """`text` is the one that ends here. `logprob` is that of the path, once the parent is decoded."""

    path: list[int]
    children: dict[int, _Node] = field(default_factory=dict)
    text: str | None = None
    logprob: float = 0.0
    texts_below: list[str] = field(default_factory=list)


class _Branch(Sequence):
    """Decodes a node, and its descendants up to the next fork. `found` has the texts that end on the way."""

    def __init__(self, prompt: list[Item], node: _Node, setup: Setup, *, is_seeded: bool) -> None:
        super().__init__(prompt, setup.tokenizer.table, is_seeded=is_seeded)
        self.found: dict[str, float] = {}
        self._chain = [node]
        while len(node.children) == 1 and (node := next(iter(node.children.values()))).children:
            self._chain.append(node)
        self.forks = [child for child in self._chain[-1].children.values() if child.children]
        self._items = [*prompt, *self._chain[-1].path]

    def _feed(self, batch_size: int, estimates: Estimates) -> Feed:
        return Feed(self._items, list(range(len(self._items) - len(self._chain), len(self._items))))

    def _advance(self, feed: Feed, rows: dict[int, Logits]) -> None:
        for logits in rows.values():
            node, logprobs = self._chain.pop(0), log_softmax(logits)
            for token, child in node.children.items():
                child.logprob = node.logprob + logprobs.item(token)
                if child.text is not None and not child.children:
                    self.found[child.text] = child.logprob
            if node.text is not None:
                # A text that others start with is meant whenever none of them follows.
                logprobs[list(node.children)] = -np.inf
                self.found[node.text] = node.logprob + float(np.logaddexp.reduce(logprobs))
        if not self._chain:
            self.is_finished = True


def score_texts(
    prompt: list[Item], texts: Collection[str], setup: Setup, *, is_seeded: bool = False
) -> Rounds[Scores]:
    """What all the texts start with does not count, and nor does JSON's punctuation at their end."""
    start, root = _trie(texts, setup, room=setup.n_ctx - cells(prompt))
    prompt = [*prompt, *start]
    found: dict[str, float] = {}
    branches: list[_Branch] = []
    unexplored = [root]
    while nodes := _worth_decoding(unexplored, found):
        batch = [_Branch(prompt, node, setup, is_seeded=is_seeded) for node in nodes]
        yield [*batch]
        branches += batch
        unexplored = [node for node in unexplored if node not in nodes]
        for branch in batch:
            found |= branch.found
            unexplored += branch.forks
    for node in unexplored:
        found |= dict.fromkeys(node.texts_below, node.logprob + math.log(_KEPT_SHARE / len(node.texts_below)))
    total = _total(found.values())
    if not math.isfinite(total):
        raise GenerationError("the model's output is unusable: it gives none of the choices a probability")
    return Scores(
        {text: math.exp(found[text] - total) for text in texts},
        sum(branch.decodes for branch in branches),
        sum(branch.cached_tokens or 0 for branch in branches[:1]),
    )


def _trie(texts: Collection[str], setup: Setup, *, room: int) -> tuple[list[int], _Node]:
    """The tokens that all the texts start with, and the trie of the rest, less their closing punctuation."""
    paths = [setup.jump_forward.tokenize(text.encode()) for text in texts]
    if (longest := max(map(len, paths))) > room:
        raise GenerationError(f"the longest choice needs {longest} tokens, but the prompt leaves {room}")
    start = _shared_start(paths)
    paths = [path[len(start) :] for path in paths]
    shared_end = map(setup.tokenizer.piece, _shared_start([path[::-1] for path in paths]))
    end = len(list(takewhile(_CLOSING.fullmatch, shared_end)))
    root = _Node([], texts_below=list(texts))
    for text, path in zip(texts, paths, strict=True):
        node = root
        for token in path[: len(path) - end]:
            node = node.children.setdefault(token, _Node([*node.path, token]))
            node.texts_below.append(text)
        if node.text is not None:
            raise GenerationError(f"the model's tokens do not tell {text!r} from {node.text!r}")
        node.text = text
    return start, root


def _shared_start(paths: list[list[int]]) -> list[int]:
    columns = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*paths, strict=False))
    return [tokens[0] for tokens in columns]


def _worth_decoding(unexplored: list[_Node], found: dict[str, float]) -> list[_Node]:
    """The likeliest nodes, without those that cannot move a probability by the tolerance.

    One alone moves those of its own texts. Together they move the total, and with it most the likeliest text.
    """
    total, best = _total(found.values()), max(found.values(), default=-math.inf)
    alone = min(total + math.log(_TOLERANCE), best)
    together = 2 * total - best + math.log(_TOLERANCE / _KEPT_SHARE) if math.isfinite(best) else best
    nodes = sorted((node for node in unexplored if node.children), key=lambda node: node.logprob)
    rest = np.logaddexp.accumulate([node.logprob for node in nodes])
    nodes = [node for node, mass in zip(nodes, rest, strict=True) if node.logprob > alone or mass > together]
    nodes = nodes[::-1][:_MOST_BRANCHES]
    return [node for node in nodes if node.logprob >= nodes[0].logprob + math.log(_LEAST_SHARE)]


def _total(logprobs: Collection[float]) -> float:
    return float(np.logaddexp.reduce(list(logprobs)))
