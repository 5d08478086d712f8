"""GBNF text to a checked syntax tree."""

import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from gbnf import limits
from gbnf.support.spans import Span
from gbnf.syntax.analysis import NEVER, Lengths, references, walk
from gbnf.syntax.diagnostics import Diagnostic, Mistake, Source, warning
from gbnf.syntax.parse.mistakes import top_rule, undefined_hint
from gbnf.syntax.parse.nodes import class_members
from gbnf.syntax.parse.statements import Reading, read
from gbnf.syntax.tree import EMPTY, Chars, Literal, Ref, Tree
from gbnf.syntax.written import WrittenTree, defined_and_bound

_SUGGESTIONS = 20  # Looking for a similar name is slow in a large grammar, so only so many get one.
_FOREIGN_WORDS = {
    "-": "write a range as a class, such as [a-z], and the exception of EBNF as [^...]",
    "i": 'for Lark\'s "ab"i, which takes any case, write [aA] [bB]',
    "EOF": "that is ANTLR's; remove it, since a grammar always matches the whole text",
    "TagDispatch": "that is a macro of XGrammar; bind the text between tags to Grammar.text_without(...)",
}


def parse(
    text: str, *, root: str = "root", file: str | None = None, bound: Collection[str] = ()
) -> WrittenTree:
    """Raises GrammarError for the first mistake, and warns of those that llama.cpp lets pass.

    The rules in `bound` get their bodies elsewhere, so the text may use them but not define them.
    """
    tree, reading, errors = parse_leniently(text, root=root, file=file, bound=bound)
    if errors:
        raise tree.source.error(
            min(reading.errors, key=lambda error: error.span or (0, 0), default=errors[0])
        )
    for slip in islice(slips(tree, reading), limits.REPORTED_MISTAKES):
        warnings.warn(tree.source.render(slip), stacklevel=5)
    return tree


def parse_leniently(
    text: str, *, root: str = "root", file: str | None = None, bound: Collection[str] = ()
) -> tuple[WrittenTree, Reading, list[Diagnostic]]:
    """The rules that can be read, and every error that keeps them from being a grammar."""
    source = Source(text.lstrip("\ufeff"), file)
    reading = read(source.text)
    rules = {definition.name: definition.body for definition in reading.definitions}
    spans = {definition.name: definition.span for definition in reading.definitions}
    tree = WrittenTree(rules, root, source=source, definitions=tuple(reading.definitions), spans=spans)
    errors = list(reading.errors)
    if not reading.stopped:
        known = [*rules, *reading.unreadable, *bound]
        errors += islice(_undefined(reading, known), limits.REPORTED_MISTAKES)
        errors += [defined_and_bound(name, spans[name]) for name in bound if name in rules]
        if root not in known and (reading.written() or not errors):
            errors.append(_no_root(root, source.text, reading))
    return tree, reading, errors or too_long_a_text(tree, bound)


def too_long_a_text(tree: WrittenTree, bound: Iterable[str]) -> list[Diagnostic]:
    """The error for a grammar whose shortest text is past the limit, if it is."""
    whole = Tree(tree.rules | dict.fromkeys(bound, EMPTY))
    if limits.SHORTEST_TEXT < Lengths(whole).rules[tree.root] < NEVER:
        message = f"the grammar's shortest text is past the limit of {limits.SHORTEST_TEXT:,} characters"
        return [Diagnostic("limit", message, tree.spans.get(tree.root), "lower the repetitions' bounds")]
    return []


def _undefined(reading: Reading, known: list[str]) -> Iterator[Diagnostic]:
    defined = set(known)
    reported: set[str] = set()
    for owner, body, _ in reading.written():
        for node in walk(body):
            if isinstance(node, Ref) and node.name not in defined and node.name not in reported:
                reported.add(node.name)
                hint = f'define it with {node.name} ::= ..., or write "{node.name}" to match that text'
                if node.name in _FOREIGN_WORDS or node.name.isdigit():
                    abnf = f'write "{node.name}" for that text; ABNF\'s 2*5x is x{{2,5}}'
                    hint = _FOREIGN_WORDS.get(node.name, abnf)
                elif len(reported) <= _SUGGESTIONS:
                    # In `digits ::= digit+`, the rule itself cannot have been meant: it would never end.
                    alone = {**dict.fromkeys(references(body), EMPTY), owner: body, node.name: Ref(owner)}
                    can_recur = Lengths(Tree(alone)).rules[owner] < NEVER
                    hint = undefined_hint(node.name, [n for n in known if n != owner or can_recur]) or hint
                yield Diagnostic("undefined-rule", f"rule '{node.name}' is not defined", node.span, hint)


def _no_root(root: str, text: str, reading: Reading) -> Diagnostic:
    starts = reading.unreadable | {name: span.start for name, _, span in reading.written() if span}
    start = next((name for name in starts if name.lower() == root.lower()), None) or top_rule(text, starts)
    if start is None:
        return Diagnostic("no-root", "the grammar is empty", Span(0, 0), f'start with {root} ::= "..."')
    message = f"there is no rule '{root}', where matching starts"
    span = Span(starts[start], starts[start] + len(start))
    return Diagnostic("no-root", message, span, f"add the line {root} ::= {start}")


def slips(tree: WrittenTree, reading: Reading) -> Iterator[Diagnostic]:
    """The mistakes that llama.cpp's parser lets pass, so that such a grammar loads here too."""
    earlier: dict[str, Span | None] = {}
    for name, body, span in reading.written():
        if previous := earlier.get(name):
            line, _ = tree.source.locate(previous.start)
            message = f"rule '{name}' is defined again, which discards its definition on line {line}"
            yield Diagnostic("duplicate-rule", message, span, "join the two with |, or rename one")
        earlier[name] = span
        for node in walk(body):
            if isinstance(node, Chars) and node.span and any(low > high for low, high in node.ranges):
                with suppress(Mistake):  # A bad escape, which has its own error.
                    yield from _reversed_ranges(tree.source.text, node.span)
            elif node == Literal("") and node.span and tree.source.text[node.span.start] == "[":
                message = f"{tree.source.text[slice(*node.span)]} matches only the empty text"
                hint = 'write . for any character, "" for the empty text, and \\] for a bracket in a class'
                yield warning("empty-class", message, node.span, hint)


def _reversed_ranges(text: str, whole: Span) -> Iterator[Diagnostic]:
    for (low, high), span in class_members(text[whole.start : whole.end], whole.start):
        if low > high:
            message = f"the range {text[span.start : span.end]} is reversed, so it holds no character"
            hint = "put the lower character first; for a dash itself, write it last in the class"
            yield Diagnostic("reversed-range", message, span, hint)
