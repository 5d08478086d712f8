"""Finds the thought, the answer and the calls in the text of a reply, whole or cut short."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import Any

from gbnf.chat.formats.arguments import read_arguments
from gbnf.chat.formats.description import PLACEHOLDERS, split_at_placeholders
from gbnf.chat.formats.layout import Layout
from gbnf.chat.formats.markup import start_of_unfinished, words
from gbnf.chat.tools import Tool
from gbnf.json.scanner import end_of_value
from gbnf.support.spans import Span
from gbnf.support.threads import cached_property


@dataclass(frozen=True)
class WrittenCall:
    """`arguments` is JSON text. It stands at `start`, unless `spans` tells where each key's value does."""

    tool: Tool
    arguments: str
    start: int
    is_whole: bool
    spans: Mapping[str, Span] | None = None


@dataclass(frozen=True)
class Parts:
    """`text` stands at `start` in the reply. `held` follows it, and may yet turn out to be markup."""

    reasoning: str | None = None
    text: str = ""
    start: int = 0
    held: str = ""
    calls: tuple[WrittenCall, ...] = ()
    calling: bool = False


@lru_cache(maxsize=32)
def splitter_of(layout: Layout) -> Splitter:
    return Splitter(layout)


class Splitter:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def split(self, written: str) -> Parts:
        """The parts of the reply so far. As it grows, so do `text` and `reasoning`."""
        layout, thinking = self._layout, self._layout.thinking
        first = len(written) - len(written.lstrip())
        at = 0 if layout.exact else first if layout.tools else int(layout.spaced and written[:1] == " ")
        if thinking is None:
            return self._body(written, at)
        if thinking.opened or written.startswith(thinking.start, first):
            start = 0 if thinking.opened else first + len(thinking.start)
            closings = (thinking.last_words + thinking.end, thinking.end)
            end = written.find(thinking.end, start)
            if end < 0:
                return Parts(reasoning=written[start : start_of_unfinished(written, closings)].strip())
            reasoning = written[start:end].removesuffix(thinking.last_words).strip()
            return replace(self._after_thought(written, end + len(thinking.end)), reasoning=reasoning)
        if thinking.skippable and written.startswith(thinking.end, first):
            return self._after_thought(written, first + len(thinking.end))
        marks = (thinking.start, thinking.end) if thinking.skippable else (thinking.start,)
        if any(mark.startswith(written[first:]) for mark in marks):
            return Parts(start=at, held=written[at:])
        return self._body(written, at)

    def _after_thought(self, written: str, at: int) -> Parts:
        assert self._layout.thinking
        if self._layout.exact:
            return self._body(written, min(len(written), at + len(self._layout.thinking.gap)))
        return self._body(written, len(written) - len(written[at:].lstrip()))

    def _body(self, written: str, at: int) -> Parts:
        layout = self._layout
        if layout.tools and (first := self._first_call.match(written, at, partial=True)):
            if not first.partial:
                return Parts(calls=self._calls(written, first), calling=True)
            begun = written[at:].lstrip()
            marks = (*layout.markers, layout.calls.opening) if layout.free else ()
            calling = begun.startswith(tuple(filter(None, marks))) or (layout.must_call and bool(begun))
            return Parts(start=at, held=written[at:], calling=calling)
        for start in filter(None, map(str.lstrip, (*layout.answer.starts, *layout.answer.other_starts))):
            begun = written[at:].lstrip()
            if begun.startswith(start):
                at = len(written) - len(begun) + len(start)
                break
            if start.startswith(begun):
                return Parts(start=at, held=written[at:])
        return self._free_answer(written, at) if layout.free else self._constrained_answer(written, at)

    def _constrained_answer(self, written: str, at: int) -> Parts:
        """It may hold the markup that ends it, so only the last is taken off."""
        text = written[at:]
        end = start_of_unfinished(text, [self._layout.answer.end])
        is_markup = text[end:].strip() and text[end:] in self._answer_ends
        return Parts(text=text[:end], start=at, held="" if is_markup else text[end:])

    def _free_answer(self, written: str, at: int) -> Parts:
        layout = self._layout
        if not layout.markers:
            return Parts(text=written[at:], start=at)
        trim = str.rstrip if layout.tools or layout.answer.end[:1].isspace() else str
        if not (found := self._marker.search(written, at)):
            text = trim(written[at : max(at, start_of_unfinished(written, layout.markers))])
            return Parts(text=text, start=at, held=written[at + len(text) :])
        text = trim(written[at : found.start()])
        if layout.tools and (first := self._call_after_text.search(written, found.start())):
            return Parts(text=text, start=at, calls=self._calls(written, first), calling=True)
        ends_answer = layout.answer.end.lstrip().startswith(written[found.start() :].rstrip())
        return Parts(text=text, start=at, calling=bool(layout.tools) and not ends_answer)

    def _calls(self, written: str, head: Any) -> tuple[WrittenCall, ...]:
        calls, notation = [], self._layout.calls.notation
        while head:
            tool, start = self._layout.tools[int(head.lastgroup[1:])], head.end()
            if notation:
                arguments, end, spans = read_arguments(
                    notation, written, start, tool.arguments.constraint.allows_start
                )
                calls.append(WrittenCall(tool, arguments, start, end is not None, spans))
            else:
                end = end_of_value(written, start)
                calls.append(WrittenCall(tool, written[start:end], start, end is not None))
            head = end and self._next_call.match(written, end)
        return tuple(calls)

    @cached_property
    def _answer_ends(self) -> set[str]:
        return set(accumulate(words(self._layout.answer.end)))

    @cached_property
    def _marker(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self._layout.markers))))

    @cached_property
    def _first_call(self) -> Any:
        return self._call_after(map(str.lstrip, self._layout.calls.starts), r"\s*")

    @cached_property
    def _call_after_text(self) -> Any:
        return self._call_after(self._layout.calls.after_text)

    @cached_property
    def _next_call(self) -> Any:
        return self._call_after(self._layout.calls.betweens)

    def _call_after(self, starts: Iterable[str], before: str = "") -> Any:
        """Matches up to a call's arguments. Its last group has the tool's number in its name."""
        import regex  # Unlike `re`, it can tell that more text might match.

        calls = self._layout.calls
        brackets = calls.notation.object if calls.notation else None
        opening = _either([brackets.open, brackets.empty] if brackets else ["{"])
        heads = (f"(?P<t{n}>{_either(calls.named(tool.name))})" for n, tool in enumerate(self._layout.tools))
        return regex.compile(f"{before}{_either(starts)}(?:{'|'.join(heads)})(?={opening})")


def _either(texts: Iterable[str]) -> str:
    patterns = ["".join(map(_pattern, split_at_placeholders(text))) for text in texts]
    return f"(?:{'|'.join(patterns) if patterns else '(?!)'})"


def _pattern(piece: str) -> str:
    if piece not in PLACEHOLDERS:
        return re.escape(piece)
    characters, most = PLACEHOLDERS[piece]
    return f"[{re.escape(characters)}]{{1,{most}}}"
