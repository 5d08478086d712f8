"""Finds grammars that read one text in many ways. llama.cpp tries every token on every reading."""

from collections.abc import Iterator
from itertools import groupby, islice

from gbnf.errors import GrammarError
from gbnf.syntax.analysis import Lengths, cycles, references, rule_graph, walk
from gbnf.syntax.diagnostics import Diagnostic, warning
from gbnf.syntax.earley import Parser
from gbnf.syntax.examples import example
from gbnf.syntax.parse.nodes import covering
from gbnf.syntax.printer import operator, quoted, spelled
from gbnf.syntax.tree import Choice, Group, Node, Ref, Repeat, Sequence, Tree

_LOOPS = 100  # Loops that are tried with sample texts.
_SAMPLES = 12
_SAMPLE_LENGTH = 40
_SLOW = "which is slow in llama.cpp"


def ambiguities(tree: Tree, lengths: Lengths) -> Iterator[Diagnostic]:
    recursions = map(frozenset, cycles(rule_graph(tree.rules)))
    cycle_of = {name: members for members in recursions for name in members}
    for name, body in tree.rules.items():
        for node in walk(body):
            if isinstance(node, Sequence):
                yield from _chains(node, tree)
            elif isinstance(node, Repeat):
                yield from _counted_optionals(node, lengths)
            elif isinstance(node, Choice):
                yield from _shared_starts(node, name, cycle_of.get(name, frozenset()))
    yield from _splittable_loops(tree, lengths)


def _bare(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.item
    return node


def _chains(node: Sequence, tree: Tree) -> Iterator[Diagnostic]:
    """`x? x? x?` and `x* x*`, also where a rule is the `x?`."""

    def repetition(item: Node) -> Repeat | None:
        item = _bare(tree.rules[item.name] if isinstance(item, Ref) else item)
        return item if isinstance(item, Repeat) and item.low != item.high else None

    for repeated, group in groupby(node.items, lambda item: (r := repetition(item)) and r.item):
        items = list(group)
        repeats = [r for item in items if (r := repetition(item))]
        if repeated and len(items) >= (2 if all(r.high != 1 for r in repeats) else 3):
            highs = [r.high for r in repeats if r.high is not None]
            bounds = operator(sum(r.low for r in repeats), sum(highs) if len(highs) == len(items) else None)
            message = f"these {len(items)} repetitions can share one text in many ways, {_SLOW}"
            hint = f"write {spelled(repeated)}{bounds}"
            yield warning("optional-chain", message, covering(items[0].span, items[-1].span), hint)


def _counted_optionals(node: Repeat, lengths: Lengths) -> Iterator[Diagnostic]:
    """`(x?){9}`, which llama.cpp writes out as a chain."""
    if node.high is not None and node.high > 2 and lengths.nullable(node.item):
        inner = _bare(node.item)
        hint = "repeat a part that cannot be empty"
        if isinstance(inner, Repeat) and inner.low == 0:
            hint = f"write {spelled(inner.item)}{operator(0, inner.high and inner.high * node.high)}"
        message = f"each round of this repetition may be empty, so they share one text in many ways, {_SLOW}"
        yield warning("optional-chain", message, node.span, hint)


def _shared_starts(node: Choice, name: str, cycle: frozenset[str]) -> Iterator[Diagnostic]:
    """Alternatives that are the same, or the same up to a recursion."""
    options: set[Node] = set()
    starts: set[tuple[Node, ...]] = set()
    for option in node.options:
        items = option.items if isinstance(option, Sequence) else (option,)
        recursion = next((i for i, item in enumerate(items) if cycle.intersection(references(item))), None)
        start = items[: recursion + 1] if recursion is not None else ()
        if option in options and option.span:
            yield warning(
                "duplicate-alternative", "this alternative is there already", option.span, "remove it"
            )
        elif start in starts and start != (Ref(name),):  # Left recursion becomes a loop.
            message = (
                f"alternatives share this start, so each level of nesting multiplies the readings, {_SLOW}"
            )
            hint = f"write it once: {spelled(Sequence(start))} ( ... | ... )"
            yield warning("ambiguous", message, covering(start[0].span, start[-1].span), hint)
        options.add(option)
        if start:
            starts.add(start)


def _splittable_loops(tree: Tree, lengths: Lengths) -> Iterator[Diagnostic]:
    """Loops such as `("a" | "aa")*`, shown up by a text that is both one round and several."""
    parser = Parser(tree)
    loops = (
        node
        for node in walk(*tree.rules.values())
        if isinstance(node, Repeat)
        and (node.high is None or node.high > max(node.low, 3))
        and isinstance(node.item, Group | Ref | Repeat)
        and 0 < lengths.of(node.item) <= _SAMPLE_LENGTH
    )
    for loop in islice(loops, _LOOPS):
        several = Repeat(loop.item, 2, None)
        try:
            samples = sorted({example(tree, seed, start=loop.item, fuel=6) for seed in range(_SAMPLES)})
            short = (text for text in sorted(samples, key=len) if len(text) <= _SAMPLE_LENGTH)
            witness = next((text for text in short if parser.read(text, several).accepted), None)
        except GrammarError:  # Too large to try.
            continue
        if witness is not None:
            rounds = _rounds(parser, loop.item, witness)
            message = f"this loop reads {quoted(witness)} both as ‹{witness}› and as {rounds}, {_SLOW}"
            hint = "repeat only at one level, or end each round with a separator"
            yield warning("ambiguous", message, loop.span, hint)


def _rounds(parser: Parser, item: Node, text: str) -> str:
    """A text of several rounds, with each in angle quotes."""
    for cut in range(1, len(text)):
        if parser.read(text[:cut], item).accepted and parser.read(text[cut:], Repeat(item, 1, None)).accepted:
            is_last = parser.read(text[cut:], item).accepted
            return f"‹{text[:cut]}›" + (f"‹{text[cut:]}›" if is_last else _rounds(parser, item, text[cut:]))
    return f"‹{text}›"
