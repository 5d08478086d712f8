"""What is read from a reply's tokens."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import ValidationError

from gbnf.json.pointers import pointer_to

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
    """The reply, `text`, fails a check that no grammar could make: the schema's, or a validator's.

    `pointers` name the fields that are at fault.
    """

    def __init__(
        self, message: str, *, text: str = "", by_validator: bool = False, pointers: Sequence[str] = ("",)
    ) -> None:
        super().__init__(message)
        self.text = text
        self.by_validator = by_validator
        self.pointers = pointers


def fields_at_fault(error: BaseException | None) -> list[str]:
    """The pointers of the fields that an error of pydantic's names, or else that of the whole value."""
    faults = error.errors() if isinstance(error, ValidationError) else []
    return [pointer_to(fault["loc"]) for fault in faults] or [""]


class Label(NamedTuple):
    """One value of a choice, and its JSON."""

    text: str
    value: Any
