"""Turns the `output` argument into a grammar, words for the prompt and a way to the value."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from gbnf.chat.choices import Choices, choices_in
from gbnf.chat.instructions import describe_output
from gbnf.constraint import Constraint, schema_constraint
from gbnf.decoding.request import InvalidReply
from gbnf.errors import GenerationError
from gbnf.grammar import Grammar, constraint_of
from gbnf.recursion import deep
from gbnf.schema.compiler import CompiledSchema, Mismatch
from gbnf.schema.python.types import ConversionError, is_type, type_schema


@dataclass(frozen=True)
class Shape:
    """JSON that must fit a schema, and perhaps become a Python value."""

    constraint: Constraint
    convert: Callable[[str], Any] | None = None

    @property
    def compiled(self) -> CompiledSchema:
        assert self.constraint.schema is not None
        return self.constraint.schema

    def read(self, text: str, *, subject: str, reply: str) -> Any:
        """The value of `text`. Errors call it `subject`, and carry `reply`."""
        try:
            value = deep(json.loads, text)
        except (ValueError, RecursionError) as error:
            raise GenerationError(f"{subject} cannot be read as JSON: {error}", text=reply) from None
        try:
            self.compiled.validate(value)
            return self.convert(text) if self.convert else value
        except Mismatch as mismatch:
            raise InvalidReply(f"{subject} does not fit the schema: {mismatch}") from None
        except ConversionError as error:
            if error.custom:
                raise GenerationError(
                    f"{subject} failed validation: {error}", text=reply
                ) from error.__cause__
            raise InvalidReply(f"{subject} failed validation: {error}") from None


@dataclass(frozen=True, eq=False)
class Output:
    """What the answer must be.

    `exact` tells that the caller wrote the grammar, so that not even white space may be added.
    """

    constraint: Constraint
    shape: Shape | None = None
    choices: Choices | None = None
    exact: bool = False

    @cached_property
    def description(self) -> str:
        return describe_output(self.shown_schema, self.choices) if self.shape else ""

    @property
    def shown_schema(self) -> Any:
        """The schema, with the options of a choice where the prompt looks for their descriptions."""
        assert self.shape
        schema: Any = self.shape.compiled.schema
        if not self.choices:
            return schema
        options = [option for keyword in ("anyOf", "oneOf", "allOf") for option in schema.get(keyword, ())]
        return {**schema, "anyOf": [*options, *schema.get("definitions", {}).values()]}


def read_output(output: Any) -> Output | None:
    if output is None:
        return None
    if isinstance(output, Grammar):
        return _of_constraint(constraint_of(output))
    if isinstance(output, re.Pattern):
        return _of_pattern(output)
    if isinstance(output, Mapping | bool):
        return _of_shape(Shape(schema_constraint(output)))
    if is_type(output):
        typed = type_schema(output)
        return _of_shape(Shape(schema_constraint(typed.schema), typed.convert))
    raise TypeError(
        "output must be a Grammar, a JSON Schema dict, a Python type or a compiled re.Pattern, "
        f"not {type(output).__name__}{_hint(output)}"
    )


def _hint(output: Any) -> str:
    if isinstance(output, str):
        return ". For text, use Grammar.from_string, Grammar.from_json_schema or re.compile"
    if isinstance(output, list | tuple | set):
        return '. For a choice, use typing.Literal["a", "b"]'
    if callable(output):
        return ". For a function, use tools=[function] or Grammar.from_function"
    return ""


@lru_cache(maxsize=32)
def _of_constraint(constraint: Constraint) -> Output:
    shape = Shape(constraint) if constraint.schema else None
    if shape and choices_in(shape.compiled.schema):
        return _of_shape(shape)
    return Output(constraint, shape, exact=True)


@lru_cache(maxsize=32)
def _of_pattern(pattern: re.Pattern[str]) -> Output:
    return Output(constraint_of(Grammar.from_regex(pattern)), exact=True)


@lru_cache(maxsize=32)
def _of_shape(shape: Shape) -> Output:
    if choices := choices_in(shape.compiled.schema):
        return Output(Constraint(choices.tree()), shape, choices)
    return Output(shape.constraint, shape)
