"""The public `Grammar`: built from any format, and turned into GBNF, examples or matchers."""

from __future__ import annotations

import os
import pickle
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakValueDictionary

from gbnf.constraints.composition import Binding, unenforced
from gbnf.constraints.constraint import Constraint, schema_constraint
from gbnf.constraints.loading import ConstraintText, format_of, split_pointer
from gbnf.errors import Error, GrammarError, SchemaError
from gbnf.support import files
from gbnf.support.recursion import deep
from gbnf.support.threads import cached_property
from gbnf.syntax import examples, printer
from gbnf.syntax.llama_cpp import elements
from gbnf.syntax.llama_cpp.compatibility import stock_tree
from gbnf.syntax.llama_cpp.lowering import Element, Lowered
from gbnf.syntax.tree import Tree
from gbnf.syntax.written import for_examples

if TYPE_CHECKING:
    import ctypes

    import numpy as np
    from numpy.typing import NDArray
    from referencing import Registry

    from gbnf.matching.interface import Matcher
    from gbnf.schema.compiler import Unenforced
    from gbnf.vocabulary import Vocabulary

KeyOrder = Literal["declared", "any"]


class Grammar:
    """A set of texts. It never changes, so it can serve any number of completions, threads and models."""

    _constraint: Constraint

    def __init__(self) -> None:
        raise TypeError("use Grammar.from_string, from_file, from_json_schema, from_regex or from_type")

    @classmethod
    @deep
    def from_string(
        cls,
        text: str,
        *,
        root: str = "root",
        rules: Mapping[str, Any] | None = None,
        whitespace: str = "spaced",
        extra_keys: bool = False,
        key_order: KeyOrder = "declared",
        portable: bool = True,
        strict: bool = True,
    ) -> Grammar:
        """Read GBNF. `root` names the rule that the whole text must match.

        `rules` binds names that the text uses, each to a JSON Schema, a Python type, a compiled pattern or
        a grammar. The other options are those of `from_json_schema`, for the schemas and types among them.
        """
        _require_text(text=text, root=root)
        bindings = _bindings(
            rules, whitespace=whitespace, extra_keys=extra_keys, key_order=key_order, portable=portable
        )
        return _checked(ConstraintText(text, "gbnf").constraint(root, bindings), strict)

    @classmethod
    @deep
    def from_lark(
        cls,
        text: str,
        *,
        start: str = "start",
        rules: Mapping[str, Any] | None = None,
        whitespace: str = "spaced",
        extra_keys: bool = False,
        key_order: KeyOrder = "declared",
        portable: bool = True,
        strict: bool = True,
    ) -> Grammar:
        """Read Lark, as lark or llguidance writes it. The options are those of `from_string`."""
        _require_text(text=text, start=start)
        bindings = _bindings(
            rules, whitespace=whitespace, extra_keys=extra_keys, key_order=key_order, portable=portable
        )
        given = ConstraintText(text, "lark")
        return _checked(given.constraint(start, bindings, key_order=key_order, portable=portable), strict)

    @classmethod
    @deep
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        root: str = "root",
        rules: Mapping[str, Any] | None = None,
        whitespace: str = "spaced",
        extra_keys: bool = False,
        key_order: KeyOrder = "declared",
        portable: bool = True,
        strict: bool = True,
        registry: Registry[Any] | None = None,
    ) -> Grammar:
        """Read a GBNF file, a .lark file, or a schema in a .json or .yaml file or at `FILE#/pointer`.

        `$ref` and `%import` may name the file's neighbours. Where there is no such file, the name of a
        shipped grammar or schema will do, such as "json". `root` and `rules` are those of `from_string`,
        but that Lark starts at `start`. The other options are those of `from_json_schema`.
        """
        _require_text(root=root)
        name, pointer = split_pointer(os.fspath(path))
        file = Path(name) if os.path.isfile(name) else files.shipped_path(name) or Path(name)
        text = files.read_text(file)
        given = ConstraintText(text, format_of(file.suffix, text) or "gbnf", str(file), file, pointer)
        options: dict[str, Any] = {"whitespace": whitespace, "extra_keys": extra_keys, "registry": registry}
        options |= {"key_order": key_order, "portable": portable}
        constraint = given.constraint(
            None if root == "root" else root, _bindings(rules, **options), **options
        )
        return _checked(constraint, strict)

    @classmethod
    @deep
    def from_json_schema(
        cls,
        schema: Mapping[str, Any] | bool | str,
        *,
        whitespace: str = "spaced",
        extra_keys: bool = False,
        key_order: KeyOrder = "declared",
        portable: bool = True,
        strict: bool = True,
        registry: Registry[Any] | None = None,
    ) -> Grammar:
        """The JSON texts that fit a schema, which is a dict, a bool or JSON text.

        `whitespace` is "spaced" (as `json.dumps` writes), "compact" or "flexible". `extra_keys` lets
        an object that lists its properties have others too. `key_order="any"` allows an object's keys in
        every order. A keyword that no grammar can hold is an error; without `strict` it is a warning, and
        listed in `unenforced`. Without `portable`, a keyword that only this package's decoding holds, such
        as `uniqueItems`, counts as held. `registry` holds the schemas that `$ref` may name, as nothing is
        ever fetched.
        """
        if not isinstance(schema, Mapping | bool | str):
            hint = "; use Grammar.from_type" if isinstance(schema, type) else ""
            hint = "; use Grammar.from_file" if isinstance(schema, os.PathLike) else hint
            raise TypeError(f"schema must be a dict, a bool or JSON text, not {type(schema).__name__}{hint}")
        value = files.parse_json(schema) if isinstance(schema, str) else schema
        if not isinstance(value, Mapping | bool):
            raise SchemaError(f"a schema is a JSON object, not {str(schema).strip()[:40]}")
        constraint = schema_constraint(
            value,
            whitespace=whitespace,
            extra_keys=extra_keys,
            key_order=key_order,
            portable=portable,
            registry=registry,
        )
        return _checked(constraint, strict)

    @classmethod
    @deep
    def from_regex(cls, pattern: str | re.Pattern[str]) -> Grammar:
        """The texts that a regular expression matches as a whole."""
        from gbnf.regular.regex import regex_tree

        return grammar_of(Constraint(regex_tree(pattern)))

    @classmethod
    @deep
    def from_type(
        cls,
        type: Any,
        *,
        whitespace: str = "spaced",
        key_order: KeyOrder = "declared",
        portable: bool = True,
        strict: bool = True,
    ) -> Grammar:
        """The JSON texts of a Python type, such as a Pydantic model, a dataclass or `list[int]`."""
        from gbnf.schema.python.types import type_schema

        schema = type_schema(type).schema
        constraint = schema_constraint(schema, whitespace=whitespace, key_order=key_order, portable=portable)
        return _checked(constraint, strict)

    @classmethod
    @deep
    def from_function(
        cls,
        function: Callable[..., Any],
        *,
        whitespace: str = "spaced",
        key_order: KeyOrder = "declared",
        portable: bool = True,
        strict: bool = True,
    ) -> Grammar:
        """The JSON objects that hold a function's arguments by name."""
        from gbnf.schema.python.functions import function_schema

        schema = function_schema(function).schema
        constraint = schema_constraint(schema, whitespace=whitespace, key_order=key_order, portable=portable)
        return _checked(constraint, strict)

    @classmethod
    def text_without(cls, *phrases: str) -> Grammar:
        """Any text, the empty one too, in which none of the phrases occurs."""
        from gbnf.regular.phrases import checked_phrases, text_without

        return grammar_of(Constraint(Tree({"root": text_without(checked_phrases(phrases))})))

    @property
    def rules(self) -> tuple[tuple[Element, ...], ...]:
        """For each rule, its (type, value) elements, as llama.cpp's parser gives them."""
        return self._lowered.rules

    @property
    def symbol_ids(self) -> Mapping[str, int]:
        """Each rule's index in `rules`."""
        return MappingProxyType(self._lowered.symbol_ids)

    @property
    def unenforced(self) -> tuple[Unenforced, ...]:
        """The schema's keywords that this grammar does not hold, each with `pointer`, `keyword`, `reason`."""
        return unenforced(self._constraint)

    def c_rules(self) -> ctypes.Array[Any]:
        """`rules` as the array of pointers that `llama_grammar_init` takes. Keep it while it is in use."""
        return elements.c_rules(self.rules)

    @deep
    def to_gbnf(self) -> str:
        """GBNF for the same texts, which stock llama.cpp loads. It warns where the texts must differ."""
        for note in self._constraint.export_notes:
            warnings.warn(note, stacklevel=3)
        return printer.to_gbnf(stock_tree(self._constraint.tree))

    @deep
    def accepts(self, text: str) -> bool:
        """Whether the whole text matches."""
        _require_text(text=text)
        return self._constraint.accepts(text)

    @deep
    def example(self, *, seed: int | None = None) -> str:
        """A random text that matches. The same seed gives the same text."""
        if self._constraint.schema is None:
            tree = for_examples(self._constraint.tree)
            text = examples.example(tree, seed)
            with suppress(GrammarError):  # It names tokens.
                if tree is not self._constraint.tree and self.accepts(text.removeprefix(" ")):
                    return text.removeprefix(" ")  # Lark ignores it.
            return text
        from gbnf.schema.examples import valid_example

        return valid_example(self._constraint.schema, seed)

    @deep
    def matcher(self, vocab: Vocabulary, *, engine: str = "numpy") -> Matcher:
        """A fresh matcher for one completion. `engine` is "numpy" or "llama.cpp".

        The llama.cpp engine writes keys in their declared order, whatever `key_order` is.
        """
        from gbnf.vocabulary import tokenizer_of

        return self._constraint.matcher(tokenizer_of(vocab), engine)

    def logits_processor(
        self, llama: Any
    ) -> Callable[[NDArray[np.intc], NDArray[np.single]], NDArray[np.single]]:
        """A logits processor that holds an existing `llama_cpp.Llama` to this grammar."""
        from gbnf.llama.processor import LogitsProcessor

        return LogitsProcessor(deep(self._constraint.matcher), llama)

    def __repr__(self) -> str:
        return f"<Grammar of {len(self._constraint.tree.rules):,} rules>"

    @deep
    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (pickle.dumps(self._constraint),)

    @cached_property
    @deep
    def _lowered(self) -> Lowered:
        return elements.lower(self._constraint.tree)


def grammar_of(constraint: Constraint) -> Grammar:
    """Wraps a constraint as a `Grammar`: the same object each time, for as long as that is in use."""
    grammar = object.__new__(Grammar)
    grammar._constraint = constraint
    return _fronts.setdefault(id(constraint), grammar)


def constraint_of(grammar: Grammar) -> Constraint:
    """The constraint that a `Grammar` wraps."""
    return grammar._constraint


_fronts: WeakValueDictionary[int, Grammar] = WeakValueDictionary()


def binding_of(value: Any, **schema_options: Any) -> Binding:
    """For a grammar, a compiled pattern, a JSON Schema or a Python type."""
    if isinstance(value, Grammar):
        return Binding(constraint_of(value))
    if isinstance(value, re.Pattern):
        return Binding(constraint_of(Grammar.from_regex(value)), pattern=value.pattern)
    if isinstance(value, Mapping | bool):
        return Binding(schema_constraint(value, **schema_options))
    from gbnf.schema.python.types import is_type, type_schema

    if is_type(value):
        return Binding(schema_constraint(type_schema(value).schema, **schema_options), value)
    hint = ". For a function, use Grammar.from_function" if callable(value) else ""
    if isinstance(value, str | os.PathLike):
        hint = ". For text, use re.compile, Grammar.from_string or Grammar.from_file"
    raise TypeError(
        "expected a Grammar, a JSON Schema dict, a Python type or a compiled re.Pattern, "
        f"not {type(value).__name__}{hint}"
    )


def _bindings(rules: Mapping[str, Any] | None, **schema_options: Any) -> dict[str, Binding]:
    if rules is not None and not (
        isinstance(rules, Mapping) and all(isinstance(name, str) for name in rules)
    ):
        raise TypeError('rules must be a dict by the names of rules, such as {"person": Person}')
    bindings = {}
    for name, value in (rules or {}).items():
        try:
            bindings[name] = binding_of(value, **schema_options)
        except (Error, TypeError) as error:
            error.args = (f"rules[{name!r}]: {error}",)
            raise
    return bindings


def _checked(constraint: Constraint, strict: bool) -> Grammar:
    """Its grammar, after an error or a warning for each keyword that it does not hold."""
    grammar = grammar_of(constraint)
    for notice in constraint.schema.notices if constraint.schema else ():
        warnings.warn(str(notice), stacklevel=4)
    report_unenforced(grammar, strict, "Pass strict=False to leave it out, or use generate(output=schema)")
    return grammar


def report_unenforced(grammar: Grammar, strict: bool, advice: str) -> None:
    """Warns of each keyword that the grammar does not hold. If `strict`, raises an error with the advice."""
    for pointer, keyword, reason in grammar.unenforced:
        from gbnf.schema.parse.reader import CHECKED_LATER

        if strict and keyword != CHECKED_LATER:  # A check against the clock or the disk is only warned of.
            raise SchemaError(f"{reason}. {advice}", pointer=pointer, keyword=keyword)
        warnings.warn(f"the grammar does not enforce {keyword} at #{pointer}: {reason}", stacklevel=5)


def _require_text(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str):
            hint = "; for a file, use Grammar.from_file" if isinstance(value, os.PathLike) else ""
            raise TypeError(f"{name} must be a str, not {type(value).__name__}{hint}")


def _restored(data: bytes) -> Grammar:
    return grammar_of(pickle.loads(data))
