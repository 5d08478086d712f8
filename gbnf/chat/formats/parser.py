"""Reads generated tokens into text, a value, reasoning and tool calls."""

from __future__ import annotations

import codecs
import hashlib
from collections.abc import Container
from typing import Any

from pydantic_core import from_json

from gbnf.chat.formats.layout import Layout
from gbnf.chat.formats.splitter import Parts, WrittenCall, splitter_of
from gbnf.chat.outputs import Output, json_leaves
from gbnf.decoding.request import InvalidReply, Leaf, Reply
from gbnf.errors import GenerationError
from gbnf.json.pointers import pointer_to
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
        self._splitter = splitter_of(layout)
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
            self._split = self._splitter.split(self._written)
        return self._split

    @property
    def text(self) -> str:
        output = self._layout.output
        return output.visible(self._parts.text) if output else self._parts.text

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
                option="max_tokens",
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
        return Reply(text, value, parts.reasoning, captures=output.captures(text) if output else {})

    def leaves(self) -> list[Leaf]:
        """Where each value of the finished reply stands. Outside JSON, that is its whole argument's place."""
        parts, output = self._parts, self._layout.output
        if output and not parts.calls:
            return output.leaves(parts.text + parts.held, parts.start)
        leaves = []
        for index, call in enumerate(parts.calls):
            prefix = f"/tool_calls/{index}/arguments"
            if call.spans is None:
                leaves += json_leaves(call.arguments, call.start, prefix)
                continue
            spans = {pointer_to([key]): span for key, span in call.spans.items()}
            for leaf in json_leaves(call.arguments, 0):
                start, end = spans.get("/".join(leaf.pointer.split("/")[:2]), (call.start, call.start))
                leaves.append(Leaf(prefix + leaf.pointer, leaf.value, start, end))
        return leaves

    def _answer(self, output: Output, text: str) -> tuple[str, Any]:
        if not output.shape and self._parts.reasoning is not None and not output.constraint.accepts(text):
            raise InvalidReply("the output is a thought with no answer after it")
        return output.read(text)

    def _arguments(self, call: WrittenCall) -> Any:
        subject = f"the call to {call.tool.name!r}"
        return call.tool.arguments.read(call.arguments, subject=subject, reply=self._written)

    def _call(self, index: int, call: WrittenCall, arguments: dict[str, Any]) -> ToolCall:
        call_id = hashlib.sha256(b"%b %d" % (self._seed, index)).hexdigest()[:_CALL_ID_LENGTH]
        # JSON that is translated from another notation may change until the call is whole.
        text = call.arguments if call.is_whole or call.spans is None else ""
        return ToolCall(call_id, call.tool.name, arguments, text)
