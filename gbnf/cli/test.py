"""`gbnf test`."""

import re
from typing import Annotated
from unicodedata import category

import typer

from gbnf.cli import inputs, terminal
from gbnf.cli.cases import Case, read_cases
from gbnf.cli.terminal import counted, paint
from gbnf.cli.verdicts import Matching, print_verdict, verdict_as_json
from gbnf.debug.coverage import Unreached, unreached
from gbnf.debug.explain import Verdict
from gbnf.json.values import to_json
from gbnf.support import files
from gbnf.support.spans import Span
from gbnf.syntax.diagnostics import Diagnostic, Source
from gbnf.syntax.written import WrittenTree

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
    untried = unreached(matching.binding.constraint.tree, passing)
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
            "unreached": [each._asdict() for each in untried],
        }
        terminal.print_json(report)
    else:
        for case, verdict in failures:
            _print_failure(case, verdict, matching)
        for doubt in doubtful:
            print(paint(f"{doubt['input']}: {doubt['message']}", "yellow"), end="\n\n")
        _print_unreached(untried)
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
                causes = ["an unseen space or newline"] if text != case.text else []
                causes += [f"a missing final {'space' if ending == ' ' else 'newline'}"] if ending else []
                message = f"this text is refused only for {' and '.join(causes)}: {to_json(near)} matches"
                return None if near in passing else {"input": case.place, "message": message}
    return None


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


def _print_unreached(untried: list[Unreached]) -> None:
    if untried:
        print(paint("No text reached:", "yellow"))
    for rule, alternative, line in untried:
        what = f"rule '{rule}'"
        if alternative is not None:
            what = f"in '{rule}', the alternative {alternative[:_SHOWN]}{'...' * (len(alternative) > _SHOWN)}"
        print(" ", paint(f"line {line}: {what}" if line else what))
