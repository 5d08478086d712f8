"""Finds the thought, the answer and the calls in the text of a reply, whole or cut short."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from gbnf.chat.formats.arguments import Arguments, read_arguments
from gbnf.chat.formats.description import GENERIC, PLACEHOLDERS, PLAIN_ANSWER, Thinking, split_at_placeholders
from gbnf.chat.formats.markup import start_of_unfinished, words
from gbnf.chat.formats.sections import Sections
from gbnf.chat.outputs import FRAME_OPENING, Shape
from gbnf.chat.tools import Tool
from gbnf.json.scanner import end_of_value
from gbnf.schema.emit.notation import Notation
from gbnf.support.threads import cached_property


class Region(NamedTuple):
    """A structured part of a reply. `pointer` goes before those inside it. No `notation` means JSON."""

    start: int
    pointer: str
    shape: Shape
    notation: Notation | None


@dataclass(frozen=True)
class WrittenCall:
    """A call whose arguments stand at `start`. Until it `is_named`, the tool's name may yet grow longer."""

    tool: Tool
    start: int
    written: Arguments
    is_named: bool

    @cached_property
    def arguments(self) -> str:
        """As JSON text."""
        return self.written.json(self.tool.arguments.constraint.allows_start)


@dataclass(frozen=True)
class Parts:
    """`text` stands at `start`, which is None until the reply has got there. `held` may yet be markup."""

    reasoning: str | None = None
    text: str = ""
    start: int | None = None
    held: str = ""
    calls: tuple[WrittenCall, ...] = ()
    calling: bool = False


@lru_cache(maxsize=32)
def splitter_of(sections: Sections) -> Splitter:
    return Splitter(sections)


class Splitter:
    def __init__(self, sections: Sections) -> None:
        self._sections = sections
        self._around = sections.text.markup if sections.text else PLAIN_ANSWER
        self._format = sections.calls.markup if sections.calls else GENERIC

    def regions(self, written: str) -> list[Region]:
        parts, output = self.split(written), self._sections.output
        if parts.calls or parts.start is None or not (output and output.shape) or output.choices:
            return [
                Region(call.start, f"/tool_calls/{n}/arguments", call.tool.arguments, self._format.notation)
                for n, call in enumerate(parts.calls)
                if not call.tool.input_grammar  # Like any bare grammar, it has no values to look ahead in.
            ]
        answer = written[parts.start :]
        if output.framed:
            if answer and FRAME_OPENING.startswith(answer) and answer != FRAME_OPENING:
                return []
            answer = answer.removeprefix(FRAME_OPENING).lstrip(" ")
        return [Region(len(written) - len(answer), "", output.shape, None)]

    def split(self, written: str) -> Parts:
        """The parts of the reply so far. As it grows, so do `text` and `reasoning`."""
        sections, thought = self._sections, self._sections.thought
        first = len(written) - len(written.lstrip())
        keeps_space = sections.is_begun or sections.is_exact or not sections.tools
        at = int(sections.is_spaced and written[:1] == " ") if keeps_space else first
        if thought is None:
            return self._body(written, at)
        markup = thought.markup
        if thought.opened or written.startswith(markup.start, first):
            start = 0 if thought.opened else first + len(markup.start)
            closings = (thought.last_words + markup.end, markup.end)
            end = written.find(markup.end, start)
            if end < 0:
                return Parts(reasoning=written[start : start_of_unfinished(written, closings)].strip())
            reasoning = written[start:end].removesuffix(thought.last_words).strip()
            return replace(self._after_thought(markup, written, end), reasoning=reasoning)
        if markup.skippable and written.startswith(markup.end, first):
            return self._after_thought(markup, written, first)
        marks = (markup.start, markup.end) if markup.skippable else (markup.start,)
        if written and any(mark.startswith(written[first:]) for mark in marks):
            return Parts(held=written[at:])
        return self._body(written, at)

    def _after_thought(self, markup: Thinking, written: str, end: int) -> Parts:
        at = end + len(markup.end)
        if self._sections.is_exact:
            return self._body(written, min(len(written), at + len(markup.gap)))
        return self._body(written, len(written) - len(written[at:].lstrip()))

    def _body(self, written: str, at: int) -> Parts:
        sections, begun = self._sections, written[at:].lstrip()
        if sections.tools and written[at:] and (first := self._first_call.match(written, at, partial=True)):
            marks = (*sections.markers, self._format.opening) if sections.is_free else ()
            calling = begun.startswith(tuple(filter(None, marks))) or (not sections.text and bool(begun))
            calls = () if first.partial else self._calls(written, first)
            if calls and calls[0].is_named:
                return Parts(calls=calls, calling=True)
            return Parts(held=written[at:], calls=calls, calling=calling)
        for start in filter(None, map(str.lstrip, (*self._around.starts, *self._around.other_starts))):
            if begun.startswith(start):
                at = len(written) - len(begun) + len(start)
                break
            if start.startswith(begun):
                return Parts(held=written[at:])
        return self._free_text(written, at) if sections.is_free else self._answer(written, at)

    def _answer(self, written: str, at: int) -> Parts:
        """It may hold the markup that ends it, so only the last is taken off."""
        text = written[at:]
        end = start_of_unfinished(text, [self._around.end])
        is_markup = text[end:].strip() and text[end:] in self._answer_ends
        return Parts(text=text[:end], start=at, held="" if is_markup else text[end:])

    def _free_text(self, written: str, at: int) -> Parts:
        sections = self._sections
        if not sections.markers:
            return Parts(text=written[at:], start=at)
        trim = str.rstrip if sections.tools or self._around.end[:1].isspace() else str
        if not (found := self._marker.search(written, at)):
            text = trim(written[at : max(at, start_of_unfinished(written, sections.markers))])
            return Parts(text=text, start=at, held=written[at + len(text) :])
        text = trim(written[at : found.start()])
        if sections.tools and (first := self._call_after_text.search(written, found.start())):
            return Parts(text=text, start=at, calls=self._calls(written, first), calling=True)
        ends_answer = self._around.end.lstrip().startswith(written[found.start() :].rstrip())
        return Parts(text=text, start=at, calling=bool(sections.tools) and not ends_answer)

    def _calls(self, written: str, head: Any) -> tuple[WrittenCall, ...]:
        calls, notation = [], self._format.notation
        while head:
            tool, start = self._sections.tools[int(head.lastgroup[1:])], head.end()
            if notation:
                arguments = read_arguments(notation, written, start)
            else:
                end = end_of_value(written, start)
                arguments = Arguments([(written[start:end],)], end, {})
            calls.append(WrittenCall(tool, start, arguments, written.startswith(self._openings, start)))
            head = arguments.end and self._next_call.match(written, arguments.end)
        return tuple(calls)

    @cached_property
    def _openings(self) -> tuple[str, ...]:
        """What arguments start with."""
        notation = self._format.notation
        return (notation.object.open, notation.object.empty) if notation else ("{",)

    @cached_property
    def _answer_ends(self) -> set[str]:
        return set(accumulate(words(self._around.end)))

    @cached_property
    def _marker(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self._sections.markers))))

    @cached_property
    def _first_call(self) -> Any:
        return self._call_after(map(str.lstrip, self._format.starts), r"\s*")

    @cached_property
    def _call_after_text(self) -> Any:
        return self._call_after(self._format.after_text)

    @cached_property
    def _next_call(self) -> Any:
        return self._call_after(self._format.betweens)

    def _call_after(self, starts: Iterable[str], before: str = "") -> Any:
        """Matches up to a call's arguments. Its last group has the tool's number in its name."""
        import regex  # Unlike `re`, it can tell that more text might match.

        named = (_either(self._format.named(tool.name)) for tool in self._sections.tools)
        heads = "|".join(f"(?P<t{n}>{head})" for n, head in enumerate(named))
        cut_short = _either(each[:length] for each in self._openings for length in range(len(each)))
        return regex.compile(
            rf"{before}{_either(starts)}(?:{heads})(?={_either(self._openings)}|{cut_short}\Z)"
        )


def _either(texts: Iterable[str]) -> str:
    patterns = ["".join(map(_pattern, split_at_placeholders(text))) for text in texts]
    return f"(?:{'|'.join(patterns) if patterns else '(?!)'})"


def _pattern(piece: str) -> str:
    if piece not in PLACEHOLDERS:
        return re.escape(piece)
    characters, most = PLACEHOLDERS[piece]
    return f"[{re.escape(characters)}]{{1,{most}}}"
