"""Why a text does or does not match a grammar."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import accumulate

from gbnf.constraints.composition import reading
from gbnf.grammar import Grammar, constraint_of
from gbnf.support.spans import Span
from gbnf.syntax.analysis import walk
from gbnf.syntax.diagnostics import Diagnostic
from gbnf.syntax.earley import Chart, Parse, Parser
from gbnf.syntax.printer import quoted
from gbnf.syntax.tree import EMPTY, SpelledToken, Tokens, Tree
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


def explain(grammar: Grammar, text: str, *, with_parse: bool = False) -> Verdict:
    if not with_parse and _surely_accepts(grammar, text):
        return Verdict()
    chart = read(grammar, text)
    if chart.accepted:
        return Verdict(
            parse=_shown_parse(constraint_of(grammar).tree, chart) if with_parse else None, parsed=text
        )
    verdict = verdict_of(grammar, chart, text)
    assert verdict.refusal is not None
    line = text.removesuffix("\n").removesuffix("\r")
    if line != text and chart.offset >= len(line) and read(grammar, line).accepted:
        message = "the only fault is the final newline: the text matches without it"
        hint = 'editors and `echo` add one; use --text or `printf`, or end the root rule with "\\n"?'
        refusal = Diagnostic("final-newline", message, Span(len(line), len(text)), hint)
        return Verdict(refusal)
    if chart.offset == len(text) and chart.takes("\n") and read(grammar, text + "\n").accepted:
        hint = "the only fault is a missing final newline: the text matches with one"
        return replace(verdict, refusal=replace(verdict.refusal, hint=hint))
    return verdict


def _shown_parse(tree: Tree, chart: Chart) -> Parse:
    """The parse without the hidden rules, unless there are no others."""
    whole = chart.parse()
    if not isinstance(tree, WrittenTree):
        return whole
    top: list[Parse] = []
    pending = [(whole, top)]
    while pending:
        part, siblings = pending.pop()
        if part.rule not in tree.hidden:
            siblings.append(Parse(part.rule, part.start, part.end))
            siblings = siblings[-1].children
        pending += [(child, siblings) for child in reversed(part.children)]
    return top[0]


def read(grammar: Grammar, text: str) -> Chart:
    constraint_of(grammar).runnable  # noqa: B018 (It raises if the grammar matches nothing.)
    return Parser(constraint_of(grammar).tree).read(text)


def names_tokens(grammar: Grammar) -> bool:
    return any(
        isinstance(node, Tokens | SpelledToken) for node in walk(*constraint_of(grammar).tree.rules.values())
    )


def _surely_accepts(grammar: Grammar, text: str) -> bool:
    """The quick answer. With token terminals only the chart knows, which reads them as they are spelled."""
    return not names_tokens(grammar) and grammar.accepts(text)


def verdict_of(grammar: Grammar, chart: Chart, text: str) -> Verdict:
    """Where the chart stopped, and what could have come there."""
    offset = chart.offset
    expected = _expected(constraint_of(grammar).tree, chart) + ["the end of the text"] * chart.may_end
    if chart.accepted:
        refusal = None
    elif offset == len(text):
        message = "incomplete: the text fits so far, but it ends too early"
        refusal = Diagnostic("incomplete", message, Span(offset, offset))
    else:
        message = f"wrong: {quoted(text[offset])} cannot come here"
        refusal = Diagnostic("wrong", message, Span(offset, offset + 1))
    hidden = hidden_rules(constraint_of(grammar).tree)
    rules = [frame.rule for frame in chart.stack() if frame.rule not in hidden]
    return Verdict(refusal, expected, rules)


def _expected(tree: Tree, chart: Chart) -> list[str]:
    """A terminal of Lark goes by its name, and what Lark ignores is listed only if nothing else may come."""
    stand_ins = tree.stand_ins if isinstance(tree, WrittenTree) else {}
    words: list[str] = []
    ignored: list[str] = []
    for terminal, (rule, start) in chart.expected_by_rule():
        is_named = start == chart.offset and rule.isupper() and rule in stand_ins
        (ignored if stand_ins.get(rule) == EMPTY else words).append(rule if is_named else str(terminal))
    return list(dict.fromkeys(words if words or chart.may_end else ignored))


def rules_of_pieces(grammar: Grammar, pieces: list[str], text: str) -> list[str]:
    """For each piece of a reply, the innermost of the author's rules that holds its last character, or "".

    `text` is the part of the reply that the grammar matches.
    """
    tree = constraint_of(grammar).tree
    owners = [""] * len(text)
    if isinstance(tree, WrittenTree) and (chart := reading(tree, text)).accepted:
        for _, use in _shown_parse(tree, chart).uses():
            owners[use.start : use.end] = [use.rule] * (use.end - use.start)
    start = "".join(pieces).rfind(text)
    lasts = (end - 1 - start for end in accumulate(map(len, pieces)))
    return [owners[last] if start >= 0 and 0 <= last < len(text) else "" for last in lasts]
