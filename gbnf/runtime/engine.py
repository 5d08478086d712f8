"""The thread that runs a model's scheduler, for callers in any thread."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Collection
from queue import Empty, SimpleQueue
from typing import NamedTuple

from gbnf.decoding.sequence import Sequence
from gbnf.errors import ModelError
from gbnf.llama.context import Context
from gbnf.runtime.scheduler import Scheduler
from gbnf.support import forking

# How long the thread waits for more work before it ends.
_LINGER_SECONDS = 0.5

_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


class _Waiter(NamedTuple):
    engine: Engine
    sequences: Collection[Sequence]
    wake: Callable[[], object]


class Engine:
    """Steps for as long as some caller waits, and every step serves the sequences of all callers.

    So an idle model uses no CPU, and the steps of a lone call do not depend on timing. Only this thread
    decodes: OpenMP's threads belong to the thread that started them, and would be missing after a fork.
    Callers share no lock with it that Ctrl-C could leave held.
    """

    def __init__(self, backend: Context, host_bytes: int) -> None:
        self.backend = backend
        self.scheduler = Scheduler(backend, host_bytes)
        self._is_closed = False
        self._reset_threads()
        _engines.add(self)

    def run(self, sequences: Collection[Sequence], wake: Callable[[], object]) -> None:
        """Decode the sequences from the next step on, and call `wake` as soon as one of them has news."""
        self.check_open()
        self._inbox.put(_Waiter(self, sequences, wake))
        if not self._serving.locked():
            arguments = (self._inbox, self._serving)
            threading.Thread(target=self._serve, args=arguments, name="gbnf-engine", daemon=True).start()

    def check_open(self) -> None:
        forking.check()
        if self._is_closed:
            raise ModelError("the model is closed; call gbnf.load() again")

    def clear_cache(self) -> None:
        with self._stepping:
            self.check_open()
            self.scheduler.clear()
            self.scheduler.cache.host.entries.clear()

    def close(self) -> None:
        """Waits for the step under way. From inside that step, it leaves the closing to the step's end."""
        self._is_closed = True
        with self._stepping:
            if not self._is_in_step:
                self._free()

    def restart_in_child(self) -> None:
        """A forked process has neither the engine's thread nor those of its other callers."""
        for sequence in (*self.scheduler.running, *self.scheduler.waiting):
            sequence.fail(ModelError("this call began before the process was forked; make it again"))
        self._reset_threads()

    def _free(self) -> None:
        self.backend.close()
        self.scheduler = Scheduler(self.backend, 0)  # The former one holds the prompt cache.

    def _reset_threads(self) -> None:
        self._inbox: SimpleQueue[_Waiter] = SimpleQueue()
        self._serving = threading.Lock()
        self._stepping = threading.RLock()
        self._is_in_step = False

    @staticmethod
    def _serve(inbox: SimpleQueue[_Waiter], serving: threading.Lock) -> None:
        """While it lingers, the thread does not refer to its engine, so that a dropped model is freed."""
        while not inbox.empty() and serving.acquire(blocking=False):
            try:
                while True:
                    waiters = [inbox.get(timeout=_LINGER_SECONDS)]
                    while waiters:
                        waiters = waiters[0].engine._step_for(waiters)
            except Empty:
                pass
            finally:
                serving.release()

    def _step_for(self, waiters: list[_Waiter]) -> list[_Waiter]:
        """Wake the callers that have news, and take one step if others still wait. Returns those."""
        while not self._inbox.empty():
            waiters.append(self._inbox.get())
        waiting = []
        for waiter in waiters:
            if self._is_closed or any(sequence.has_news for sequence in waiter.sequences):
                waiter.wake()
            else:
                waiting.append(waiter)
        wanted = [sequence for waiter in waiting for sequence in waiter.sequences]
        try:
            if waiting:
                self._step(wanted)
        except BaseException as error:  # Or the callers would wait for ever.
            for sequence in wanted:
                sequence.fail(error)
        return waiting

    def _step(self, wanted: list[Sequence]) -> None:
        with forking.postponed(), self._stepping:
            self._is_in_step = True
            try:
                if not self._is_closed:
                    self.scheduler.add(wanted)
                    self.scheduler.step()
            finally:
                self._is_in_step = False
                if self._is_closed:
                    self._free()


def _for_all(action: Callable[[Engine], None]) -> None:
    for engine in list(_engines):
        action(engine)


# llama.cpp's globals are destroyed at exit. A decode that Ctrl-C left under way would not survive that, and
# Metal asserts that no buffer is left. Unlike a hook of `atexit`, this runs while finalizers still work.
weakref.finalize(Engine, _for_all, Engine.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _for_all(Engine.restart_in_child))
