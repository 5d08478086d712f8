"""From the arguments of `generate` to a request: a conversation, with what steers and checks its reply."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from gbnf.chat.examples import example_turns
from gbnf.chat.instructions import ask_again
from gbnf.chat.messages import Turn, pictures_in, read_conversation, read_images, with_system
from gbnf.chat.outputs import FRAME_OPENING, Output, Shape, read_output
from gbnf.chat.quoting import fillable, with_quotes
from gbnf.chat.request import ChatRequest, lay_out
from gbnf.decoding.items import Item, cells, common_prefix
from gbnf.decoding.request import Label, ReplyParser
from gbnf.decoding.revision import Reviser
from gbnf.decoding.window import room_for_reply
from gbnf.errors import OptionError
from gbnf.llama.tokenizer import Tokenizer
from gbnf.llama.vision import Projector
from gbnf.matching.filters.source import Source
from gbnf.matching.interface import Guide
from gbnf.options import Options
from gbnf.support.recursion import deep
from gbnf.support.threads import cached_property


def make_request(
    prompt: Any,
    output: Any,
    options: Options,
    tokenizer: Tokenizer,
    projector: Projector | None = None,
    n_ctx: int | None = None,
) -> Task:
    """Check the arguments and lay out the prompt. Nothing here runs the model."""
    wanted = read_output(output, options["key_order"])
    conversation: list[Turn] | str
    if options["raw"]:
        given = {
            "system": options["system"] is not None,
            "examples": options["examples"],
            "retries": options["retries"],
        }
        for name in filter(given.get, given):
            raise OptionError(f"{name} needs the chat template, which raw=True skips", option=name)
        if not isinstance(prompt, str):
            raise TypeError(f"with raw=True the prompt must be a string, not {type(prompt).__name__}")
        conversation = said = source = prompt
    else:
        turns = read_conversation(prompt, read_images(options["images"]))
        if options["system"] is not None:
            turns = with_system(turns, options["system"])
        source = next((_text_of(turn) for turn in reversed(turns) if turn.role == "user"), "")
        said = "\n".join(_text_of(turn) for turn in turns if turn.role in ("user", "tool"))
        if (
            wanted
            and options["show_schema"]
            and not (options["prefill"] or (wanted.choices and pictures_in(turns)))
        ):
            wanted = wanted.with_frame
        first = int(turns[0].role == "system")
        conversation = [*turns[:first], *example_turns(options["examples"], wanted), *turns[first:]]
    source = source if options["source"] is None else options["source"]
    task = Task(conversation, wanted, options, tokenizer, projector, Source(source), said, n_ctx).fitted()
    if options["probabilities"] and not task.labels:
        raise OptionError(
            "probabilities=True needs a choice as the output (a Literal, an Enum, bool or an enum schema), "
            "and no tools or prefill. For the fields of a record, use confidence=True",
            option="probabilities",
        )
    return task


@dataclass(frozen=True)
class Task:
    """A `Request`. `conversation` is raw text if it is a string. `said` is what the user and tools wrote."""

    conversation: list[Turn] | str
    output: Output | None
    options: Options
    tokenizer: Tokenizer
    projector: Projector | None
    source: Source
    said: str
    n_ctx: int | None
    truncated_tokens: int = 0

    @property
    def prompt(self) -> tuple[Item, ...]:
        return self._request.prompt

    @property
    def constrains_answer(self) -> bool:
        return self._request.constrains_answer

    @property
    def may_be_refused(self) -> bool:
        output = self._request.layout.output
        is_checked = any(shape.convert or shape.compiled.unenforced for shape in self._shapes)
        return is_checked or bool(
            output and not output.shape and (self._request.layout.thinking or output.bound)
        )

    @cached_property
    def prefill(self) -> list[int]:
        text, layout = self.options["prefill"] or "", self._request.layout
        space = " " * (bool(text) and layout.spaced and not layout.exact)
        tokens = self.tokenizer.tokenize_continuation((space + text).encode())
        guide = self.guide(self.options["engine"]) if tokens else None
        for index, token in enumerate(tokens):
            if guide and not guide.accept(token):
                rest = b"".join(map(self.tokenizer.piece, tokens[index:])).decode(errors="replace")
                message = f"no valid output starts with the prefill; it goes wrong at {rest[:40]!r}"
                raise OptionError(message, option="prefill")
        return tokens

    @property
    def labels(self) -> Mapping[str, Label] | None:
        layout = self._request.layout
        if layout.output is None or layout.tools or self.options["prefill"]:
            return None
        return layout.output.labels

    @deep
    def guide(self, engine: str) -> Guide | None:
        constraint = self._request.constraint
        if constraint is None or not constraint.has_quotes:
            return self._request.guide(engine)
        guide = self._request.guide(engine, lambda whole: fillable(whole, self.source))
        assert guide is not None
        return with_quotes(guide, fillable(constraint, self.source), self.source, self.tokenizer, engine)

    def parser(self) -> ReplyParser:
        return self._request.parser()

    def reviser(self) -> Reviser | None:
        constraint = self._request.constraint
        if constraint is None or not (self._shapes or constraint.has_quotes):
            return None
        return Reviser(self.tokenizer, self.source, self.said)

    @deep
    def after_refusal(self, reply: str, fault: str) -> Task:
        assert isinstance(self.conversation, list)
        if self.output and self.output.framed and not self._request.layout.tools:
            reply = self.output.in_frame(reply)
        turns = [*self.conversation, Turn("assistant", (reply,)), Turn("user", (ask_again(fault),))]
        return replace(self, conversation=turns).fitted()

    def fitted(self) -> Task:
        """With `truncate`, the task less as few of its oldest turns as leave room for the reply."""
        size, turns, n_ctx = cells(self.prompt), self.conversation, self.n_ctx
        if not self.options["truncate"] or n_ctx is None or size < n_ctx or isinstance(turns, str):
            return self
        most = n_ctx - room_for_reply(self.options["max_tokens"] or n_ctx, n_ctx)
        shorter = [replace(self, conversation=each) for each in _without_old_turns(turns)]
        if not shorter:
            return self
        task = shorter[
            bisect_left(shorter, True, hi=len(shorter) - 1, key=lambda each: cells(each.prompt) <= most)
        ]
        return replace(task, truncated_tokens=self.truncated_tokens + size - cells(task.prompt))

    def content(self) -> list[range]:
        prompt, turns = list(self.prompt), self.conversation
        if isinstance(turns, str):
            return [range(int(prompt[0] == self.tokenizer.bos), len(prompt))]
        ranges = []
        for index, turn in enumerate(turns):
            if turn.role != "system" and _text_of(turn):
                # The text is wherever the prompt differs from one that has another in its place.
                blank = replace(turn, parts=tuple("…" if isinstance(p, str) else p for p in turn.parts))
                other = list(replace(self, conversation=[*turns[:index], blank, *turns[index + 1 :]]).prompt)
                ranges.append(
                    range(
                        common_prefix(prompt, other), len(prompt) - common_prefix(prompt[::-1], other[::-1])
                    )
                )
        return ranges

    @property
    def _shapes(self) -> list[Shape]:
        layout = self._request.layout
        answer = [layout.output.shape] if layout.output and layout.output.shape else []
        return [*answer, *(tool.arguments for tool in layout.tools)]

    @cached_property
    def _request(self) -> ChatRequest:
        options = self.options
        request = lay_out(self.conversation, self.output, options, self.tokenizer, self.projector)
        if options["prefill"] or options["probabilities"]:
            request = request.at_answer()
        layout = request.layout
        if not (layout.output and layout.output.framed) or layout.tools or layout.thinking:
            return request
        # Nothing but the answer can follow, so its frame is opened in the prompt and costs no decode.
        request = request.at_answer()
        opening = self.tokenizer.tokenize_continuation((" " * request.layout.spaced + FRAME_OPENING).encode())
        return replace(request, prompt=(*request.prompt, *opening))


def _text_of(turn: Turn) -> str:
    return "\n".join(part for part in turn.parts if isinstance(part, str))


def _without_old_turns(turns: list[Turn]) -> list[list[Turn]]:
    """Ever shorter conversations: less each exchange but the last, then less its earlier rounds of calls."""
    head = turns[: int(turns[0].role == "system")]
    users = [index for index, turn in enumerate(turns) if turn.role == "user"] or [len(head)]
    rounds = [index for index, turn in enumerate(turns) if turn.role == "assistant" and index > users[-1]]
    return [
        *([*head, *turns[start:]] for start in users[1:]),
        *([*head, turns[users[-1]], *turns[start:]] for start in rounds[1:]),
    ]
