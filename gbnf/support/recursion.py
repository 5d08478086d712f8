"""Runs recursive code on input that is nested deeper than Python's default stack allows."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import ParamSpec, TypeVar

from gbnf import limits
from gbnf.support.threads import interrupt

P = ParamSpec("P")
T = TypeVar("T")

_STACK_BYTES = 256 << 20
_THREAD_NAME = "gbnf-deep-recursion"
_one_at_a_time = threading.Lock()


def deep(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function`, and call it again on a large stack if it overflows the usual one.

    The function must be safe to call twice. Past `limits.RECURSION_FRAMES` the RecursionError
    comes out, for the caller to explain.
    """
    try:
        return function(*args, **kwargs)
    except RecursionError:
        if threading.current_thread().name == _THREAD_NAME:
            raise
    return _on_large_stack(lambda: function(*args, **kwargs))


def _on_large_stack(function: Callable[[], T]) -> T:
    outcome: Future[T] = Future()

    def run() -> None:
        with _one_at_a_time:
            usual_limit = sys.getrecursionlimit()
            sys.setrecursionlimit(max(usual_limit, limits.RECURSION_FRAMES))
            try:
                outcome.set_result(function())
            except RecursionError:
                outcome.set_exception(RecursionError("nested too deeply"))
            except BaseException as error:
                outcome.set_exception(error)
            finally:
                sys.setrecursionlimit(usual_limit)

    thread = threading.Thread(target=run, name=_THREAD_NAME, daemon=True)
    usual_size = threading.stack_size(_STACK_BYTES)
    try:
        thread.start()
    finally:
        threading.stack_size(usual_size)
    try:
        while not wait([outcome], timeout=0.1).done:  # An endless wait could not be interrupted.
            pass
    except BaseException:
        interrupt(thread)
        raise
    thread.join()
    return outcome.result()
