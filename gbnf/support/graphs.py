"""Searches of graphs that may have cycles, or be too deep for recursion."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def reached(
    starts: Iterable[T], onward: Callable[[T], Iterable[T]], key: Callable[[T], Hashable] | None = None
) -> Iterator[T]:
    """Each node once, depth first and in order. `onward` is asked only after the caller has had the node."""
    pending, seen = [*starts][::-1], set()
    while pending:
        node = pending.pop()
        if (identity := key(node) if key else node) not in seen:
            seen.add(identity)
            yield node
            pending += [*onward(node)][::-1]


def objects_in(start: Any, onward: Callable[[Any], Iterable[Any]] = dict.values) -> Iterator[dict[str, Any]]:
    """Each dict once: those in `start`, and those in what `onward` gives for each, by default its values."""

    def inside(part: Any) -> list[Any]:
        found = onward(part) if isinstance(part, dict) else part
        return [each for each in found if isinstance(each, dict | list | tuple)]

    return (part for part in reached(inside([start]), inside, id) if isinstance(part, dict))
