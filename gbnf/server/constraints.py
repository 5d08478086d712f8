"""The fields of a request that constrain the reply, and the library's `output` for each."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import from_json

from gbnf.constraints.loading import format_of
from gbnf.errors import about
from gbnf.grammar import Grammar
from gbnf.schema.cache import RecentSchemas
from gbnf.server.parts import Json, Part, at

# Requests that send the same text share one grammar, and so its masks.
_grammars: RecentSchemas[Grammar] = RecentSchemas()


def _schema(given: object) -> object:
    """A schema may come as JSON text. One of true or false becomes an object that means the same."""
    schema = from_json(given, allow_inf_nan=False) if isinstance(given, str) else given
    return {} if schema is True else {"not": {}} if schema is False else schema


Schema = Annotated[Json, BeforeValidator(_schema)]


class NamedSchema(Part):
    """Any other key is refused: it may be a keyword of a schema that was put in the wrong place."""

    model_config = ConfigDict(extra="forbid")
    name: str = ""
    description: str = ""
    strict: bool = False
    document: Schema | None = at("schema", default=None)


class Format(NamedSchema):
    """Chat completions have the schema inside `json_schema`, and the Responses API beside `type`."""

    type: Literal["json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    @model_validator(mode="after")
    def _has_one_schema(self) -> Format:
        if self.type == "json_schema" and bool(self.json_schema) == bool(self.name or self.document):
            raise ValueError('must be like {"type": "json_schema", "json_schema": {"schema": {...}}}')
        return self


class Constraints(Part):
    """A request has at most one of them."""

    response_format: Format | None = None
    json_schema: Schema | None = None
    json_object: bool = False
    grammar: str | None = None
    regex: str | None = None
    choice: list[str] | None = Field(None, min_length=1)

    @property
    def document(self) -> Json | None:
        """The JSON Schema, if the constraint is one."""
        if not (given := self.response_format):
            return {"type": "object"} if self.json_object else self.json_schema
        named = given.json_schema or given
        anything = {"type": "object"} if given.type == "json_object" else {}
        schema = anything if named.document is None else named.document
        return {"description": named.description} | schema if named.description else schema

    @about("output")
    def output(self) -> Json | Grammar | None:
        """The library's `output`. A grammar is compiled here, which can take long."""
        text = "|".join(map(re.escape, self.choice)) if self.choice else self.regex
        read: Callable[[str], Grammar] = Grammar.from_regex
        if self.grammar is not None:
            text = self.grammar
            read = Grammar.from_lark if format_of("", text) else Grammar.from_string
        return self.document if text is None else _grammars.get(text, read, partial(read, text))
