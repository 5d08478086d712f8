import os
import signal
import subprocess
import sys

import gguf
import pytest
from PIL import Image

import gbnf
from gbnf import ModelError
from gbnf.llama.header import read_header
from gbnf.llama.weights import Weights
from gbnf.models import cache, hub
from gbnf.models.names import hub_name
from gbnf.models.sources import resolve
from tests.support.checkpoints import tiny_checkpoint, tiny_gguf

RESOLVE = "import sys; from gbnf.models.sources import resolve; print(resolve(sys.argv[1]).model)"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GBNF_CACHE", str(tmp_path / "cache"))
    tiny_checkpoint(tmp_path / "tiny")
    return tmp_path / "tiny"


def test_a_folder_is_converted_once_and_again_when_it_changes(folder, capsys):
    first = resolve(folder).model
    assert "Converting" in capsys.readouterr().err
    assert resolve(str(folder)).model == first
    assert capsys.readouterr() == ("", "")
    tiny_checkpoint(folder, seed=1)
    second = resolve(folder).model
    assert second != first
    assert list(second.parent.iterdir()) == [second]


def test_the_environment_names_the_default(folder, monkeypatch):
    monkeypatch.setenv("GBNF_MODEL", str(folder))
    assert resolve(None) == resolve(folder)
    monkeypatch.setenv("GBNF_MODEL", "./absent.gguf")
    with pytest.raises(ModelError, match="GBNF_MODEL"):
        resolve(None)


@pytest.mark.parametrize(
    "name", ["absent.gguf", "models/absent.gguf", "./a/b", "/a/b/c.gguf", "gpt2", "a b/c"]
)
def test_a_missing_path_is_not_looked_up_on_the_hub(name):
    with pytest.raises(ModelError, match="no such file or folder"):
        resolve(name)


def test_wrong_arguments():
    with pytest.raises(TypeError):
        resolve(3)
    for name in ("", "a\0b"):
        with pytest.raises(ValueError, match="must name a file"):
            resolve(name)


def test_a_folder_of_gguf_files_lists_them(tmp_path):
    (tmp_path / "small.gguf").touch()
    with pytest.raises(ModelError, match=r"small\.gguf"):
        resolve(tmp_path)


def test_an_unwritable_cache_names_the_variable(folder, monkeypatch):
    monkeypatch.setenv("GBNF_CACHE", str(folder / "config.json" / "cache"))
    with pytest.raises(ModelError, match="GBNF_CACHE"):
        resolve(folder)


def test_a_full_disk_leaves_nothing_behind(folder):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)); "
    run = subprocess.run([sys.executable, "-Bc", limit + RESOLVE, folder], capture_output=True, text=True)
    assert "ModelError: cannot write the converted model" in run.stderr
    assert not list(folder.parent.glob("cache/*/*"))


def test_a_killed_conversion_is_done_again(folder):
    kill = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); "
    assert subprocess.run([sys.executable, "-c", kill + RESOLVE, folder]).returncode == -signal.SIGKILL
    assert [path.suffix for path in folder.parent.glob("cache/*/*")] == [".partial"]
    model = resolve(folder).model
    assert list(model.parent.iterdir()) == [model]
    assert Weights(model).n_ctx_train == 1024


def test_of_two_processes_one_converts_and_one_waits(folder):
    pause = "import os, sys; sync = os.fsync; os.fsync = lambda file: (input(), sync(file)); "

    def start(code):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen([sys.executable, "-c", code, folder], text=True, **pipes)

    with start(pause + RESOLVE) as first:
        assert "Converting" in first.stderr.readline()
        with start(RESOLVE) as second:
            assert "Waiting" in second.stderr.readline()
            path, _ = first.communicate("\n")
            assert second.communicate() == (path, "")
    assert os.path.isfile(path.strip())


@pytest.mark.model
def test_a_projector_beside_the_model_is_used(tmp_path):
    files = resolve("HuggingFaceTB/SmolVLM-256M-Instruct")
    (tmp_path / "vlm-Q8_0.gguf").symlink_to(files.model)
    (tmp_path / "mmproj-F16.gguf").symlink_to(files.mmproj)
    image = Image.new("RGB", (64, 64), "red")
    with gbnf.load(tmp_path / "vlm-Q8_0.gguf", n_ctx=256, n_threads=1) as model:
        assert "red" in model.generate("What colour is this?", images=[image], max_tokens=8).text.lower()


def test_a_projector_that_does_not_fit_leaves_the_model_usable(tmp_path):
    path = tiny_gguf(tmp_path)
    (tmp_path / "mmproj-F16.gguf").write_text("damaged")
    with pytest.warns(UserWarning, match="mmproj-F16"), gbnf.load(path, n_threads=1) as model:
        assert model.generate("a", raw=True, max_tokens=1).usage.completion_tokens == 1


def test_no_other_model_stands_in_for_the_default(folder, monkeypatch):
    def offline(name, **_):
        raise ModelError(f"{name}: no network")

    other = "HuggingFaceTB/SmolLM2-360M-Instruct"
    cache.converted(other, cache.place_of(hub_name(other)), lambda: folder)
    monkeypatch.delenv("GBNF_MODEL", raising=False)
    monkeypatch.setattr(hub, "fetch", offline)
    with pytest.raises(ModelError, match=r"granite.*no network"):
        resolve(None)


def test_a_checkpoint_is_converted_to_each_type_that_is_named_and_the_others_stay(folder):
    files = {kind: resolve(f"{folder}:{kind.lower()}").model for kind in cache.TYPES}
    assert resolve(folder).model == files["Q8_0"]
    for kind, path in files.items():
        assert gguf.LlamaFileType(read_header(path).values["general.file_type"]).name.endswith(kind)
        with gbnf.load(path, n_threads=1) as model:
            assert model.generate("Is it?", output=bool).value in (True, False)
    assert sorted(files["Q4_0"].parent.iterdir()) == sorted(files.values())
    with pytest.raises(ModelError, match=r"to Q9_Z; the types are Q8_0, Q6_K"):
        resolve(f"{folder}:Q9_Z")
