"""A job's identity: short digests, or marks, of everything that decides its results.

Each output row carries it. The marks are of what the user gave, never of what was compiled from that, so
that a later version of this package finds the same ones.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from gbnf.constraints.composition import bound_rules
from gbnf.constraints.constraint import Constraint
from gbnf.grammar import constraint_of
from gbnf.jobs.errors import failing_as
from gbnf.jobs.outcome import Row
from gbnf.jobs.prompts import Prompter, Task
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
SCHEME = "v3-"
_PARTS = ("input", "schema or grammar", "model", "template or options", "validator or check")
_WRITTEN = re.compile(r"(v\d+-|)([0-9a-f]+(?:-[0-9a-f]+){3,4})")
_IMPORTS_FILE = re.compile(r"^[ \t]*%import[ \t]+(?!common\b)\S", re.MULTILINE)
_MAY_CHANGE = ("engine", "timeout", "cache_key")


@dataclass(frozen=True)
class Identity:
    """`scheme` names the way in which the marks were made. Earlier ones have no mark of `code`."""

    input: str
    grammar: str
    model: str
    options: str
    code: str = ""
    scheme: str = SCHEME

    @classmethod
    def parse(cls, text: str) -> Identity | None:
        found = _WRITTEN.fullmatch(text)
        if not found:
            return None
        marks = found[2].split("-")
        return cls(marks[0], marks[1], marks[2], marks[3], "".join(marks[4:]), found[1])

    def __str__(self) -> str:
        return self.scheme + "-".join(filter(None, astuple(self)[:-1]))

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


def identity_of(input_mark: str, work: Work, files: ModelFiles, prompter: Prompter) -> Identity:
    options = options_mark(work, prompter)
    return Identity(input_mark, grammar_mark(work), model_mark(files), options, str(Mark(*work.code)))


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
        with failing_as(f"{path} cannot be read"), path.open("rb") as file:
            size = path.stat().st_size
            mark.add(size)
            step = max(_SAMPLE_BYTES, size // _SAMPLES)
            for start in [*range(0, size, step), max(0, size - _SAMPLE_BYTES)]:
                file.seek(start)
                mark.add(hashlib.sha256(file.read(_SAMPLE_BYTES)).digest())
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
        referred = sorted(map(ascii, documents.retrieved.values()))
        return without_notes(documents.document), documents.pointer, referred
    tree = constraint.tree
    if not isinstance(tree, WrittenTree) or _IMPORTS_FILE.search(tree.source.text):
        return printer.to_gbnf(tree)  # No one text holds all of it.
    lines = [line for line in map(str.strip, tree.source.text.split("\n")) if line and line[0] != "#"]
    bound = {name: each.pattern or _as_given(each.constraint) for name, each in bound_rules(tree).values()}
    return lines, tree.root, sorted(bound.items())


def images_mark(task: Task) -> str:
    """Of the content of a row's image files. It is empty if there are none, or one cannot be read."""
    read = task.with_image_data().images
    files = [data for data, image in zip(read, task.images, strict=True) if os.path.isabs(image)]
    digests = [hashlib.sha256(data).digest() for data in files if isinstance(data, bytes)]
    return str(Mark(*digests)) if files and len(digests) == len(files) else ""


def chosen_layout(work: Work) -> dict[str, Any]:
    """The schema options that are not at their defaults."""
    defaults = compile_schema.__kwdefaults__ or {}
    return {name: value for name, value in work.schema_options.items() if value not in (None, defaults[name])}


def options_mark(work: Work, prompter: Prompter, always: Mapping[str, Any] | None = None) -> str:
    """An option at its default counts only if it is in `always`, so that a new option changes no mark."""
    loading = work.load_options
    of_model = {
        "lora": loading.get("lora") and model_mark(ModelFiles(Path(loading["lora"]))),
        "chat_template": loading.get("chat_template"),
        "kv_type": loading.get("kv_type") != "f16" and loading.get("kv_type"),
        "llama": sorted((loading.get("llama") or {}).items()),
    }
    chosen = {name: value for name, value in of_model.items() if value} | {
        name: name == "check" or value  # A check is known by its code.
        for name, value in work.options.items()
        if name not in _MAY_CHANGE and value != declared()[name][1].default
    }
    columns = prompter.id_column, [*prompter.image_columns]
    options = {**(always or {}), **chosen}
    return str(Mark(sorted(options.items()), prompter.template, prompter.system, *columns))
