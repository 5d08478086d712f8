"""llama.cpp's own grammar state, by either of the two ways to reach it."""

from __future__ import annotations

import codecs
import copy
import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.llama import library
from gbnf.llama.native_cost import Stacks, probes_of, too_ambiguous
from gbnf.llama.tokenizer import Tokenizer
from gbnf.syntax.llama_cpp.elements import c_rules, lower
from gbnf.syntax.printer import to_gbnf
from gbnf.syntax.tree import Tree

_TOKEN_DATA = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
_VECTOR_BYTES = 3 * ctypes.sizeof(ctypes.c_void_p)


class Route(NamedTuple):
    """The calls on a grammar. `create` takes a tree that stock llama.cpp loads."""

    create: Callable[[Tree, Tokenizer], Any]
    apply: Callable[[Any, Any], None]
    accept: Callable[[Any, int], None]
    clone: Callable[[Any], Any]
    free: Callable[[Any], None]
    count_stacks: Callable[[Any], int] | None


@cache
def element_route() -> Route | None:
    """Feeds our elements to `llama_grammar_init_impl`, if the library exports it by its C++ name."""
    shared_library = library.load().llama_cpp._lib
    pointer, size = ctypes.c_void_p, ctypes.c_size_t

    def function(name: str, parameters: str, result: Any, *arguments: Any) -> Any:
        return ctypes.CFUNCTYPE(result, *arguments)((f"_Z{len(name)}{name}{parameters}", shared_library))

    try:
        parameters = "PK11llama_vocabPPK21llama_grammar_elementmm"
        init = function("llama_grammar_init_impl", parameters, pointer, pointer, pointer, size, size)
        parameters = "RK13llama_grammarP22llama_token_data_array"
        apply = function("llama_grammar_apply_impl", parameters, None, pointer, pointer)
        accept = function("llama_grammar_accept_impl", "R13llama_grammari", None, pointer, ctypes.c_int32)
        clone = function("llama_grammar_clone_impl", "RK13llama_grammar", pointer, pointer)
        free = function("llama_grammar_free_impl", "P13llama_grammar", None, pointer)
        stacks = function("llama_grammar_get_stacks", "P13llama_grammar", ctypes.POINTER(size), pointer)
    except AttributeError:
        return None

    def create(tree: Tree, tokenizer: Tokenizer) -> Any:
        lowered = lower(tree)
        return init(tokenizer.pointer, c_rules(lowered.rules), len(lowered.rules), lowered.root)

    def count_stacks(grammar: Any) -> int:
        begin, end = stacks(grammar)[:2]
        return int(end - begin) // _VECTOR_BYTES

    return Route(create, apply, accept, clone, free, count_stacks)


def text_route() -> Route:
    """Prints the grammar for the public `llama_sampler_init_grammar`."""
    llama = library.load()

    def create(tree: Tree, tokenizer: Tokenizer) -> Any:
        return llama.llama_sampler_init_grammar(tokenizer.pointer, to_gbnf(tree).encode(), b"root")

    calls = (llama.llama_sampler_apply, llama.llama_sampler_accept, llama.llama_sampler_clone)
    return Route(create, *calls, llama.llama_sampler_free, None)


class NativeGrammar:
    """It owns one llama.cpp grammar. Accepting a token that it does not allow would end the process."""

    def __init__(self, tree: Tree, tokenizer: Tokenizer) -> None:
        self._readings = Stacks(lower(tree)).start
        self._unfinished = b""  # The start of a character.
        self._route = element_route() or text_route()
        self._tokenizer = tokenizer
        with library.logged_call():
            self._own(self._route.create(tree, tokenizer))

    def clone(self) -> NativeGrammar:
        twin = copy.copy(self)
        twin._own(self._route.clone(self._pointer))
        return twin

    def allowed(self, tokens: NDArray[np.integer]) -> NDArray[np.bool_]:
        """For each of the tokens, whether llama.cpp lets it come next."""
        count_stacks = self._route.count_stacks
        if count_stacks and count_stacks(self._pointer) > limits.NATIVE_STACKS:
            raise too_ambiguous(f"{limits.NATIVE_STACKS:,}")
        if len(tokens) < len(self._tokenizer.table):
            self._readings.check(self._characters(token)[0] for token in tokens.tolist())
        elif not self._readings.is_probed and not self._unfinished:
            self._readings.check(probes_of(self._tokenizer.table))
            self._readings.is_probed = True
        llama = library.load()
        candidates = np.zeros(len(tokens), _TOKEN_DATA)
        candidates["id"] = tokens
        data = candidates.ctypes.data_as(llama.llama_token_data_p)
        array = llama.llama_token_data_array(data=data, size=len(tokens), selected=-1, sorted=False)
        self._route.apply(self._pointer, ctypes.byref(array))
        allowed: NDArray[np.bool_] = np.isfinite(candidates["logit"])
        return allowed

    def accept(self, token: int) -> None:
        text, unfinished = self._characters(token)
        self._readings, self._unfinished = self._readings.after(text, token), unfinished
        self._route.accept(self._pointer, token)

    def _characters(self, token: int) -> tuple[str, bytes]:
        """The characters that the token completes, and the start of one that it leaves unfinished."""
        data = self._unfinished + self._tokenizer.table.pieces[token]
        text, used = codecs.utf_8_decode(data, "ignore")
        return text, data[used:]

    def _own(self, pointer: Any) -> None:
        if not pointer:
            raise GrammarError(f'{library.failure("load the grammar")}; use engine="numpy"')
        self._pointer = pointer
        library.freed_with(self, self._route.free, pointer)
