"""`gbnf match` and `gbnf next`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gbnf import files
from gbnf.cli import inputs, terminal
from gbnf.cli.terminal import paint
from gbnf.errors import Error
from gbnf.syntax.diagnostics import Diagnostic, Source

if TYPE_CHECKING:
    from gbnf.debug.explain import Verdict
    from gbnf.syntax.earley import Parse

_SHOWN_EXPECTED = 12
_SHOWN_RULES = 10
_SHOWN_TEXT = 60
_JSON_TREE_DEPTH = 200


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
    root: inputs.RootOption = "root",
    extra_keys: inputs.ExtraKeysOption = False,
    as_json: terminal.JsonOption = False,
) -> None:
    """Say whether texts match, and if not, where and why."""
    paths = input_files or ([] if text else ["-"])
    if [file, *paths].count("-") > 1:
        raise typer.BadParameter(
            "only one input can come from standard input; give the other as a file or --text"
        )
    explain = _explainer(inputs.read_input(file), root, extra_keys, tree)
    names = [f"<text {number + 1}>" for number in range(len(text))] if text and len(text) > 1 else ["<text>"]
    reports = [(Source(each, name), explain(each)) for each, name in zip(text or (), names, strict=False)]
    reports += [_match_file(path, explain) for path in paths]
    if as_json:
        terminal.print_json([_verdict_as_json(source, verdict) for source, verdict in reports])
    else:
        for source, verdict in reports:
            _print_verdict(source, verdict)
    if any(verdict.refusal for _, verdict in reports):
        raise typer.Exit(1)


def _explainer(given: inputs.Input, root: str, extra_keys: bool, tree: bool) -> Callable[[str], Verdict]:
    if given.is_schema:
        from gbnf.debug.explain_json import explain_json

        flexible = cache(lambda extra: given.grammar(whitespace="flexible", extra_keys=extra))
        written = flexible(extra_keys)
        return lambda text: explain_json(written, lambda: flexible(True), text, with_parse=tree)
    from gbnf.debug.explain import explain

    grammar = given.grammar(root=root)
    return lambda text: explain(grammar, text, with_parse=tree)


def _match_file(path: str, explain: Callable[[str], Verdict]) -> tuple[Source, Verdict]:
    """Line ends count as line feeds, unless the grammar gets further with them as they are."""
    from gbnf.debug.explain import Verdict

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


def next_(
    file: inputs.FileArgument,
    prefix: Annotated[str, typer.Option("--prefix", "-p", metavar="TEXT", help="The text so far.")] = "",
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", metavar="MODEL", help="Also list this model's or vocabulary's tokens."),
    ] = None,
    limit: Annotated[int, typer.Option("--limit", min=0, help="The most tokens to list; 0 is all.")] = 40,
    root: inputs.RootOption = "root",
    whitespace: inputs.WhitespaceOption = inputs.Whitespace.spaced,
    extra_keys: inputs.ExtraKeysOption = False,
    as_json: terminal.JsonOption = False,
) -> None:
    """Show what may follow a prefix: characters, forced text and, with a model, tokens."""
    from gbnf.debug.following import allowed_tokens, following

    grammar = inputs.read_input(file).grammar(root=root, whitespace=whitespace.value, extra_keys=extra_keys)
    found = following(grammar, prefix)
    if found.verdict.refusal and found.verdict.refusal.code != "incomplete":
        source = Source(prefix, "<prefix>")
        if as_json:
            terminal.print_json(_verdict_as_json(source, found.verdict))
        else:
            _print_verdict(source, found.verdict)
        raise typer.Exit(1)
    report: dict[str, Any] = {
        "characters": found.characters,
        "expected": found.verdict.expected,
        "forced": found.forced,
        "complete": found.verdict.refusal is None,
        "rules": found.verdict.rules,
    }
    if model is not None:
        tokens = allowed_tokens(grammar, prefix, model)
        report["token_count"] = len(tokens)
        report["tokens"] = [{"id": token, "text": piece} for token, piece in tokens[: limit or None]]
    if as_json:
        terminal.print_json(report)
    else:
        _print_following(report)


def _print_following(report: dict[str, Any]) -> None:
    rows = {
        "characters": report["characters"] or "none",
        "expected": _alternatives(report["expected"]),
        "forced": _quoted(report["forced"]) if report["forced"] else "nothing",
        "may end": "yes" if report["complete"] else "no",
        "in rules": _stack(report["rules"]),
    }
    if "tokens" in report:
        rows["tokens"] = f"{report['token_count']:,} allowed"
    for label, value in rows.items():
        if value:
            print(paint(f"{label + ':':<12}", bold=True) + paint(value))
    for token in report.get("tokens", ()):
        print(f"{token['id']:>10}  {paint(_quoted(token['text']))}")
    if hidden := report.get("token_count", 0) - len(report.get("tokens", ())):
        print(f"{'':>12}and {hidden:,} more; --limit 0 lists all")


def _print_verdict(source: Source, verdict: Verdict) -> None:
    if verdict.refusal is None:
        print(paint(f"{source.file}:"), paint("accepted", "green"))
    else:
        notes = {
            "path": verdict.path or "",
            "expected": _alternatives(verdict.expected),
            "in rules": _stack(verdict.rules),
        }
        terminal.print_diagnostic(source, verdict.refusal, notes)
    for depth, part in _descend(verdict.parse):
        indent = "  " * depth if depth < 40 else f"{'':<72}({depth}) "
        matched = verdict.parsed[part.start : min(part.end, part.start + _SHOWN_TEXT)]
        more = "..." * (part.end - part.start > _SHOWN_TEXT)
        print(f"{indent}{paint(part.rule, 'cyan')} {paint(_quoted(matched))}{more}")


def _descend(parse: Parse | None) -> Iterator[tuple[int, Parse]]:
    pending = [(0, parse)] if parse else []
    while pending:
        depth, part = pending.pop()
        yield depth, part
        pending += [(depth + 1, child) for child in reversed(part.children)]


def _verdict_as_json(source: Source, verdict: Verdict) -> dict[str, Any]:
    report: dict[str, Any] = {"input": source.file, "accepted": verdict.refusal is None, "status": "accepted"}
    if refusal := verdict.refusal:
        report.update(status=refusal.code, message=refusal.message, hint=refusal.hint)
        report.update(terminal.place_as_json(source, refusal), offset=refusal.span and refusal.span.start)
        report.update(expected=verdict.expected, rules=verdict.rules, path=verdict.path)
    if verdict.parse:
        report["tree"] = _parse_as_json(verdict.parse, verdict.parsed, _JSON_TREE_DEPTH)
    return report


def _parse_as_json(parse: Parse, text: str, depth: int) -> dict[str, Any]:
    """Past a depth that JSON readers can take, `children` is null."""
    children = [_parse_as_json(child, text, depth - 1) for child in parse.children] if depth else None
    return {"rule": parse.rule, "text": text[parse.start : parse.end], "children": children}


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _alternatives(expected: list[str]) -> str:
    shown = expected[:_SHOWN_EXPECTED]
    if len(expected) > len(shown):
        shown.append(f"{len(expected) - len(shown):,} more")
    return " or ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _stack(rules: list[str]) -> str:
    if len(rules) > _SHOWN_RULES:
        rules = [*rules[:3], f"({len(rules) - _SHOWN_RULES + 1:,} more)", *rules[4 - _SHOWN_RULES :]]
    return " > ".join(rules)
