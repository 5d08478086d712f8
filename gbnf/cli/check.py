"""`gbnf check`."""

import json
from collections import Counter
from dataclasses import asdict
from typing import Annotated, Any

import typer

from gbnf.cli import inputs, terminal
from gbnf.constraints.loading import ConstraintText
from gbnf.errors import Error
from gbnf.support.files import is_yaml
from gbnf.support.spans import Span
from gbnf.syntax.diagnostics import Diagnostic, Source


@inputs.with_constraint_flags(without=["whitespace", "extra_keys", "key_order"])
def check(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help=inputs.FILE_HELP, show_default=False)],
    *,
    flags: inputs.ConstraintFlags,
    allow_warnings: Annotated[
        bool, typer.Option("--allow-warnings", help="Exit with 0 if there are only warnings.")
    ] = False,
    as_json: terminal.JsonOption = False,
) -> None:
    """List every error and warning in grammars and schemas."""
    if files.count("-") > 1:
        raise typer.BadParameter("only one file can come from standard input")
    reports = [_findings(file, flags) for file in files]
    named = [source for source in flags.sources().values() if not inputs.is_pattern(source)]
    reports += [_findings(source, inputs.ConstraintFlags()) for source in named]
    if as_json:
        terminal.print_json([_as_json(source, found) for source, found in reports])
    else:
        for source, found in reports:
            _print(source, found)
    if any(item.severity == "error" or not allow_warnings for _, found in reports for item in found):
        raise typer.Exit(1)


def _findings(file: str, flags: inputs.ConstraintFlags) -> tuple[Source, list[Diagnostic]]:
    source = Source("", inputs.STDIN if file == "-" else file)
    bound = flags.sources()
    try:
        given = inputs.read_input(file)
        written = given.written or _as_text(given)
        if written is None:
            return source, []
        source = Source(written.text, given.name)
        if written.format == "json":
            from gbnf.debug.schema_lint import lint_schema

            text = "" if is_yaml(written.text, written.name) else written.text  # Pointers alone place those.
            return source, lint_schema(text, written.document(), written.path, written.pointer)
        from gbnf.debug.lint import lint, lint_lark

        for pattern in filter(inputs.is_pattern, bound.values()):
            inputs.read_bound(pattern).binding(inputs.ConstraintFlags())
        if written.format == "lark":
            return source, lint_lark(written, start=flags.root, bound=bound)
        return source, lint(written.text, root=flags.root or "root", bound=written.left_open(bound))
    except (Error, TypeError, ValueError) as error:
        cause = error.__cause__
        span = (
            Span(cause.pos, cause.pos + 1)
            if isinstance(cause, json.JSONDecodeError) and cause.doc == source.text
            else None
        )
        return source, [Diagnostic("bad-file", str(error), span)]


def _as_text(given: inputs.Input) -> ConstraintText | None:
    """The JSON Schema of a Python object. A grammar or pattern has none, and was checked as it was built."""
    schema = given.binding(inputs.ConstraintFlags()).constraint.schema
    if schema is None:
        return None
    return ConstraintText(json.dumps(schema.schema, indent=2, ensure_ascii=False), "json", given.name)


def _print(source: Source, found: list[Diagnostic]) -> None:
    for diagnostic in found:
        terminal.print_diagnostic(source, diagnostic)
        print()
    counts = Counter(diagnostic.severity for diagnostic in found)
    summary = ", ".join(terminal.counted(count, severity) for severity, count in counts.items())
    print(terminal.paint(f"{source.file}:"), summary or terminal.paint("ok", "green"))


def _as_json(source: Source, found: list[Diagnostic]) -> dict[str, Any]:
    diagnostics = [asdict(item) | terminal.place_as_json(source, item) for item in found]
    for each in diagnostics:
        del each["span"]
    return {"file": source.file, "ok": not found, "diagnostics": diagnostics}
