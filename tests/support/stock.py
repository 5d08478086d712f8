"""llama.cpp's own GBNF parser and matcher, as judges."""

import ctypes
import os
import struct
import sys
from contextlib import contextmanager
from functools import cache

import pytest

_POINTER = ctypes.c_void_p
_FUNCTIONS = {
    "parse": ("_ZN20llama_grammar_parser5parseEPKc", ctypes.c_bool, [_POINTER, ctypes.c_char_p]),
    "init": (
        "_Z23llama_grammar_init_implPK11llama_vocabPKcS3_bPS3_mPKim",
        _POINTER,
        [_POINTER, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_bool, *[_POINTER, ctypes.c_size_t] * 2],
    ),
    "accept": ("_Z20llama_grammar_acceptP13llama_grammarj", None, [_POINTER, ctypes.c_uint32]),
    "stacks": ("_Z24llama_grammar_get_stacksP13llama_grammar", _POINTER, [_POINTER]),
    "free": ("_Z23llama_grammar_free_implP13llama_grammar", None, [_POINTER]),
}


@cache
def _function(name):
    from gbnf.llama import library

    symbol, result, arguments = _FUNCTIONS[name]
    try:
        return ctypes.CFUNCTYPE(result, *arguments)((symbol, library.load().llama_cpp._lib))
    except AttributeError:
        pytest.skip("this build of llama.cpp does not export its grammar's internals")


@contextmanager
def _without_stderr():
    """The parser prints its errors itself."""
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _vectors(address):
    """The content of each vector in a std::vector of vectors."""
    first, last = struct.unpack("2P", ctypes.string_at(address, 16))
    headers = ctypes.string_at(first, last - first) if last > first else b""
    return [ctypes.string_at(a, b - a) if b > a else b"" for a, b, _ in struct.iter_unpack("3P", headers)]


def parsed_rules(text):
    """The parser's (type, value) elements for each rule, or None if it refuses the text."""
    if sys.platform != "linux":
        pytest.skip("this knows only how libstdc++ lays out the parser")
    # A llama_grammar_parser: the vocabulary, an empty std::map that points to its own header, the rules.
    parser = (ctypes.c_size_t * 10)()
    parser[4] = parser[5] = ctypes.addressof(parser) + 16
    parse = _function("parse")
    with _without_stderr():
        if not parse(ctypes.addressof(parser), text.encode()):
            return None
    return [list(struct.iter_unpack("iI", rule)) for rule in _vectors(ctypes.addressof(parser) + 56)]


@contextmanager
def _grammar(text):
    init = _function("init")
    with _without_stderr():
        grammar = init(None, text.encode(), b"root", False, None, 0, None, 0)
    try:
        yield grammar
    finally:
        _function("free")(grammar)


def loads(text):
    with _grammar(text) as grammar:
        return grammar is not None


def accepts(grammar_text, text):
    with _grammar(grammar_text) as grammar:
        assert grammar is not None, f"llama.cpp refuses:\n{grammar_text[:2000]}"
        for character in text:
            _function("accept")(grammar, ord(character))
        return b"" in _vectors(_function("stacks")(grammar))
