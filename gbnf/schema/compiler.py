"""From a JSON Schema to a syntax tree: documents, terms, normal form, rules."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from gbnf import limits
from gbnf.errors import Error, GrammarError, SchemaError
from gbnf.recursion import deep
from gbnf.schema.conflicts import unsatisfiable
from gbnf.schema.emit.json_text import LAYOUTS
from gbnf.schema.emit.rules import Writer
from gbnf.schema.parse.envelopes import unwrapped
from gbnf.schema.parse.keywords import Reader
from gbnf.schema.parse.locations import Json, escaped
from gbnf.schema.parse.references import Documents
from gbnf.schema.solve.algebra import Algebra
from gbnf.schema.solve.logic import Logic
from gbnf.syntax.tree import Tree

if TYPE_CHECKING:
    from referencing import Registry

_UNCHECKABLE = (GrammarError, ValueError, ArithmeticError)


class Unenforced(NamedTuple):
    """A keyword that the grammar does not hold in full."""

    pointer: str
    keyword: str
    reason: str


class Mismatch(Error):
    """A value does not fit the schema. `path` is the JSON pointer into the value."""

    def __init__(self, path: str, message: str) -> None:
        super().__init__(f"at {path}: {message}" if path else message)
        self.path = path
        self.message = message


@dataclass(frozen=True, eq=False)
class CompiledSchema:
    tree: Tree
    schema: Json
    unenforced: tuple[Unenforced, ...]
    _documents: Documents = field(repr=False)

    def validate(self, value: Json) -> None:
        from gbnf.schema.validation import first_error

        try:
            error = deep(first_error, self._documents, value)
        except RecursionError:
            raise Mismatch("", "the value is nested too deeply to be checked") from None
        except _UNCHECKABLE as failure:
            raise Mismatch("", f"the value cannot be checked: {failure}") from None
        if error is not None:
            raise Mismatch("".join(f"/{escaped(step)}" for step in error.absolute_path), error.message)

    def is_valid(self, value: Json) -> bool:
        try:
            self.validate(value)
        except Mismatch:
            return False
        return True

    def is_valid_everywhere(self, value: Json) -> bool:
        """Whether the value is valid, also to a jsonschema that knows only Python's patterns and floats.

        That one refuses 19.99 as a multiple of 0.01, for one. An example is best chosen to pass both.
        """
        from gbnf.schema.validation import passes_everywhere

        try:
            return deep(passes_everywhere, self._documents, value)
        except (RecursionError, *_UNCHECKABLE):
            return False


def compile_schema(
    schema: Json,
    *,
    whitespace: str = "spaced",
    extra_keys: bool = False,
    registry: Registry[Json] | None = None,
    path: str | os.PathLike[str] | None = None,
) -> CompiledSchema:
    """`path` is the schema's file, beside which references may lead."""
    if not isinstance(whitespace, str) or whitespace not in LAYOUTS:
        raise ValueError(f"whitespace must be one of {', '.join(map(repr, LAYOUTS))}, not {whitespace!r}")
    if not isinstance(schema, dict | bool):
        raise SchemaError(f"a schema must be an object, true or false, not {type(schema).__name__}")
    try:
        return deep(lambda: _compile(Documents(_own_copy(schema), registry, path), whitespace, extra_keys))
    except RecursionError:
        raise SchemaError(f"the schema is nested too deeply; the limit is {limits.SCHEMA_DEPTH:,}") from None
    except GrammarError as error:
        raise SchemaError(str(error), keyword="pattern") from None


def _own_copy(schema: Json) -> Json:
    try:
        return unwrapped(json.loads(json.dumps(schema)))
    except (TypeError, ValueError) as error:
        raise SchemaError(f"the schema is not JSON data: {error}") from None


def _compile(documents: Documents, whitespace: str, extra_keys: bool) -> CompiledSchema:
    logic = Logic(documents.locator)
    reader = Reader(documents, logic)
    algebra = Algebra(logic, extra_keys=extra_keys, exponents=whitespace == "flexible")
    form = algebra.solve(reader.read_root())
    if not form.machines and not form.scalars:
        raise unsatisfiable(documents, reader.visited)
    writer = Writer(algebra, LAYOUTS[whitespace])
    tree = writer.tree(form)
    locator = documents.locator
    unenforced = {
        Unenforced(locator.pointer(site), site.keyword, reason + locator.in_document(site)): None
        for site, reason in dict.fromkeys(writer.gaps)
    }
    return CompiledSchema(tree, documents.root, tuple(unenforced), documents)
