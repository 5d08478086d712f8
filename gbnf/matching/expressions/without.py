"""An expression that leaves out some words, such as any object key but the listed ones."""

from gbnf.matching.expressions.core import NO_MATCH, Expr, Fed, Moves, Pool


class Without(Expr):
    """The texts of `item` other than `words`; see `syntax.tree.Except`."""

    __slots__ = ("item", "words")

    def __init__(self, pool: Pool, item: Expr, words: frozenset[bytes]) -> None:
        super().__init__(pool, item.first, nullable=False)
        self.item = item
        self.words = pool.hide(words)
        pool.hide(self, item)
        pool.tables.spend(100 * len(words))

    def feed(self, data: bytes, follow: int) -> Fed:
        remains, rests = self.item.feed(data, follow)
        if rests and data[: -len(rests[0])] in self.words:
            return NO_MATCH
        if remains is None:
            return None, rests
        size = len(data)
        words = [word[size:] for word in self.words if word.startswith(data)]
        return NO_MATCH if b"" in words else (without(self.pool, remains, frozenset(words)), rests)

    def find_moves(self) -> Moves:
        initials = {word[:1] for word in self.words}
        special = sum(1 << initial[0] for initial in initials)
        moves = [(bits & ~special, target) for bits, target in self.item.moves() if bits & ~special]
        for initial in sorted(initials):
            if self.first >> initial[0] & 1 and (remains := self.feed(initial, 0)[0]) is not None:
                moves.append((1 << initial[0], remains))
        return moves


def without(pool: Pool, item: Expr, words: frozenset[bytes]) -> Expr:
    return pool.interned(Without, item, words) if words else item
