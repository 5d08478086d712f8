"""Everything that is wrong or doubtful in a grammar, written in GBNF or Lark."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

from gbnf import limits
from gbnf.constraints.loading import ConstraintText
from gbnf.debug.ambiguity import ambiguities
from gbnf.debug.classes import doubtful_class
from gbnf.debug.operators import two_sided_recursions
from gbnf.debug.whitespace import unbounded_whitespace
from gbnf.support.spans import Span
from gbnf.syntax.analysis import NEVER, Lengths, components, reachable, references, rule_graph, walk
from gbnf.syntax.diagnostics import Diagnostic, escaped_code, in_order, warning
from gbnf.syntax.llama_cpp.compatibility import objections
from gbnf.syntax.parse.mistakes import comments
from gbnf.syntax.parse.nodes import covering
from gbnf.syntax.parse.parser import parse_leniently, slips
from gbnf.syntax.printer import spelled
from gbnf.syntax.rewrite.runnable import matches_nothing
from gbnf.syntax.tree import AnyChar, Chars, Literal, Repeat, Sequence, SpelledToken, Tree
from gbnf.syntax.written import WrittenTree


def lint(text: str, *, root: str = "root", bound: Collection[str] = ()) -> list[Diagnostic]:
    """The errors and then the warnings in GBNF, each in the order of the text. `bound` is as for `parse`."""
    tree, reading, errors = parse_leniently(text, root=root, bound=bound)
    found = [*errors, *slips(tree, reading)]
    if not reading.stopped:
        whole = _with_missing_rules(tree)
        lengths = Lengths(whole)
        found += [*_findings(whole, lengths, bound), *_doubtful_spellings(whole)]
        found += islice(_swallowing_comments(tree.source.text), limits.REPORTED_MISTAKES)
        found += [*ambiguities(whole, lengths), *objections(whole, lengths)]
        # A rule may seem unused just because its user is unreadable or misspells it.
        if root in tree.rules and not reading.unreadable:
            found += _unused(tree, {error.hint for error in errors})
        for span in reading.line_breaks:
            message = "llama.cpp ends the rule at the line break before this"
            hint = "end the previous line with the |, put the body in ( ), or run `gbnf convert`"
            found.append(warning("stock-line-break", message, span, hint))
    return in_order(found)


def lint_lark(written: ConstraintText, *, start: str | None, bound: Collection[str]) -> list[Diagnostic]:
    """As `lint`, for Lark."""
    tree, _, found = written.lark(start, bound)
    if tree is None:
        return found
    whole = _with_missing_rules(tree)
    return in_order([*found, *_findings(whole, Lengths(whole), bound)])


def _with_missing_rules(tree: WrittenTree) -> WrittenTree:
    """A rule that is bound, missing or unreadable stands as `<name>` in examples."""
    used = {tree.root, *(name for definition in tree.definitions for name in references(definition.body))}
    return replace(tree, rules=tree.rules | {name: Literal(f"<{name}>") for name in used - tree.rules.keys()})


def _findings(tree: WrittenTree, lengths: Lengths, bound: Collection[str]) -> Iterator[Diagnostic]:
    """Those that GBNF and Lark have in common."""
    uses = rule_graph(tree.rules)
    yield from _dead_rules(tree, lengths, uses)
    yield from unbounded_whitespace(tree, uses)
    yield from two_sided_recursions(tree, uses)
    for name in bound:
        if name not in tree.rules:
            yield warning("unused-rule", f"rule '{name}' is bound, but never used", None, "remove its --rule")


def _dead_rules(tree: Tree, lengths: Lengths, uses: dict[str, list[str]]) -> Iterator[Diagnostic]:
    """The rules that match nothing by a fault of their own."""
    for component in components(uses):
        if dead := [name for name in component if lengths.rules[name] == NEVER]:
            others = dict.fromkeys((used for name in component for used in uses[name]), AnyChar())
            alone = Lengths(Tree({**others, **{name: tree.rules[name] for name in component}}))
            yield from (matches_nothing(tree, name) for name in dead if alone.rules[name] == NEVER)


def _unused(tree: WrittenTree, hints: set[str]) -> Iterator[Diagnostic]:
    suggested = [name for name in tree.rules if f"did you mean '{name}'?" in hints]
    used = set().union(*(reachable(tree.rules, name) for name in [tree.root, *suggested]))
    for name, span in tree.spans.items():
        if name not in used:
            hint = f"remove it, or use it in a rule that '{tree.root}' leads to"
            yield warning("unused-rule", f"rule '{name}' is never used", span, hint)


def _doubtful_spellings(tree: WrittenTree) -> Iterator[Diagnostic]:
    """What is legal, but seldom what the author meant."""
    unused = tree.rules.keys() - reachable(tree.rules, tree.root)
    for name, body, span in tree.definitions:
        if isinstance(body, Sequence) and not body.items:
            hint = 'write what it matches after ::=, or "" for the empty text'
            yield warning("empty-body", f"rule '{name}' has an empty body", span, hint)
        for node in walk(body):
            written = (
                tree.source.text[slice(*node.span)] if node.span and isinstance(node, Literal | Chars) else ""
            )
            if "\n" in written and "::=" in written:
                hint = "close it on its own line, and write a line break as \\n"
                yield warning("unclosed", "this runs on into another rule", node.span, hint)
            elif isinstance(node, Chars) and written:
                yield from filter(None, [doubtful_class(node, written, tree.rules)])
            elif isinstance(node, Sequence):
                yield from _dotted_ranges(node)
            elif isinstance(node, SpelledToken) and (inside := node.spelling[1:-1]) in unused:
                message = f"{node.spelling} is a token of the model's vocabulary, not a rule"
                yield warning("token-for-rule", message, node.span, f"for the rule, write {inside}")


def _dotted_ranges(node: Sequence) -> Iterator[Diagnostic]:
    """`"a".."z"`, which is four items in GBNF."""
    for low, dot, other_dot, last in zip(*(node.items[skipped:] for skipped in range(4)), strict=False):
        high = last.item if isinstance(last, Repeat) else last
        if not (isinstance(low, Literal) and isinstance(high, Literal) and dot == other_dot == AnyChar()):
            continue
        touch = dot.span and other_dot.span and dot.span.end == other_dot.span.start
        if touch and len(low.text) == len(high.text) == 1 and low.text < high.text:
            message = "this is a range in Lark and ANTLR, but in GBNF each dot is any one character"
            hint = f"write {spelled(Chars(((ord(low.text), ord(high.text)),)))}"
            yield warning("other-syntax", message, covering(low.span, high.span), hint)


def _swallowing_comments(text: str) -> Iterator[Diagnostic]:
    """`#x20`, a character in the W3C's EBNF, inside a rule or on a line that holds nothing else."""
    for span in comments(text) if "#x" in text else ():
        if code := re.match(r"#x([0-9A-Fa-f]{1,6})\b", text[span.start : span.end]):
            is_after_text = text[max(text.rfind("\n", 0, span.start), 0) : span.start].strip()
            if is_after_text or not re.search(r"\s[a-z]+ [a-z]+", text[span.start : span.end]):
                message = f"{code[0]} is a character in the W3C's EBNF, but here it starts a comment"
                hint = f'write "{escaped_code(int(code[1], 16))}"; the rest of this line is ignored'
                yield warning("other-syntax", message, Span(span.start, span.start + code.end()), hint)
