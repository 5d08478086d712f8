"""Everything that is wrong or doubtful in GBNF text."""

from collections.abc import Iterator
from dataclasses import replace

from gbnf.debug.ambiguity import ambiguities
from gbnf.syntax.analysis import NEVER, Lengths, components, cycles, reachable, references, walk, within_depth
from gbnf.syntax.diagnostics import Diagnostic, warning
from gbnf.syntax.llama_cpp.compatibility import objections
from gbnf.syntax.parse.parser import parse_leniently, slips
from gbnf.syntax.ranges import characters_of, merged, without
from gbnf.syntax.rewrite.runnable import matches_nothing
from gbnf.syntax.tree import AnyChar, Chars, Literal, Node, Ref, Repeat, Sequence, SpelledToken, Tokens, Tree
from gbnf.syntax.written import WrittenTree

_WHITESPACE = merged((ord(character), ord(character)) for character in " \t\n\r\f\v\xa0\u3000")
_UNKNOWN = Literal("\ufffd")  # Stands for a rule that is missing or unreadable.


def lint(text: str, *, root: str = "root") -> list[Diagnostic]:
    """The errors and then the warnings, each in the order of the text."""
    tree, reading, errors = parse_leniently(text, root=root)
    found = [*errors, *slips(tree, reading)]
    if not reading.stopped:
        bodies = [definition.body for definition in tree.definitions]
        missing = {root, *(name for body in bodies for name in references(body))} - tree.rules.keys()
        whole = replace(tree, rules={**tree.rules, **dict.fromkeys(missing, _UNKNOWN)})
        found += within_depth(lambda: list(_findings(whole)))
        # A rule may seem unused just because its user is unreadable or misspells it.
        if root in tree.rules and not reading.unreadable:
            found += _unused(tree, {error.hint for error in errors})
        for span in reading.line_breaks:
            message = "llama.cpp ends the rule at the line break before this"
            hint = "end the previous line with the |, put the body in ( ), or run `gbnf convert`"
            found.append(warning("stock-line-break", message, span, hint))
    return sorted(found, key=lambda item: (item.severity, item.span or (0, 0)))


def _findings(tree: WrittenTree) -> Iterator[Diagnostic]:
    lengths = Lengths(tree)
    uses = {name: references(body) for name, body in tree.rules.items()}
    yield from _dead_rules(tree, lengths, uses)
    yield from _unbounded_whitespace(tree, uses)
    yield from _doubtful_spellings(tree)
    yield from ambiguities(tree, lengths, uses)
    yield from objections(tree, lengths)


def _dead_rules(tree: Tree, lengths: Lengths, uses: dict[str, list[str]]) -> Iterator[Diagnostic]:
    """The rules that match nothing by a fault of their own."""
    for component in components(uses):
        if dead := [name for name in component if lengths.rules[name] == NEVER]:
            others = dict.fromkeys((used for name in component for used in uses[name]), _UNKNOWN)
            alone = Lengths(Tree({**others, **{name: tree.rules[name] for name in component}}))
            yield from (matches_nothing(tree, name) for name in dead if alone.rules[name] == NEVER)


def _unused(tree: WrittenTree, hints: set[str]) -> Iterator[Diagnostic]:
    suggested = [name for name in tree.rules if f"did you mean '{name}'?" in hints]
    used = set().union(*(reachable(tree.rules, name) for name in [tree.root, *suggested]))
    for name, span in tree.spans.items():
        if name not in used:
            hint = f"remove it, or use it in a rule that '{tree.root}' leads to"
            yield warning("unused-rule", f"rule '{name}' is never used", span, hint)


def _unbounded_whitespace(tree: WrittenTree, uses: dict[str, list[str]]) -> Iterator[Diagnostic]:
    blank: set[str] = set()

    def is_blank(node: Node, assumed: list[str]) -> bool:
        """Whether it holds whitespace and no other text."""
        found = False
        for part in walk(node):
            if isinstance(part, Literal) and part.text:
                fits = part.text.isspace()
            elif isinstance(part, Chars | AnyChar):
                fits = bool(characters_of(part)) and not without(characters_of(part), _WHITESPACE)
            elif isinstance(part, Ref | Tokens | SpelledToken):
                fits = isinstance(part, Ref) and (part.name in blank or part.name in assumed)
            else:
                continue
            if not fits:
                return False
            found = found or not (isinstance(part, Ref) and part.name in assumed)
        return found

    for component in components(uses):
        if is_blank(Sequence(tuple(tree.rules[name] for name in component)), component):
            blank.update(component)
    message = "this whitespace has no bound, so a model can write it for ever"
    for first, *_ in cycles(uses):
        if first in blank:
            hint = "write it without recursion and with a bound, such as [ \\t\\n]{0,20}"
            yield warning("unbounded-whitespace", message, tree.spans.get(first), hint)
    for node in walk(*tree.rules.values()):
        if isinstance(node, Repeat) and node.high is None and is_blank(node.item, []):
            hint = f"give it a bound, such as {{{node.low},{node.low + 20}}}"
            yield warning("unbounded-whitespace", message, node.span, hint)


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
            if written in ("[]", "[^]"):
                hint = 'write . for any character, "" for the empty text, and \\] for a bracket in a class'
                yield warning("empty-class", f"{written} matches the empty text", node.span, hint)
            elif "\n" in written and "::=" in written:
                hint = "close it on its own line, and write a line break as \\n"
                yield warning("unclosed", "this runs on into another rule", node.span, hint)
            elif isinstance(node, SpelledToken) and (inside := node.spelling[1:-1]) in unused:
                message = f"{node.spelling} is a token of the model's vocabulary, not a rule"
                yield warning("token-for-rule", message, node.span, f"for the rule, write {inside}")
