"""A trace as a heat map."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gbnf.debug.page import page, shown
from gbnf.debug.trace import Trace, label, percent

if TYPE_CHECKING:
    from gbnf.results import TraceChoice, TraceStep


def trace_page(trace: Trace) -> str:
    forced = sum(step.forced for step in trace.steps)
    prompt = "\n".join(map(shown, trace.prompt.split("\n")))
    tokens = "".join(_token(index, step) for index, step in enumerate(trace.steps))
    fights = [[_link(number), *map(_code, words)] for number, *words in trace.hardest()]
    steps = [
        [
            _link(index),
            _code(label(step.text)),
            "forced" if step.forced else "chosen",
            shown(percent(step.removed_mass)),
            ", ".join(f"<code>{_choice(choice)}</code>" for choice in step.top[:3]),
        ]
        for index, step in enumerate(trace.steps)
    ]
    summary = f"{trace.model} · {len(steps)} tokens, {forced} forced · {trace.stop_reason}"
    hardest = _table(["Token", "Removed", "Where", "The model wanted", "It got"], fights)
    decisions = "".join(f"<li>{_code(decision.describe())}</li>" for decision in trace.decisions)
    return page(
        f"Trace of {trace.grammar}",
        f"""<p class="faint">{shown(summary)}</p>
<pre>{prompt}</pre>
<div class="text">{tokens}</div>
<p class="faint">Probability that the grammar removed: 0% <span class="scale"></span> 100% ·
<span class="token forced">forced</span> by the grammar · Point at a token for more.</p>
{f"<h2>Values that did not fit</h2><ul>{decisions}</ul>" if decisions else ""}
<h2>Where the grammar fought the model hardest</h2>
{hardest if fights else "<p>At none of these tokens did it remove much.</p>"}
<details><summary>Every token</summary>
{_table(["Token", "Text", "How", "Removed", "The model wanted"], steps)}
</details>""",
    )


def _token(index: int, step: TraceStep) -> str:
    how = "forced" if step.forced else "chosen"
    heading = f"<b>#{index} {shown(label(step.text))}</b> {how}, {shown(percent(step.removed_mass))} removed"
    tip = "<br>".join([heading, *map(_choice, step.top)])
    text = "↵\n".join(map(shown, step.text.split("\n"))) or "·"
    return (
        f'<span class="token {how}" id="token-{index}" tabindex="0" '
        f'style="--removed:{step.removed_mass:.3f}">'
        f'<span class="tip">{tip}</span>{text}</span>'
    )


def _choice(choice: TraceChoice) -> str:
    text = shown(f"{label(choice.text)} {percent(choice.probability)}")
    return text if choice.allowed else f'<span class="refused">{text} not allowed</span>'


def _link(index: int) -> str:
    return f'<a href="#token-{index}">#{index}</a>'


def _code(text: str) -> str:
    return f"<code>{shown(text)}</code>"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "\n".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<div class="scroll"><table><tr>{head}</tr>\n{body}</table></div>'
