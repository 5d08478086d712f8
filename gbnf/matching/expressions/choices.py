"""Left-factors long choices, so that a step costs the same among ten keys or ten thousand."""

from __future__ import annotations

from collections.abc import Iterable

from gbnf.matching.expressions.core import EMPTY, Alt, Expr, Lit, Pool, Seq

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
                head = option.head if type(option) is Seq else option
                groups.setdefault(head.first if type(head) is Lit else option, []).append(option)
        return self._pool.alternatives(
            [
                self._joined(group) if type(key) is int and len(group) > 1 else group[0]
                for key, group in groups.items()
            ]
        )

    def _joined(self, options: list[Expr]) -> Expr:
        """Options that start with literals of one first byte."""
        pool, texts, tails = self._pool, [], []
        for option in options:
            head, tail = (option.head, option.tail) if type(option) is Seq else (option, EMPTY)
            assert type(head) is Lit
            texts.append(head.text)
            tails.append(tail)
        shared = shared_start(texts)
        rests = [
            pool.concat(pool.literal(text[len(shared) :]), tail)
            for text, tail in zip(texts, tails, strict=True)
        ]
        return pool.concat(pool.literal(shared), self._factored(rests))


def shared_start(texts: list[bytes]) -> bytes:
    first, last = min(texts), max(texts)
    return next((first[:index] for index, byte in enumerate(first) if byte != last[index]), first)
