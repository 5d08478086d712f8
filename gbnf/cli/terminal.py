"""Writes to the terminal: colour only where it is wanted, and never an escape that came from a user."""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from gbnf.constraints.loading import split_pointer
from gbnf.syntax.diagnostics import Diagnostic, Source, visible

JsonOption = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
HtmlOption = Annotated[Path | None, typer.Option(metavar="OUT.html", help="Also write the result as a page.")]

_COLOURS = {"error": "red", "warning": "yellow"}


def paint(text: str, colour: str | None = None, *, stream: TextIO | None = None, **style: Any) -> str:
    """The text made harmless, and in colour if the stream (by default standard output) takes it."""
    wanted = (
        (stream or sys.stdout).isatty()
        and not os.environ.get("NO_COLOR")
        and os.environ.get("TERM") != "dumb"
    )
    return typer.style(visible(text), fg=colour, **style) if wanted else visible(text)


def say(text: str, label: str = "") -> None:
    """Prints on standard error. A closed pipe or a full log does not end the run."""
    prefix = label and paint(f"{label}:", _COLOURS[label], stream=sys.stderr, bold=True) + " "
    with suppress(OSError):
        sys.stderr.write(prefix + "".join(f"{visible(line)}\n" for line in text.split("\n")))


print_error = partial(say, label="error")
print_warning = partial(say, label="warning")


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


def check_outputs(written: Iterable[Path | None], read: Iterable[str | Path | None]) -> None:
    """Refuses to write a file twice, or over an input, which may be named as `FILE#/a` or `FILE.py:Name`."""
    names = [str(name) for name in read if name and name != "-"]
    taken = [Path(file) for name in names for file in (name, split_pointer(name)[0], name.rpartition(":")[0])]
    for path in filter(None, written):
        if os.path.isdir(path) or not os.path.isdir(path.absolute().parent):
            raise OSError(f"cannot write {path}: it is a folder, or lies in none that exists")
        existing = filter(os.path.exists, taken) if path.exists() else ()
        if os.path.abspath(path) in map(os.path.abspath, taken) or any(map(path.samefile, existing)):
            raise typer.BadParameter(f"{visible(str(path))} is the input, or is named twice; choose another")
        taken.append(path)


def write_output(path: Path, text: str, *, source: str | None = None) -> None:
    """Write a command's result to a file, or for `-` to standard output."""
    if str(path) == "-":
        print(text, end="")
        return
    check_outputs([path], [source])
    try:
        path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from None
