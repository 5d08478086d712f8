"""Regular expressions, from their text to the syntax tree."""

import re
from contextlib import suppress

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.regular.determinise import determinise
from gbnf.regular.dfa import Dfa, TooLarge
from gbnf.regular.dialects import PARSERS
from gbnf.regular.expression import as_full_match, has_look
from gbnf.regular.lengths import dfa_node
from gbnf.regular.nodes import Spelling, expression_node, plain, runs_node
from gbnf.regular.parser import error_at, parse
from gbnf.support.caches import derived_cache
from gbnf.support.threads import cached_property
from gbnf.syntax.tree import Automaton, Node, Ranges, Tree

_FEW_STATES = 32


class Regex:
    """A parsed pattern, and what has been worked out from it so far."""

    def __init__(
        self,
        source: str,
        *,
        search: bool,
        name: str = "pattern",
        flags: int | None = None,
        dialect: str = "ecma",
    ) -> None:
        self.source = source
        self.name = name
        self.work = 0  # The steps that went into its automaton, for callers that keep a budget.
        self.early: Ranges = ()  # See `dfa_node`.
        # `flags` are those of a pattern that Python has compiled.
        parsed = PARSERS[dialect](source) if flags is None else parse(source, python_flags=flags)
        self.irregular = parsed.irregular
        self.expression = as_full_match(parsed.expression, search=search)
        self._translation = parsed.translation if search else rf"\A(?:{parsed.translation})\Z"

    @cached_property
    def _dfa(self) -> Dfa | None:
        try:
            automaton, steps = determinise(self.expression)
        except TooLarge:
            automaton, steps = None, limits.AUTOMATON_STEPS
        self.work = steps // 2
        return automaton

    def dfa(self) -> Dfa:
        """Raises TooLarge."""
        if self._dfa is None:
            raise TooLarge
        return self._dfa

    def matches(self, text: str) -> bool:
        """The exact verdict, also for an irregular pattern. Linear in time where there is an automaton."""
        if self._dfa is not None:
            if not self._dfa.matches(text):
                return False
            if not self.irregular:
                return True
        import regex

        try:
            return regex.search(self._translation, text, timeout=limits.REGEX_SECONDS) is not None
        except (regex.error, TimeoutError, OverflowError, MemoryError) as error:
            raise GrammarError(f"the pattern {self.source[:80]!r} cannot be checked: {error}") from None

    def node(self, spell: Spelling, low: int = 0, high: int | None = None) -> Node | None:
        """The matches of `low` to `high` characters, or None if there is none. Raises TooLarge."""
        if node := runs_node(self.expression, spell, low, high):
            return node
        can_be_written = not has_look(self.expression)
        if self._dfa is None and (low, high) == (0, None) and can_be_written:
            return expression_node(self.expression, spell)
        automaton = self.dfa()
        node = dfa_node(self.name, automaton, spell, low, high, early=self.early)
        if (
            isinstance(node, Automaton)
            and can_be_written
            and len(node.edges) > max(_FEW_STATES, len(self.source))
        ):
            longest = automaton.longest[0]
            if low <= automaton.shortest[0] and (high is None or (longest is not None and longest <= high)):
                with suppress(TooLarge):
                    node.written = expression_node(self.expression, spell)
        return node


@derived_cache(2048)
def searching(pattern: str, dialect: str = "ecma") -> Regex:
    """A pattern that may match anywhere in the text, as in JSON Schema."""
    if dialect not in PARSERS:
        raise GrammarError(f"the dialect must be one of {', '.join(PARSERS)}, not {dialect!r:.40}")
    return Regex(pattern, search=True, dialect=dialect)


def regex_tree(pattern: str | re.Pattern[str]) -> Tree:
    """The texts that match in full. A string is read as ECMA-262, a compiled pattern as Python reads it."""
    source, flags = (pattern.pattern, pattern.flags) if isinstance(pattern, re.Pattern) else (pattern, None)
    if not isinstance(source, str):
        raise TypeError(f"the pattern must be a str or a compiled str pattern, not {type(source).__name__}")
    try:
        regex = Regex(source, search=False, flags=flags)
        if regex.irregular:
            raise error_at(source, regex.irregular.position, f"a grammar cannot hold {regex.irregular.name}")
        node = regex.node(plain)
    except RecursionError:
        raise GrammarError("the regular expression is nested too deeply") from None
    except TooLarge:
        raise GrammarError(
            f"the regular expression needs an automaton of more than {limits.AUTOMATON_STATES:,} states; "
            "lower its counts or remove its look-arounds"
        ) from None
    if node is None:
        raise GrammarError(f"the regular expression {source[:80]!r} matches nothing")
    return Tree({"root": node})
