"""Why a text does or does not match a grammar."""

from dataclasses import dataclass, field, replace
from itertools import accumulate

from gbnf.constraints.composition import Binding, bound_rules, captures, reading
from gbnf.constraints.constraint import Constraint
from gbnf.support import files
from gbnf.support.spans import Span
from gbnf.syntax.diagnostics import Diagnostic
from gbnf.syntax.earley import Chart, Parse, Parser
from gbnf.syntax.printer import quoted
from gbnf.syntax.tree import EMPTY, Tree
from gbnf.syntax.written import WrittenTree, hidden_rules


@dataclass(frozen=True)
class Verdict:
    """The text is accepted unless there is a `refusal`. The offsets of `parse` are those of `parsed`."""

    refusal: Diagnostic | None = None
    expected: list[str] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)
    path: str | None = None
    parse: Parse | None = None
    parsed: str = ""


def explain(constraint: Constraint, text: str, *, with_parse: bool = False) -> Verdict:
    # The matcher is faster than the chart, but only the chart reads token terminals, as they are spelled.
    if not with_parse and not constraint.names_tokens and constraint.accepts(text):
        return Verdict()
    chart = read(constraint, text)
    if chart.accepted:
        hidden = constraint.tree.hidden if isinstance(constraint.tree, WrittenTree) else ()
        return Verdict(parse=chart.parse(without=hidden) if with_parse else None, parsed=text)
    verdict = verdict_of(constraint.tree, chart, text)
    assert verdict.refusal is not None
    line = text.removesuffix("\n").removesuffix("\r")
    if line != text and chart.offset >= len(line) and read(constraint, line).accepted:
        message = "the only fault is the final newline: the text matches without it"
        hint = 'editors and `echo` add one; use --text or `printf`, or end the root rule with "\\n"?'
        return Verdict(Diagnostic("final-newline", message, Span(len(line), len(text)), hint))
    if chart.offset == len(text) and read(constraint, text + "\n").accepted:
        hint = "the only fault is a missing final newline: the text matches with one"
        return replace(verdict, refusal=replace(verdict.refusal, hint=hint))
    return verdict


def read(constraint: Constraint, text: str) -> Chart:
    constraint.runnable  # noqa: B018 (It raises if the grammar matches nothing.)
    return Parser(constraint.tree).read(text)


def verdict_of(tree: Tree, chart: Chart, text: str) -> Verdict:
    """Where the chart stopped, and what could have come there."""
    offset = chart.offset
    expected = _expected(tree, chart) + ["the end of the text"] * chart.may_end
    if chart.accepted:
        refusal = None
    elif offset == len(text):
        message = "incomplete: the text fits so far, but it ends too early"
        refusal = Diagnostic("incomplete", message, Span(offset, offset))
    else:
        message = f"wrong: {quoted(text[offset])} cannot come here"
        refusal = Diagnostic("wrong", message, Span(offset, offset + 1))
    hidden = hidden_rules(tree)
    rules = [frame.rule for frame in chart.stack() if frame.rule not in hidden]
    return Verdict(refusal, expected, rules)


def _expected(tree: Tree, chart: Chart) -> list[str]:
    """A terminal of Lark goes by its name, and what Lark ignores is listed only if nothing else may come."""
    stand_ins = tree.stand_ins if isinstance(tree, WrittenTree) else {}
    words: list[str] = []
    ignored: list[str] = []
    for terminal, (rule, start) in chart.expected():
        is_named = start == chart.offset and rule.isupper() and rule in stand_ins
        (ignored if stand_ins.get(rule) == EMPTY else words).append(rule if is_named else str(terminal))
    return list(dict.fromkeys(words if words or chart.may_end else ignored))


def invalid_value(binding: Binding, text: str) -> Diagnostic | None:
    """The first value in a matching text that fails its schema, or the validators of its Python type."""
    tree = binding.constraint.tree
    parts = [("wrong", binding, Span(0, len(text)))]
    if any(rule.binding.constraint.schema for rule in bound_rules(tree).values()):
        parts += [(f"wrong in '{name}'", inner, Span(*ends)) for name, inner, *ends in captures(tree, text)]
    for heading, inner, span in parts:
        if problem := _problem(inner, text[slice(*span)]):
            return Diagnostic("wrong", f"{heading}: {problem}", span)
    return None


def _problem(binding: Binding, text: str) -> Exception | None:
    if binding.constraint.schema:
        from gbnf.schema.compiler import Mismatch

        try:
            binding.constraint.schema.validate(files.parse_json(text))
        except Mismatch as mismatch:
            return mismatch
    if binding.convert:
        from gbnf.schema.python.types import ConversionError

        try:
            binding.convert(text)
        except ConversionError as error:
            return error
    return None


def rules_of_pieces(tree: Tree, pieces: list[str], text: str) -> list[str]:
    """For each piece of a reply, the innermost of the author's rules that holds its last character, or "".

    `text` is the part of the reply that the grammar matches.
    """
    owners = [""] * len(text)
    if isinstance(tree, WrittenTree) and (chart := reading(tree, text)).accepted:
        for _, use in chart.parse(without=tree.hidden).uses():
            owners[use.start : use.end] = [use.rule] * (use.end - use.start)
    start = "".join(pieces).rfind(text)
    lasts = (end - 1 - start for end in accumulate(map(len, pieces)))
    return [owners[last] if start >= 0 and 0 <= last < len(text) else "" for last in lasts]
