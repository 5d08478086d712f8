"""llama.cpp's rule elements: from any tree, as C arrays, and as llama.cpp lists them."""

import ctypes
from collections.abc import Iterable, Mapping
from collections.abc import Sequence as Items
from contextlib import suppress
from itertools import pairwise, starmap
from typing import Any

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.syntax.diagnostics import Diagnostic
from gbnf.syntax.llama_cpp.lowering import ElementType, Lowered, Lowering, TooLarge
from gbnf.syntax.llama_cpp.portable import portable
from gbnf.syntax.tree import Tree
from gbnf.syntax.written import error_in


def lower(tree: Tree) -> Lowered:
    """What llama.cpp's parser gives; where it would refuse or change the tree, that of its portable form.

    Like that parser, this lets left recursion pass: lower `stock_tree(tree)` to run it.
    """
    lowering = None
    with suppress(TooLarge):
        lowering = Lowering(tree)
    if lowering is None or lowering.objections:
        try:
            lowering = Lowering(portable(tree))
        except TooLarge:
            raise GrammarError(
                f"the grammar takes more than the limit of {limits.GRAMMAR_ELEMENTS:,} rule elements; "
                "use the numpy engine, which needs none"
            ) from None
    for token in lowering.unresolved:
        message = f"the id of {token.spelling} depends on the vocabulary, so it has no rule element yet"
        hint = "write the token by its id, such as <[42]>, or use the grammar with a model"
        raise error_in(tree, Diagnostic("unknown-token", message, token.span, hint))
    return lowering.result


class CElement(ctypes.Structure):
    """llama.cpp's `llama_grammar_element`."""

    _fields_ = (("type", ctypes.c_int), ("value", ctypes.c_uint32))


def c_rules(rules: Iterable[Items[tuple[int, int]]]) -> "ctypes.Array[Any]":
    """An array with a pointer to each rule's elements. It keeps them alive."""
    arrays: list[Any] = [(CElement * len(rule))(*starmap(CElement, rule)) for rule in rules]
    return (ctypes.POINTER(CElement) * len(arrays))(*arrays)


_OPENERS = {
    ElementType.CHAR: "[",
    ElementType.CHAR_NOT: "[^",
    ElementType.CHAR_RNG_UPPER: "-",
    ElementType.CHAR_ALT: "",
    ElementType.TOKEN: "<[",
    ElementType.TOKEN_NOT: "!<[",
    ElementType.TOKEN_RNG_UPPER: "-",
    ElementType.TOKEN_ALT: ",",
}
_CONTINUATIONS = frozenset(
    {ElementType.CHAR_RNG_UPPER, ElementType.CHAR_ALT, ElementType.TOKEN_RNG_UPPER, ElementType.TOKEN_ALT}
)


def listing(lowered: Lowered, spellings: Mapping[int, str] | None = None) -> str:
    """The rules as llama.cpp prints them, but for `.`, which it garbles. `spellings` name token ids."""
    names = {index: name for name, index in lowered.symbol_ids.items()}
    parts = []
    for index, rule in enumerate(lowered.rules):
        parts.append(f"{names[index]} ::= ")
        for (kind, value), following in pairwise(rule):
            closes = following.type not in _CONTINUATIONS
            if kind == ElementType.ALT:
                parts.append("| ")
            elif kind == ElementType.RULE_REF:
                parts.append(f"{names[value]} ")
            elif kind == ElementType.CHAR_ANY:
                parts.append(". ")
            elif kind < ElementType.TOKEN:
                character = chr(value) if 0x20 <= value <= 0x7F else f"<U+{value:04X}>"
                parts.append(_OPENERS[kind] + character + "] " * closes)
            elif spellings and value in spellings:
                parts.append("!" * (kind == ElementType.TOKEN_NOT) + f"{spellings[value]} ")
            else:
                parts.append(f"{_OPENERS[kind]}{value}" + "]> " * closes)
        parts.append("\n")
    return "".join(parts)
