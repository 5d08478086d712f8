"""Matches texts against a constraint that was named on the command line, and prints the verdicts."""

from dataclasses import replace
from functools import cache
from typing import Any

from gbnf.cli import inputs, terminal
from gbnf.cli.terminal import paint
from gbnf.constraints.constraint import Constraint
from gbnf.debug.explain import Verdict, explain, invalid_value
from gbnf.grammar import Grammar
from gbnf.json.values import to_json
from gbnf.syntax.diagnostics import Source
from gbnf.syntax.earley import Parse

_SHOWN_EXPECTED = 12
_SHOWN_RULES = 10
_SHOWN_TEXT = 60
_JSON_TREE_DEPTH = 200


class Matching:
    """JSON may have any layout, unless a `Grammar` has fixed one. Values are validated too."""

    def __init__(self, given: inputs.Input, flags: inputs.ConstraintFlags) -> None:
        flags = replace(flags, whitespace="flexible")
        self.binding = given.binding(flags)
        self._any_layout = self.binding.constraint.schema and not isinstance(given.value, Grammar)

        def in_any_order(extra_keys: bool) -> Constraint:
            wider = replace(flags, key_order="any", extra_keys=extra_keys or flags.extra_keys)
            return given.binding(wider).constraint

        self._in_any_order = cache(in_any_order)

    def explain(self, text: str, *, with_parse: bool = False) -> Verdict:
        if self._any_layout:
            from gbnf.debug.explain_json import explain_json

            verdict = explain_json(self.binding.constraint, self._in_any_order, text, with_parse=with_parse)
        else:
            verdict = explain(self.binding.constraint, text, with_parse=with_parse)
        return verdict if verdict.refusal else replace(verdict, refusal=invalid_value(self.binding, text))


def print_verdict(source: Source, verdict: Verdict) -> None:
    if verdict.refusal is None:
        print(paint(f"{source.file}:"), paint("accepted", "green"))
    else:
        notes = {
            "path": verdict.path or "",
            "expected": alternatives(verdict.expected),
            "in rules": rule_stack(verdict.rules),
        }
        terminal.print_diagnostic(source, verdict.refusal, notes)
    for depth, part in verdict.parse.uses() if verdict.parse else ():
        indent = "  " * depth if depth < 40 else f"{'':<72}({depth}) "
        matched = verdict.parsed[part.start : min(part.end, part.start + _SHOWN_TEXT)]
        more = "..." * (part.end - part.start > _SHOWN_TEXT)
        print(f"{indent}{paint(part.rule, 'cyan')} {paint(to_json(matched))}{more}")


def verdict_as_json(source: Source, verdict: Verdict) -> dict[str, Any]:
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


def alternatives(expected: list[str]) -> str:
    shown = expected[:_SHOWN_EXPECTED]
    if len(expected) > len(shown):
        shown.append(f"{len(expected) - len(shown):,} more")
    return " or ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def rule_stack(rules: list[str]) -> str:
    if len(rules) > _SHOWN_RULES:
        rules = [*rules[:3], f"({len(rules) - _SHOWN_RULES + 1:,} more)", *rules[4 - _SHOWN_RULES :]]
    return " > ".join(rules)
