"""From the body of a request to the arguments of `Model.generate`.

A field is served, or cannot change the answer, or is refused by name. Only what is listed reaches the
library, so no request can name a file, a Python object or the engine.
"""

from __future__ import annotations

from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from gbnf.errors import about
from gbnf.grammar import Grammar
from gbnf.model import Model
from gbnf.server.errors import BAD_ARGUMENTS, ApiError, refusal
from gbnf.server.messages import characters_in, read_messages
from gbnf.server.options import CHAT_OPTIONS, OPTIONS, read_options
from gbnf.server.settings import Settings
from gbnf.support import checks

_MOST_CHOICES = 128
# Ordinary text has about 4. Tokenizing cannot be interrupted, so far too long a text never gets there.
_MOST_CHARACTERS_PER_TOKEN = 32

_CONSTRAINTS = ("response_format", "grammar", "regex")
_FIELDS = (*OPTIONS, *_CONSTRAINTS, "n", "stream", "stream_options")
_CHAT_FIELDS = (*_FIELDS, *CHAT_OPTIONS, "messages", "reasoning_effort")
_TEXT_FIELDS = (*_FIELDS, "prompt")

# OpenAI's and llama-server's names for options.
_ALIASES = {
    "max_completion_tokens": "max_tokens",
    "repeat_penalty": "repetition_penalty",
    "chat_template_kwargs": "template_options",
}
_WITHOUT_EFFECT = {
    *("model", "user", "safety_identifier", "metadata", "store", "service_tier", "prediction"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "cache_prompt"),
}
# Values that ask for nothing, as null does.
_NEUTRAL: dict[str, Any] = {
    "response_format": {"type": "text"},
    "grammar": "",
    "modalities": ["text"],
    "verbosity": "medium",
    "best_of": 1,
    "echo": False,
    "suffix": "",
}
_REPLACEMENTS = {
    "functions": "tools",
    "function_call": "tool_choice",
    "json_schema": "response_format",
    "n_predict": "max_tokens",
}


@dataclass(frozen=True)
class ApiRequest:
    """It asks for `n` choices for each prompt. `constraint` names the field that has the output, if any."""

    fields: dict[str, Any]
    prompts: list[Any]
    options: dict[str, Any]
    constraint: str | None
    n: int
    stream: bool
    include_usage: bool

    def choices(self) -> list[tuple[Any, dict[str, Any]]]:
        """Each choice's prompt and options. It compiles a grammar, which can take long."""
        options = self.options | {"output": self.constraint and _output(self.constraint, self.fields)}
        seed = self.options.get("seed")
        seeds = [None if seed is None else seed + (index << 64) for index in range(self.n)]
        return [(prompt, options | {"seed": seed}) for prompt in self.prompts for seed in seeds]


def read_request(body: bytes, settings: Settings, model: Model, *, chat: bool) -> ApiRequest:
    fields = _fields(body, _CHAT_FIELDS if chat else _TEXT_FIELDS)
    constraints = [name for name in _CONSTRAINTS if name in fields]
    if len(constraints) > 1:
        raise ApiError(f"{' and '.join(constraints)} cannot be used together", constraints[-1])
    try:
        prompts = [read_messages(fields.get("messages"))] if chat else _raw_prompts(fields.get("prompt"))
        _check_length(prompts, "messages" if chat else "prompt", model.n_ctx)
        n = checks.integer("n", fields.get("n", 1), 1, _MOST_CHOICES // len(prompts))
        options = read_options(fields, settings, model, chat=chat)
        stream = checks.flag("stream", fields.get("stream", False))
    except BAD_ARGUMENTS as error:
        raise refusal(error, fields) from None
    constraint = constraints[0] if constraints else None
    return ApiRequest(fields, prompts, options, constraint, n, stream, _includes_usage(fields))


def _fields(body: bytes, known: tuple[str, ...]) -> dict[str, Any]:
    """The fields that ask for something, under our names."""
    try:
        given = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise ApiError(f"the body is not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise ApiError("the body must be a JSON object")
    fields: dict[str, Any] = {}
    for spelling, value in given.items():
        if value in (None, _NEUTRAL.get(spelling)) or spelling in _WITHOUT_EFFECT:
            continue
        name = _ALIASES.get(spelling, spelling)
        if name not in known:
            raise _unsupported(spelling[:100], known)
        if fields.setdefault(name, value) != value:
            raise ApiError(f"{name} is given twice, under two names and with different values", spelling)
    return fields


def _unsupported(name: str, known: tuple[str, ...]) -> ApiError:
    close = get_close_matches(_REPLACEMENTS.get(name, name), known, n=1, cutoff=0.8)
    hint = f"use {close[0]}" if close else "leave it out"
    return ApiError(f"{name} is not supported; {hint}", name, code="unsupported_parameter")


def _raw_prompts(prompt: object) -> list[Any]:
    prompts = prompt if isinstance(prompt, list) else [prompt]
    if not 0 < len(prompts) <= _MOST_CHOICES or not all(isinstance(each, str) for each in prompts):
        raise ApiError(f"prompt must be a string, or a list of up to {_MOST_CHOICES} strings", "prompt")
    return prompts


def _check_length(prompts: list[Any], name: str, n_ctx: int) -> None:
    size, most = max(map(characters_in, prompts)), n_ctx * _MOST_CHARACTERS_PER_TOKEN
    if size > most:
        message = f"{name} has {size:,} characters; the limit is {most:,}, for a context of {n_ctx:,} tokens"
        raise ApiError(message, name, code="context_length_exceeded")


def _includes_usage(fields: dict[str, Any]) -> bool:
    options = fields.get("stream_options", {})
    if not isinstance(options, dict) or not isinstance(options.get("include_usage"), bool | None):
        raise ApiError('stream_options must be like {"include_usage": true}', "stream_options")
    return bool(options.get("include_usage"))


@about("output")
def _output(name: str, fields: dict[str, Any]) -> object:
    if name != "response_format":
        return _grammar(name, checks.text(name, fields[name]))
    match fields[name]:
        case {"type": "json_schema", "json_schema": {"schema": dict(schema), "description": str(about)}}:
            return {"description": about} | schema
        case {"type": "json_schema", "json_schema": {"schema": dict(schema) | bool(schema)}}:
            return schema
        case {"type": "json_object", "schema": dict(schema)}:  # llama-server's form
            return schema
        case {"type": "json_object", **rest} if all(value is None for value in rest.values()):
            return {"type": "object"}
    raise ValueError(
        'response_format must be {"type": "text"}, {"type": "json_object"} '
        'or {"type": "json_schema", "json_schema": {"name": ..., "schema": {...}}}'
    )


@lru_cache(maxsize=32)
def _grammar(name: str, text: str) -> Grammar:
    """Requests that send the same text share one grammar, and so its masks."""
    return Grammar.from_string(text) if name == "grammar" else Grammar.from_regex(text)
