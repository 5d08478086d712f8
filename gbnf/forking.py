"""Keeps `os.fork` from copying a lock that another thread holds, on which the child would wait for ever."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gbnf.errors import ModelError

_PATIENCE_SECONDS = 2


class _Threads:
    def __init__(self, *, is_unsafe: bool = False) -> None:
        self.is_unsafe = is_unsafe
        self.is_forking = False
        self.busy: set[int] = set()
        self.changed = threading.Condition()

    def others_are_idle(self) -> bool:
        return self.busy <= {threading.get_ident()}


_threads = _Threads()


@contextmanager
def postponed() -> Iterator[None]:
    """A fork in another thread waits for this block to end. If it must give up, the child gets errors."""
    threads, me = _threads, threading.get_ident()
    check()
    if me in threads.busy:
        yield
        return
    try:
        with threads.changed:
            threads.changed.wait_for(lambda: not threads.is_forking)
            threads.busy.add(me)
        yield
    finally:
        if threads is _threads:
            with threads.changed:
                threads.busy.discard(me)
                threads.changed.notify_all()


def check() -> None:
    if _threads.is_unsafe:
        raise ModelError(
            "this process was forked while another thread was using a model, so no model can run in it. "
            'Start it with the "spawn" method, as in multiprocessing.get_context("spawn")'
        )


def _before() -> None:
    with _threads.changed:
        _threads.is_forking = True
        _threads.changed.wait_for(_threads.others_are_idle, _PATIENCE_SECONDS)


def _in_parent() -> None:
    with _threads.changed:
        _threads.is_forking = False
        _threads.changed.notify_all()


def _in_child() -> None:
    global _threads
    _threads = _Threads(is_unsafe=_threads.is_unsafe or not _threads.others_are_idle())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
