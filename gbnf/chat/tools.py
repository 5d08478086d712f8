"""Reads the `tools` and `tool_choice` arguments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from typing import Any

from gbnf.chat.custom_tools import InputGrammar, read_custom_tool
from gbnf.chat.outputs import Shape
from gbnf.constraints.constraint import RECENT_SCHEMAS, schema_constraint
from gbnf.errors import OptionError, SchemaError, about
from gbnf.schema.emit.notation import Notation
from gbnf.schema.parse.envelopes import arguments_schema, read_tool
from gbnf.schema.parts import parts_of
from gbnf.schema.python.functions import function_schema
from gbnf.schema.python.types import UnsupportedType, type_schema
from gbnf.support.threads import cached_property
from gbnf.syntax.tree import Tree

_CHOICES = "'auto', 'required', 'none' or a tool's name"


@dataclass(frozen=True)
class Tool:
    """`arguments` are in JSON. `parameters` is their schema as it was given."""

    name: str
    description: str
    arguments: Shape
    parameters: Mapping[str, Any] = field(compare=False)
    key_order: str

    @property
    def input_grammar(self) -> InputGrammar | None:
        return self.arguments.convert if isinstance(self.arguments.convert, InputGrammar) else None

    @cached_property
    def odd_keys(self) -> tuple[str, ...]:
        """The declared keys with punctuation, which could be taken for markup where keys are written bare."""
        listings = (part.get("properties") for part in parts_of(self.arguments.compiled))
        return tuple(
            {key for keys in listings if isinstance(keys, dict) for key in keys if not key.isidentifier()}
        )

    def spelled(self, whitespace: str, notation: Notation | None) -> Tree:
        """The grammar of the arguments with other white space, or in another notation."""
        if self.input_grammar:
            return self.input_grammar.arguments_tree(whitespace, notation)
        spelling = {"key_order": self.key_order, "whitespace": whitespace, "notation": notation}
        return schema_constraint(self.parameters, **spelling).tree


@dataclass(frozen=True)
class Toolbox:
    """`offered` are shown to the model, and `required` tells that it must call one of them."""

    offered: tuple[Tool, ...] = ()
    required: bool = False
    withheld: tuple[Tool, ...] = ()


def read_tools(tools: Any, tool_choice: Any, key_order: str = "declared") -> Toolbox:
    if tools is not None and (isinstance(tools, str | bytes) or not isinstance(tools, Sequence)):
        raise TypeError(f"tools must be a list, not {type(tools).__name__}: write tools=[...]")
    RECENT_SCHEMAS.reserve(2 * len(tools or ()))  # Each is also compiled in the notation of the model.
    by_name: dict[str, Tool] = {}
    for index, given in enumerate(tools or ()):
        tool = _compiled(given, f"tools[{index}]", key_order)
        if tool.name in by_name:
            raise OptionError(f"tools[{index}]: there is already a tool named {tool.name!r}", option="tools")
        by_name[tool.name] = tool
    with about("tool_choice"):
        mode, names = _read_choice(tool_choice, [*by_name])
        if not by_name and (names or mode == "required"):
            raise ValueError(f"tool_choice is {names[0] if names else mode!r}, but no tools were given")
        if unknown := [name for name in names if name not in by_name]:
            known = ", ".join(map(repr, by_name))
            raise ValueError(f"tool_choice is {unknown[0]!r}; it must be {_CHOICES}: {known}")
    offered = tuple(tool for name, tool in by_name.items() if name in names)
    withheld = tuple(tool for name, tool in by_name.items() if name not in names)
    return Toolbox(offered, mode == "required", withheld)


def _read_choice(tool_choice: Any, every_name: list[str]) -> tuple[str, list[str]]:
    """Returns "auto" or "required", and the names of the tools on offer."""
    match tool_choice:
        case "auto" | "required" | None:
            return tool_choice or "auto", every_name
        case "none":
            return "auto", []
        case {"type": "allowed_tools"}:
            match tool_choice.get("allowed_tools", tool_choice):
                case {"mode": "auto" | "required" as mode, "tools": [*allowed]} if allowed or mode == "auto":
                    return mode, [_name_in(each) for each in allowed]
            raise ValueError(
                'tool_choice: allowed_tools needs a "mode", "auto" or "required", and a list of "tools"'
            )
    return "required", [_name_in(tool_choice)]


def _name_in(choice: Any) -> str:
    match choice:
        case {"function": {"name": str(name)}} | {"custom": {"name": str(name)}}:
            return name
        case {"name": str(name)} | str(name):
            return name
    raise TypeError(f"tool_choice must be {_CHOICES}, not {choice!r:.80}")


@about("tools")
def _compiled(tool: Any, where: str, key_order: str) -> Tool:
    try:
        name, description, parameters, convert = _definition(tool, where)
    except UnsupportedType as error:
        raise UnsupportedType(f"tool {error.reason}") from None
    try:
        arguments = Shape(schema_constraint(parameters, key_order=key_order), convert)
    except SchemaError as error:
        reason = f"tool {name!r}: {error.reason}"
        raise SchemaError(reason, pointer=error.pointer, keyword=error.keyword) from None
    arguments.compiled.warn_once(f"tool {name!r}")
    return Tool(name, description, arguments, parameters, key_order)


def _definition(tool: Any, where: str) -> tuple[str, str, Mapping[str, Any], Callable[[str], Any] | None]:
    """The tool's name, description and schema, and what converts its arguments."""
    if isinstance(tool, Mapping):
        function, grammar = read_custom_tool(tool, where) if tool.get("type") == "custom" else (tool, None)
        return *read_tool(function, where), grammar
    is_class = isinstance(tool, type)
    if is_class and (hasattr(tool, "model_fields") or is_dataclass(tool) or issubclass(tool, dict)):
        typed = type_schema(tool)
        schema = {key: value for key, value in typed.schema.items() if key not in ("title", "description")}
        description, convert = " ".join(typed.description.split()), _Checked(typed.convert, typed.plain)
        return typed.name, description, arguments_schema(typed.name, schema), convert
    if callable(tool):
        typed = function_schema(tool)
        return typed.name, typed.description, arguments_schema(typed.name, typed.schema), typed.convert
    # The MCP SDK's `Tool` has had both spellings.
    if hasattr(tool, "name") and (hasattr(tool, "inputSchema") or hasattr(tool, "input_schema")):
        keys = ("name", "description", "inputSchema", "input_schema")
        return *read_tool({key: getattr(tool, key, None) for key in keys}, where), None
    raise TypeError(f"{where} must be a function, a Pydantic model or a tool dict, not {type(tool).__name__}")


@dataclass(frozen=True)
class _Checked:
    """Runs a class's validators, and keeps the plain dict from which the caller can build it."""

    convert: Callable[[str], Any]
    plain: Callable[[str], Any] = field(compare=False)

    def __call__(self, text: str) -> Any:
        self.convert(text)
        return self.plain(text)
