"""Imports llama.cpp once, and keeps its log off the terminal."""

from __future__ import annotations

import ctypes
import logging
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any

from gbnf.errors import ModelError
from gbnf.llama.bindings import CData, LlamaCpp, Mtmd

_ERROR_LEVEL = 4  # GGML_LOG_LEVEL_ERROR; llama-cpp-python's own table of levels is out of date.


class _Log:
    """Receives llama.cpp's log: errors are kept for our messages, and the rest is shown on request."""

    def __init__(self) -> None:
        self.verbose = False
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


def load() -> LlamaCpp:
    """The `llama_cpp` module, ready for use."""
    with _loading:
        return _load()


@cache
def _load() -> LlamaCpp:
    try:
        import llama_cpp
    except (ImportError, OSError, RuntimeError) as error:
        raise ModelError(
            f"llama-cpp-python cannot be loaded ({error}). Install it with `pip install llama-cpp-python`."
        ) from error
    llama: LlamaCpp = _offering(llama_cpp, LlamaCpp)
    llama.llama_log_set(_log_callback(llama), ctypes.c_void_p())
    llama.llama_backend_init()
    return llama


@cache
def load_mtmd() -> Mtmd:
    """The bindings of llama.cpp's library for images."""
    llama_cpp = load()
    try:
        from llama_cpp import mtmd_cpp
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        raise ModelError(f"this build of llama-cpp-python has no image support ({error})") from error
    mtmd: Mtmd = _offering(mtmd_cpp, Mtmd)
    mtmd.mtmd_helper_log_set(_log_callback(llama_cpp), ctypes.c_void_p())
    return mtmd


def _offering(module: object, protocol: type) -> Any:
    if missing := [name for name in protocol.__annotations__ if not hasattr(module, name)]:
        raise ModelError(
            f"this version of llama-cpp-python lacks {', '.join(missing[:3])}. "
            "Install gbnf again, which brings one that fits."
        )
    return module


@cache
def _log_callback(llama_cpp: LlamaCpp) -> CData:
    callback = llama_cpp.llama_log_callback(_log.receive)
    # llama.cpp logs while objects are freed at exit, so the callback must outlive this module.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))
    return callback


def set_verbose(verbose: bool) -> None:
    """Show or hide llama.cpp's log, on standard error, for the whole process."""
    _log.verbose = verbose


def recent_errors() -> str:
    """The errors that llama.cpp logged since the last call, on one line."""
    lines = [text.decode(errors="replace").strip() for text in _log.errors]
    _log.errors.clear()
    return "; ".join(line for line in lines if line) or "it gave no reason"


@contextmanager
def logged_call() -> Iterator[list[int]]:
    """Wrap a call that logs, so that `recent_errors` tells of it alone and no signal is lost.

    Python runs signal handlers inside the log callback, where ctypes would swallow what they raise. So that
    is held until the block ends, and the list that this yields has the signals whose handlers raised.
    """
    _log.errors.clear()
    held: list[int] = []
    raised: list[BaseException] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        found = {int(number): signal.getsignal(number) for number in signal.valid_signals()}
        handlers = {number: handler for number, handler in found.items() if callable(handler)}

    def hold(number: int, frame: FrameType | None) -> None:
        try:
            handlers[number](number, frame)
        except BaseException as error:
            held.append(number)
            raised.append(error)

    try:
        for number in handlers:
            signal.signal(number, hold)
        yield held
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
