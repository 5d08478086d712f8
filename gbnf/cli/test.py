"""`gbnf test`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated, Any
from unicodedata import category

import typer

from gbnf.cli import inputs, terminal
from gbnf.cli.cases import Case, read_cases
from gbnf.cli.terminal import counted, paint
from gbnf.cli.verdicts import Matching, as_string, print_verdict, verdict_as_json
from gbnf.support import files
from gbnf.support.spans import Span
from gbnf.syntax.diagnostics import Diagnostic, Source
from gbnf.syntax.written import WrittenTree

if TYPE_CHECKING:
    from gbnf.debug.explain import Verdict

_CASES_HELP = (
    'Lines of "+ text" (must match) and "- text" (must not), or JSON: {"accept": [...], "reject": [...]}.'
)
_SHOWN = 70  # Characters of an alternative.


@inputs.with_constraint_flags(without=["whitespace"])
def run_tests(
    file: inputs.FileArgument,
    cases_file: Annotated[str, typer.Argument(metavar="CASES", help=_CASES_HELP, show_default=False)],
    *,
    flags: inputs.ConstraintFlags,
    as_json: terminal.JsonOption = False,
) -> None:
    """Try texts that must match and texts that must not, and list what none of them reached."""
    if file == cases_file == "-":
        raise typer.BadParameter("only one input can come from standard input")
    name = inputs.STDIN if cases_file == "-" else cases_file
    cases = read_cases(files.decode_text(inputs.read_bytes(cases_file), file=name), name)
    matching = Matching(inputs.read_input(file), flags)
    verdicts = [(case, matching.explain(case.text)) for case in cases]
    failures = [(case, verdict) for case, verdict in verdicts if case.must_match != (verdict.refusal is None)]
    passing = [case.text for case, verdict in verdicts if case.must_match and not verdict.refusal]
    unreached = _unreached(matching, passing)
    refused = [case for case, verdict in verdicts if not case.must_match and verdict.refusal]
    doubtful = [doubt for case in refused if (doubt := _doubt(case, matching, passing))]
    if as_json:
        failed = [
            {
                "must_match": case.must_match,
                "text": case.text,
                **verdict_as_json(Source(case.text, case.place), verdict),
            }
            for case, verdict in failures
        ]
        report = {
            "ok": not failures,
            "passed": len(cases) - len(failures),
            "failures": failed,
            "doubtful": doubtful,
            "unreached": unreached,
        }
        terminal.print_json(report)
    else:
        for case, verdict in failures:
            _print_failure(case, verdict, matching)
        for doubt in doubtful:
            print(paint(f"{doubt['input']}: {doubt['message']}", "yellow"), end="\n\n")
        _print_unreached(unreached)
        summary = f"{len(cases) - len(failures):,} of {counted(len(cases), 'case')} passed"
        print(paint(f"{name}:"), paint(summary, "red" if failures else "green"))
    if failures:
        raise typer.Exit(1)


def _doubt(case: Case, matching: Matching, passing: list[str]) -> dict[str, str] | None:
    """For a text that is refused only for what nobody sees, unless a `+` case shows that this is meant."""
    plain = re.sub(r"[^\S\r\n]", " ", "".join(c for c in case.text if category(c) != "Cf"))
    for text in dict.fromkeys([case.text, plain, case.text.rstrip(), plain.strip()]):
        for ending in ("", "\n", "\r\n", " "):
            if (near := text + ending) != case.text and not matching.explain(near).refusal:
                unseen = ["an unseen space or newline"] * (text != case.text)
                causes = unseen + [f"a missing final {'space' if ending == ' ' else 'newline'}"] * bool(
                    ending
                )
                message = f"this text is refused only for {' and '.join(causes)}: {as_string(near)} matches"
                return None if near in passing else {"input": case.place, "message": message}
    return None


def _unreached(matching: Matching, texts: list[str]) -> list[dict[str, Any]]:
    """A schema has no rules that its author knows, so nothing is listed for it."""
    from gbnf.debug.coverage import unreached

    tree = matching.binding.constraint.tree
    if not isinstance(tree, WrittenTree):
        return []
    return [
        {"rule": rule, "alternative": alternative, "line": span and tree.source.locate(span.start)[0]}
        for rule, alternative, span in unreached(tree, texts)
    ]


def _print_failure(case: Case, verdict: Verdict, matching: Matching) -> None:
    print(paint(f"{case.place}: this text must {'match' if case.must_match else 'not match'}", bold=True))
    source = Source(case.text, "<text>")
    if case.must_match:
        print_verdict(source, verdict)
    else:
        terminal.print_diagnostic(source, Diagnostic("accepted", "it is accepted", Span(0, len(case.text))))
        if isinstance(matching.binding.constraint.tree, WrittenTree):
            print_verdict(source, matching.explain(case.text, with_parse=True))
    print()


def _print_unreached(unreached: list[dict[str, Any]]) -> None:
    if unreached:
        print(paint("No text reached:", "yellow"))
    for rule, alternative, line in map(dict.values, unreached):
        what = f"rule '{rule}'"
        if alternative is not None:
            what = f"in '{rule}', the alternative {alternative[:_SHOWN]}{'...' * (len(alternative) > _SHOWN)}"
        print(" ", paint(f"line {line}: {what}" if line else what))
