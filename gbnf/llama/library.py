"""Imports llama.cpp once, and keeps its log off the terminal."""

import ctypes
import logging
import signal
import sys
import threading
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType, ModuleType
from typing import Any

from gbnf.errors import ModelError

VERSION = "0.3.38"  # The one that pyproject.toml asks for.
_ERROR_LEVEL = 4  # GGML_LOG_LEVEL_ERROR; llama-cpp-python's own table of levels is out of date.


class _Log:
    """Receives llama.cpp's log: errors are kept for our messages, and the rest is shown on request."""

    def __init__(self) -> None:
        self.verbose = False
        self.callback: Any = None
        self.errors: deque[bytes] = deque(maxlen=4)
        self._wrapper_log = logging.getLogger("llama-cpp-python")
        self._debug = logging.DEBUG

    def receive(self, level: int, text: bytes | None, _: object) -> None:
        if level == _ERROR_LEVEL and text:
            self.errors.append(text)
        # The log is global, and a program's own `Llama(verbose=True)` asks for it through this logger.
        if (self.verbose or self._wrapper_log.level == self._debug) and text:
            try:  # noqa: SIM105 - this can run at exit, when the module's globals are gone.
                sys.stderr.write(text.decode(errors="replace"))
            except Exception:
                pass


_log = _Log()
_loading = threading.Lock()


def load() -> ModuleType:
    """The `llama_cpp` module, ready for use."""
    with _loading:
        return _load()


@cache
def _load() -> ModuleType:
    try:
        import llama_cpp
    except (ImportError, OSError, RuntimeError) as error:
        raise ModelError(
            f"llama-cpp-python cannot be loaded ({error}). Install it with `pip install llama-cpp-python`."
        ) from error
    if llama_cpp.__version__ != VERSION:  # As after a reinstall for a GPU that named no version.
        warnings.warn(f"gbnf needs llama-cpp-python=={VERSION}, not {llama_cpp.__version__}", stacklevel=1)
    # llama.cpp logs while objects are freed at exit, so the callback must outlive this module.
    _log.callback = llama_cpp.llama_log_callback(_log.receive)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_log.callback))
    llama_cpp.llama_log_set(_log.callback, ctypes.c_void_p())
    llama_cpp.llama_backend_init()
    return llama_cpp


@cache
def load_mtmd() -> ModuleType:
    """The bindings of llama.cpp's library for images."""
    load()
    try:
        from llama_cpp import mtmd_cpp
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        raise ModelError(f"this build of llama-cpp-python has no image support ({error})") from error
    mtmd_cpp.mtmd_helper_log_set(_log.callback, ctypes.c_void_p())
    return mtmd_cpp


def freed_with(
    owner: object, free: Callable[..., object], *arguments: object
) -> "weakref.finalize[..., Any]":
    """Call `free` when the owner is collected, but not at exit, when a daemon thread may be decoding."""
    finalizer = weakref.finalize(owner, free, *arguments)
    finalizer.atexit = False
    return finalizer


def set_verbose(verbose: bool) -> None:
    """Show or hide llama.cpp's log, on standard error, for the whole process."""
    _log.verbose = verbose


def failure(action: str, advice: str = "") -> ModelError:
    """The error for a call that failed, with the reasons that llama.cpp has logged since the last one."""
    lines = [text.decode(errors="replace").strip() for text in _log.errors]
    _log.errors.clear()
    reasons = "; ".join(filter(None, lines)) or "it gave no reason"
    return ModelError(f"llama.cpp cannot {action}: {reasons}{advice}")


@contextmanager
def logged_call() -> Iterator[list[BaseException]]:
    """Wrap a call that logs, so that `failure` tells of it alone and no signal is lost.

    Python runs signal handlers inside the log callback, where ctypes would swallow what they raise. So that
    is held until the block ends, and the list that this yields has those exceptions.
    """
    _log.errors.clear()
    raised: list[BaseException] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        found = {int(number): signal.getsignal(number) for number in signal.valid_signals()}
        handlers = {number: handler for number, handler in found.items() if callable(handler)}

    def hold(number: int, frame: FrameType | None) -> None:
        try:
            handlers[number](number, frame)
        except BaseException as error:
            raised.append(error)

    try:
        for number in handlers:
            signal.signal(number, hold)
        yield raised
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is hold:  # A handler may have put another in its place.
                signal.signal(number, handler)
        if raised:
            raise raised[0]


def describe() -> str:
    """The version of llama-cpp-python, and whether it can use a GPU."""
    try:
        llama_cpp = load()
    except ModelError as error:
        return str(error)
    offload = "available" if llama_cpp.llama_supports_gpu_offload() else "not available"
    return f"llama-cpp-python {llama_cpp.__version__}, GPU offload {offload}"
