import threading
import time
from contextlib import suppress

from gbnf.support.threads import Interrupted, in_thread, interrupt


def test_an_interruption_that_is_lost_comes_again():
    threads, began = [], threading.Event()

    def spin():
        for _ in range(2000):
            time.sleep(0.01)

    def work():
        with suppress(Interrupted):
            threads.append(threading.current_thread())
            began.set()
            spin()
        spin()

    outcome = in_thread(work)
    began.wait()
    interrupt(threads[0])
    assert isinstance(outcome.exception(), Interrupted)
