"""Remembers what was built from the schemas used last, so that equal schemas compile once."""

import json
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from gbnf import limits
from gbnf.support.threads import shared

T = TypeVar("T")


class RecentSchemas(Generic[T]):
    def __init__(self) -> None:
        self._built: OrderedDict[tuple[str, Hashable], T] = OrderedDict()
        self._characters = 0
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
        return shared((id(self), key), lambda: self._get(key, build))

    def _get(self, key: tuple[str, Hashable], build: Callable[[], T]) -> T:
        with self._lock:
            if key in self._built:
                self._built.move_to_end(key)
                return self._built[key]
        built = build()
        with self._lock:
            self._characters += len(key[0])
            self._built[key] = built
            while len(self._built) > 1 and (
                len(self._built) > self._capacity or self._characters > limits.CACHED_SCHEMA_TEXT
            ):
                (text, _), _ = self._built.popitem(last=False)
                self._characters -= len(text)
        return built
