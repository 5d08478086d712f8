"""The public grammar: every front end's way in, and every engine's way out."""

from __future__ import annotations

import os
import pickle
import re
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from gbnf import files
from gbnf.constraint import Constraint, schema_constraint
from gbnf.errors import SchemaError
from gbnf.recursion import deep
from gbnf.syntax import examples, printer
from gbnf.syntax.llama_cpp import elements
from gbnf.syntax.parse import parser

if TYPE_CHECKING:
    import ctypes

    import numpy as np
    from numpy.typing import NDArray
    from referencing import Registry

    from gbnf.matching.interface import Matcher
    from gbnf.schema.compiler import Unenforced
    from gbnf.vocabulary import Vocabulary


class Grammar:
    """A set of texts. It never changes, so it can serve any number of completions, threads and models."""

    _constraint: Constraint

    def __init__(self) -> None:
        raise TypeError("use Grammar.from_string, from_file, from_json_schema, from_regex or from_type")

    @classmethod
    def from_string(cls, text: str, *, root: str = "root") -> Grammar:
        """Read GBNF. `root` names the rule that the whole text must match."""
        _require_text(text=text, root=root)
        return grammar_of(Constraint(parser.parse(text, root=root)))

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        root: str = "root",
        whitespace: str = "spaced",
        extra_keys: bool = False,
        strict: bool = True,
        registry: Registry[Any] | None = None,
    ) -> Grammar:
        """Read a GBNF file, or a JSON Schema in a .json file, whose `$ref`s may name its neighbours.

        Where there is no such file, the name of a shipped grammar or schema will do, such as "json".
        `root` is for GBNF, and the other options are those of `from_json_schema`.
        """
        file = Path(path)
        if not os.path.isfile(file):
            file = files.shipped_path(os.fspath(path)) or file
        text = files.read_text(file)
        if file.suffix.lower() not in files.SCHEMA_SUFFIXES:
            _require_text(root=root)
            return grammar_of(Constraint(parser.parse(text, root=root, file=str(file))))
        if root != "root":
            raise ValueError(f"root names a rule of a GBNF grammar, and {file} is a JSON Schema")
        schema = files.parse_json(text, file=str(file))
        if not isinstance(schema, dict | bool):
            raise SchemaError(f"a schema is a JSON object, and {file} holds {text.strip()[:40]}")
        return _of_schema(
            schema, strict=strict, whitespace=whitespace, extra_keys=extra_keys, registry=registry, path=file
        )

    @classmethod
    def from_json_schema(
        cls,
        schema: Mapping[str, Any] | bool | str,
        *,
        whitespace: str = "spaced",
        extra_keys: bool = False,
        strict: bool = True,
        registry: Registry[Any] | None = None,
    ) -> Grammar:
        """The JSON texts that fit a schema, which is a dict, a bool or JSON text.

        `whitespace` is "spaced" (as `json.dumps` writes), "compact" or "flexible". `extra_keys` lets
        an object that lists its properties have others too. A keyword that no grammar can hold is an
        error; without `strict` it is a warning, and listed in `unenforced`. `registry` holds the
        schemas that `$ref` may name, as nothing is ever fetched.
        """
        if not isinstance(schema, Mapping | bool | str):
            hint = "; use Grammar.from_type" if isinstance(schema, type) else ""
            hint = "; use Grammar.from_file" if isinstance(schema, os.PathLike) else hint
            raise TypeError(f"schema must be a dict, a bool or JSON text, not {type(schema).__name__}{hint}")
        value = files.parse_json(schema) if isinstance(schema, str) else schema
        if not isinstance(value, Mapping | bool):
            raise SchemaError(f"a schema is a JSON object, not {str(schema).strip()[:40]}")
        return _of_schema(
            value, strict=strict, whitespace=whitespace, extra_keys=extra_keys, registry=registry
        )

    @classmethod
    def from_regex(cls, pattern: str | re.Pattern[str]) -> Grammar:
        """The texts that a regular expression matches as a whole."""
        from gbnf.regular.regex import regex_tree

        return grammar_of(Constraint(regex_tree(pattern)))

    @classmethod
    def from_type(cls, type: Any, *, whitespace: str = "spaced", strict: bool = True) -> Grammar:
        """The JSON texts of a Python type, such as a Pydantic model, a dataclass or `list[int]`."""
        from gbnf.schema.python.types import type_schema

        return _of_schema(type_schema(type).schema, strict=strict, whitespace=whitespace)

    @classmethod
    def from_function(
        cls, function: Callable[..., Any], *, whitespace: str = "spaced", strict: bool = True
    ) -> Grammar:
        """The JSON objects that hold a function's arguments by name."""
        from gbnf.schema.python.functions import function_schema

        return _of_schema(function_schema(function).schema, strict=strict, whitespace=whitespace)

    @property
    def rules(self) -> tuple[tuple[elements.Element, ...], ...]:
        """For each rule, its (type, value) elements, as llama.cpp's parser gives them."""
        return self._lowered.rules

    @property
    def symbol_ids(self) -> Mapping[str, int]:
        """Each rule's index in `rules`."""
        return MappingProxyType(self._lowered.symbol_ids)

    @property
    def unenforced(self) -> tuple[Unenforced, ...]:
        """The schema's keywords that this grammar does not hold, each with `pointer`, `keyword`, `reason`."""
        return schema.unenforced if (schema := self._constraint.schema) else ()

    def c_rules(self) -> ctypes.Array[Any]:
        """`rules` as the array of pointers that `llama_grammar_init` takes. Keep it while it is in use."""
        return elements.c_rules(self.rules)

    def to_gbnf(self) -> str:
        """GBNF for the same texts, which stock llama.cpp loads."""
        return printer.to_gbnf(elements.stock_tree(self._constraint.tree))

    def accepts(self, text: str) -> bool:
        """Whether the whole text matches."""
        _require_text(text=text)
        return self._constraint.accepts(text)

    def example(self, *, seed: int | None = None) -> str:
        """A random text that matches. The same seed gives the same text."""
        if self._constraint.schema is None:
            return examples.example(self._constraint.tree, seed)
        from gbnf.schema.examples import valid_example

        return valid_example(self._constraint.schema, seed)

    def matcher(self, vocab: Vocabulary, *, engine: str = "numpy") -> Matcher:
        """A fresh matcher for one completion. `engine` is "numpy" or "llama.cpp"."""
        from gbnf.vocabulary import tokenizer_of

        return self._constraint.matcher(tokenizer_of(vocab), engine)

    def logits_processor(
        self, llama: Any
    ) -> Callable[[NDArray[np.intc], NDArray[np.single]], NDArray[np.single]]:
        """A logits processor that holds an existing `llama_cpp.Llama` to this grammar."""
        from gbnf.llama.processor import logits_processor

        return logits_processor(self._constraint.matcher, llama)

    def __repr__(self) -> str:
        return f"<Grammar of {len(self._constraint.tree.rules):,} rules>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (deep(pickle.dumps, self._constraint),)

    @cached_property
    def _lowered(self) -> elements.Lowered:
        return elements.lower(self._constraint.tree)


def grammar_of(constraint: Constraint) -> Grammar:
    """The public front of a constraint. While one is in use, it is the only one."""
    grammar = object.__new__(Grammar)
    grammar._constraint = constraint
    return _fronts.setdefault(id(constraint), grammar)


def constraint_of(grammar: Grammar) -> Constraint:
    """The inside of a grammar."""
    return grammar._constraint


_fronts: WeakValueDictionary[int, Grammar] = WeakValueDictionary()


def _of_schema(schema: Mapping[str, Any] | bool, *, strict: bool, **options: Any) -> Grammar:
    grammar = grammar_of(schema_constraint(schema, **options))
    for gap in grammar.unenforced:
        if strict:
            reason = f"{gap.reason}. Pass strict=False to leave it out, or use generate(output=schema)"
            raise SchemaError(reason, pointer=gap.pointer, keyword=gap.keyword)
        message = f"the grammar does not enforce {gap.keyword} at #{gap.pointer}: {gap.reason}"
        warnings.warn(message, stacklevel=3)
    return grammar


def _require_text(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str):
            hint = "; for a file, use Grammar.from_file" if isinstance(value, os.PathLike) else ""
            raise TypeError(f"{name} must be a str, not {type(value).__name__}{hint}")


def _unpickle(data: bytes) -> Grammar:
    return grammar_of(pickle.loads(data))
