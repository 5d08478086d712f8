"""`gbnf trace`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from gbnf.cli import inputs, model_options, terminal
from gbnf.cli.terminal import paint
from gbnf.debug.explain import rules_of_pieces
from gbnf.debug.trace import Decision, Trace, label, percent
from gbnf.errors import MismatchError
from gbnf.support import files


@inputs.with_constraint_flags()
@model_options.with_model_flags(without=["mmproj", "probabilities", "confidence"], max_tokens=256)
def trace(
    file: inputs.FileArgument,
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The prompt, or - for standard input.")],
    html: Annotated[
        Path | None, typer.Option("--html", metavar="OUT.html", help="Also write a heat-map page.")
    ] = None,
    as_json: terminal.JsonOption = False,
    *,
    flags: inputs.ConstraintFlags,
    options: dict[str, Any],
    loading: dict[str, Any],
) -> None:
    """Generate, and show for each token how hard the grammar pushed the model."""
    from gbnf.model import runner_of

    if file == prompt == "-":
        raise typer.BadParameter("only one input can come from standard input")
    given = inputs.read_input(file)
    output = given.output(flags)
    if prompt == "-":
        prompt = files.decode_text(inputs.read_bytes("-"), file=inputs.STDIN)
    with model_options.open_model(loading) as loaded:
        outcome, steps, revisions = runner_of(loaded).trace(prompt, {"output": output, **options})
        pieces = [step.text for step in steps]
        text, reason = (
            ("".join(pieces), "refused")
            if isinstance(outcome, MismatchError)
            else (outcome.text, outcome.stop_reason)
        )
        rules = rules_of_pieces(given.binding(flags).constraint.tree, pieces, text)
        decisions = [Decision(each.pointer, each.wanted, each.outcome) for each in revisions]
        names = Path(given.name).name, Path(loaded.path).stem
        found = Trace(*names, prompt, text, str(reason), steps, rules, decisions)
    if as_json:
        terminal.print_json({**asdict(found), "hardest": [fight.number for fight in found.hardest()]})
    else:
        _print(found)
    if html is not None:
        terminal.write_output(html, found.as_page(), source=file)
    if isinstance(outcome, MismatchError):
        raise outcome


def _print(found: Trace) -> None:
    width = min(max([len(paint(label(step.text))) for step in found.steps], default=0), 24)
    rules = [rule.ljust(max(map(len, ["rule", *found.rules])) + 2) for rule in ["rule", *found.rules]]
    heading, *rules = rules if any(found.rules) else [""] * len(rules)
    print(paint(f"   #  {'token':<{width}}  {heading}how     removed  the model wanted", bold=True))
    for index, step in enumerate(found.steps):
        colour = "red" if step.removed_mass >= 0.9 else "yellow" if step.removed_mass >= 0.5 else None
        wanted = ", ".join(
            paint(f"{label(choice.text)} {percent(choice.probability)}") + "*" * (not choice.allowed)
            for choice in step.top[:3]
        )
        how = paint("forced", dim=True) if step.forced else "chosen"
        removed = paint(f"{percent(step.removed_mass):>7}", colour)
        print(f"{index:>4}  {paint(label(step.text)):<{width}}  {rules[index]}{how}  {removed}  {wanted}")
    print(paint("      * not allowed by the grammar", dim=True))
    print(f"\n{paint('Result', bold=True)} ({found.stop_reason}):")
    print(*map(paint, found.text.split("\n")), sep="\n")
    if found.decisions:
        print("\n" + paint("Values that did not fit:", bold=True))
        print(*(f"      {paint(decision.describe())}" for decision in found.decisions), sep="\n")
    if fights := found.hardest():
        print("\n" + paint("Where the grammar fought the model hardest:", bold=True))
    elif not found.decisions:
        print("\n" + paint("The grammar hardly fought the model.", bold=True))
    for fight in fights:
        words = f"{fight.removed} removed {fight.place}: wanted {fight.wanted}, got {fight.got}"
        print(f"{fight.number:>4}  {paint(words)}")
