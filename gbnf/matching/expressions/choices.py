"""Left-factors long choices, so that a step costs the same among ten keys or ten thousand."""

import os
from collections.abc import Iterable

from gbnf.matching.expressions.core import Alt, Expr, Lit, Pool, split

_MANY_OPTIONS = 24


class Choices:
    """Builds one grammar's choices. A long one becomes a trie of the literals that its options start with.

    Optional keys are a chain of choices, each between one key and the next choice. The tries of two
    neighbours share all but one path.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._sizes: dict[Expr, int] = {}

    def of(self, options: list[Expr]) -> Expr:
        size = sum([self._sizes.get(option, 1) for option in options])
        choice = self._factored(options) if size > _MANY_OPTIONS else self._pool.alternatives(options)
        self._sizes[choice] = min(size, _MANY_OPTIONS)
        return choice

    def _factored(self, options: Iterable[Expr]) -> Expr:
        groups: dict[int | Expr, list[Expr]] = {}
        pending = list(options)[::-1]
        while pending:
            option = pending.pop()
            if type(option) is Alt:
                pending += reversed(option.options)
            else:
                head = split(option)[0]
                groups.setdefault(head.first if type(head) is Lit else option, []).append(option)
        return self._pool.alternatives(map(self._joined, groups.values()))

    def _joined(self, options: list[Expr]) -> Expr:
        """Options that are all the same, or start with literals of one first byte."""
        if len(set(options)) == 1:
            return options[0]
        pool = self._pool
        parts = [(head.text, tail) for head, tail in map(split, options) if type(head) is Lit]
        shared = os.path.commonprefix([text for text, _ in parts]) or b""  # noqa: RUF071
        rests = [pool.concat(pool.literal(text[len(shared) :]), tail) for text, tail in parts]
        return pool.concat(pool.literal(shared), self._factored(rests))
