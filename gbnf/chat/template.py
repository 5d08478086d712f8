"""Runs a GGUF's chat template in a sandbox, and tokenizes the prompt that it gives."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import count
from typing import TYPE_CHECKING, Any, NoReturn
from weakref import WeakKeyDictionary

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from gbnf.errors import ModelError

if TYPE_CHECKING:
    from gbnf.llama.tokenizer import Tokenizer

Message = dict[str, Any]

_GENERATION_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")
_WAY_OUT = "Write the prompt in the model's format yourself and pass raw=True."


class _Refusal(Exception):
    """The template itself turned the conversation down."""


def _refuse(message: str) -> NoReturn:
    raise _Refusal(message)


def _to_json(value: Any, *, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class ChatTemplate:
    """A Jinja chat template, adapted to conversations that it cannot take as they are."""

    def __init__(self, source: str, *, bos: str = "", eos: str = "") -> None:
        self.source = source
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        names = {
            "bos_token": bos,
            "eos_token": eos,
            "raise_exception": _refuse,
            "strftime_now": lambda pattern: datetime.now().strftime(pattern),
        }
        # `generation` blocks only mark text for training.
        plain = _GENERATION_TAG.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], source)
        try:
            self._template = environment.from_string(plain, globals=names)
        except (jinja2.TemplateError, RecursionError, SyntaxError) as error:
            raise ModelError(f"the model's chat template cannot be read: {error}. {_WAY_OUT}") from None

    def render(
        self, messages: Sequence[Message], *, tools: Sequence[Message] = (), thinking: bool = True
    ) -> str:
        """The text of the conversation, up to the start of the assistant's next turn."""
        if messages[0]["role"] == "system" and not self._shows_system(messages, tools):
            messages = _system_as_user(messages)
        return self._run(self._with_usable_content(messages), tools, thinking)

    def try_render(self, messages: Sequence[Message], *, tools: Sequence[Message] = ()) -> str:
        """Like `render`, but empty if the template cannot take the conversation."""
        try:
            return self._run(self._with_usable_content(messages), tools)
        except (ModelError, ValueError):
            return ""

    def _run(self, messages: Sequence[Message], tools: Sequence[Message] = (), thinking: bool = True) -> str:
        offered = {"tools": list(tools)} if tools else self._no_tools
        try:
            return self._template.render(
                messages=list(messages), add_generation_prompt=True, enable_thinking=thinking, **offered
            )
        except _Refusal as refusal:
            raise ValueError(f"the model's chat template refuses these messages: {refusal}") from None
        except Exception as error:
            raise ModelError(f"the model's chat template failed: {error}. {_WAY_OUT}") from None

    @cached_property
    def _no_tools(self) -> dict[str, Any]:
        """Some templates test `tools` against none, and others loop over it or ask if it is defined."""
        try:
            greeting = [{"role": "user", "content": "Hi"}]
            self._template.render(messages=greeting, add_generation_prompt=True, tools=None)
        except Exception:
            return {}
        return {"tools": None}

    def _with_usable_content(self, messages: Sequence[Message]) -> Sequence[Message]:
        if not self._needs_parts:
            return messages
        return [
            {**message, "content": [{"type": "text", "text": message["content"]}]} for message in messages
        ]

    @cached_property
    def _needs_parts(self) -> bool:
        def shows(content: object) -> bool:
            try:
                return "probe-text" in self._run([{"role": "user", "content": content}])
            except (ModelError, ValueError):
                return False

        return not shows("probe-text") and shows([{"type": "text", "text": "probe-text"}])

    def _shows_system(self, messages: Sequence[Message], tools: Sequence[Message]) -> bool:
        """Some templates refuse a system message, and some drop it unless the user spoke last."""
        probe = [{"role": "system", "content": "probe-system"}, *messages[1:]]
        return "probe-system" in self.try_render(probe, tools=tools)


def _system_as_user(messages: Sequence[Message]) -> list[Message]:
    system, *rest = messages
    if rest and rest[0]["role"] == "user":
        return [{**rest[0], "content": f"{system['content']}\n\n{rest[0]['content']}"}, *rest[1:]]
    return [{"role": "user", "content": system["content"]}, *rest]


@lru_cache(maxsize=16)
def _compiled(source: str, bos: str, eos: str) -> ChatTemplate:
    return ChatTemplate(source, bos=bos, eos=eos)


def template_source(tokenizer: Tokenizer, name: str = "") -> str:
    """The model's default chat template or a named one, as Jinja. It is empty if there is none."""
    values = tokenizer.header.values
    source = values.get(f"tokenizer.chat_template.{name or 'default'}")
    source = source or (not name and values.get("tokenizer.chat_template"))
    return source if isinstance(source, str) else ""


def template_of(tokenizer: Tokenizer, *, for_tools: bool = False) -> ChatTemplate:
    source = (for_tools and template_source(tokenizer, "tool_use")) or template_source(tokenizer)
    if not source:
        raise ModelError(f"this model has no chat template. {_WAY_OUT}")
    bos, eos = (_spelling(tokenizer, token) for token in (tokenizer.bos, tokenizer.eos))
    return _compiled(source, bos, eos)


def _spelling(tokenizer: Tokenizer, token: int | None) -> str:
    return "" if token is None or token < 0 else tokenizer.table.pieces[token].decode(errors="replace")


class _ControlTokens:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.ids = {_spelling(tokenizer, token): token for token in tokenizer.table.control}
        self.ids.pop("", None)
        spellings = "|".join(map(re.escape, sorted(self.ids, key=len, reverse=True))) or "(?!)"
        self.pattern = re.compile(spellings)
        self.starts = re.compile(f"(?={spellings})")


_control_tokens: WeakKeyDictionary[Tokenizer, _ControlTokens] = WeakKeyDictionary()


def unused_characters(text: str) -> Iterator[str]:
    """Printable characters that are not in the text, and that no template filter changes."""
    return (character for character in map(chr, count(0x13000)) if character not in text)


class PromptTokenizer:
    """Tokenizes rendered prompts so that only the template's own text can give control tokens.

    `protect` puts the `shield` character before each control token's spelling in the caller's
    text, and `tokenize` takes it out again.
    """

    def __init__(self, tokenizer: Tokenizer, shield: str) -> None:
        if tokenizer not in _control_tokens:
            _control_tokens[tokenizer] = _ControlTokens(tokenizer)
        self._control = _control_tokens[tokenizer]
        self._tokenizer = tokenizer
        self._shield = shield

    def protect(self, value: Any) -> Any:
        if isinstance(value, str):
            return (
                self._control.starts.sub(self._shield, value)
                if self._control.pattern.search(value)
                else value
            )
        if isinstance(value, Mapping):
            return {self.protect(key): self.protect(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.protect(item) for item in value]
        return value

    def tokenize(self, text: str) -> list[int]:
        if self._shield not in text:
            return self._tokenizer.tokenize(text, special=True)
        tokens: list[int] = []
        done = 0
        for control in self._control.pattern.finditer(text):
            if not text.endswith(self._shield, 0, control.start()):
                tokens += [*self._plain(text[done : control.start()]), self._control.ids[control[0]]]
                done = control.end()
        return tokens + self._plain(text[done:])

    def _plain(self, text: str) -> list[int]:
        return self._tokenizer.tokenize(text.replace(self._shield, ""))
