"""What is read from a reply's tokens."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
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


class InvalidReply(Exception):
    """The reply, `text`, fails a check that no grammar could make: the schema's, or a validator's."""

    def __init__(self, message: str, *, text: str = "", by_validator: bool = False) -> None:
        super().__init__(message)
        self.text = text
        self.by_validator = by_validator


class Label(NamedTuple):
    """One value of a choice, and its JSON."""

    text: str
    value: Any
