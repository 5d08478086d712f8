"""What the decoding loop is given for one completion. It knows nothing of schemas, tools or templates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from gbnf.decoding.revision import Reviser
    from gbnf.llama.vision import ImageChunk
    from gbnf.matching.filters.source import Source
    from gbnf.matching.interface import Guide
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

    def leaves(self) -> list[Leaf]:
        """Those of the finished reply's JSON: its answer, or the arguments of its calls."""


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


class Request(Protocol):
    """One prompt with its constraint. Each attempt gets a new guide, parser and reviser."""

    @property
    def prompt(self) -> tuple[int | ImageChunk, ...]: ...

    @property
    def prefill(self) -> list[int]:
        """The tokens that the reply starts with. The guide allows them."""

    @property
    def source(self) -> Source:
        """What quotes are taken from."""

    @property
    def constrains_answer(self) -> bool:
        """Whether an output or a required tool call was asked for, which rules out stop strings."""

    @property
    def may_be_refused(self) -> bool:
        """Whether a reply that the guide allows may yet be invalid."""

    @property
    def labels(self) -> Mapping[str, Label] | None:
        """For a choice, each way for the reply to name a value, up to the value's last character."""

    @property
    def truncated_tokens(self) -> int:
        """How many tokens of older turns have been left out of the prompt."""

    def content(self) -> list[range]:
        """The indices of the prompt that hold the text of messages, and not instructions or markup."""

    def guide(self, engine: str) -> Guide | None:
        """The matcher for everything the model writes, or None if all of it is free."""

    def parser(self) -> ReplyParser: ...

    def reviser(self) -> Reviser | None: ...

    def after_refusal(self, reply: str, fault: str) -> Request:
        """The request that shows the model its reply and what is wrong with it, and asks again."""
