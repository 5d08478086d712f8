"""Processes that fork or end while a model is at work. Each test runs a program of its own."""

import os
import subprocess
import sys

import pytest

from tests.support.tiny_models import tiny_model

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

START = """
import os, re, sys, threading, typing, gbnf, pydantic
digits = re.compile("[0-9]{5}")
model = gbnf.load(sys.argv[1], n_threads=2)

def keep_calling():
    while True:
        model.generate("again", output=digits)
        called.set()

def in_child(work):
    if (child := os.fork()) == 0:
        try:
            print(work(), flush=True)
        except gbnf.ModelError as error:
            print(error, flush=True)
        os._exit(0)
    os.waitpid(child, 0)

def both_models():
    own = gbnf.load(sys.argv[1], n_threads=2)
    return own.generate("a", output=digits) == model.generate("a", output=digits) == expected

called = threading.Event()
expected = model.generate("a", output=digits)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tiny_model(tmp_path_factory.mktemp("tiny"), "plain")
    # Threads that spin while they wait would make this slow on a busy machine.
    environment = {**os.environ, "OMP_WAIT_POLICY": "passive"}

    def run(program):
        command = [sys.executable, "-c", START + program, path]
        return subprocess.check_output(command, text=True, timeout=120, env=environment).splitlines()

    return run


def test_a_child_forked_after_a_call_can_use_any_model(run):
    assert run("in_child(both_models)") == ["True"]


def test_a_child_forked_during_calls_works_and_the_parent_can_exit_during_one(run):
    program = """
threading.Thread(target=keep_calling, daemon=True).start()
for _ in range(5):
    called.wait()
    called.clear()
    in_child(both_models)
"""
    assert run(program) == ["True"] * 5


def test_a_child_forked_while_a_thread_stays_busy_is_told_to_use_spawn(run):
    program = """
stuck = typing.Annotated[bool, pydantic.AfterValidator(lambda _: called.set() or threading.Event().wait())]
threading.Thread(target=lambda: model.generate("a", output=stuck), daemon=True).start()
called.wait()
in_child(both_models)
"""
    [message] = run(program)
    assert '"spawn"' in message
