"""The strings of a formula: a few words, or regular languages that each have a range of lengths."""

from collections import deque
from contextlib import suppress
from functools import lru_cache
from itertools import chain, groupby
from operator import and_, not_, or_

from gbnf import limits
from gbnf.regular import charsets, dfa
from gbnf.regular.dfa import Dfa, TooLarge
from gbnf.regular.lengths import dfa_node
from gbnf.regular.nodes import Spelling
from gbnf.regular.regex import Regex
from gbnf.schema.emit import json_text
from gbnf.schema.emit.json_text import QUOTE, quoted, spelled
from gbnf.schema.parse.locations import Gap
from gbnf.schema.solve import terms
from gbnf.schema.solve.logic import POSITIVE, Logic
from gbnf.schema.solve.terms import (
    FALSE,
    STRING,
    TRUE,
    AllOf,
    Among,
    AnyOf,
    AtLeast,
    Atom,
    Branching,
    ExactlyOne,
    If,
    Matches,
    Not,
    Term,
)
from gbnf.support.caches import derived_cache
from gbnf.syntax.builder import joined, repeated
from gbnf.syntax.tree import Automaton, Except, Literal, Node, Quoted, Repeat, choice

TOO_MANY_STATES = f"it needs an automaton of more than {limits.AUTOMATON_STATES:,} states"
_TOO_LONG = f"with the pattern or format beside it, it needs more than {limits.COUNTED_STATES:,} states"


class Strings:
    def __init__(self, logic: Logic) -> None:
        self.logic = logic
        self._paid: set[object] = set()
        self._automata: dict[Term, Dfa] = {}
        self._keys: dict[int, tuple[Node, Term, list[str]]] = {}

    def holds(self, term: Term, text: str) -> bool:
        def is_true(atom: Atom) -> bool:
            if isinstance(atom, Among):
                return text in atom.members
            if isinstance(atom, Matches):
                found = atom.regex.matches(text)
                self._pay(atom.regex, atom.regex.work)
                return found
            return not isinstance(atom, AtLeast) or len(text) >= atom.count

        return self.logic.holds(self.logic.restrict(term, STRING), is_true)

    def values(self, formula: Term, gaps: list[Gap]) -> list[Node]:
        """The JSON texts of the strings."""
        if formula is TRUE:
            return [json_text.STRING]
        return [joined(QUOTE, body, QUOTE) for body in self._bodies(formula, json_text.CHAR, gaps)]

    def _bodies(self, formula: Term, any_char: Node, gaps: list[Gap]) -> list[Node]:
        """The texts between the quotation marks. `any_char` spells a character that nothing restricts."""
        found: list[Node] = []
        for part, is_quote in self.by_quoting(formula):
            own_gaps: list[Gap] = []
            if bodies := self._write(part, any_char, own_gaps):
                found += map(Quoted, bodies) if is_quote else bodies
                gaps += own_gaps
        return found

    def by_quoting(self, formula: Term) -> list[tuple[Term, bool]]:
        """The strings that the formula allows freely, and those that it allows as quotes of the source."""
        if terms.QUOTE not in self.logic.atoms(formula):
            return [(formula, False)]
        whole, unquoted = (self.logic.substitute(formula, {terms.QUOTE: truth}) for truth in (TRUE, FALSE))
        free = self.logic.both(whole, unquoted)
        return [(free, False), (self.logic.both(whole, self.logic.negation(unquoted)), True)]

    def keys(self, formula: Term, excluded: list[str], gaps: list[Gap]) -> Node | None:
        """The keys other than `excluded`, from after the opening quote, or None if there is none."""
        if formula is TRUE:
            free = joined(Repeat(json_text.KEY_CHAR, 0, None), QUOTE)
            node = Except(free, frozenset(quoted(key)[1:] for key in excluded)) if excluded else free
        elif bodies := self._bodies(self._without(formula, excluded), json_text.KEY_CHAR, gaps):
            node = joined(choice(*bodies), QUOTE)
        else:
            return None
        self._keys[id(node)] = (node, formula, excluded)
        return node

    def formula_of_keys(self, node: Node) -> Term:
        """The strings of a node that `keys` gave."""
        _, formula, excluded = self._keys[id(node)]
        return self._without(formula, excluded)

    def in_spelling(self, formula: Term, spell: Spelling) -> list[Node]:
        """The texts of the strings, without delimiters, with characters spelled otherwise than in JSON."""
        return self._write(formula, spell(charsets.ANY), [], spell)

    def _without(self, formula: Term, words: list[str]) -> Term:
        listed = self.logic.words(word for word in words if self.holds(formula, word))
        return self.logic.both(formula, self.logic.negation(listed))

    def is_empty(self, formula: Term) -> bool:
        return not self._write(formula, json_text.KEY_CHAR, [])

    def _write(self, formula: Term, any_char: Node, gaps: list[Gap], spell: Spelling = spelled) -> list[Node]:
        if terms.QUOTE in self.logic.atoms(formula):
            formula = self.logic.substitute(formula, {terms.QUOTE: TRUE})
        candidates = _candidates(formula)
        if candidates is not None:
            words = [word for word in candidates if type(formula) is Among or self.holds(formula, word)]
            if spell is spelled:
                return [Literal(quoted(word)[1:-1]) for word in words]
            return [joined(*(spell(charsets.of(character)) for character in word)) for word in words]
        bodies = []
        for low, high, language in self._by_length(self._regular(formula, gaps)):
            if language is TRUE:
                bodies.append(repeated(any_char, low, high))
            elif body := self._body(language, low, high, formula, gaps, spell):
                bodies.append(body)
        return bodies

    def _regular(self, formula: Term, gaps: list[Gap]) -> Term:
        """The formula, loosened where a pattern is irregular, since its automaton matches too much."""
        for atom, sign in self.logic.atoms(formula).items():
            if isinstance(atom, Matches) and atom.regex.irregular:
                reason = f"a grammar cannot hold {atom.regex.irregular.name}"
                gaps.append(Gap(self.logic.locations[atom], reason))
                if sign != POSITIVE:
                    formula = self.logic.relax(formula, {atom: atom})
        return formula

    def _by_length(self, formula: Term) -> list[tuple[int, int | None, Term]]:
        counts = [atom for atom in self.logic.atoms(formula) if isinstance(atom, AtLeast)]

        def at(length: int) -> Term:
            return self.logic.substitute(formula, {a: TRUE if length >= a.count else FALSE for a in counts})

        starts = sorted({0, *(atom.count for atom in counts)})
        runs = [(next(lengths), language) for language, lengths in groupby(starts, at)]
        ends = [*(start - 1 for start, _ in runs[1:]), None]
        return [(low, high, term) for (low, term), high in zip(runs, ends, strict=True) if term is not FALSE]

    def _body(
        self, language: Term, low: int, high: int | None, whole: Term, gaps: list[Gap], spell: Spelling
    ) -> Node | None:
        """Gives up the length, and then one pattern after another, for as long as the node is too large."""
        if language is TRUE:
            return repeated(spell(charsets.ANY), low, high)
        counts = {atom.count: atom for atom in self.logic.atoms(whole) if isinstance(atom, AtLeast)}
        given_up: list[Gap] = []
        attempts = {(low, high): (high or 0) + 1, (low, None): low, (0, None): 0}
        with suppress(TooLarge):
            source = language.regex if isinstance(language, Matches) else self._automaton(language)
            for bounds, count in attempts.items():
                node, too_large = _node(source, spell, *bounds)
                states = len(node.edges) if isinstance(node, Automaton) else 0
                self._pay((source, bounds), limits.COUNTED_STATES if too_large else states)
                if isinstance(source, Regex):
                    self._pay(source, source.work)
                if not too_large:
                    gaps += given_up
                    self.logic.note_bulk(whole, 0 if getattr(node, "written", None) else states)
                    return node
                if count:
                    given_up.append(Gap(self.logic.locations[counts[count]], _TOO_LONG))
        patterns = [atom for atom in self.logic.atoms(language) if isinstance(atom, Matches)]
        self.logic.spend(limits.SCHEMA_STEPS // (8 if patterns else 1))
        largest = max(patterns, key=self._size)
        gaps.append(Gap(self.logic.locations[largest], TOO_MANY_STATES))
        return self._body(self.logic.relax(language, {largest: TRUE}), low, high, whole, gaps, spell)

    def _pay(self, what: object, steps: int) -> None:
        if steps and what not in self._paid:
            self._paid.add(what)
            self.logic.spend(steps)

    def _size(self, atom: Matches) -> int:
        try:
            return len(self._automaton(atom).rows)
        except TooLarge:
            return limits.AUTOMATON_STATES + 1

    def _automaton(self, language: Term) -> Dfa:
        if language not in self._automata:
            self._automata[language] = self._build(language)
        return self._automata[language]

    def _paid_for(self, result: Dfa) -> Dfa:
        self.logic.spend(100 + len(result.rows) * (8 + len(result.classes) // 4))
        return result

    def _build(self, language: Term) -> Dfa:
        logic = self.logic
        if isinstance(language, Matches):
            try:
                return language.regex.dfa()
            finally:
                self._pay(language.regex, language.regex.work)
        if isinstance(language, Among):
            return self._paid_for(_of_words(language.members))
        if isinstance(language, Not):
            return self._paid_for(_combine((self._automaton(language.part),), not_))
        if isinstance(language, If):
            automata = [self._automaton(part) for part in (language.condition, *language.parts)]
            return self._paid_for(dfa.combine(automata, lambda test, then, other: then if test else other))
        if isinstance(language, ExactlyOne):
            automata = [self._automaton(part) for part in language.parts]
            return self._paid_for(dfa.combine(automata, lambda *verdicts: sum(verdicts) == 1))
        if not isinstance(language, AllOf | AnyOf):
            return _combine((_of_words(frozenset()),), not_) if language is TRUE else _of_words(frozenset())
        # By De Morgan's law all the lists of words become one, under an intersection as under a union.
        side = logic.negation if isinstance(language, AllOf) else lambda part: part
        lists = [words for part in language.parts if isinstance(words := side(part), Among)]
        parts = [part for part in language.parts if not isinstance(side(part), Among)]
        if lists:
            parts.append(side(logic.words(word for words in lists for word in words.values)))
        pending = deque(map(self._automaton, parts))
        while len(pending) > 1:
            join = and_ if isinstance(language, AllOf) else or_
            pending.append(self._paid_for(_combine((pending.popleft(), pending.popleft()), join)))
        return pending[0]


_of_words = lru_cache(maxsize=128)(dfa.of_words)
_combine = lru_cache(maxsize=384)(dfa.combine)


@derived_cache(256)
def _node(language: Regex | Dfa, spell: Spelling, low: int, high: int | None) -> tuple[Node | None, bool]:
    """The node, and whether it is too large. Grammars that share the node share its token masks."""
    try:
        if isinstance(language, Regex):
            return language.node(spell, low, high), False
        return dfa_node("pattern", language, spell, low, high), False
    except TooLarge:
        return None, True


def _candidates(formula: Term) -> tuple[str, ...] | None:
    """Words that include every string of the formula, if it lists any."""
    if isinstance(formula, Among):
        return formula.values
    if isinstance(formula, AllOf):
        return next((words for words in map(_candidates, formula.parts) if words is not None), None)
    if isinstance(formula, Branching):
        lists = [words for words in map(_candidates, formula.parts) if words is not None]
        return tuple(dict.fromkeys(chain(*lists))) if len(lists) == len(formula.parts) else None
    return () if formula is FALSE else None
