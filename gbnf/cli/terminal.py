"""Writes to the terminal: colour only where it is wanted, and never an escape that came from a user."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from gbnf.constraints.loading import split_pointer
from gbnf.syntax.diagnostics import Diagnostic, Source, visible

JsonOption = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]

_COLOURS = {"error": "red", "warning": "yellow"}


def paint(text: str, colour: str | None = None, *, stream: TextIO | None = None, **style: Any) -> str:
    """The text made harmless, and in colour if the stream (by default standard output) takes it."""
    wanted = (
        (stream or sys.stdout).isatty()
        and not os.environ.get("NO_COLOR")
        and os.environ.get("TERM") != "dumb"
    )
    return typer.style(visible(text), fg=colour, **style) if wanted else visible(text)


def print_error(message: str) -> None:
    _print_aside("error", message)


def print_warning(message: str) -> None:
    _print_aside("warning", message)


def _print_aside(severity: str, message: str) -> None:
    label = paint(f"{severity}:", _COLOURS[severity], stream=sys.stderr, bold=True)
    print(label, "\n".join(map(visible, message.split("\n"))), file=sys.stderr)


def print_diagnostic(source: Source, diagnostic: Diagnostic, notes: dict[str, str] | None = None) -> None:
    colour = _COLOURS[diagnostic.severity]
    message, *lines = source.render(diagnostic, notes).split("\n")
    print(paint(f"{diagnostic.severity}:", colour, bold=True), paint(message, bold=True))
    for line in lines:
        print(paint(line, colour) if line.lstrip().startswith("|") else line)


def print_json(report: object, *, indent: int | None = 2) -> None:
    print(json.dumps(report, indent=indent))


def place_as_json(source: Source, diagnostic: Diagnostic) -> dict[str, int | None]:
    """Lines and columns count from 1, and the end is exclusive."""
    span = diagnostic.span
    numbers = (*source.locate(span.start), *source.locate(span.end)) if span else (None,) * 4
    return dict(zip(("line", "column", "end_line", "end_column"), numbers, strict=True))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def write_output(path: Path, text: str, *, source: str | None) -> None:
    """Write a command's result to a file, or for `-` to standard output."""
    if str(path) == "-":
        print(text, end="")
        return
    read = [source, split_pointer(source)[0], source.rpartition(":")[0]] if source else []
    if path.exists() and any(os.path.exists(file) and path.samefile(file) for file in read):
        raise typer.BadParameter(f"{visible(str(path))} is the input; write to another file")
    try:
        path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from None
