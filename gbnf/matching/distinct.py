"""Decoding that repeats no item or key, and never walks into a dead end on that account."""

from __future__ import annotations

import heapq
import itertools
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from gbnf import limits
from gbnf.errors import GenerationError
from gbnf.matching import endings, text
from gbnf.matching import expressions as ex
from gbnf.matching.endings import Ending
from gbnf.matching.expressions import Expr, Pool
from gbnf.matching.interface import Guide
from gbnf.matching.masks import Flags, handed_out
from gbnf.matching.matcher import TextMatcher
from gbnf.matching.repeats import Unrepeated
from gbnf.matching.terminals import openings

if TYPE_CHECKING:
    from typing_extensions import Self

_Trail: TypeAlias = "tuple[_Trail, bytes | ex.Terminal] | None"

_FEW_TOKENS = 300


class DistinctGuide(Guide):
    """Allows a token only if an ending without repeats is known to follow it.

    The inner matcher's program was compiled with `forbid_repeats`.
    """

    def __init__(self, inner: TextMatcher) -> None:
        self._inner = inner
        if _ending(inner.state) is None:
            raise GenerationError(
                "found no output without a repeated item or key: the schema asks for more different"
                " ones (minItems, minProperties) than it allows"
            )

    def mask(self, out: Flags | None = None) -> Flags:
        flags = self._inner.mask().copy()
        for token in self._suspects(flags):
            flags[token] = self.allows(token)
        return handed_out(flags, out)

    def allows(self, token: int) -> bool:
        state = self._inner.successor(token)
        return state is not None and _ending(state) is not None

    def accept(self, token: int) -> bool:
        return self.allows(token) and self._inner.accept(token)

    @property
    def is_complete(self) -> bool:
        return self._inner.is_complete

    def reset(self) -> None:
        self._inner.reset()

    def copy(self) -> Self:
        return type(self)(self._inner.copy())

    def forced_bytes(self) -> bytes:
        return self._inner.forced_bytes()

    @property
    def must_end(self) -> bool:
        return self._inner.must_end

    def ending(self) -> list[int]:
        inner = self._inner
        tokens = inner.ending()
        twin = inner.copy()
        if all(twin.accept(token) for token in tokens):
            return tokens
        return inner.spell(_ending(inner.state) or [])

    def ending_bound(self) -> int:
        parts = _ending(self._inner.state) or []
        length = sum(len(part) if isinstance(part, bytes) else 1 for part in parts)
        return max(length, self._inner.ending_bound())

    def _suspects(self, flags: Flags) -> list[int]:
        """The allowed tokens that could repeat something, or leave nothing but a repeat.

        Where many tokens are allowed, the state is inside a string or a number. A token that stays
        there is harmless unless it goes on spelling an earlier member.
        """
        allowed = np.flatnonzero(flags)
        if len(allowed) <= _FEW_TOKENS:
            return [int(token) for token in allowed]
        inner = self._inner
        corpus = inner.scanner.corpus
        suspects = set(corpus.tokens_holding(b'",]}\\'))
        for container in _open_containers(inner.state):
            written = container.progress.member
            for spelling in container.progress.spellings:
                if spelling.startswith(written):
                    rest = spelling[len(written) :][: corpus.longest]
                    for size, lead in itertools.product(range(1, len(rest) + 1), (b"", b" ")):
                        suspects.update(inner.text_tokens(lead + rest[:size]))
        return [token for token in suspects if flags[token]]


def _open_containers(state: Expr) -> list[Unrepeated]:
    found, pending, seen = [], [state], set()
    while pending:
        expr = pending.pop()
        if expr not in seen:
            seen.add(expr)
            if isinstance(expr, Unrepeated) and expr.progress.depth:
                found.append(expr)
                pending.append(expr.item)
            elif isinstance(expr, ex.Stack | ex.Alt):
                pending += (expr.head,) if isinstance(expr, ex.Stack) else expr.options
    return found


def _ending(state: Expr) -> Ending | None:
    return [] if state.nullable else state.pool.caches.run(state.pool.interned, _find_ending, state)


def _find_ending(pool: Pool, state: Expr) -> Ending | None:
    ending = endings.shortest_ending(state)
    return ending if _completes(state, ending) else _search(state)


def _completes(state: Expr, ending: Ending) -> bool:
    for _, group in itertools.groupby(ending, type):
        run = list(group)
        following = text.after_bytes(state, b"".join(part for part in run if isinstance(part, bytes)))
        for terminal in run:
            if following is not None and isinstance(terminal, ex.Terminal):
                following = openings(following).get(terminal)
        if following is None:
            return False
        state = following
    return state.nullable


def _search(start: Expr) -> Ending | None:
    """Best first: always take the step that would leave the least to write if repeats were allowed."""
    queue: list[tuple[int, int, int, Expr, int | ex.Terminal, _Trail]] = []
    order = itertools.count()
    seen = {start}

    def expand(state: Expr, length: int, trail: _Trail) -> None:
        steps: list[tuple[int | ex.Terminal, Expr]] = [*state.moves(), *openings(state).items()]
        for step, target in steps:
            heapq.heappush(queue, (endings.distance(target), length, next(order), state, step, trail))

    expand(start, 0, None)
    for _ in range(limits.DISTINCT_SEARCH_STEPS + 100 * endings.distance(start)):
        if not queue:
            break
        remaining, length, _, state, step, trail = heapq.heappop(queue)
        following: Expr | None
        longer: _Trail
        if isinstance(step, ex.Terminal):
            following, longer = openings(state)[step], (trail, step)
        else:
            byte = endings.plainest(step)
            if others := step & ~(1 << byte):
                heapq.heappush(queue, (remaining, length, next(order), state, others, trail))
            following, longer = ex.advance(state, bytes([byte])), (trail, bytes([byte]))
        if following is not None and following not in seen:
            if following.nullable:
                return _unwind(longer)
            seen.add(following)
            expand(following, length + 1, longer)
    return None


def _unwind(trail: _Trail) -> Ending:
    ending: Ending = []
    while trail is not None:
        trail, part = trail
        ending.append(part)
    return ending[::-1]
