"""Writes normal forms as rules in a notation other than JSON."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import product

from gbnf.regular import charsets
from gbnf.regular.nodes import Spelling, plain
from gbnf.regular.regex import Regex
from gbnf.schema.emit import json_text
from gbnf.schema.emit.json_text import LAYOUTS
from gbnf.schema.emit.notation import CONSTANTS, KEY, Brackets, Nested, Notation, Quoting
from gbnf.schema.emit.rules import RuleEmitter
from gbnf.schema.solve.algebra import Algebra
from gbnf.schema.solve.machines import Form, Machine
from gbnf.schema.solve.terms import ARRAY, FALSE, OBJECT, STRING, TRUE, Matches, Term
from gbnf.syntax.builder import joined
from gbnf.syntax.tree import EMPTY, Literal, Node, Quoted, Ranges, Repeat, Sequence, choice

_ESCAPES = {"\\": "\\", "'": "'", '"': '"', "\n": "n", "\r": "r", "\t": "t"}


class NotationEmitter(RuleEmitter):
    """Leaves repeated items and keys to validation, as the matcher looks for them only in JSON."""

    def __init__(self, algebra: Algebra, notation: Notation, beside: RuleEmitter | None = None) -> None:
        super().__init__(algebra, LAYOUTS["spaced"], beside)
        self._notation = notation
        self._nested = [self._emitter(nested) for nested in notation.nested]

    def _emitter(self, notation: Nested) -> RuleEmitter:
        if isinstance(notation, Notation):
            return NotationEmitter(self.algebra, notation, self)
        return self if notation == "same" else RuleEmitter(self.algebra, self.layout, self)

    def root_options(self, root: Term) -> list[Node]:
        return [self.container(machine, "root") for machine in self.algebra.form(root).machines]

    def options(self, term: Term, name: str) -> list[Node]:
        form, labels = self.algebra.form(term), self._notation.labels
        options = [
            _framed(labels.array if machine.kind == ARRAY else labels.object, nested.container(machine, name))
            for machine in form.machines
            for nested in self._nested
        ]
        for scalar in form.scalars:
            first = scalar.items[0] if type(scalar) is Sequence else scalar
            text = first.text if type(first) is Literal else ""
            if scalar is json_text.BOOLEAN or text in CONSTANTS:
                label = labels.null if text == "null" else labels.boolean
                words = CONSTANTS[text] if text else CONSTANTS["true"] + CONSTANTS["false"]
                options += [Literal(label + word) for word in words]
            elif not text.startswith('"'):
                options.append(_framed(labels.number, self.linked(scalar)))
        return options + self._strings(self.algebra.logic.restrict(term, STRING), self._notation.strings)

    def inline(self, form: Form) -> Node | None:
        return None

    def enclosed(self, machine: Machine, members: Node | None, may_be_empty: bool) -> Node:
        brackets = self._brackets(machine.kind)
        filled = [joined(_framed(brackets.open, members), _either(brackets.closes))] if members else []
        return choice(*filled, *[_framed(brackets.empty, EMPTY)] * (may_be_empty or not members))

    def separator(self, kind: int) -> Node:
        return _either(self._brackets(kind).separators)

    def member(self, key: str | Node | None, value: Node) -> Node:
        if key is None:
            return value
        quotings = (self._notation.key, *self._notation.other_keys)
        before, repeats, after = self._notation.after_value.partition(KEY)
        if isinstance(key, str):
            written = _either(_delimited(key, quoting) for quoting in quotings)
            again: Node = Literal(key) if repeats else EMPTY
        else:
            written = self._free_keys(key, quotings)
            # No grammar can make a closing tag repeat a free key, so the reader takes any.
            again = self._free_keys(key, quotings[:1]) if repeats else EMPTY
        return joined(_framed("", written, self._notation.colon), value, _framed(before, again, after))

    def _free_keys(self, keys: Node, quotings: tuple[Quoting, ...]) -> Node:
        logic = self.algebra.logic
        formula = self.algebra.strings.formula_of_keys(keys)
        if not self._notation.key.close:
            formula = logic.both(formula, logic.negation(logic.words([""])))
        return choice(*self._strings(logic.restrict(formula, STRING), quotings))

    def _brackets(self, kind: int) -> Brackets:
        return self._notation.object if kind == OBJECT else self._notation.array

    def _strings(self, formula: Term, quotings: tuple[Quoting, ...]) -> list[Node]:
        logic, strings = self.algebra.logic, self.algebra.strings
        found = []
        for quoting, (part, is_quote) in product(quotings, strings.by_quoting(formula)):
            if part is FALSE:
                continue
            if not quoting.escapes:
                ends_early = logic.make(Matches, _early_end(quoting))
                bodies = strings.in_spelling(logic.both(part, logic.negation(ends_early)), plain)
            elif part is TRUE:
                bodies = [_any_literal(quoting)]
            else:
                bodies = strings.in_spelling(part, _escaping(quoting.close))
            bodies = [Quoted(body, escaped=quoting.escapes) for body in bodies] if is_quote else bodies
            found += [_framed(quoting.open, body, quoting.close) for body in bodies]
        return found


def _framed(before: str, node: Node, after: str = "") -> Node:
    return joined(Literal(before) if before else EMPTY, node, Literal(after) if after else EMPTY)


def _either(texts: Iterable[str]) -> Node:
    return choice(*(_framed(text, EMPTY) for text in texts))


@cache
def _early_end(quoting: Quoting) -> Regex:
    """Finds a terminator in a string, also one that only the terminator after the string completes."""
    ends = quoting.terminators
    # A last line break is no fault where a closing tag may come with or without one of its own.
    starts = {end[:length] for end in ends for length in range(1, len(end))} - {"\n"}
    overlaps = [
        start
        for start in sorted(starts)
        if any(end in (start + last)[: len(start) + len(end) - 1] for end in ends for last in ends)
    ]
    patterns = [
        *map(re.escape, (*ends, *quoting.reserved)),
        *(rf"{re.escape(start)}\Z" for start in overlaps),
    ]
    return Regex("|".join(patterns), search=True, name="text", flags=0)


def _delimited(key: str, quoting: Quoting) -> str:
    special = f"\\\n\r\t{quoting.close}" if quoting.escapes else ""
    return quoting.open + "".join(f"\\{_ESCAPES[c]}" if c in special else c for c in key) + quoting.close


@cache
def _escaping(quote: str) -> Spelling:
    def character(ranges: Ranges) -> Node:
        bare = charsets.intersection(ranges, charsets.complement(charsets.of(f"\\{quote}")))
        escapes = [f"\\{_ESCAPES[c]}" for c in _ESCAPES if charsets.intersection(ranges, charsets.of(c))]
        return choice(*([plain(bare)] if bare else []), *map(Literal, escapes))

    return cache(character)


@cache
def _any_literal(quoting: Quoting) -> Node:
    """The inside of any Python string. Some templates escape no quotes, so only a terminator ends it."""
    quote = Literal(quoting.close)
    escape = joined(Literal("\\"), plain(charsets.ANY))

    def other_than(characters: str) -> Node:
        return choice(plain(charsets.complement(charsets.of(f"\\{quoting.close}{characters}"))), escape)

    if not quoting.terminators:
        return Repeat(other_than(""), 0, None)
    inner_quote = joined(Repeat(quote, 1, None), other_than("".join(end[-1] for end in quoting.terminators)))
    return joined(Repeat(choice(other_than(""), inner_quote), 0, None), Repeat(quote, 0, None))
