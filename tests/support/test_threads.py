import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import gbnf
from gbnf.support import threads
from gbnf.support.recursion import on_large_stack
from gbnf.support.threads import Cancelled, cached_property, check_cancelled, in_thread, shared
from tests.support.serving import wait_until


class Work:
    """Spins until it is released or cancelled."""

    def __init__(self, error=None):
        self.runs, self.error = 0, error
        self.release, self.cancelled = threading.Event(), threading.Event()

    def __call__(self):
        self.runs += 1
        try:
            while not self.release.wait(0.005):
                check_cancelled()
        except Cancelled:
            self.cancelled.set()
            raise
        if self.error:
            raise self.error
        return object()


def share(work, count):
    outcomes = [in_thread(lambda: shared(work, work)) for _ in range(count)]
    wait_until(lambda: work in threads._under_way and len(threads._under_way[work][1]) == count)
    return outcomes


@pytest.mark.parametrize("enter", [lambda work: work(), on_large_stack])
def test_cancelled_work_stops_at_its_next_check(enter):
    work = Work()
    outcome = in_thread(lambda: enter(work))
    wait_until(lambda: work.runs)
    assert outcome.cancel() and work.cancelled.wait(30)


def test_shared_work_runs_once_and_goes_on_while_any_caller_waits():
    work = Work()
    *leaving, one, other = share(work, 6)
    for outcome in leaving:
        outcome.cancel()
    time.sleep(0.05)
    work.release.set()
    assert one.result() is other.result() and work.runs == 1


def test_shared_work_stops_when_all_callers_have_left():
    work = Work()
    for outcome in share(work, 3):
        outcome.cancel()
    assert work.cancelled.wait(30)


def test_each_caller_gets_its_own_copy_of_an_error():
    work = Work(gbnf.SchemaError("bad", pointer="/a"))
    outcomes = share(work, 3)
    work.release.set()
    errors = [outcome.exception() for outcome in outcomes]
    assert [error.pointer for error in errors] == ["/a"] * 3
    assert len(set(map(id, errors))) == 3 and work.runs == 1


@pytest.mark.parametrize("enter", [lambda work: work(), on_large_stack])
def test_slow_work_blocks_no_other(enter):
    both = threading.Barrier(2, timeout=30)

    class Slow:
        @cached_property
        def value(self):
            return enter(both.wait)

    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda slow: slow.value, [Slow(), Slow()])) == {0, 1}
