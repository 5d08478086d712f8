"""Turns `examples` into earlier exchanges, with each answer written as the grammar would have it."""

import re
from collections.abc import Iterable, Set
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from gbnf.chat.messages import Turn
from gbnf.chat.outputs import Output, Shape
from gbnf.chat.quoting import with_source
from gbnf.chat.reply import InvalidReply
from gbnf.errors import GenerationError
from gbnf.json.scanner import compacted
from gbnf.json.values import to_json
from gbnf.matching.expressions.text import matches
from gbnf.matching.filters.source import Source
from gbnf.schema.parts import ValueSchema
from gbnf.schema.python.display import is_second_spelling

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


def example_turns(examples: Any, output: Output | None) -> list[Turn]:
    if isinstance(examples, str | dict) or not isinstance(examples or (), Iterable):
        raise TypeError(f"examples must be a list of (text, value) pairs, not {type(examples).__name__}")
    turns = []
    for index, example in enumerate(examples or ()):
        where = f"examples[{index}]"
        if not (isinstance(example, list | tuple) and len(example) == 2 and isinstance(example[0], str)):
            raise TypeError(f"{where} must be a pair of a text and its answer, not {example!r:.80}")
        text, value = example
        answer = (
            _json(value, output.shape, where) if output and output.shape else _plain(value, output, where)
        )
        quoted = output and output.constraint.quotes and with_source(output.constraint, Source(text))
        if quoted and not matches(quoted.start, answer):
            raise ValueError(f"{where} has a quote that is not in its text, in whole words and the same case")
        turns += [Turn("user", (text,)), Turn("assistant", (output.in_frame(answer) if output else answer,))]
    return turns


def _plain(value: Any, output: Output | None, where: str) -> str:
    if not isinstance(value, str):
        raise TypeError(
            f"{where}: the answer must be a string unless output is a type or a schema, not {value!r:.80}"
        )
    if output and not output.constraint.accepts(value):
        raise ValueError(f"{where}: the output's grammar does not allow {value!r:.80}")
    return value


def _json(value: Any, shape: Shape, where: str) -> str:
    try:
        schema = ValueSchema(shape.compiled, [shape.compiled.schema])
        spaced = _written(to_jsonable_python(value, by_alias=True), schema)
        shape.read(spaced, where, spaced)
    except PydanticSerializationError as error:
        raise TypeError(f"{where} cannot be written as JSON: {error}") from None
    except (InvalidReply, GenerationError) as error:
        raise ValueError(str(error)) from None
    if text := next(filter(shape.constraint.accepts, (spaced, compacted(spaced)[0])), None):
        return text
    raise ValueError(f"{where} cannot be written by the model; has it a key that the schema does not list?")


def _written(value: Any, schema: ValueSchema) -> str:
    """JSON with its keys in their declared order."""
    if isinstance(value, dict):
        keys = dict.fromkeys([*_declared(value.keys(), schema.parts), *value])
        members = (f"{to_json(key)}: {_written(value[key], schema.inside(key))}" for key in keys)
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_written(item, schema.inside(index)) for index, item in enumerate(value)) + "]"
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        # Pydantic dumps a Decimal as a string, and the model is shown the number.
        kinds = str([part.get("type") for part in schema.parts if not is_second_spelling(part)])
        if "number" in kinds and "string" not in kinds:
            return value
    return to_json(value)


def _declared(keys: Set[str], parts: list[dict[str, Any]]) -> list[str]:
    """The keys that the parts list, in their order. In a union, the member with the closest keys decides."""
    listings = [part["properties"] for part in parts if isinstance(part.get("properties"), dict)]
    if any("anyOf" in part or "oneOf" in part for part in parts):
        listings.sort(key=lambda listing: len(keys ^ listing.keys()))
    return [key for listing in listings for key in listing if key in keys]
