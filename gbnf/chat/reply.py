"""What is read from a reply's tokens."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic_core import ValidationError

from gbnf.json.pointers import pointer_to
from gbnf.results import ToolCall


@dataclass(frozen=True)
class Reply:
    """What the generated tokens mean: whole at the end, partial while streaming."""

    text: str = ""
    value: Any = None
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    captures: dict[str, list[Any]] = field(default_factory=dict)


class Leaf(NamedTuple):
    """A JSON value with no other inside it, and where it stands in the text of all the reply's tokens."""

    pointer: str
    value: Any
    start: int
    end: int

    @property
    def text(self) -> str:
        """A string's characters, or another value's JSON."""
        return self.value if isinstance(self.value, str) else json.dumps(self.value)


@dataclass(eq=False)
class InvalidReply(Exception):
    """The reply, `text`, fails a check that no grammar could make: the schema's, or a validator's.

    `faults` has the keyword that is broken, by the pointer of each field at fault.
    """

    message: str
    text: str = ""
    faults: Mapping[str, str] = field(default_factory=lambda: {"": ""})
    by_validator: bool = False

    def __str__(self) -> str:
        return self.message


def faults_in(error: BaseException | None, pointer: str) -> dict[str, str]:
    """The fields that an error of pydantic's names in the value at `pointer`, or else that whole value."""
    faults = error.errors() if isinstance(error, ValidationError) else []
    return {pointer + pointer_to(fault["loc"]): fault["type"] for fault in faults} or {pointer: ""}
