import gc
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import gbnf
from gbnf import Vocabulary
from gbnf.llama import library
from tests.support.tiny_models import tiny_model
from tests.support.vocabularies import sentencepiece_gguf


def test_the_log_is_shown_only_on_request(tmp_path, capfd):
    path = sentencepiece_gguf(tmp_path / "v.gguf")
    from llama_cpp._logger import set_verbose

    set_verbose(False)
    Vocabulary.from_gguf(path)
    assert capfd.readouterr().err == ""
    library.set_verbose(True)
    try:
        Vocabulary.from_gguf(path)
    finally:
        library.set_verbose(False)
    assert "llama_model_loader" in capfd.readouterr().err


def test_ctrl_c_inside_a_logged_call_arrives_after_it():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), library.logged_call() as held:
        signal.raise_signal(signal.SIGINT)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert list(map(type, held)) == [KeyboardInterrupt]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs SIGALRM")
def test_what_any_signal_handler_raises_during_a_load_comes_out(tmp_path):
    path, rung = tiny_model(tmp_path, "plain"), []
    gbnf.load(path, n_threads=1).close()

    def ring(*_):
        rung.append(True)
        raise LookupError

    before = signal.signal(signal.SIGALRM, ring)
    gc.disable()  # Python drops what is raised in a finalizer, such as that of an earlier, interrupted load.
    try:
        for milliseconds in range(1, 30):
            model = None
            with pytest.raises(LookupError):
                signal.setitimer(signal.ITIMER_REAL, milliseconds / 1000)
                model = gbnf.load(path, n_threads=1)
                while len(rung) < milliseconds:
                    time.sleep(0.001)
            if model:
                model.close()
    finally:
        gc.enable()
        signal.signal(signal.SIGALRM, before)


def test_a_handler_that_returns_does_not_end_the_call():
    before = signal.signal(signal.SIGTERM, lambda *_: None)
    with library.logged_call() as held:
        signal.raise_signal(signal.SIGTERM)
    signal.signal(signal.SIGTERM, before)
    assert held == []


def test_describe():
    assert re.fullmatch(r"llama-cpp-python [\d.]+, GPU offload (not )?available", library.describe())


def test_a_missing_library_names_its_install_command():
    code = "import sys; sys.modules['llama_cpp'] = None; import gbnf.llama.library as l; print(l.describe())"
    assert "pip install llama-cpp-python" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_another_version_of_the_library_than_the_required_one_is_named():
    assert (
        f'"llama-cpp-python=={library.VERSION}"' in (Path(__file__).parents[2] / "pyproject.toml").read_text()
    )
    code = "import llama_cpp, gbnf.llama.library as l; llama_cpp.__version__ = '0.1'; l.load()"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert f"needs llama-cpp-python=={library.VERSION}, not 0.1" in run.stderr
