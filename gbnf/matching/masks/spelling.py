"""Writes an ending in few tokens."""

from gbnf.errors import GenerationError
from gbnf.matching.caches import Caches
from gbnf.matching.expressions import core as ex
from gbnf.matching.expressions.core import Expr
from gbnf.matching.expressions.endings import distance
from gbnf.matching.masks.suffixes import Corpus
from gbnf.syntax.ranges import holds
from gbnf.syntax.tree import Ranges

_LONGEST_TOKEN = 32
_SHORT_ENDING = 256  # Bytes.
_CHUNK_BYTES = 1024


class Speller:
    """Uses the text tokens of a vocabulary, but for those in `named`."""

    def __init__(self, corpus: Corpus, caches: Caches, named: Ranges) -> None:
        self._corpus = corpus
        self._tables = tables = caches.tables()
        self._named = named
        self._fewest_tokens = tables.cached(self._find_fewest, 200)
        self._bounds: dict[int, int] = tables.new(100)

    def spell(self, parts: list[bytes]) -> list[int]:
        """The tokens for the parts. Chunks are counted from the end, so that later endings share them."""
        chunks: list[list[bytes]] = []
        size = _CHUNK_BYTES
        for part in reversed(parts):
            if size >= _CHUNK_BYTES:
                chunks.append([])
                size = 0
            chunks[-1].append(part)
            size += len(part)
        tokens: list[int] = []
        for chunk in reversed(chunks):
            data = b"".join(reversed(chunk))
            if (spelled := self._fewest_tokens(data)) is None:
                raise GenerationError(
                    f"the model has no tokens that spell {data[:80]!r}, which the grammar needs"
                )
            tokens += spelled
        return tokens

    def bound(self, state: Expr) -> int:
        """At least as many tokens as the state's shortest ending is spelled in."""
        length = distance(state)
        return length if length <= _SHORT_ENDING else self._part_by_part(state)

    def _part_by_part(self, expr: Expr) -> int:
        spine = []
        while (count := 0 if expr.nullable else self._bounds.get(expr.serial)) is None and isinstance(
            expr, ex.Seq
        ):
            spine.append(expr)
            expr = expr.tail
        if count is None:
            count = self._bounds[expr.serial] = self._count(expr)
        for sequence in reversed(spine):
            count = self._bounds[sequence.serial] = count + self._part_by_part(sequence.head)
        return count

    def _count(self, expr: Expr) -> int:
        if isinstance(expr, ex.Lit):
            return len(self._fewest_tokens(expr.text) or expr.text)
        if isinstance(expr, ex.Alt):
            return self._part_by_part(min(expr.options, key=distance))
        if isinstance(expr, ex.Rep):
            return expr.low * self._part_by_part(expr.item)
        simpler = expr.shortest()
        return distance(expr) if simpler is None else self._part_by_part(simpler)

    def _find_fewest(self, data: bytes) -> tuple[int, ...] | None:
        self._tables.spend(4 * len(data))
        best_from: dict[int, tuple[int, ...]] = {len(data): ()}  # The fewest tokens from each offset on.
        for start in reversed(range(len(data))):
            ways = []
            for token in self._corpus.whole_tokens.along(data[start : start + _LONGEST_TOKEN])[0]:
                rest = best_from.get(start + len(self._corpus.pieces[token]))
                if rest is not None and not (self._named and holds(self._named, token)):
                    ways.append((token, rest))
            if ways:
                token, rest = min(reversed(ways), key=lambda way: len(way[1]))
                best_from[start] = (token, *rest)
        return best_from.get(0)
