"""Turns `examples` into earlier exchanges, with each answer written as the grammar would have it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from gbnf.chat.messages import Turn
from gbnf.chat.outputs import Output, Shape
from gbnf.chat.quoting import quotes_only_from
from gbnf.chat.reply import InvalidReply
from gbnf.errors import GenerationError
from gbnf.schema.compiler import CompiledSchema
from gbnf.schema.parts import applying
from gbnf.schema.python import decimals
from gbnf.schema.python.keywords import FORMAT_NAME

_SEPARATORS = ((", ", ": "), (",", ":"))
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
        if output and not quotes_only_from(text, answer, output.constraint):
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
        data = to_jsonable_python(value, by_alias=True)
        texts = [_written(data, [shape.compiled.schema], shape.compiled, *each) for each in _SEPARATORS]
        shape.read(texts[0], subject=where, reply=texts[0])
    except PydanticSerializationError as error:
        raise TypeError(f"{where} cannot be written as JSON: {error}") from None
    except (InvalidReply, GenerationError) as error:
        raise ValueError(str(error)) from None
    if text := next(filter(shape.constraint.accepts, texts), None):
        return text
    raise ValueError(f"{where} cannot be written by the model; has it a key that the schema does not list?")


def _written(value: Any, schemas: list[Any], compiled: CompiledSchema, comma: str, colon: str) -> str:
    """JSON with its keys in their declared order. Any of the schemas may describe the value."""
    parts = list(applying(schemas, compiled))
    if isinstance(value, dict):
        listings = [part["properties"] for part in parts if isinstance(part.get("properties"), dict)]
        listings.sort(
            key=lambda listing: (
                len(value.keys() ^ listing.keys()) * (len(listings) > 1 and not _is_merged(parts))
            )
        )
        members = []
        for key in dict.fromkeys([*(key for listing in listings for key in listing if key in value), *value]):
            inner = [listing[key] for listing in listings if key in listing]
            inner = inner or [part.get("additionalProperties") for part in parts]
            members.append(
                json.dumps(key, ensure_ascii=False)
                + colon
                + _written(value[key], inner, compiled, comma, colon)
            )
        return "{" + comma.join(members) + "}"
    if isinstance(value, list):
        inner = [part.get(keyword) for part in parts for keyword in ("items", "prefixItems")]
        return "[" + comma.join(_written(item, inner, compiled, comma, colon) for item in value) + "]"
    if isinstance(value, str) and _NUMBER.fullmatch(value) and _is_number(parts):
        return value
    return json.dumps(value, ensure_ascii=False)


def _is_number(parts: list[dict[str, Any]]) -> bool:
    """Whether a numeral in a string, which is how pydantic dumps a Decimal, can only mean the number."""
    kinds = str([part.get("type") for part in parts if part.get(FORMAT_NAME) != decimals.FORMAT])
    return "number" in kinds and "string" not in kinds


def _is_merged(parts: list[dict[str, Any]]) -> bool:
    """Whether the parts all hold at once, so that none of them is a better fit than another."""
    return not any("anyOf" in part or "oneOf" in part for part in parts)
