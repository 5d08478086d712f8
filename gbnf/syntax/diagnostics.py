"""Findings about a text, as data, and the one place that renders them."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rich.cells import cell_len

from gbnf.errors import GrammarError
from gbnf.support.spans import Span
from gbnf.support.threads import cached_property

Severity = Literal["error", "warning"]

_CONTEXT = 60  # Characters shown on each side of a finding in a long line.
_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


@dataclass(frozen=True)
class Diagnostic:
    """`code` names the kind of finding for programs; `hint` says what to do about it."""

    code: str
    message: str
    span: Span | None = None
    hint: str = ""
    severity: Severity = "error"
    pointer: str | None = None  # Into a JSON Schema.


def warning(code: str, message: str, span: Span | None, hint: str) -> Diagnostic:
    return Diagnostic(code, message, span, hint, "warning")


def in_order(found: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Each finding once: the errors and then the warnings, both in the order of the text."""
    return sorted(dict.fromkeys(found), key=lambda each: (each.severity, each.span or (0, 0)))


class Mistake(Diagnostic, Exception):
    """A diagnostic that can be raised, as from the parser's callbacks."""


@dataclass(frozen=True)
class Source:
    text: str
    file: str | None = None

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", self.text))]

    def locate(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset, counted from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def render(self, diagnostic: Diagnostic, notes: dict[str, str] | None = None) -> str:
        """The message, then the place with its line and carets, then the notes and the hint."""
        lines = [visible(diagnostic.message)]
        margin = " "
        if diagnostic.span is not None:
            line, column = self.locate(diagnostic.span.start)
            margin = " " * len(str(line))
            shown, carets = self._excerpt(diagnostic.span)
            lines.append(f"{margin}--> {visible(self.file or '<grammar>')}:{line}:{column}")
            lines += [f"{line} | {shown}".rstrip(), f"{margin} | {carets}"]
        elif self.file:
            lines.append(f"{margin}--> {visible(self.file)}")
        notes = {**(notes or {}), "hint": diagnostic.hint}
        lines += [f"{margin} = {label}: {visible(note)}" for label, note in notes.items() if note]
        return "\n".join(lines)

    def error(self, diagnostic: Diagnostic, *more: Diagnostic) -> GrammarError:
        line, column = self.locate(diagnostic.span.start) if diagnostic.span else (None, None)
        return GrammarError("\n\n".join(map(self.render, [diagnostic, *more])), line=line, column=column)

    def _excerpt(self, span: Span) -> tuple[str, str]:
        line, column = self.locate(span.start)
        ends = self._line_starts[line : line + 1] or [len(self.text)]
        rest = self.text[span.start : ends[0]].rstrip("\r\n")
        length = min(span.end - span.start, _CONTEXT)
        before = self.text[span.start - min(column - 1, _CONTEXT) : span.start]
        marked, after = rest[:length], rest[length : length + _CONTEXT]
        before = "..." * (column - 1 > _CONTEXT) + before
        after += "..." * (len(rest) > length + _CONTEXT)
        before, marked, after = (visible(part.replace("\t", "    ")) for part in (before, marked, after))
        return before + marked + after, " " * cell_len(before) + "^" * max(1, cell_len(marked))


def visible(text: str) -> str:
    """The text with escapes for whatever a terminal would obey or hide."""
    return text if text.isprintable() else "".join(c if c.isprintable() else escaped(c) for c in text)


def escaped(character: str) -> str:
    """The character as an escape that both GBNF and Python read."""
    return _SHORT_ESCAPES.get(character) or escaped_code(ord(character))


def escaped_code(code: int) -> str:
    return f"\\x{code:02X}" if code < 0x100 else f"\\u{code:04X}" if code < 0x10000 else f"\\U{code:08X}"
