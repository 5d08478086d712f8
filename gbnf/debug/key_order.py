"""Looks for an order of a JSON value's keys that a schema's grammar accepts."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from gbnf.grammar import Grammar, constraint_of
from gbnf.matching.expressions.compiler import compile_tree
from gbnf.matching.expressions.core import Expr
from gbnf.matching.expressions.text import after_text

_TRIES = 50_000  # Beyond those that a search without a wrong turn needs.


def compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def in_accepted_order(grammar: Grammar, value: Any) -> tuple[Any] | None:
    """The reordered value, in a tuple since it may be null. The grammar allows the compact layout."""
    constraint = constraint_of(grammar)
    assert constraint.schema is not None
    orders = list(_declared_orders(constraint.schema.schema))
    start = compile_tree(constraint.runnable).start
    with suppress(RecursionError):
        found = _Search(orders, _TRIES + len(compact_json(value))).value(start, value)
        return next(((reordered,) for state, reordered in found if state.nullable), None)
    return None


def _declared_orders(schema: Any) -> Iterator[dict[str, int]]:
    pending = [schema]
    while pending:
        part = pending.pop()
        if isinstance(part, dict):
            if isinstance(part.get("properties"), dict):
                yield {key: index for index, key in enumerate(part["properties"])}
            pending += reversed(part.values())
        elif isinstance(part, list):
            pending += reversed(part)


class _Search:
    """Backtracks over the keys of each object, starting from the declared order that fits it best."""

    def __init__(self, orders: list[dict[str, int]], tries: int) -> None:
        self._orders = orders
        self._tries = tries
        self._sorted: dict[tuple[str, ...], list[str]] = {}

    def _after(self, state: Expr, text: str) -> Expr | None:
        self._tries -= 1
        return after_text(state, text) if self._tries > 0 else None

    def value(self, state: Expr, value: Any) -> Iterator[tuple[Expr, Any]]:
        """The states after the value, each with the order that leads there."""
        if isinstance(value, dict) and value:
            yield from self._members(state, value, self._likely_order(tuple(value)), {})
        elif isinstance(value, list) and value:
            yield from self._items(state, value)
        elif (after := self._after(state, compact_json(value))) is not None:
            yield after, value

    def _likely_order(self, keys: tuple[str, ...]) -> list[str]:
        if keys not in self._sorted:
            ranked = sorted(self._orders, key=lambda order: -sum(key in order for key in keys))
            declared = dict.fromkeys(key for order in ranked for key in order if key in keys)
            self._sorted[keys] = list({**declared, **dict.fromkeys(keys)})
        return self._sorted[keys]

    def _members(
        self, state: Expr, value: dict[str, Any], left: list[str], done: dict[str, Any]
    ) -> Iterator[tuple[Expr, Any]]:
        if not left and (closed := self._after(state, "}")) is not None:
            yield closed, done
        for key in left:
            if (opened := self._after(state, f"{',' if done else '{'}{compact_json(key)}:")) is not None:
                others = [other for other in left if other != key]
                # Only the first order of an inner value, since trying all would multiply the search.
                for after, member in islice(self.value(opened, value[key]), 1):
                    yield from self._members(after, value, others, {**done, key: member})

    def _items(self, state: Expr, values: list[Any]) -> Iterator[tuple[Expr, Any]]:
        items: list[Any] = []
        for value in values:
            opened = self._after(state, "," if items else "[")
            found = None if opened is None else next(self.value(opened, value), None)
            if found is None:
                return
            state, item = found
            items.append(item)
        if (closed := self._after(state, "]")) is not None:
            yield closed, items
