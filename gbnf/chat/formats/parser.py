"""Reads generated tokens into text, a value, reasoning and tool calls."""

from __future__ import annotations

import codecs
import hashlib
from collections.abc import Container
from typing import Any

from pydantic_core import from_json

from gbnf.chat.formats.layout import Layout, Parts, WrittenCall
from gbnf.chat.outputs import Output
from gbnf.decoding.request import InvalidReply, Reply
from gbnf.errors import GenerationError
from gbnf.matching.tokens import TokenTable
from gbnf.results import ToolCall

# Mistral's templates take no other length.
_CALL_ID_LENGTH = 9


def partial_json(text: str) -> Any:
    """The value that JSON text has so far, with its open strings, arrays and objects closed."""
    try:
        return from_json(text, allow_partial="trailing-strings")
    except ValueError:
        return None


class LayoutParser:
    """`silent` tokens add nothing to the text. Call ids depend only on `seed` and the call's place."""

    def __init__(self, layout: Layout, table: TokenTable, *, silent: Container[int], seed: bytes) -> None:
        self._layout = layout
        self._pieces = table.pieces
        self._silent = silent
        self._seed = seed
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._written = ""
        self._split: Parts | None = None

    def feed(self, token: int) -> None:
        if token not in self._silent:
            self._written += self._decoder.decode(self._pieces[token])
            self._split = None

    @property
    def _parts(self) -> Parts:
        if self._split is None:
            self._split = self._layout.split(self._written)
        return self._split

    @property
    def text(self) -> str:
        output = self._layout.output
        # A choice is rewritten as JSON once it is known.
        return "" if output and output.choices else self._parts.text

    def partial(self) -> Reply:
        parts, output, text = self._parts, self._layout.output, self.text
        calls = tuple(
            self._call(index, call, partial_json(call.arguments) or {})
            for index, call in enumerate(parts.calls)
        )
        value = partial_json(text) if output and output.shape else None if calls else text
        return Reply(text, value, parts.reasoning, calls)

    def finish(self, *, closed_early: bool) -> Reply:
        parts, output = self._parts, self._layout.output
        if closed_early and (parts.calling or self._layout.must_call):
            what = f"the call to {parts.calls[-1].tool.name!r}" if parts.calls else "a tool call"
            raise GenerationError(
                f"the tokens ran out before the model had finished {what}, and a call is never closed "
                "early. Raise max_tokens, or n_ctx if the context is full",
                text=self._written,
            )
        if parts.calls:
            calls = tuple(
                self._call(index, call, self._arguments(call)) for index, call in enumerate(parts.calls)
            )
            return Reply(parts.text, None, parts.reasoning, calls)
        may_be_markup = output is None and (closed_early or parts.calling)
        text = parts.text if may_be_markup else parts.text + parts.held
        value: Any = text
        if output:
            text, value = self._answer(output, text)
        return Reply(text, value, parts.reasoning)

    def _answer(self, output: Output, text: str) -> tuple[str, Any]:
        if output.choices:
            text = output.choices.spellings[text]
        if output.shape:
            return text, output.shape.read(text, subject="the output", reply=text)
        if self._parts.reasoning is not None and not output.constraint.accepts(text):
            raise InvalidReply("the output is a thought with no answer after it")
        return text, text

    def _arguments(self, call: WrittenCall) -> Any:
        subject = f"the call to {call.tool.name!r}"
        return call.tool.arguments.read(call.arguments, subject=subject, reply=self._written)

    def _call(self, index: int, call: WrittenCall, arguments: dict[str, Any]) -> ToolCall:
        call_id = hashlib.sha256(b"%b %d" % (self._seed, index)).hexdigest()[:_CALL_ID_LENGTH]
        return ToolCall(call_id, call.tool.name, arguments, call.arguments)
