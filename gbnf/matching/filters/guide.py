"""Decoding under filters, without ever entering a dead end."""

from collections.abc import Iterable

from gbnf.matching.expressions.core import Expr
from gbnf.matching.filters.interface import plan
from gbnf.matching.interface import GuideWrapper
from gbnf.matching.matcher import TextMatcher


class FilterGuide(GuideWrapper):
    """Allows a token only if an ending that passes all filters is known to follow it.

    Its mask ignores the filters, as the matcher's does: each kind of filter has its own way to narrow that.
    """

    inner: TextMatcher

    def allows(self, token: int) -> bool:
        return self.plan(self.inner.successor(token)) is not None

    def accept(self, token: int) -> bool:
        return self.allows(token) and self.inner.accept(token)

    def ending(self) -> list[int]:
        return self._planned().ending()

    def ending_bound(self) -> int:
        return self._planned().ending_bound()

    def refused(self, tokens: Iterable[int]) -> list[int]:
        return [token for token in tokens if not self.allows(token)]

    def plan(self, state: Expr | None) -> Expr | None:
        return state and self.inner.run(plan, state)

    def _planned(self) -> TextMatcher:
        planned = self.plan(self.inner.state)
        assert planned is not None
        return self.inner.at(planned)
