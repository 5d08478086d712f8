"""The parts of a request that the APIs have in common: messages, their content, calls and tools.

Chat completions nest what the Responses API lays flat, and each model here reads both forms. Only what a
model declares reaches the library, so that no message can name a file or a URL.
"""

import json
from typing import Annotated, Any, Literal

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

Json = dict[str, Any]


def at(*places: str, **settings: Any) -> Any:
    """A field whose value is at the first of the places that has one, such as "function.name"."""
    paths = (AliasPath(*place.split(".")) for place in places)
    return Field(validation_alias=AliasChoices(*paths), **settings)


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
    type: Literal["text", "input_text", "output_text", "refusal"]
    text: str = at("text", "refusal")

    def for_library(self) -> Json:
        return {"type": "text", "text": self.text}


class Image(Part):
    type: Literal["image_url", "input_image"]
    url: str = at("image_url.url", "image_url", exclude=True)

    @field_validator("url")
    @classmethod
    def _is_inline(cls, url: str) -> str:
        if url[:5].lower() != "data:":
            raise ValueError("must be a data: URL; the server reads no file and fetches nothing")
        return url

    def for_library(self) -> Json:
        return {"type": "image_url", "image_url": {"url": self.url}}


def _as_parts(content: object) -> object:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Thought(Part):
    """What the model thought in an earlier turn."""

    type: Literal["thinking", "redacted_thinking", "reasoning", "reasoning_text", "summary_text"]
    parts: Annotated[list[Text], BeforeValidator(_as_parts)] = at("thinking", "text", "reasoning", default=[])

    def for_library(self) -> Json:
        return {"type": "thinking", "thinking": "\n".join(part.text for part in self.parts)}


Content = Annotated[
    list[Annotated[Text | Image | Thought, Field(discriminator="type")]],
    Field(max_length=1000),
    BeforeValidator(_as_parts),
]


def _as_json(arguments: object) -> object:
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)


class Call(Part):
    """A call in an earlier turn. That of a custom tool has `input` in place of `arguments`."""

    id: str = at("call_id", "id", default="")
    name: str = at("function.name", "custom.name", "name")
    arguments: Annotated[str, BeforeValidator(_as_json)] = at("function.arguments", "arguments", default="")
    input: str | None = at("custom.input", "input", default=None)

    def for_library(self) -> Json:
        arguments = self.arguments if self.input is None else {"input": self.input}
        return {"id": self.id, "type": "function", "function": {"name": self.name, "arguments": arguments}}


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
        calls = self.tool_calls or filter(None, [self.function_call])
        return self.model_dump(include={"role", "name", "tool_call_id", "reasoning", "refusal"}) | {
            "content": None if self.content is None else [part.for_library() for part in self.content] or "",
            "tool_calls": [call.for_library() for call in calls],
        }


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
