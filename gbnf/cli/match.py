"""`gbnf match` and `gbnf next`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

from gbnf.cli import inputs, terminal
from gbnf.cli.terminal import paint
from gbnf.cli.verdicts import Matching, alternatives, print_verdict, rule_stack, verdict_as_json
from gbnf.debug.explain import Verdict, read, verdict_of
from gbnf.debug.following import allowed_characters, allowed_tokens
from gbnf.errors import Error
from gbnf.json.values import to_json
from gbnf.support import files
from gbnf.syntax.diagnostics import Diagnostic, Source


@inputs.with_constraint_flags(without=["whitespace"])
def match(
    file: inputs.FileArgument,
    input_files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT]...", help="Files to match. With no file or --text: standard input."),
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option("--text", "-t", metavar="TEXT", help="A text to match. Repeatable.")
    ] = None,
    tree: Annotated[bool, typer.Option("--tree", help="Show which rule matched which part.")] = False,
    *,
    flags: inputs.ConstraintFlags,
    as_json: terminal.JsonOption = False,
) -> None:
    """Say whether texts match, and if not, where and why."""
    paths = input_files or ([] if text else ["-"])
    if [file, *paths].count("-") > 1:
        raise typer.BadParameter(
            "only one input can come from standard input; give the other as a file or --text"
        )
    explain = partial(Matching(inputs.read_input(file), flags).explain, with_parse=tree)
    names = [f"<text {number + 1}>" for number in range(len(text))] if text and len(text) > 1 else ["<text>"]
    reports = [(Source(each, name), explain(each)) for each, name in zip(text or (), names, strict=False)]
    reports += [_match_file(path, explain) for path in paths]
    if as_json:
        terminal.print_json([verdict_as_json(source, verdict) for source, verdict in reports])
    else:
        for source, verdict in reports:
            print_verdict(source, verdict)
    if any(verdict.refusal for _, verdict in reports):
        raise typer.Exit(1)


def _match_file(path: str, explain: Callable[[str], Verdict]) -> tuple[Source, Verdict]:
    """Line ends count as line feeds, unless the grammar gets further with them as they are."""
    name = inputs.STDIN if path == "-" else path
    try:
        data = inputs.read_bytes(path)
        text = files.decode_text(data, file=name)
    except Error as error:
        return Source("", name), Verdict(Diagnostic("bad-file", str(error), None))
    report = Source(text, name), explain(text)
    if report[1].refusal and (saved := files.decode_text(data, file=name, plain_line_ends=False)) != text:
        return max(report, (Source(saved, name), explain(saved)), key=_progress)
    return report


def _progress(report: tuple[Source, Verdict]) -> tuple[bool, tuple[int, int]]:
    source, verdict = report
    span = verdict.refusal and verdict.refusal.span
    return verdict.refusal is None, source.locate(span.start if span else 0)


@inputs.with_constraint_flags()
def next_(
    file: inputs.FileArgument,
    prefix: Annotated[str, typer.Option("--prefix", "-p", metavar="TEXT", help="The text so far.")] = "",
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", metavar="MODEL", help="Also list this model's or vocabulary's tokens."),
    ] = None,
    limit: Annotated[int, typer.Option("--limit", min=0, help="The most tokens to list; 0 is all.")] = 40,
    *,
    flags: inputs.ConstraintFlags,
    as_json: terminal.JsonOption = False,
) -> None:
    """Show what may follow a prefix: characters, forced text and, with a model, tokens."""
    constraint = inputs.read_input(file).binding(flags).constraint
    chart = read(constraint, prefix)
    verdict = verdict_of(constraint.tree, chart, prefix)
    if verdict.refusal and verdict.refusal.code != "incomplete":
        source = Source(prefix, "<prefix>")
        if as_json:
            terminal.print_json(verdict_as_json(source, verdict))
        else:
            print_verdict(source, verdict)
        raise typer.Exit(1)
    report: dict[str, Any] = {
        "characters": allowed_characters(chart),
        "expected": verdict.expected,
        "forced": chart.read_forced(),
        "complete": verdict.refusal is None,
        "rules": verdict.rules,
    }
    if model is not None:
        tokens = allowed_tokens(constraint, prefix, model)
        report["token_count"] = len(tokens)
        report["tokens"] = [{"id": token, "text": piece} for token, piece in tokens[: limit or None]]
    if as_json:
        terminal.print_json(report)
    else:
        _print_following(report)


def _print_following(report: dict[str, Any]) -> None:
    rows = {
        "characters": report["characters"] or "none",
        "expected": alternatives(report["expected"]),
        "forced": to_json(report["forced"]) if report["forced"] else "nothing",
        "may end": "yes" if report["complete"] else "no",
        "in rules": rule_stack(report["rules"]),
    }
    if "tokens" in report:
        rows["tokens"] = f"{report['token_count']:,} allowed"
    for label, value in rows.items():
        if value:
            print(paint(f"{label + ':':<12}", bold=True) + paint(value))
    for token in report.get("tokens", ()):
        print(f"{token['id']:>10}  {paint(to_json(token['text']))}")
    if hidden := report.get("token_count", 0) - len(report.get("tokens", ())):
        print(f"{'':>12}and {hidden:,} more; --limit 0 lists all")
