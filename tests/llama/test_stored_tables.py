import pytest

import gbnf
from gbnf.llama import tokenizer
from gbnf.vocabulary import tokenizer_of
from tests.support.checkpoints import tiny_gguf


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GBNF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tokenizer, "_FEWEST_STORED_TOKENS", 1)
    return tmp_path / "cache"


def table(path):
    return vars(tokenizer_of(gbnf.Vocabulary.from_gguf(path)).table)


def test_a_table_is_read_once_and_again_when_the_file_has_another(folder, tmp_path, monkeypatch):
    first = table(tiny_gguf(tmp_path))
    assert len(table(tiny_gguf(tmp_path, vocab_size=300))["pieces"]) == 300
    monkeypatch.setattr(tokenizer, "_read_table", None)
    assert table(tiny_gguf(tmp_path)) == first


def test_a_damaged_or_unwritable_cache_changes_nothing(folder, tmp_path, monkeypatch):
    first = table(path := tiny_gguf(tmp_path))
    [file] = folder.glob("*/*")
    whole = file.read_bytes()
    for damaged in (b"", whole[:100], whole.replace(b"<s>", b"<z>")):
        file.write_bytes(damaged)
        assert table(path) == first
    monkeypatch.setenv("GBNF_CACHE", str(path))
    assert table(path) == first
