"""A large stack, for input that is nested deeper than Python's usual one allows.

Only entry points use this module. The code below them recurses freely, and lets a RecursionError pass.
"""

import functools
import sys
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.support.threads import in_thread, wait_for

P = ParamSpec("P")
T = TypeVar("T")

_STACK_BYTES = 255 << 20  # Windows refuses 256 MiB.
_THREAD_NAME = "gbnf-large-stack"
_lock = threading.Lock()
_saved_limits: list[int] = []  # One for each large stack in use. The first is the process's own limit.


def deep(function: Callable[P, T]) -> Callable[P, T]:
    """Decorates an entry point, so that a call that overflows the stack is made again on a large one.

    The function must be safe to call twice.
    """

    @functools.wraps(function)
    def enter(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if threading.current_thread().name == _THREAD_NAME or not _is_overflow(error):
                raise
        return on_large_stack(lambda: function(*args, **kwargs))

    return enter


def on_large_stack(function: Callable[[], T]) -> T:
    """Call `function` with room for `limits.RECURSION_FRAMES` frames, and wait for its result."""
    with _lock:
        usual_size = threading.stack_size(_STACK_BYTES)
        try:
            outcome = in_thread(lambda: _with_high_limit(function), name=_THREAD_NAME)
        finally:
            threading.stack_size(usual_size)
    try:
        wait_for(outcome)
    finally:
        outcome.cancel()
    return outcome.result()


def _with_high_limit(function: Callable[[], T]) -> T:
    with _lock:
        _saved_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_saved_limits[0], limits.RECURSION_FRAMES))
    try:
        return function()
    except RecursionError:
        raise GrammarError(
            "the grammar or schema is nested too deeply; move inner parts into rules"
        ) from None
    finally:
        with _lock:
            sys.setrecursionlimit(_saved_limits.pop())


def _is_overflow(error: BaseException | None) -> bool:
    """Whether it is a RecursionError, or an error that explains one."""
    while error is not None and not isinstance(error, RecursionError):
        error = error.__cause__ or error.__context__
    return error is not None
