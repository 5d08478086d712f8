"""The one way to name a constraint on the command line, and the flags that say how to read it."""

import inspect
import os
import re
import sys
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gbnf import limits
from gbnf.cli import python_objects
from gbnf.cli.flags import dataclass_group, refuse
from gbnf.constraints.composition import Binding
from gbnf.constraints.constraint import schema_constraint
from gbnf.constraints.loading import ConstraintText, Format, calls_constraint, format_of, split_pointer
from gbnf.errors import GrammarError
from gbnf.grammar import Grammar, binding_of, grammar_of
from gbnf.json.pointers import path_of_pointer
from gbnf.support import files
from gbnf.support.recursion import deep

STDIN = "<stdin>"
FILE_HELP = (
    "A GBNF or Lark grammar, a JSON Schema, a tools file, FILE#/pointer, module:Name, file.py:Name, "
    "the name of a shipped one, or - for standard input."
)
_RULE_HELP = (
    "Bind a rule's name to a schema, type or grammar, named as FILE is, or to a /pattern/. Repeatable."
)


FileArgument = Annotated[str, typer.Argument(metavar="FILE", help=FILE_HELP, show_default=False)]
ExamplesOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A table of prompts to show, with each answer in `value`.")
]
EncodingOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of a table, such as cp1252. Without it: UTF-8 or UTF-16.")
]


@dataclass(frozen=True)
class ConstraintFlags:
    """How to read a constraint. `with_constraint_flags` makes each field a flag."""

    root: Annotated[
        str | None, typer.Option(metavar="RULE", help="The rule to start with, if not root or Lark's start.")
    ] = None
    rule: Annotated[list[str] | None, typer.Option(metavar="NAME=SOURCE", help=_RULE_HELP)] = None
    whitespace: Annotated[
        Literal["spaced", "compact", "flexible"], typer.Option(help="The layout of a schema's JSON.")
    ] = "spaced"
    extra_keys: Annotated[
        bool, typer.Option("--extra-keys", help="Allow keys that a schema neither lists nor forbids.")
    ] = False
    key_order: Annotated[
        Literal["declared", "any"] | None,
        typer.Option(help="Keys in the schema's order (the default), or in any."),
    ] = None

    @property
    def schema_options(self) -> dict[str, Any]:
        """The arguments for `schema_constraint`."""
        order = {"key_order": self.key_order} if self.key_order else {}
        return {"whitespace": self.whitespace, "extra_keys": self.extra_keys, **order}

    def sources(self) -> dict[str, str]:
        """What each `--rule` names, by the rule's name."""
        sources: dict[str, str] = {}
        for given in self.rule or ():
            name, _, source = given.partition("=")
            if not re.fullmatch(r"[\w-]+", name) or not source or source == "-" or name in sources:
                raise typer.BadParameter(
                    f"--rule takes NAME=SOURCE, with each name once and no standard input, not {given!r}"
                )
            sources[name] = source
        return sources

    def bindings(self) -> dict[str, Binding]:
        inner = replace(self, root=None, rule=None)
        return {name: read_bound(source).binding(inner) for name, source in self.sources().items()}


# Turns a command's keyword parameter `flags` into the flags of `ConstraintFlags`.
with_constraint_flags = partial(dataclass_group, "flags", ConstraintFlags)


@dataclass(frozen=True)
class Input:
    """A constraint as it was named: the `written` text of a file, or else a Python object, `value`."""

    name: str
    written: ConstraintText | None = None
    value: Any = None

    @deep
    def binding(self, flags: ConstraintFlags) -> Binding:
        """All that a grammar can hold of it, and the Python type whose validators see to the rest."""
        if self.written:
            root = None if self.written.format == "json" else flags.root
            return Binding(self.written.constraint(root, flags.bindings(), **flags.schema_options))
        if flags.rule:
            raise ValueError(f"--rule is for the text of a grammar, and {self.name} is a Python object")
        if isinstance(self.value, list | tuple):
            from gbnf.chat import tools

            box = tools.read_tools(self.value, None)
            parameters = {tool.name: tool.parameters for tool in (box.offered if box else ())}
            return Binding(calls_constraint(parameters, **flags.schema_options))
        if inspect.isroutine(self.value):
            from gbnf.schema.python.functions import function_schema

            return Binding(schema_constraint(function_schema(self.value).schema, **flags.schema_options))
        try:
            return binding_of(self.value, **flags.schema_options)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None

    def grammar(self, flags: ConstraintFlags) -> Grammar:
        """For a schema, all that a grammar can hold of it; the rest is in `unenforced`."""
        return grammar_of(self.binding(flags).constraint)

    def output(self, flags: ConstraintFlags) -> Any:
        """For `output=`: a Python type as itself, so that its validators run, and else a grammar."""
        binding = self.binding(flags)
        if binding.constraint.schema:
            binding.constraint.schema.warn_once()
        return grammar_of(binding.constraint) if binding.type is None else binding.type


def read_input(source: str, *, kind: str | None = None) -> Input:
    """`kind` is the flag that named it, "grammar" or "schema". It decides where the suffix does not."""
    if python_objects.is_reference(source):
        return Input(source, value=python_objects.find(source))
    file, pointer = split_pointer(source)
    path = None if file == "-" else _locate(file, kind)
    name = STDIN if path is None else file
    text = files.decode_text(read_bytes(file if path is None else str(path)), file=name)
    is_json = kind == "schema" or bool(pointer) or (kind is None and files.looks_like_schema(text))
    format: Format = format_of(path.suffix if path else "", text) or ("json" if is_json else "gbnf")
    return Input(name, ConstraintText(text, format, name, path if path and path.is_file() else None, pointer))


@dataclass(frozen=True)
class ReplyFlags(ConstraintFlags):
    """What a model's reply must look like."""

    schema: Annotated[
        str | None, typer.Option(metavar="FILE|NAME", help="A JSON Schema or file.py:Class for the reply.")
    ] = None
    grammar: Annotated[
        str | None, typer.Option(metavar="FILE|NAME", help="A GBNF or Lark grammar for the reply.")
    ] = None
    examples: ExamplesOption = None
    encoding: EncodingOption = None

    def read(self, text: str) -> Input | None:
        """What `--schema` or `--grammar` names, if either does. `text` names the command's other input."""
        schema, grammar = self.schema, self.grammar
        refuse(
            {
                "give --schema or --grammar, not both": schema is not None and grammar is not None,
                "only one input can come from standard input": text == "-" and "-" in (schema, grammar),
                "--root and --rule need --grammar": (self.root or self.rule) and grammar is None,
            }
        )
        if grammar is not None:
            return read_input(grammar, kind="grammar")
        return None if schema is None else read_input(schema, kind="schema")


def read_tools(source: str) -> list[Any]:
    """What to pass as `tools=`: those of a tools file, one at `FILE#/pointer`, or Python's by their name."""
    from gbnf.schema.parse.envelopes import tools_in

    given = read_input(source, kind="schema")
    if given.written is None:
        return list(given.value) if isinstance(given.value, list | tuple) else [given.value]
    document = deep(files.parse_document)(given.written.text, file=given.name)
    if pointer := given.written.pointer:
        try:
            document = reduce(getitem, path_of_pointer(pointer, document), document)
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"{given.name} has nothing at #{pointer}") from None
    if found := tools_in(document):
        return [tool for _, tool in found]
    return document if isinstance(document, list) else [document]


def is_pattern(source: str) -> bool:
    return len(source) > 2 and source[0] == source[-1] == "/" and not os.path.exists(source)


def read_bound(source: str) -> Input:
    """What a `--rule` names: a pattern between slashes, or what `read_input` takes."""
    if is_pattern(source):
        try:
            return Input(source, value=re.compile(source[1:-1]))
        except re.error as error:
            raise GrammarError(f"the pattern {source} is malformed: {error}") from None
    return read_input(source)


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
    known = {each: files.shipped_names(each) for each in ([kind] if kind else ["grammar", "schema"])}
    if similar := get_close_matches(source, [name for names in known.values() for name in names], 1, 0.75):
        raise GrammarError(f"no such file: {source}; did you mean the shipped '{similar[0]}'?")
    listed = "; ".join(f"shipped {each}s: {', '.join(names)}" for each, names in known.items())
    raise GrammarError(f"no such file: {source} ({listed})")
