"""Keeps a large vocabulary's table on disk, as asking llama.cpp about each token slows every start."""

import marshal
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

from gbnf.llama import library
from gbnf.llama.header import Header
from gbnf.support.caches import cache_folder

T = TypeVar("T")
_FEWEST_TOKENS = 10_000
_FORMAT = 2


def stored(header: Header, read: Callable[[], T]) -> T:
    """What `read` returns for this vocabulary, which must be lists of numbers and bytes."""
    if header.n_tokens < _FEWEST_TOKENS:
        return read()
    makers = f"{_FORMAT}-{library.load().__version__}-{sys.implementation.cache_tag}"
    path = cache_folder() / "vocabularies" / f"{header.digest}-{makers}"
    with suppress(OSError, zlib.error):  # zlib's checksum tells a half-written file.
        return cast(T, marshal.loads(zlib.decompress(path.read_bytes())))
    data = marshal.dumps(table := read())  # type: ignore[arg-type]
    with suppress(OSError):  # The cache may be read-only or full.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(zlib.compress(data, level=0))
    return table
