"""OpenAI's custom tools, whose one input is free text or is held to a grammar.

No template knows them, so each is offered as a function with one string parameter, `input`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from gbnf.constraints.constraint import Constraint, schema_constraint
from gbnf.errors import GrammarError
from gbnf.grammar import Grammar, constraint_of
from gbnf.schema.cache import RecentSchemas
from gbnf.schema.emit import json_text
from gbnf.schema.emit.notation import Notation
from gbnf.schema.python.types import ConversionError
from gbnf.syntax.builder import Rules
from gbnf.syntax.llama_cpp.portable import portable
from gbnf.syntax.ranges import characters_of
from gbnf.syntax.traversal import leaf_mapper, map_children
from gbnf.syntax.tree import AnyChar, Chars, Literal, Node, Quoted, Tree

_SYNTAXES = {"lark": "Lark grammar", "regex": "regular expression"}
_recent: RecentSchemas[Constraint] = RecentSchemas()


@dataclass(frozen=True)
class InputGrammar:
    """What a custom tool's input is held to. Calling it checks the JSON of a call's arguments."""

    constraint: Constraint

    def __call__(self, text: str) -> Any:
        arguments = json.loads(text)
        if not self.constraint.accepts(arguments["input"]):
            raise ConversionError("its input does not match its grammar", custom=False)
        return arguments

    def arguments_tree(self, whitespace: str, notation: Notation | None) -> Tree:
        """The grammar of the arguments, with the input's own inside their one string."""
        if notation:  # Escapes are JSON's, which leave a single quote bare.
            notation = replace(notation, strings=tuple(q for q in notation.strings if q.open != "'"))
        # A quote's mark shows where the string's characters stand, and whether they are escaped.
        marked = _parameters({"x-quote": True})
        frame = schema_constraint(marked, whitespace=whitespace, notation=notation).tree
        rules = Rules(frame.rules)

        def filled(node: Node) -> Node:
            if not isinstance(node, Quoted):
                return map_children(node, filled)
            tree = self.constraint.runnable
            return rules.embed(_escaped(tree) if node.escaped else tree, "input")

        return Tree({name: filled(body) for name, body in frame.rules.items()} | rules.bodies, frame.root)


def read_custom_tool(tool: Mapping[str, Any], where: str) -> tuple[dict[str, Any], InputGrammar | None]:
    """Returns the function that stands for the tool, and its grammar if it has one."""
    inner = tool["custom"] if isinstance(tool.get("custom"), Mapping) else tool
    function = {"name": inner.get("name"), "description": inner.get("description")}
    shape = inner.get("format") or {"type": "text"}
    match shape.get("grammar", shape) if isinstance(shape, Mapping) else shape:
        case {"type": "text"}:
            return function | {"parameters": _parameters({})}, None
        case {"syntax": "lark" | "regex" as syntax, "definition": str(definition)}:
            read = Grammar.from_lark if syntax == "lark" else Grammar.from_regex
            try:
                constraint = _recent.get(definition, syntax, lambda: constraint_of(read(definition)))
                constraint.accepts("")  # Raises if it names tokens, which a string cannot hold.
            except GrammarError as error:
                error.args = (f"{where}: {error}",)
                raise
            words = f"Text that matches this {_SYNTAXES[syntax]}:\n{definition}"
            return function | {"parameters": _parameters({"description": words})}, InputGrammar(constraint)
    raise ValueError(
        f'{where}: format must be {{"type": "text"}} or {{"type": "grammar", "grammar": '
        '{"syntax": "lark" or "regex", "definition": ...}}'
    )


def _parameters(keywords: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": {"input": {"type": "string", **keywords}}, "required": ["input"]}


def _escaped(tree: Tree) -> Tree:
    """The same texts, as they are spelled inside a JSON string."""

    @leaf_mapper
    def spelled(node: Node) -> Node:
        if isinstance(node, Literal):
            return Literal(json_text.quoted(node.text)[1:-1])
        return json_text.spelled(characters_of(node)) if isinstance(node, Chars | AnyChar) else node

    plain = portable(tree)  # It has no automata or marks, whose characters are not leaves.
    return Tree({name: spelled(body) for name, body in plain.rules.items()}, plain.root)
