"""Reads the grammars and schemas that are named on the command line."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from difflib import get_close_matches
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from gbnf import files, limits
from gbnf.constraint import Constraint, schema_constraint
from gbnf.errors import GrammarError, SchemaError
from gbnf.grammar import Grammar, grammar_of
from gbnf.syntax.parse.parser import parse

STDIN = "<stdin>"
FILE_HELP = "A .gbnf file, a JSON Schema, the name of a shipped one, or - for standard input."


class Whitespace(str, Enum):
    spaced = "spaced"
    compact = "compact"
    flexible = "flexible"


FileArgument = Annotated[str, typer.Argument(metavar="FILE", help=FILE_HELP, show_default=False)]
RootOption = Annotated[str, typer.Option("--root", metavar="RULE", help="The rule that GBNF starts with.")]
WhitespaceOption = Annotated[Whitespace, typer.Option("--whitespace", help="The layout of a schema's JSON.")]
ExtraKeysOption = Annotated[
    bool, typer.Option("--extra-keys", help="Allow keys that a schema neither lists nor forbids.")
]


@dataclass(frozen=True)
class Input:
    """The text of a grammar or schema, and where it came from."""

    name: str
    text: str
    is_schema: bool
    path: Path | None

    def schema(self) -> Any:
        schema = files.parse_json(self.text, file=self.name)
        if not isinstance(schema, dict | bool):
            raise SchemaError(f"a schema is a JSON object, and {self.name} holds {self.text.strip()[:40]}")
        return schema

    def grammar(self, *, root: str = "root", whitespace: str = "spaced", extra_keys: bool = False) -> Grammar:
        """For a schema, all that a grammar can hold of it; the rest is in `unenforced`."""
        if self.is_schema:
            layout = {"whitespace": whitespace, "extra_keys": extra_keys}
            return grammar_of(schema_constraint(self.schema(), path=self.path, **layout))
        return grammar_of(Constraint(parse(self.text, root=root, file=self.name)))


def load_grammar(source: str, *, kind: str, whitespace: str = "spaced", extra_keys: bool = False) -> Grammar:
    """The grammar to generate with. Decoding and validation see to what it cannot hold."""
    return read_input(source, kind=kind).grammar(whitespace=whitespace, extra_keys=extra_keys)


def read_input(source: str, *, kind: str | None = None) -> Input:
    """`kind` is "grammar" or "schema"; without it the suffix decides, or else the text."""
    path = None if source == "-" else _locate(source, kind)
    name = STDIN if path is None else source
    text = files.decode_text(read_bytes(source if path is None else str(path)), file=name)
    suffix = path.suffix.lower() if path else ""
    if kind is not None:
        is_schema = kind == "schema"
    elif suffix == ".gbnf" or suffix in files.SCHEMA_SUFFIXES:
        is_schema = suffix != ".gbnf"
    else:
        is_schema = files.looks_like_schema(text)
    return Input(name, text, is_schema, path if path and path.is_file() else None)


def read_bytes(source: str) -> bytes:
    """The content of a file, or of standard input for `-`."""
    if source != "-":
        return files.read_bytes(source)
    if sys.stdin is None:
        raise GrammarError("standard input is closed")
    return sys.stdin.buffer.read(limits.FILE_BYTES + 1)


def _locate(source: str, kind: str | None) -> Path:
    if os.path.exists(source) and not os.path.isdir(source):
        return Path(source)
    if shipped := files.shipped_path(source, kind):
        return shipped
    if os.path.isdir(source):
        raise GrammarError(f"{source} is a folder, not a file")
    if "::=" in source or source.lstrip().startswith("{"):
        raise GrammarError("this argument names a file; give the text itself on standard input, with -")
    if kind and files.shipped_path(source):
        other = "schema" if kind == "grammar" else "grammar"
        raise GrammarError(f"'{source}' is a shipped {other}; use --{other} {source}")
    shipped_names = {each: files.shipped_names(each) for each in ([kind] if kind else ["grammar", "schema"])}
    if similar := get_close_matches(
        source, [name for names in shipped_names.values() for name in names], 1, 0.75
    ):
        raise GrammarError(f"no such file: {source}; did you mean the shipped '{similar[0]}'?")
    listed = "; ".join(f"shipped {each}s: {', '.join(names)}" for each, names in shipped_names.items())
    raise GrammarError(f"no such file: {source} ({listed})")
