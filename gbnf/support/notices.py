"""Keeps the warnings of one request apart from those of the others that a process serves."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Where the warnings of this task or thread go. It is None outside a request.
collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """The warnings of a block, and of the tasks and threads that it starts. It needs `redirected`."""
    found: list[str] = []
    token = collected.set(found)
    try:
        yield found
    finally:
        collected.reset(token)


@contextmanager
def redirected() -> Iterator[None]:
    """Send every warning of the process to `collecting`. None is printed, since it may quote a prompt."""

    def keep(message: Warning | str, *origin: object, **more: object) -> None:
        if (found := collected.get()) is not None:
            found.append(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = keep
        yield
