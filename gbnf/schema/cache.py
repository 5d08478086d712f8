"""Remembers what was built from the schemas or grammars used last, so that equal ones compile once."""

import json
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from gbnf import limits
from gbnf.support import caches, notices
from gbnf.support.threads import shared

T = TypeVar("T")


class RecentSchemas(Generic[T]):
    def __init__(self) -> None:
        self._built: OrderedDict[tuple[str, Hashable], tuple[T, list[str]]] = OrderedDict()
        self._bytes = self._dropped_bytes = 0
        self._capacity = limits.CACHED_SCHEMAS
        self._lock = threading.Lock()

    def reserve(self, count: int) -> None:
        """Make room for schemas that are used together, which would else push each other out at every use."""
        self._capacity = max(self._capacity, count + limits.CACHED_SCHEMAS // 2)

    def get(self, schema: Any, options: Hashable, build: Callable[[], T]) -> T:
        """Schemas are compared as JSON text, in which key order counts and 1 is not true."""
        try:
            key = (json.dumps(schema), options)
        except (TypeError, ValueError, RecursionError):
            return build()
        built, doubts = shared((id(self), key), lambda: self._get(key, build))
        for doubt in doubts:  # In a server, every request gets the warnings of the build.
            warnings.warn(doubt, stacklevel=1)
        return built

    def _get(self, key: tuple[str, Hashable], build: Callable[[], T]) -> tuple[T, list[str]]:
        with self._lock:
            if key in self._built:
                self._built.move_to_end(key)
                return self._built[key]
        with notices.collecting() as doubts:
            built = build(), doubts
        with self._lock:
            self._bytes += len(key[0]) * limits.COMPILED_BYTES
            self._built[key] = built
            self._drop_oldest(caches.budget())
        return built

    def _drop_oldest(self, budget: int) -> None:
        """What is dropped lives on in the derived caches, until it amounts to a quarter of the budget."""
        while len(self._built) > 1 and (len(self._built) > self._capacity or self._bytes > budget):
            (text, _), _ = self._built.popitem(last=False)
            self._bytes -= len(text) * limits.COMPILED_BYTES
            self._dropped_bytes += len(text) * limits.COMPILED_BYTES
        if self._dropped_bytes > budget // 4:
            self._dropped_bytes = 0
            caches.clear_derived()
