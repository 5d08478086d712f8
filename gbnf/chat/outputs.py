"""Turns the `output` argument into a grammar, words for the prompt and a way to the value."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from gbnf.chat.choices import choices_in
from gbnf.chat.instructions import describe_output
from gbnf.chat.reply import InvalidReply, Leaf, faults_in
from gbnf.constraints.composition import bound_rules, captures
from gbnf.constraints.constraint import Constraint, schema_constraint
from gbnf.errors import GenerationError, about
from gbnf.grammar import Grammar, constraint_of
from gbnf.json.pointers import pointer_to
from gbnf.json.scanner import end_of_value, values
from gbnf.schema.cache import RecentSchemas
from gbnf.schema.compiler import CompiledSchema, Mismatch
from gbnf.schema.parts import parts_of
from gbnf.schema.python.types import ConversionError, is_type, type_schema
from gbnf.support.caches import derived_cache
from gbnf.support.recursion import deep
from gbnf.support.threads import cached_property
from gbnf.syntax.tree import Literal, Ref, Repeat, Tree, choice, sequence

_LIMITS = {"pattern", "format", "x-quote", "multipleOf", "minLength", "maxLength"}
_LIMITS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
FRAME_OPENING, FRAME_CLOSING = '{"answer":', "}"


@dataclass(frozen=True)
class Shape:
    """JSON that must fit a schema, and perhaps become a Python value."""

    constraint: Constraint
    convert: Callable[[str], Any] | None = None

    @property
    def compiled(self) -> CompiledSchema:
        assert self.constraint.schema is not None
        return self.constraint.schema

    @cached_property
    def has_limits(self) -> bool:
        """Whether a value of the right type may yet not fit."""
        return any(not _LIMITS.isdisjoint(part) for part in parts_of(self.compiled))

    @deep
    def read(self, text: str, subject: str, reply: str, pointer: str = "") -> Any:
        """The value of `text`, which stands at `pointer` in the `reply`. Errors call it `subject`."""
        try:
            value = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise GenerationError(f"{subject} cannot be read as JSON: {error}", text=reply) from None
        try:
            self.compiled.validate(value)
            return self.convert(text) if self.convert else value
        except Mismatch as mismatch:
            message = f"{subject} does not fit the schema: {mismatch}"
            raise InvalidReply(message, reply, {pointer + mismatch.path: mismatch.keyword}) from None
        except ConversionError as error:
            message, cause = f"{subject} failed validation: {error}", error.__cause__
            raise InvalidReply(message, reply, faults_in(cause, pointer), error.custom) from cause


@dataclass(frozen=True, eq=False)
class Output:
    """What the answer must be.

    `exact` tells that the caller wrote the grammar, so that not even white space may be added.

    `framed` tells that the value is asked for as a record's one field, `{"answer": value}`. A model that is
    asked for JSON wants to open an object, and where it may not, it writes a number such as -1 by chance.
    The grammar allows the frame and does not need it, and the result's text leaves it out.
    """

    constraint: Constraint
    shape: Shape | None = None
    choices: Mapping[str, str] = field(default_factory=dict)  # A value's JSON, by its spellings.
    exact: bool = False
    framed: bool = False
    _descriptions: RecentSchemas[str] = field(default_factory=RecentSchemas)

    def description(self, room: int) -> str:
        """The words for the prompt, in which a list of labels may take `room` characters."""
        assert self.shape
        describe = partial(describe_output, self.shape.compiled, bool(self.choices), room, self.in_frame)
        return self._descriptions.get(room, None, describe)

    @cached_property
    def labels(self) -> dict[str, tuple[str, Any]]:
        """If the schema lists its values, each way to name one, with that value's JSON and the value.

        A string's closing quotation mark is left out, as it shares a token with whatever follows.
        """
        if self.shape is None:
            return {}
        texts = [json.dumps(value, ensure_ascii=False) for value in self.shape.compiled.values or ()]
        labels = {}
        for text in texts:
            with suppress(InvalidReply):  # A value that a validator refuses is no choice.
                labels[text] = text, self.shape.read(text, "", text)
        spellings = self.choices or {text: text for text in texts}
        return {
            space + (spelling[:-1] if spelling.startswith('"') else spelling): labels[text]
            for spelling, text in spellings.items()
            for space in ("", " ")
            if text in labels
        }

    @cached_property
    def bound(self) -> list[str]:
        """The names of the grammar's rules that `rules=` gave."""
        return [rule.name for rule in bound_rules(self.constraint.tree).values()]

    @cached_property
    def with_frame(self) -> Output:
        """The framed output, unless the value is no JSON or may be an object."""
        if self.shape is None or self.constraint.allows_start("{"):
            return self
        tree = self.constraint.runnable
        opening, space, closing = (
            Repeat(Literal(text), 0, 1) for text in (FRAME_OPENING, " ", FRAME_CLOSING)
        )
        root = "-".join([max(tree.rules, key=len), "framed"])
        rules = {root: sequence(opening, space, Ref(tree.root), closing), **tree.rules}
        return Output(Constraint(Tree(rules, root)), self.shape, self.choices, framed=True)

    def in_frame(self, text: str) -> str:
        return f"{FRAME_OPENING} {text}{FRAME_CLOSING}" if self.framed else text

    def read(self, text: str) -> tuple[str, Any]:
        """The whole answer's text as the caller gets it, and its value."""
        text = self.unframed(text)
        text = self.choices[text] if self.choices else text
        return text, self.shape.read(text, "the output", text) if self.shape else text

    def captures(self, text: str) -> dict[str, list[Any]]:
        """What each bound rule matched: a schema's value or a type's instance, and else the text."""
        found: dict[str, list[Any]] = {name: [] for name in self.bound}
        for name, pointer, shape, start, end in self._matches(text):
            part = text[start:end]
            found[name].append(shape.read(part, f"the text of '{name}'", text, pointer) if shape else part)
        return found

    def _matches(self, text: str) -> Iterator[tuple[str, str, Shape | None, int, int]]:
        """Each match of a bound rule: the rule's name, a pointer, the rule's shape, and its start and end."""
        numbers = {name: count() for name in self.bound}
        for name, binding, start, end in captures(self.constraint.tree, text) if numbers else ():
            shape = Shape(binding.constraint, binding.convert) if binding.constraint.schema else None
            yield name, pointer_to(["captures", name, next(numbers[name])]), shape, start, end

    def leaves(self, text: str, offset: int) -> list[Leaf]:
        """The leaves of the whole answer, which starts at `offset` of the reply."""
        if self.shape is None:
            leaves = []
            for _, pointer, shape, start, end in self._matches(text):
                leaves += json_leaves(text[start:end], offset + start, pointer) if shape else []
            return leaves
        inside = self.unframed(text)
        offset += text.rindex(inside)
        if self.choices:
            return [Leaf("", json.loads(self.choices[inside]), offset, offset + len(inside))]
        return json_leaves(inside, offset)

    def unframed(self, text: str) -> str:
        if not self.framed:
            return text
        if FRAME_OPENING.startswith(text):
            return ""
        text = text.removeprefix(FRAME_OPENING).lstrip(" ")
        if not text.endswith(FRAME_CLOSING):
            return text
        if self.choices:
            return text if text in self.choices else text.removesuffix(FRAME_CLOSING)
        return text[: end_of_value(text)]


def json_leaves(text: str, offset: int, prefix: str = "") -> list[Leaf]:
    """The leaves of JSON text that starts at `offset` of the reply, with `prefix` before their pointers."""
    leaves, depth = [], 0
    for path, (start, end), _, _ in values(text):
        if len(path) >= depth:  # Or else it holds the value before it.
            value = json.loads(text[start:end])
            leaves.append(Leaf(prefix + pointer_to(path), value, offset + start, offset + end))
        depth = len(path)
    return leaves


@about("output")
def read_output(output: Any, key_order: str | None = None) -> Output | None:
    """Checks and compiles `output`. `key_order` does not apply to a `Grammar`, which has its own."""
    key_order = key_order or "declared"
    if output is None:
        return None
    if isinstance(output, Grammar):
        constraint = constraint_of(output)
        return _output(constraint, Shape(constraint) if constraint.schema else None, exact=True)
    if isinstance(output, re.Pattern):
        return _of_pattern(output)
    if isinstance(output, Mapping | bool):
        shape = Shape(schema_constraint(output, key_order=key_order))
    elif is_type(output):
        typed = type_schema(output)
        shape = Shape(schema_constraint(typed.schema, key_order=key_order), typed.convert)
    else:
        raise TypeError(
            "output must be a Grammar, a JSON Schema dict, a Python type or a compiled re.Pattern, "
            f"not {type(output).__name__}{_hint(output)}"
        )
    shape.compiled.warn_once()
    return _output(shape.constraint, shape, exact=False)


def _hint(output: Any) -> str:
    if isinstance(output, str):
        return ". For text, use Grammar.from_string, Grammar.from_json_schema or re.compile"
    if isinstance(output, list | tuple | set):
        return '. For a choice, use typing.Literal["a", "b"]'
    if callable(output):
        return ". For a function, use tools=[function] or Grammar.from_function"
    return ""


@derived_cache(32)
def _output(constraint: Constraint, shape: Shape | None, *, exact: bool) -> Output:
    if shape and (choices := choices_in(shape.compiled)):
        return Output(Constraint(Tree({"root": choice(*map(Literal, choices))})), shape, choices)
    return Output(constraint, shape, exact=exact)


@derived_cache(32)
def _of_pattern(pattern: re.Pattern[str]) -> Output:
    return Output(constraint_of(Grammar.from_regex(pattern)), exact=True)
