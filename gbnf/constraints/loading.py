"""The text of a grammar or schema in any of our formats, and the way from it to a constraint."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import unquote

from gbnf.constraints.composition import Binding, compose
from gbnf.constraints.constraint import Constraint, schema_constraint
from gbnf.errors import SchemaError
from gbnf.support import files
from gbnf.syntax.diagnostics import Source

if TYPE_CHECKING:
    from gbnf.lark.rules import LarkGrammar

# JSON is a schema, a document that holds schemas, or a list of tools.
Format = Literal["gbnf", "lark", "json"]

_SUFFIXES: dict[str, Format] = {".gbnf": "gbnf", ".lark": "lark"}


def format_of(suffix: str, text: str) -> Format | None:
    """The format that a file's suffix names. Without one, only Lark's own words tell it from GBNF."""
    if suffix.lower() in files.SCHEMA_SUFFIXES:
        return "json"
    return _SUFFIXES.get(suffix.lower()) or ("lark" if files.looks_like_lark(text) else None)


def split_pointer(name: str) -> tuple[str, str]:
    """The file and the JSON pointer of `FILE#/pointer`. A file whose name holds a # comes first."""
    if os.path.exists(name) or not (found := re.fullmatch(r"(.+?)#(/.*|)", name, re.DOTALL)):
        return name, ""
    return found[1], unquote(found[2])


@dataclass(frozen=True)
class ConstraintText:
    """Errors show `name`, `$ref` and `%import` start from `path`, and `pointer` picks part of JSON."""

    text: str
    format: Format
    name: str | None = None
    path: Path | None = None
    pointer: str = ""

    def __post_init__(self) -> None:
        if self.pointer and self.format != "json":
            raise ValueError(
                f"#{self.pointer} points into JSON, and {self.name} is a grammar; name its root rule"
            )

    @property
    def source(self) -> Source:
        return Source(self.text.lstrip("\ufeff"), self.name)

    def document(self) -> Any:
        """The JSON value of the whole text."""
        from gbnf.schema.parse.envelopes import tools_in

        document = files.parse_document(self.text, file=self.name)
        if not isinstance(document, dict | bool) and not self.pointer and not tools_in(document):
            raise SchemaError(f"a schema is a JSON object, and {self.name} holds {self.text.strip()[:40]}")
        return document

    def constraint(
        self, root: str | None = None, bindings: Mapping[str, Binding] | None = None, **schema_options: Any
    ) -> Constraint:
        """Compiles the text. `root` and `bindings` apply to grammars, and the other options to schemas."""
        bindings = bindings or {}
        if self.format == "json":
            if root is not None or bindings:
                option = "a binding" if root is None else "root"
                raise ValueError(f"{option} names a rule of a grammar, and {self.name} is a JSON Schema")
            return self._schema_constraint(schema_options)
        if self.format == "gbnf":
            from gbnf.syntax.parse.parser import parse  # Late, so that work on schemas starts without lark.

            bound = self.left_open(bindings)
            tree = parse(self.text, root="root" if root is None else root, file=self.name, bound=bound)
            return Constraint(compose(tree, bindings))
        lark_tree, schemas, found = self.lark(root, bindings, **schema_options)
        if lark_tree is None:
            raise self.source.error(*(each for each in found if each.severity == "error"))
        for doubt in found:
            warnings.warn(self.source.render(doubt), stacklevel=4)
        return Constraint(compose(lark_tree, {**bindings, **schemas}))

    def left_open(self, bound: Collection[str]) -> Collection[str]:
        """The bound names that the text must not define. A shipped grammar's rules may be replaced."""
        is_shipped = self.path and self.path == files.shipped_path(self.path.name)
        return [name for name in bound if not (is_shipped and f"\n{name} " in self.text)]

    def lark(self, start: str | None, bound: Collection[str], **schema_options: Any) -> LarkGrammar:
        """As in llguidance, `%json` allows white space and unlisted keys, whatever the options say."""
        from gbnf.lark.rules import read_lark

        def bind(schema: Any) -> Binding:
            layout = schema.get("x-guidance") if isinstance(schema, dict) else None
            whitespace = "flexible"
            if isinstance(layout, dict) and layout.get("whitespace_flexible") is False:
                whitespace = "spaced" if layout.get("item_separator") == ", " else "compact"
            options = schema_options | {"whitespace": whitespace, "extra_keys": True, "path": self.path}
            return Binding(schema_constraint(schema, **options))

        return read_lark(self.source, start, self.path and self.path.parent, bound, bind)

    def _schema_constraint(self, options: dict[str, Any]) -> Constraint:
        from gbnf.schema.parse.envelopes import read_tool, tools_in

        document = self.document()
        if self.pointer or not (tools := tools_in(document)):
            return schema_constraint(document, path=self.path, pointer=self.pointer, **options)
        parameters = [
            read_tool(tool, f"tool {index} of {self.name}") for index, (_, tool) in enumerate(tools)
        ]
        return calls_constraint(
            {tool.name: tool.parameters for tool in parameters}, path=self.path, **options
        )


def calls_constraint(parameters: Mapping[str, Mapping[str, Any]], **options: Any) -> Constraint:
    """One call of one of the tools, as `{"name": ..., "arguments": {...}}`, whatever a model's own format."""
    calls = []
    for index, (name, schema) in enumerate(parameters.items()):
        try:
            schema_constraint(schema, **options)
        except SchemaError as error:
            reason = f"tool {name!r}: {error.reason}"
            raise SchemaError(reason, pointer=error.pointer, keyword=error.keyword) from None
        # With an id of its own, a tool's references still start from its own schema.
        id_keyword = "id" if "draft-04" in str(schema.get("$schema")) else "$id"
        members = {"name": {"const": name}, "arguments": {id_keyword: f"tool-{index}", **schema}}
        calls.append({"properties": members, "required": list(members), "additionalProperties": False})
    return schema_constraint({"type": "object", "anyOf": calls}, **options)
