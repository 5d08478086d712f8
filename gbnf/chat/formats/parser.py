"""Reads generated tokens into text, a value, reasoning and tool calls."""

import codecs
import hashlib
from typing import Any

from pydantic_core import from_json

from gbnf.chat.formats.sections import Sections
from gbnf.chat.formats.splitter import Parts, WrittenCall, splitter_of
from gbnf.chat.outputs import json_leaves
from gbnf.chat.reply import InvalidReply, Leaf, Reply
from gbnf.chat.tokens import MarkupTokens
from gbnf.errors import GenerationError
from gbnf.json.pointers import pointer_to
from gbnf.results import ToolCall

# Mistral's templates take no other length.
_CALL_ID_LENGTH = 9


def partial_json(text: str) -> Any:
    """The value that JSON text has so far, with its open strings, arrays and objects closed."""
    try:
        return from_json(text, allow_partial="trailing-strings")
    except ValueError:
        return None


def _silent(sections: Sections, tokens: MarkupTokens) -> frozenset[int]:
    """The tokens that add nothing to the text: without a grammar, the control tokens that are no markup."""
    if sections.is_guided or (text := sections.text) is None:
        return frozenset()
    markup = [*text.starts, *text.other_starts, text.end, text.between]
    markup += [sections.thought.markup.start, sections.thought.markup.end] if sections.thought else []
    return tokens.tokenizer.table.control.difference(tokens.split("\n".join(markup)))


class ReplyParser:
    """Turns one attempt's tokens into a reply. Call ids depend only on `seed` and the call's place."""

    def __init__(self, sections: Sections, tokens: MarkupTokens, seed: bytes) -> None:
        self._sections = sections
        self._splitter = splitter_of(sections)
        self._pieces = tokens.tokenizer.table.pieces
        self._silent = _silent(sections, tokens)
        self._seed = seed
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._written = ""
        self._split: Parts | None = None

    def feed(self, token: int) -> None:
        """Takes the next token. End-of-generation tokens are not fed."""
        if token not in self._silent:
            self._written += self._decoder.decode(self._pieces[token])
            self._split = None

    @property
    def _parts(self) -> Parts:
        self._split = self._split or self._splitter.split(self._written)
        return self._split

    @property
    def text(self) -> str:
        """The answer's text so far. It only grows, and holds no markup and no split character."""
        output = self._sections.output
        if output and output.choices:  # It is rewritten as JSON once it is known.
            return ""
        return output.unframed(self._parts.text) if output else self._parts.text

    def partial(self) -> Reply:
        """The reply so far, for streaming."""
        parts, output, text = self._parts, self._sections.output, self.text
        calls = tuple(self._call(index, call) for index, call in enumerate(parts.calls) if call.is_named)
        value = partial_json(text) if output and output.shape else None if calls else text
        return Reply(text, value, parts.reasoning, calls)

    def finish(self, *, closed_early: bool) -> Reply:
        """The validated reply. Raises `InvalidReply` if a retry could help, else `GenerationError`."""
        self._split = self._splitter.split(self._written, is_whole=True)
        parts, output = self._parts, self._sections.output
        if closed_early and (parts.calling or not self._sections.text):
            what = f"the call to {parts.calls[-1].tool.name!r}" if parts.calls else "a tool call"
            raise GenerationError(
                f"the tokens ran out before the model had finished {what}, and a call is never closed "
                "early. Raise max_tokens, or n_ctx if the context is full",
                option="max_tokens",
                text=self._written,
            )
        if parts.calls and parts.calling:
            calls = tuple(self._call(index, call, is_whole=True) for index, call in enumerate(parts.calls))
            return Reply(parts.text, None, parts.reasoning, calls)
        may_be_markup = output is None and (closed_early or parts.calling)
        text = parts.text if may_be_markup else parts.text + parts.held
        if output is None:
            return Reply(text, text, parts.reasoning)
        if not output.shape and parts.reasoning is not None and not output.constraint.accepts(text):
            raise InvalidReply("the output is a thought with no answer after it")
        text, value = output.read(text)
        return Reply(text, value, parts.reasoning, captures=output.captures(text))

    def leaves(self) -> list[Leaf]:
        """Where each value of the finished reply stands. Outside JSON, that is its whole argument's place."""
        parts, output = self._parts, self._sections.output
        if output and not parts.calling:
            return output.leaves(parts.text + parts.held, parts.start or 0)
        leaves = []
        for index, call in enumerate(parts.calls):
            prefix = f"/tool_calls/{index}/arguments"
            if self._sections.calls.notation is None:
                leaves += json_leaves(call.arguments, call.start, prefix)
                continue
            spans = {pointer_to([key]): span for key, span in call.written.spans.items()}
            for leaf in json_leaves(call.arguments, 0):
                start, end = spans.get("/".join(leaf.pointer.split("/")[:2]), (call.start, call.start))
                leaves.append(Leaf(prefix + leaf.pointer, leaf.value, start, end))
        return leaves

    def _call(self, index: int, call: WrittenCall, *, is_whole: bool = False) -> ToolCall:
        if is_whole:
            subject, pointer = f"the call to {call.tool.name!r}", f"/tool_calls/{index}/arguments"
            arguments = call.tool.arguments.read(call.arguments, subject, self._written, pointer)
        else:
            arguments = partial_json(call.settled) or {}
        call_id = hashlib.sha256(b"%b %d" % (self._seed, index)).hexdigest()[:_CALL_ID_LENGTH]
        return ToolCall(call_id, call.tool.name, arguments, call.settled)
