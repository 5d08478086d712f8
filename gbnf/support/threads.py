"""Runs a function in a thread of its own, and interrupts one that runs too long."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_REPEAT_SECONDS = 1


class Interrupted(BaseException):
    """What `interrupt` raises. Like KeyboardInterrupt, it passes every `except Exception`."""


def interrupt(thread: threading.Thread) -> None:
    """Do to a thread what Ctrl-C does to the main one: raise, as soon as it runs Python code.

    An exception that lands in a finalizer is lost, so this repeats until the thread has ended.
    """
    import ctypes

    if thread.is_alive() and thread.ident is not None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident), ctypes.py_object(Interrupted)
        )
        again = threading.Timer(_REPEAT_SECONDS, interrupt, [thread])
        again.daemon = True
        again.start()


def in_thread(function: Callable[[], T], *, name: str = "gbnf") -> Future[T]:
    """Unlike a pool's, the thread never waits behind other work, and never keeps the process alive."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], name=name, daemon=True).start()
    return outcome
