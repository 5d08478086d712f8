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

from gbnf import files
from gbnf.engines import Engines
from gbnf.errors import SchemaError
from gbnf.recursion import deep
from gbnf.schema.recent import RecentSchemas
from gbnf.syntax import elements, examples, parser, printer
from gbnf.syntax.tree import Tree

if TYPE_CHECKING:
    import ctypes

    import numpy as np
    from numpy.typing import NDArray
    from referencing import Registry

    from gbnf.llama.vocabulary import Vocabulary
    from gbnf.matching.interface import Guide, Matcher
    from gbnf.schema.compiler import CompiledSchema, Unenforced


class Grammar:
    """A set of texts. It never changes, so it can serve any number of completions, threads and models."""

    _tree: Tree
    _schema: CompiledSchema | None

    def __init__(self) -> None:
        raise TypeError("use Grammar.from_string, from_file, from_json_schema, from_regex or from_type")

    @classmethod
    def from_string(cls, text: str, *, root: str = "root") -> Grammar:
        """Read GBNF. `root` names the rule that the whole text must match."""
        _require_text(text=text, root=root)
        return cls._from_tree(parser.parse(text, root=root))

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
            return cls._from_tree(parser.parse(text, root=root, file=str(file)))
        if root != "root":
            raise ValueError(f"root names a rule of a GBNF grammar, and {file} is a JSON Schema")
        schema = files.parse_json(text, file=str(file))
        if not isinstance(schema, dict | bool):
            raise SchemaError(f"a schema is a JSON object, and {file} holds {text.strip()[:40]}")
        return cls._of_schema(schema, whitespace, extra_keys, strict, registry, file)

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
        return cls._of_schema(value, whitespace, extra_keys, strict, registry)

    @classmethod
    def from_regex(cls, pattern: str | re.Pattern[str]) -> Grammar:
        """The texts that a regular expression matches as a whole."""
        from gbnf.regular.regex import regex_tree

        return cls._from_tree(regex_tree(pattern))

    @classmethod
    def from_type(cls, type: Any, *, whitespace: str = "spaced", strict: bool = True) -> Grammar:
        """The JSON texts of a Python type, such as a Pydantic model, a dataclass or `list[int]`."""
        from gbnf.schema.python_types import type_schema

        return cls._of_schema(type_schema(type).schema, whitespace, False, strict, None)

    @classmethod
    def from_function(
        cls, function: Callable[..., Any], *, whitespace: str = "spaced", strict: bool = True
    ) -> Grammar:
        """The JSON objects that hold a function's arguments by name."""
        from gbnf.schema.python_functions import function_schema

        return cls._of_schema(function_schema(function).schema, whitespace, False, strict, None)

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
        return self._schema.unenforced if self._schema else ()

    def c_rules(self) -> ctypes.Array[Any]:
        """`rules` as the array of pointers that `llama_grammar_init` takes. Keep it while it is in use."""
        return elements.c_rules(self.rules)

    def to_gbnf(self) -> str:
        """GBNF for the same texts, which stock llama.cpp loads."""
        return printer.to_gbnf(elements.stock_tree(self._tree))

    def accepts(self, text: str) -> bool:
        """Whether the whole text matches."""
        _require_text(text=text)
        return self._engines.accepts(text)

    def example(self, *, seed: int | None = None) -> str:
        """A random text that matches. The same seed gives the same text."""
        if self._schema is None:
            return examples.example(self._tree, seed)
        from gbnf.schema.examples import valid_example

        return valid_example(self._schema, seed)

    def matcher(self, vocab: Vocabulary, *, engine: str = "numpy") -> Matcher:
        """A fresh matcher for one completion. `engine` is "numpy" or "llama.cpp"."""
        return self._engines.matcher(vocab, engine, forbid_repeats=False)

    def logits_processor(
        self, llama: Any
    ) -> Callable[[NDArray[np.intc], NDArray[np.single]], NDArray[np.single]]:
        """A logits processor that holds an existing `llama_cpp.Llama` to this grammar."""
        from gbnf.llama.processor import logits_processor

        return logits_processor(self.matcher, llama)

    def __repr__(self) -> str:
        return f"<Grammar of {len(self._tree.rules):,} rules>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (deep(pickle.dumps, (self._tree, self._schema)),)

    @classmethod
    def _from_tree(cls, tree: Tree, schema: CompiledSchema | None = None) -> Grammar:
        """A tree that no parser read must be runnable."""
        grammar = object.__new__(cls)
        grammar._tree, grammar._schema = tree, schema
        return grammar

    @classmethod
    def _from_compiled(cls, compiled: CompiledSchema) -> Grammar:
        return cls._from_tree(compiled.tree, compiled)

    @classmethod
    def _of_schema(
        cls,
        schema: Mapping[str, Any] | bool,
        whitespace: str,
        extra_keys: bool,
        strict: bool,
        registry: Registry[Any] | None,
        path: Path | None = None,
    ) -> Grammar:
        grammar = _schema_grammar(schema, whitespace, extra_keys, registry, path)
        for gap in grammar.unenforced:
            if strict:
                reason = f"{gap.reason}. Pass strict=False to leave it out, or use generate(output=schema)"
                raise SchemaError(reason, pointer=gap.pointer, keyword=gap.keyword)
            message = f"the grammar does not enforce {gap.keyword} at #{gap.pointer}: {gap.reason}"
            warnings.warn(message, stacklevel=3)
        return grammar

    @cached_property
    def _engines(self) -> Engines:
        return Engines(self._tree)

    @property
    def _runnable(self) -> Tree:
        return self._engines.runnable

    @cached_property
    def _lowered(self) -> elements.Lowered:
        return elements.lower(self._tree)

    def _guide(self, vocab: Vocabulary, engine: str) -> Guide:
        """A matcher for decoding, which also forbids repeated items and keys."""
        return self._engines.matcher(vocab, engine, forbid_repeats=True)


_recent: RecentSchemas[Grammar] = RecentSchemas()


def _schema_grammar(
    schema: Any, whitespace: str, extra_keys: bool, registry: Registry[Any] | None, path: Path | None
) -> Grammar:
    from gbnf.schema.compiler import compile_schema

    schema = dict(schema) if isinstance(schema, Mapping) else schema

    def build() -> Grammar:
        return Grammar._from_compiled(
            compile_schema(schema, whitespace=whitespace, extra_keys=extra_keys, registry=registry, path=path)
        )

    if registry is not None or path is not None:
        return build()  # What its references lead to may have changed.
    return _recent.get(schema, (repr(whitespace), bool(extra_keys)), build)


def compiled_schema(schema: Any, *, whitespace: str = "spaced", extra_keys: bool = False) -> CompiledSchema:
    """The compiled form of a schema, whether or not a grammar can hold all of it."""
    compiled = _schema_grammar(schema, whitespace, extra_keys, None, None)._schema
    assert compiled is not None
    return compiled


def _require_text(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str):
            hint = "; for a file, use Grammar.from_file" if isinstance(value, os.PathLike) else ""
            raise TypeError(f"{name} must be a str, not {type(value).__name__}{hint}")


def _unpickle(data: bytes) -> Grammar:
    return Grammar._from_tree(*pickle.loads(data))
