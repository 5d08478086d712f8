"""The parts that a reply may have, and how to find them in its text.

A reply is an optional thought, then an answer or tool calls. A free answer may also stand before
the calls.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gbnf.chat.formats.calls import GENERIC, CallFormat
from gbnf.chat.outputs import Output
from gbnf.chat.tools import Tool, Toolbox
from gbnf.decoding.reasoning_budget import Thinking

# What stands between a thought and an answer whose own white space counts.
EXACT_GAP = "\n\n"

# Finds where a value ends without converting numbers, which may be too long for Python.
_JSON = json.JSONDecoder(parse_int=len, parse_float=len)


@dataclass(frozen=True)
class WrittenCall:
    tool: Tool
    arguments: str


@dataclass(frozen=True)
class Parts:
    """`held` is text at the end that may yet turn out to be markup."""

    reasoning: str | None = None
    text: str = ""
    held: str = ""
    calls: tuple[WrittenCall, ...] = ()
    calling: bool = False


@dataclass(frozen=True)
class Layout:
    """`spaced` tells that the prompt stops where a model would go on with a space."""

    output: Output | None = None
    toolbox: Toolbox | None = None
    call_format: CallFormat = GENERIC
    parallel: bool = True
    thinking: Thinking | None = None
    spaced: bool = False

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.toolbox.offered if self.toolbox else ()

    @property
    def must_call(self) -> bool:
        return self.toolbox is not None and self.toolbox.required

    @property
    def free(self) -> bool:
        """Whether the model may answer with any text."""
        return self.output is None and not self.must_call

    @property
    def exact(self) -> bool:
        return self.output is not None and self.output.exact

    def split(self, written: str) -> Parts:
        """The parts of the reply so far. As it grows, so do `text` and `reasoning`."""
        reasoning = None
        if self.thinking and (thought := self._after_start_of_thought(written)) is not None:
            thought, ended, written = thought.partition(self.thinking.end)
            if not ended:
                thought = thought[: _start_of_unfinished(thought, [self.thinking.end])]
                return Parts(reasoning=thought.strip())
            reasoning = thought.strip()
            written = written[len(EXACT_GAP) :] if self.exact else written.lstrip()
        elif self.thinking and self.thinking.start.startswith(self._trimmed(written, always=True)):
            return Parts(held=self._trimmed(written))
        else:
            written = self._trimmed(written)
        return replace(self._split_calls(written) if self.tools else Parts(text=written), reasoning=reasoning)

    def _after_start_of_thought(self, written: str) -> str | None:
        assert self.thinking
        if self.thinking.opened:
            return written
        written = self._trimmed(written, always=True)
        return written[len(self.thinking.start) :] if written.startswith(self.thinking.start) else None

    def _trimmed(self, written: str, *, always: bool = False) -> str:
        if self.exact:
            return written
        if always or self.tools:
            return written.lstrip()
        return written.removeprefix(" ") if self.spaced else written

    def _split_calls(self, written: str) -> Parts:
        free = self.free
        if first := (self._first_call.search if free else self._first_call.match)(written):
            calls = self._read_calls(written, first.start("head"))
            return Parts(text=written[: first.start()].rstrip(), calls=calls, calling=True)
        if free:
            text = written[: _start_of_unfinished(written, self._openings)].rstrip()
        else:
            text = "" if _is_unfinished(written, self._openings) else written
        held = written[len(text) :]
        marks = [mark for mark in (*self.call_format.markers[:1], self.call_format.lead) if mark]
        marks += [self.call_format.opening] if self.call_format.opening and free and not text else []
        calling = held.lstrip().startswith(tuple(marks)) or (self.must_call and bool(held))
        return Parts(text=text, held=held, calling=calling)

    def _read_calls(self, written: str, at: int) -> tuple[WrittenCall, ...]:
        calls = []
        while head := self._head.match(written, at):
            tool = self._tools_by_head[head[0]]
            try:
                end = _JSON.raw_decode(written, head.end())[1]
            except (ValueError, RecursionError):
                end = len(written)
            calls.append(WrittenCall(tool, written[head.end() : end]))
            at = end + len(self.call_format.tail) + len(self.call_format.separator)
        return tuple(calls)

    @cached_property
    def _tools_by_head(self) -> dict[str, Tool]:
        written = self.call_format
        return {head: tool for tool in self.tools for head in written.spellings(written.head(tool.name))}

    @cached_property
    def _head(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self._tools_by_head, reverse=True))))

    @cached_property
    def _first_call(self) -> re.Pattern[str]:
        lead, start = re.escape(self.call_format.lead), re.escape(self.call_format.start)
        return re.compile(f"(?:{lead})?{start}(?P<head>{self._head.pattern})")

    @cached_property
    def _openings(self) -> list[str]:
        leads = {"", self.call_format.lead}
        return sorted(lead + self.call_format.start + head for lead in leads for head in self._tools_by_head)


def _is_unfinished(text: str, words: Sequence[str]) -> bool:
    """Whether one of the sorted words starts with the text."""
    index = bisect_left(words, text)
    return index < len(words) and words[index].startswith(text)


def _start_of_unfinished(text: str, words: Sequence[str]) -> int:
    """Where the longest end of the text starts that one of the sorted words could complete."""
    earliest = max(0, len(text) - max(map(len, words)))
    return next(at for at in range(earliest, len(text) + 1) if _is_unfinished(text[at:], words))
