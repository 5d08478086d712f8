"""Keeps `os.fork` from copying a lock that another thread holds, on which the child would wait for ever."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gbnf.errors import ModelError

_PATIENCE_SECONDS = 2

# The threads inside `postponed`. A fork holds the gate, so that no more can enter.
_busy: set[int] = set()
_gate = threading.Lock()
_is_unsafe = False


@contextmanager
def postponed() -> Iterator[None]:
    """A fork in another thread waits for this block to end. If it must give up, the child gets errors."""
    check()
    me = threading.get_ident()
    if me in _busy:
        yield
        return
    try:
        with _gate:
            _busy.add(me)
        yield
    finally:
        _busy.discard(me)


def check() -> None:
    if _is_unsafe:
        raise ModelError(
            "this process was forked while another thread was using a model, so no model can run in it. "
            'Start it with the "spawn" method, as in multiprocessing.get_context("spawn")'
        )


def _others_are_busy() -> bool:
    return bool(_busy - {threading.get_ident()})


def _before() -> None:
    _gate.acquire()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while _others_are_busy() and time.monotonic() < deadline:
        time.sleep(0.001)


def _in_child() -> None:
    global _is_unsafe
    _is_unsafe |= _others_are_busy()
    _busy.clear()
    _gate.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_gate.release, after_in_child=_in_child)
