"""Finds the lazy rules that llguidance's lexer is trying at each place of a grammar.

A lazy rule ends at its first match, and there it wins over the other terminals that began with it: it is
their *rival*. So under `start: call* TEXT`, where a call begins with the lazy `TEXT "<call>"`, the last TEXT
cannot hold `<call>`. Otherwise any malformed call would pass as text.
"""

from collections.abc import Callable, Collection
from typing import Any

from gbnf.support.threads import check_cancelled

Names = frozenset[str]

NONE: Names = frozenset()
_EMPTY: Names = frozenset({""})  # Among what a part starts with, it says that the part may be empty.


class LazyRules:
    """It reads the trees of lark's loader. `bounds` gives those of a repetition."""

    def __init__(
        self, rules: dict[str, Any], lazy: Collection[str], bounds: Callable[[Any], tuple[int, int | None]]
    ) -> None:
        self._rules = {name: tree for name, tree in rules.items() if tree and name not in lazy}
        self._first, self._bounds = {name: frozenset({name}) for name in lazy}, bounds
        known: dict[str, Names] = {}
        while known != self._first:
            check_cancelled()
            known = dict(self._first)
            for name, tree in reversed(self._rules.items()):
                self._first[name] = self._starts(tree)

    def before(self, *parts: Any) -> Names:
        """Those that a sequence of parts can start with."""
        return self._in_sequence(parts) - _EMPTY if self._first else NONE

    def after(self, part: Any) -> Names:
        """Those that can go on with an unbounded loop at the end of a part."""
        for _ in range(4 * len(self._rules) if self._first else 0):  # A rule may end in itself.
            if part.data == "expr":
                return self.before(part) if self._bounds(part)[1] is None else NONE
            if part.data == "value":
                part = self._rules.get(getattr(part.children[0], "name", ""))
            else:
                is_one_way = part.data == "expansion" or (part.data == "expansions" and not part.children[1:])
                part = part.children[-1] if is_one_way and part.children else None
            if part is None:
                break
        return NONE

    def _starts(self, part: Any) -> Names:
        inner = part.children
        if part.data == "value":
            return self._first.get(getattr(inner[0], "name", ""), NONE)
        if part.data == "expansions":
            return NONE.union(*map(self._starts, inner))
        if part.data == "expansion":
            return self._in_sequence(inner)
        return self._starts(inner[0]) | (NONE if self._bounds(part)[0] else _EMPTY)

    def _in_sequence(self, parts: Any) -> Names:
        found = _EMPTY
        for part in parts:
            if "" not in (found := (found - _EMPTY) | self._starts(part)):
                break
        return found
