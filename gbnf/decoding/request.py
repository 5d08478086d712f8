"""What the decoding loop is given for one completion. It knows nothing of schemas, tools or templates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from gbnf.llama.vision import ImageChunk
    from gbnf.matching.interface import Guide
    from gbnf.results import ToolCall


@dataclass(frozen=True)
class Reply:
    """What the generated tokens mean: whole at the end, partial while streaming."""

    text: str = ""
    value: Any = None
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()


class Leaf(NamedTuple):
    """A JSON value with no other inside it, and where it stands in the text of all the reply's tokens."""

    pointer: str
    value: Any
    start: int
    end: int


class ReplyParser(Protocol):
    """Turns one attempt's tokens into a reply."""

    def feed(self, token: int) -> None:
        """Take the next generated token. End-of-generation tokens are not fed."""

    @property
    def text(self) -> str:
        """The answer's text so far. It only grows, and holds no markup and no split character."""

    def partial(self) -> Reply:
        """The reply so far, for streaming."""

    def finish(self, *, closed_early: bool) -> Reply:
        """The validated reply. Raises `InvalidReply` if a retry could help, else `GenerationError`."""


class InvalidReply(Exception):
    """The reply fails a check that no grammar could make; the argument says which."""


class Request(Protocol):
    """One prompt with its constraint. Each attempt gets a new guide and a new parser."""

    @property
    def prompt(self) -> tuple[int | ImageChunk, ...]: ...

    @property
    def constrains_answer(self) -> bool:
        """Whether an output or a required tool call was asked for, which rules out stop strings."""

    def guide(self, engine: str) -> Guide | None:
        """The matcher for everything the model writes, or None if all of it is free."""

    def parser(self) -> ReplyParser: ...
