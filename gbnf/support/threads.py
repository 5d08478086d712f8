"""Work in other threads: starting it, cancelling it, and doing it once for all who need it.

Cancelling is cooperative. Every long computation counts its steps, and calls `check_cancelled` as it does.
"""

import contextvars
import copy
import functools
import os
import sys
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, cast

from gbnf.errors import Error

T = TypeVar("T")

_POLL_SECONDS = 0.1
_is_cancelled: contextvars.ContextVar[Callable[[], bool]] = contextvars.ContextVar(
    "is_cancelled", default=lambda: False
)
# By key, the work of `shared` that is under way: its outcome, and for each caller whether it has left.
_under_way: dict[Hashable, tuple[Future[Any], list[Callable[[], bool]]]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_under_way.clear)


class Cancelled(BaseException):
    """Ends work that nobody waits for. Like KeyboardInterrupt, it passes every `except Exception`."""


def check_cancelled() -> None:
    if _is_cancelled.get()():
        raise Cancelled


def in_thread(function: Callable[[], T], *, name: str = "gbnf") -> Future[T]:
    """Start `function` in a new daemon thread. Cancelling the future stops it at its next check."""
    outcome: Future[T] = Future()

    def run() -> None:
        _is_cancelled.set(outcome.cancelled)
        with suppress(InvalidStateError):
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], name=name, daemon=True).start()
    return outcome


def wait_for(outcome: Future[Any]) -> None:
    """Wait until the future is done. Ctrl-C, or cancelling the calling thread, ends the wait."""
    while not wait([outcome], timeout=_POLL_SECONDS).done:
        check_cancelled()


def shared(key: Hashable, build: Callable[[], T]) -> T:
    """Return `build()`. Threads that ask with an equal key meanwhile wait, and get the same result.

    The work is cancelled only once all of them are.
    """
    mine: Future[T] = Future()
    try:
        while (work := _under_way.setdefault(key, (mine, [_is_cancelled.get()])))[0] is not mine:
            outcome, callers = work
            callers.append(_is_cancelled.get())
            wait_for(outcome)
            if (error := outcome.exception()) is None:
                return cast(T, outcome.result())
            if isinstance(error, Error):  # Any other failure, such as Ctrl-C, was that caller's own.
                twin = copy.copy(error)
                twin.__context__ = error.__context__
                raise twin from None
        context = contextvars.copy_context()
        context.run(_is_cancelled.set, lambda: all(has_left() for has_left in work[1]))
        result = context.run(build)
    except BaseException as failure:
        if _under_way.get(key, (None,))[0] is mine:
            del _under_way[key]
        mine.set_exception(failure)
        raise
    _under_way.pop(key, None)
    mine.set_result(result)
    return result


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """The standard one, without the lock that it holds for all instances before Python 3.12."""

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))
