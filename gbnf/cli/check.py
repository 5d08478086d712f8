"""`gbnf check`."""

from __future__ import annotations

from collections import Counter
from json import JSONDecodeError
from typing import Annotated, Any

import typer

from gbnf.cli import inputs, terminal
from gbnf.errors import Error
from gbnf.syntax.diagnostics import Diagnostic, Source
from gbnf.syntax.tree import Span


def check(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help=inputs.FILE_HELP, show_default=False)],
    root: inputs.RootOption = "root",
    allow_warnings: Annotated[
        bool, typer.Option("--allow-warnings", help="Exit with 0 if there are only warnings.")
    ] = False,
    as_json: terminal.JsonOption = False,
) -> None:
    """List every error and warning in grammars and schemas."""
    if files.count("-") > 1:
        raise typer.BadParameter("only one file can come from standard input")
    reports = [_findings(file, root) for file in files]
    if as_json:
        terminal.print_json([_as_json(source, found) for source, found in reports])
    else:
        for source, found in reports:
            _print(source, found)
    if any(item.severity == "error" or not allow_warnings for _, found in reports for item in found):
        raise typer.Exit(1)


def _findings(file: str, root: str) -> tuple[Source, list[Diagnostic]]:
    source = Source("", inputs.STDIN if file == "-" else file)
    try:
        given = inputs.read_input(file)
        source = Source(given.text, given.name)
        if given.is_schema:
            from gbnf.debug.schema_lint import lint_schema

            return source, lint_schema(given.text, given.schema(), given.path)
        from gbnf.debug.lint import lint

        return source, lint(given.text, root=root)
    except Error as error:
        cause = error.__cause__
        span = (
            Span(cause.pos, cause.pos + 1)
            if isinstance(cause, JSONDecodeError) and cause.doc == source.text
            else None
        )
        return source, [Diagnostic("bad-file", str(error), span)]


def _print(source: Source, found: list[Diagnostic]) -> None:
    for diagnostic in found:
        terminal.print_diagnostic(source, diagnostic)
        print()
    counts = Counter(diagnostic.severity for diagnostic in found)
    summary = ", ".join(terminal.counted(count, severity) for severity, count in counts.items())
    print(terminal.paint(f"{source.file}:"), summary or terminal.paint("ok", "green"))


def _as_json(source: Source, found: list[Diagnostic]) -> dict[str, Any]:
    diagnostics = [
        {
            "severity": item.severity,
            "code": item.code,
            "message": item.message,
            "hint": item.hint,
            **terminal.place_as_json(source, item),
            "pointer": item.pointer,
        }
        for item in found
    ]
    return {"file": source.file, "ok": not found, "diagnostics": diagnostics}
