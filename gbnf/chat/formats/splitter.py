"""Finds the thought, the answer and the calls in the text of a reply, whole or cut short."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import regex  # Unlike `re`, it can tell that more text might match.

from gbnf.chat.formats.arguments import Arguments, read_arguments
from gbnf.chat.formats.description import PLACEHOLDERS, PLAIN_ANSWER
from gbnf.chat.formats.markup import start_of_unfinished, words
from gbnf.chat.formats.sections import Sections, Thought
from gbnf.chat.outputs import FRAME_OPENING, Shape
from gbnf.chat.tools import Tool
from gbnf.json.scanner import end_of_value
from gbnf.schema.emit.notation import Notation
from gbnf.support.caches import derived_cache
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

    @property
    def settled(self) -> str:
        """The start of the JSON text that no further text can change."""
        if self.written.end is not None:
            return self.arguments
        return self.written.settled(self.tool.arguments.constraint.allows_start)


@dataclass(frozen=True)
class Parts:
    """`text` stands at `start`, which is None until the reply has got there. `held` may yet be markup."""

    reasoning: str | None = None
    text: str = ""
    start: int | None = None
    held: str = ""
    calls: tuple[WrittenCall, ...] = ()
    calling: bool = False
    next_message: int | None = None  # Where one begins, after this text.


class Splitter:
    def __init__(self, sections: Sections) -> None:
        self._sections = sections
        self._around = sections.text or PLAIN_ANSWER
        self._format = sections.calls
        self._answer_ends = set(accumulate(words(self._around.end)))
        self._marker = re.compile("|".join(map(re.escape, sorted(sections.markers))))
        if sections.tools:
            self._first_call = self._call_after(self._format.first_starts)
            self._call_after_text = self._call_after(self._format.later_starts)
            self._next_call = self._call_after(self._format.betweens)
            self._after_calls = regex.compile(rf"{_either(self._format.ends)}\s*")

    def regions(self, written: str) -> list[Region]:
        parts, output = self.split(written, is_whole=True), self._sections.output
        if parts.calls or parts.start is None or not (output and output.shape):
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

    def split(self, written: str, *, is_whole: bool = False) -> Parts:
        """The parts of the reply so far. As it grows, so do `text` and `reasoning`."""
        sections, thought = self._sections, self._sections.thought
        keeps_space = sections.is_begun or sections.is_exact or not sections.tools
        at = int(sections.is_spaced and written[:1] == " ") if keeps_space else _past_space(written, 0)
        pieces: list[Parts] = []
        while True:
            parts = None
            if thought and (thought.repeats or not pieces):
                parts = self._thought(thought, written, at, thought.opened and not pieces, is_whole)
            pieces.append(parts := parts or self._body(written, at))
            if parts.next_message is None:
                break
            at = parts.next_message
        thoughts = [each.reasoning for each in pieces if each.reasoning is not None]
        reasoning = "\n\n".join(filter(None, thoughts)) if thoughts else None
        text = "\n\n".join(each.text for each in pieces if each.text)
        return replace(parts, reasoning=reasoning, text=text)

    def _thought(
        self, thought: Thought, written: str, at: int, is_open: bool, is_whole: bool
    ) -> Parts | None:
        """The thought that stands at `at`, or None if none does."""
        markup, first = thought.markup, _past_space(written, at)
        if is_open or written.startswith(markup.start, first):
            start = at if is_open else first + len(markup.start)
            if (end := written.find(markup.end, start)) < 0:
                return self._unclosed(thought, written, start, is_whole)
            reasoning = written[start:end].removesuffix(thought.last_words).strip()
        elif markup.skippable and written.startswith(markup.end, first):
            reasoning, end = None, first
        else:
            marks = (markup.start, markup.end) if markup.skippable else (markup.start,)
            may_come = written[at:] and any(mark.startswith(written[first:]) for mark in marks)
            return Parts(held=written[at:]) if may_come else None
        end += len(markup.end)
        if self._sections.is_exact:
            return Parts(reasoning, next_message=min(len(written), end + len(markup.gap)))
        return Parts(reasoning, next_message=_past_space(written, end))

    def _unclosed(self, thought: Thought, written: str, start: int, is_whole: bool) -> Parts:
        """A thought with no end yet. Calls in it count if they end the reply, and are held back meanwhile."""
        end = start_of_unfinished(written, (thought.last_words + thought.markup.end, thought.markup.end))
        may_call = self._sections.tools and not thought.markup.is_message
        for head in self._first_call.finditer(written, start, partial=True) if may_call else ():
            calls = () if head.partial else self._calls(written, head)
            last = calls[-1].written.end if calls else None
            rest = last and self._after_calls.fullmatch(written, last, partial=True)
            if is_whole and rest and not rest.partial:
                return Parts(written[start : head.start()].strip(), calls=calls, calling=True)
            if not is_whole and (last is None or rest or self._next_call.match(written, last, partial=True)):
                end = min(end, head.start())
        return Parts(written[start:end].strip())

    def _body(self, written: str, at: int) -> Parts:
        sections, begun = self._sections, written[at:].lstrip()
        first = sections.tools and self._first_call.match(written, len(written) - len(begun), partial=True)
        if first and written[at:]:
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
        """A constrained answer, less the markup after it. The same markup inside it is kept."""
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
        if self._around.between and written.startswith(self._around.between, found.start()):
            return Parts(text=text, start=at, next_message=found.start() + len(self._around.between))
        if sections.tools and (first := self._call_after_text.search(written, found.start())):
            return Parts(text=text, start=at, calls=self._calls(written, first), calling=True)
        ends = (self._around.end.lstrip(), self._around.between)
        ends_answer = any(end.startswith(written[found.start() :].rstrip()) for end in ends)
        return Parts(text=text, start=at, calling=bool(sections.tools) and not ends_answer)

    def _calls(self, written: str, head: Any) -> tuple[WrittenCall, ...]:
        calls, notation = [], self._format.notation
        while head:
            tool, start = self._sections.tools[int(head.lastgroup[1:])], head.end()
            if notation:
                arguments = read_arguments(notation, written, start, tool.odd_keys)
            else:
                end = end_of_value(written, start)
                arguments = Arguments([(written[start:end],)], end, {})
            is_named = written.startswith(self._format.openings, start)
            calls.append(WrittenCall(tool, start, arguments, is_named))
            head = arguments.end and self._next_call.match(written, arguments.end)
        return tuple(calls)

    def _call_after(self, starts: Iterable[str]) -> Any:
        """Matches up to a call's arguments. Its last group has the tool's number in its name."""
        named = (_either(self._format.named(tool.name)) for tool in self._sections.tools)
        heads = "|".join(f"(?P<t{n}>{head})" for n, head in enumerate(named))
        openings = self._format.openings
        cut_short = _either(each[:length] for each in openings for length in range(len(each)))
        return regex.compile(rf"{_either(starts)}(?:{heads})(?={_either(openings)}|{cut_short}\Z)")


splitter_of = derived_cache(32)(Splitter)


def _past_space(text: str, at: int) -> int:
    return len(text) - len(text[at:].lstrip())


def _either(texts: Iterable[str]) -> str:
    pattern = "|".join(escaped) if (escaped := [*map(re.escape, texts)]) else "(?!)"
    for placeholder, (characters, most) in PLACEHOLDERS.items():
        pattern = pattern.replace(placeholder, f"[{re.escape(characters)}]{{1,{most}}}")
    return f"(?:{pattern})"
