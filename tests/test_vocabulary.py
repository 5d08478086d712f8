import gc
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbnf import ModelError, Vocabulary
from gbnf.llama import library
from gbnf.llama.processor import LogitsProcessor
from gbnf.vocabulary import tokenizer_of
from tests.support.checkpoints import tiny_gguf
from tests.support.vocabularies import sentencepiece_gguf

LONG = "x" * 300


@pytest.fixture(scope="module")
def sentencepiece(tmp_path_factory):
    return Vocabulary.from_gguf(sentencepiece_gguf(tmp_path_factory.mktemp("spm") / "spm.gguf", extra=[LONG]))


@pytest.fixture(scope="module")
def byte_level(tmp_path_factory):
    return Vocabulary.from_gguf(tiny_gguf(tmp_path_factory.mktemp("bpe")))


def test_the_table_is_what_llama_cpp_reports(vocab):
    import ctypes

    llama, buffer = library.load(), ctypes.create_string_buffer(512)
    for token in range(len(vocab)):
        size = llama.llama_token_to_piece(tokenizer_of(vocab).pointer, token, buffer, len(buffer), 0, True)
        assert vocab.piece(token) == buffer.raw[:size]
        assert (token in tokenizer_of(vocab).table.end) == llama.llama_vocab_is_eog(
            tokenizer_of(vocab).pointer, token
        )
    assert tokenizer_of(vocab).table.control == set(range(17))


def test_a_long_piece_is_whole(sentencepiece):
    assert sentencepiece.piece(tokenizer_of(sentencepiece).token_spelled(LONG)) == LONG.encode()


def test_a_control_token_is_text_unless_asked_for(vocab):
    assert vocab.tokenize("<|im_end|>", special=True) == [2]
    assert 2 not in vocab.tokenize("<|im_end|>")
    assert vocab.detokenize(vocab.tokenize("a <|im_end|> é")) == "a <|im_end|> é"
    assert vocab.tokenize("", add_bos=True) == [1]


def test_tokens_are_found_by_their_spelling(sentencepiece):
    assert tokenizer_of(sentencepiece).token_spelled("</s>") == 2
    assert sentencepiece.piece(tokenizer_of(sentencepiece).token_spelled("<think>")) == b"<think>"
    assert tokenizer_of(sentencepiece).token_spelled("<nothing>") is None


@given(
    st.binary(max_size=12)
    | st.lists(st.sampled_from([" ", "the", "\n", "<think>", "</s>", "▁", "é", "\0"])).map(
        lambda parts: "".join(parts).encode()
    )
)
def test_a_continuation_spells_its_bytes_exactly(sentencepiece, byte_level, data):
    for vocabulary in (sentencepiece, byte_level):
        tokens = tokenizer_of(vocabulary).tokenize_continuation(data)
        assert b"".join(map(vocabulary.piece, tokens)) == data
        assert not set(tokens) & tokenizer_of(vocabulary).table.control


def test_a_continuation_is_cut_as_the_tokenizer_would(sentencepiece):
    assert tokenizer_of(sentencepiece).tokenize_continuation(b" hello world") == sentencepiece.tokenize(
        "hello world"
    )


def test_a_continuation_stops_at_a_byte_without_a_token(vocab):
    assert vocab.detokenize(tokenizer_of(vocab).tokenize_continuation(b"ab\x04cd")) == "ab"


def test_sentencepiece_without_byte_tokens_refuses_what_it_cannot_spell(tmp_path):
    vocabulary = Vocabulary.from_gguf(sentencepiece_gguf(tmp_path / "v.gguf", byte_fallback=False))
    assert vocabulary.detokenize(vocabulary.tokenize("été")) == " été"
    with pytest.raises(ModelError, match="no token for 'ü'"):
        vocabulary.tokenize("über")


@pytest.mark.parametrize("character", ["a", " ", "7", "\n", "日"])
def test_a_very_long_run_is_tokenized(vocab, character):
    assert vocab.detokenize(vocab.tokenize(character * 100_000)) == character * 100_000


def test_a_long_run_does_not_overflow_the_regex_of_other_tokenizers(tmp_path):
    path = tiny_gguf(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"gpt-2", b"bloom"))
    vocabulary = Vocabulary.from_gguf(path)
    assert vocabulary.detokenize(vocabulary.tokenize("x" * 200_000)) == "x" * 200_000


def test_a_control_token_in_a_long_run_stays_whole(vocab):
    for length in range(4085, 4098):
        assert vocab.tokenize("x" * length + "<|im_end|>x", special=True).count(2) == 1


def test_wrong_arguments(sentencepiece):
    assert sentencepiece.piece(np.int64(1)) == b"<s>"
    for token in (-1, len(sentencepiece)):
        with pytest.raises(ValueError, match="not in this vocabulary"):
            sentencepiece.detokenize([token])
    with pytest.raises(ValueError, match="surrogate"):
        sentencepiece.tokenize("a\ud800")
    with pytest.raises(TypeError):
        sentencepiece.tokenize(b"bytes")
    with pytest.raises(TypeError, match="from_gguf"):
        Vocabulary("model.gguf")
    with pytest.raises(TypeError, match="path"):
        Vocabulary.from_gguf(3)


def test_it_pickles(sentencepiece):
    assert pickle.loads(pickle.dumps(sentencepiece)).tokenize("hello") == sentencepiece.tokenize("hello")


def test_it_outlives_the_llama_that_it_came_from(tmp_path):
    llama = library.load().Llama(str(tiny_gguf(tmp_path)), n_threads=1, verbose=False)
    given = []
    LogitsProcessor(given.append, llama)
    LogitsProcessor(given.append, llama)
    vocabulary, again = given
    assert again is vocabulary
    llama.close()
    del llama
    gc.collect()
    assert vocabulary.detokenize(vocabulary.tokenize("the end")) == "the end"
