"""The parts of a request that the APIs have in common: messages, their content, calls and tools.

Chat completions nest what the Responses API lays flat, and each model here reads both forms. The library
gets their dumps, which hold only what they declare, so that no message can name a file or a URL.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    field_validator,
    model_validator,
)

Json = dict[str, Any]


def at(*places: str, **settings: Any) -> Any:
    """A field whose value is at the first of the places that has one, such as "function.name"."""
    paths = (AliasPath(*place.split(".")) for place in places)
    return Field(validation_alias=AliasChoices(*paths), **settings)


def or_string(item: Callable[[str], object] = str) -> BeforeValidator:
    """For a list, in whose place a string may stand. `item` makes the list's one item from it."""
    return BeforeValidator(lambda given: [item(given)] if isinstance(given, str) else given)


_OR_TEXT = or_string(lambda text: {"type": "text", "text": text})
_OR_EMPTY = BeforeValidator(lambda given: given or "")
_AS_TEXT, _AS_IMAGE = PlainSerializer(lambda _: "text"), PlainSerializer(lambda _: "image_url")
_AS_LINES = PlainSerializer(lambda parts: "\n".join(part.text for part in parts))


class Part(BaseModel):
    """A JSON object. A null counts as absent, and keys that a client adds for its own use are passed over."""

    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        if not isinstance(given, dict):
            raise ValueError("must be an object")
        return {key: value for key, value in given.items() if value is not None}


class Text(Part):
    type: Annotated[Literal["text", "input_text", "output_text", "refusal"], _AS_TEXT]
    text: str = at("text", "refusal")


class Image(Part):
    type: Annotated[Literal["image_url", "input_image"], _AS_IMAGE]
    image_url: str = at("image_url.url", "image_url")

    @field_validator("image_url")
    @classmethod
    def _is_inline(cls, url: str) -> str:
        if url[:5].lower() != "data:":
            raise ValueError("must be a data: URL; the server reads no file and fetches nothing")
        return url


class Thought(Part):
    """What the model thought in an earlier turn."""

    type: Literal["thinking", "redacted_thinking", "reasoning", "reasoning_text", "summary_text"]
    thinking: Annotated[list[Text], _OR_TEXT, _AS_LINES] = at("thinking", "text", "reasoning", default=[])


Content = Annotated[
    list[Annotated[Text | Image | Thought, Field(discriminator="type")]], Field(max_length=1000), _OR_TEXT
]


class Call(Part):
    """A call in an earlier turn. That of a custom tool has `input` in place of `arguments`."""

    id: str = at("call_id", "id", default="")
    name: str = at("function.name", "custom.name", "name")
    arguments: Annotated[Any, _OR_EMPTY] = at("function.arguments", "arguments", default="")
    input: str | None = at("custom.input", "input", default=None)


class Message(Part):
    """The library checks the role. `prefix` asks to continue the message, as in Mistral's API."""

    role: str
    content: Content | None = None
    name: str = ""
    tool_calls: list[Call] = Field(default=[], max_length=1000)
    function_call: Call | None = None
    tool_call_id: str = ""
    reasoning: str = at("reasoning_content", "reasoning", "thinking", default="")
    refusal: str = ""
    prefix: bool = False
    audio: None = None

    def for_library(self) -> Json:
        """The library would show a tool's empty list of parts as JSON."""
        return self.model_dump() | ({"content": ""} if self.content == [] else {})


class Tool(Part):
    """The library reads the definition, in any of its forms."""

    model_config = ConfigDict(extra="allow")
    type: str = "function"
    custom: Json | None = None

    @field_validator("type")
    @classmethod
    def _is_run_by_the_client(cls, kind: str) -> str:
        if kind not in ("function", "custom"):
            raise ValueError(f'must be "function" or "custom"; this server hosts no {kind[:50]} tool')
        return kind
