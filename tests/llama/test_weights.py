import struct
import subprocess
import sys

import pytest

from gbnf import ModelError, Vocabulary
from gbnf.llama.weights import Weights
from tests.support.checkpoints import tiny_gguf
from tests.support.vocabularies import sentencepiece_gguf


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("tiny"))


def test_metadata_and_use_after_close(tiny, capfd):
    weights = Weights(tiny)
    assert (weights.n_ctx_train, weights.tokenizer.header.architecture) == (1024, "llama")
    assert weights.tokenizer.header.setting("absent") is None
    weights.close()
    weights.close()
    with pytest.raises(ModelError, match="closed"):
        _ = weights.pointer
    assert weights.tokenizer.tokenize("the")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"hello there", "not a GGUF file"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"tjgg\1\0\0\0", "old GGML"),
        (b'\x10\0\0\0\0\0\0\0{"a": 1}', "safetensors"),
        (b"GGUF", "truncated"),
        (b"GGUF" + struct.pack("<IQQ", 9, 0, 0), "version 9"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 0), "no vocabulary"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**62, 2**62) + b"\xff" * 64, "truncated or damaged"),
    ],
)
def test_a_wrong_file_is_named_for_what_it_is(tmp_path, content, words):
    (tmp_path / "model.gguf").write_bytes(content)
    for opener in (Weights, Vocabulary.from_gguf):
        with pytest.raises(ModelError, match=words):
            opener(tmp_path / "model.gguf")


def test_a_missing_file_a_folder_and_a_bare_vocabulary(tmp_path):
    with pytest.raises(ModelError, match="no such file"):
        Weights(tmp_path / "absent.gguf")
    with pytest.raises(ModelError, match="folder"):
        Vocabulary.from_gguf(tmp_path)
    with pytest.raises(ModelError, match="no weights"):
        Weights(sentencepiece_gguf(tmp_path / "vocabulary.gguf"))


def test_every_truncation_is_noticed(tiny, tmp_path):
    data = tiny.read_bytes()
    for size in [*range(4, 9000, 97), len(data) // 2, len(data) - 33]:
        (tmp_path / "cut.gguf").write_bytes(data[:size])
        with pytest.raises(ModelError, match="truncated"):
            Weights(tmp_path / "cut.gguf")


def test_repeated_tokens_do_not_reach_llama_cpp(tmp_path):
    with pytest.raises(ModelError, match="same text"):
        Vocabulary.from_gguf(sentencepiece_gguf(tmp_path / "v.gguf", extra=["the"]))


def test_llama_cpps_own_reason_is_passed_on(tiny, tmp_path):
    (tmp_path / "odd.gguf").write_bytes(
        tiny.read_bytes().replace(b"\5\0\0\0\0\0\0\0llama", b"\5\0\0\0\0\0\0\0yeti!")
    )
    with pytest.raises(ModelError, match=r"unknown model architecture.*yeti!"):
        Weights(tmp_path / "odd.gguf")


EVERY_SETTING_DAMAGED = """
import re, struct, sys, warnings, gbnf
from pathlib import Path
warnings.simplefilter("ignore")
data, path = Path(sys.argv[1]).read_bytes(), Path(sys.argv[2])
for setting in re.finditer(rb"((?:llama|tokenizer|general)[a-z_.]+)[\\4\\6]\\0\\0\\0", data):
    for value in (0, 1, 3, 513, 2**31 - 1, 2**32 - 1):
        print(setting[1], value, flush=True)
        path.write_bytes(data[: setting.end()] + struct.pack("<I", value) + data[setting.end() + 4 :])
        try:
            with gbnf.load(path, n_ctx=64, n_threads=1) as model:
                model.generate("a", max_tokens=2)
        except gbnf.Error:
            pass
"""


def test_no_damaged_setting_ends_the_process(tiny, tmp_path):
    command = [sys.executable, "-c", EVERY_SETTING_DAMAGED, tiny, tmp_path / "damaged.gguf"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout.splitlines()[-1] + run.stderr[:600]
    assert "block_count" in run.stdout
