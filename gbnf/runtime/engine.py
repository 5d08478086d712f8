"""The thread that runs a model's scheduler, for callers in any thread."""

from __future__ import annotations

import atexit
import os
import threading
import weakref
from collections.abc import Collection
from concurrent.futures import Future

from gbnf import forking
from gbnf.errors import ModelError
from gbnf.runtime.backend import Backend
from gbnf.runtime.scheduler import Scheduler
from gbnf.runtime.sequence import Sequence

# How long the thread waits for more work before it ends.
_LINGER_SECONDS = 0.5

_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


class Engine:
    """Steps for as long as some caller waits, and every step serves the sequences of all callers.

    So an idle model uses no CPU, and the steps of a lone call do not depend on timing. Only this thread
    decodes: OpenMP's threads belong to the thread that started them, and would be missing after a fork.
    """

    _thread: threading.Thread | None

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.scheduler = Scheduler(backend)
        self._is_closed = False
        self._reset_threads()
        _engines.add(self)

    def run(self, sequences: Collection[Sequence]) -> Future[None]:
        """Decode the sequences, from the next step on. The future is done once one of them has news."""
        news: Future[None] = Future()
        self.check_open()
        with self._changed:
            self._waiters[news] = sequences
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="gbnf-engine", daemon=True)
                thread.start()
                self._thread = thread
            self._changed.notify()
        return news

    def check_open(self) -> None:
        forking.check()
        if self._is_closed:
            raise ModelError("the model is closed; call gbnf.load() again")

    def clear_cache(self) -> None:
        with self._stepping:
            self.check_open()
            self.scheduler.clear()

    def close(self) -> None:
        """Waits for the step under way. From inside that step, it leaves the closing to the step's end."""
        self._is_closed = True
        if threading.current_thread() is not self._thread:
            with self._stepping:
                self.backend.close()

    def stop(self) -> None:
        """Wait for the step under way, and start no other until a caller asks again."""
        with self._changed:
            self._waiters.clear()
        with self._stepping:
            pass

    def restart_in_child(self) -> None:
        """A forked process has neither the engine's thread nor those of its other callers."""
        for sequence in (*self.scheduler.running, *self.scheduler.waiting):
            sequence.fail(ModelError("this call began before the process was forked; make it again"))
        self._reset_threads()

    def _reset_threads(self) -> None:
        self._changed = threading.Condition()
        self._stepping = threading.RLock()
        self._thread = None
        self._waiters: dict[Future[None], Collection[Sequence]] = {}
        self._added: weakref.WeakSet[Sequence] = weakref.WeakSet()

    def _serve(self) -> None:
        while wanted := self._next_waiters():
            with forking.postponed(), self._stepping:
                if self._waiters and not self._is_closed:
                    self._step(wanted)
                if self._is_closed:
                    self.backend.close()

    def _next_waiters(self) -> list[Collection[Sequence]]:
        """Wake the callers that have news, and return the sequences of each that still waits."""
        with self._changed:
            while True:
                for news, sequences in list(self._waiters.items()):
                    if self._is_closed or news.cancelled() or any(each.has_news for each in sequences):
                        del self._waiters[news]
                        if news.set_running_or_notify_cancel():
                            news.set_result(None)
                if self._waiters:
                    return list(self._waiters.values())
                if not self._changed.wait(_LINGER_SECONDS) and not self._waiters:
                    self._thread = None
                    return []

    def _step(self, wanted: list[Collection[Sequence]]) -> None:
        scheduler = self.scheduler
        for sequences in wanted:
            for sequence in sequences:
                if sequence not in self._added:
                    self._added.add(sequence)
                    scheduler.add(sequence)
        scheduler.step(is_shared=len(scheduler.running) + len(scheduler.waiting) > len(wanted[0]))


def _stop_all() -> None:
    for engine in list(_engines):
        engine.stop()


def _after_fork() -> None:
    for engine in list(_engines):
        engine.restart_in_child()


# llama.cpp's globals are destroyed at exit, which a decode under way would not survive.
atexit.register(_stop_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
