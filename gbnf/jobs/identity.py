"""A job's identity: short digests, or marks, of everything that decides its results.

Each output row carries it. The marks are of what the user gave, never of what was compiled from that, so
that a later version of this package finds the same ones.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

from gbnf.constraints.composition import bound_rules
from gbnf.constraints.constraint import Constraint
from gbnf.grammar import constraint_of
from gbnf.jobs.errors import JobError
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.rows import Row
from gbnf.jobs.worker import Work
from gbnf.models.sources import ModelFiles
from gbnf.options import declared
from gbnf.schema.compiler import compile_schema
from gbnf.schema.python.enums import without_notes
from gbnf.support.recursion import deep
from gbnf.syntax import printer
from gbnf.syntax.written import WrittenTree

_SAMPLES = 256
_SAMPLE_BYTES = 1 << 16
_PARTS = ("input", "schema or grammar", "model", "template or options")
_WRITTEN = re.compile(r"(v\d+-|)" + "-".join([r"([0-9a-f]+)"] * len(_PARTS)))
_IMPORTS_FILE = re.compile(r"^[ \t]*%import[ \t]+(?!common\b)\S", re.MULTILINE)
_MAY_CHANGE = ("engine", "timeout")


@dataclass(frozen=True)
class Identity:
    """`scheme` names the way in which the marks were made. Version 0.1 wrote none."""

    input: str
    grammar: str
    model: str
    options: str
    scheme: str = "v2-"

    @classmethod
    def parse(cls, text: str) -> Identity | None:
        found = _WRITTEN.fullmatch(text)
        return cls(found[2], found[3], found[4], found[5], found[1]) if found else None

    def __str__(self) -> str:
        return self.scheme + "-".join(astuple(self)[:-1])

    def differences(self, other: Identity) -> str:
        """In words, the parts in which another job differs."""
        if other.scheme != self.scheme:
            return "version of gbnf"
        parts = zip(_PARTS, astuple(self), astuple(other), strict=False)
        return " and ".join(part for part, ours, theirs in parts if ours != theirs)


class Mark:
    """A running digest of values that have a stable `ascii()`."""

    def __init__(self, *values: object) -> None:
        self._hash = hashlib.sha256()
        self.add(*values)

    def add(self, *values: object) -> None:
        self._hash.update(ascii(values).encode())

    def __str__(self) -> str:
        return self._hash.hexdigest()[:10]


def add_row(mark: Mark, row: Row) -> None:
    """A row counts by its content, however the file was saved."""
    try:
        mark.add(row.line, row.columns)
    except RecursionError:
        mark.add(row.line)


def model_mark(files: ModelFiles) -> str:
    """By content, so that a moved model is the same. Evenly spread samples keep it quick for any size."""
    mark = Mark()
    for path in filter(None, (files.model, files.mmproj)):
        try:
            size = path.stat().st_size
            mark.add(size)
            with path.open("rb") as file:
                for start in [
                    *range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)),
                    max(0, size - _SAMPLE_BYTES),
                ]:
                    file.seek(start)
                    mark.add(hashlib.sha256(file.read(_SAMPLE_BYTES)).digest())
        except OSError as error:
            raise JobError(f"{path} cannot be read: {error.strerror}") from error
    return str(mark)


@deep
def grammar_mark(work: Work) -> str:
    if work.grammar is None:
        return str(Mark())
    constraint = constraint_of(work.grammar)
    layout = chosen_layout(work) if constraint.schema or bound_rules(constraint.tree) else {}
    return str(Mark(_as_given(constraint), sorted(layout.items()), work.type is not None))


def _as_given(constraint: Constraint) -> object:
    """A schema with the files that it refers to, or a grammar's text with what is bound in it."""
    if constraint.schema:
        documents = constraint.schema.documents
        return (
            without_notes(documents.document),
            documents.pointer,
            sorted(map(ascii, documents.retrieved.values())),
        )
    tree = constraint.tree
    if not isinstance(tree, WrittenTree) or _IMPORTS_FILE.search(tree.source.text):
        return printer.to_gbnf(tree)  # No one text holds all of it.
    lines = [line for line in map(str.strip, tree.source.text.split("\n")) if line and line[0] != "#"]
    bound = {name: each.pattern or _as_given(each.constraint) for name, each in bound_rules(tree).values()}
    return lines, tree.root, sorted(bound.items())


def chosen_layout(work: Work) -> dict[str, Any]:
    """The schema options that are not at their defaults."""
    defaults = compile_schema.__kwdefaults__ or {}
    return {name: value for name, value in work.schema_options.items() if value not in (None, defaults[name])}


def chosen_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that decide results and are not at their defaults, so that a new option changes no mark."""
    return {
        name: value
        for name, value in options.items()
        if name not in _MAY_CHANGE and value != declared()[name][1].default
    }


def options_mark(options: Mapping[str, Any], prompter: Prompter) -> str:
    columns = prompter.id_column, [*prompter.image_columns]
    return str(Mark(sorted(options.items()), prompter.template, prompter.system, *columns))
