import re

import pytest

from gbnf import Grammar, GrammarError
from gbnf.regular import dfa
from gbnf.regular.lengths import _expanded, _in_blocks, dfa_node
from gbnf.regular.nodes import plain
from gbnf.regular.regex import Regex, searching
from gbnf.syntax.tree import Tree
from tests.support import stock
from tests.support.matching import accepts
from tests.support.patterns import fuzz_runs, random_pattern, random_text

CASES = [
    (r"\d{3}-\d{4}", ["555-0199"], ["555-019", "x555-0199", "٣55-0199"]),
    (r"^(yes|no)$", ["no"], ["yesno"]),
    (r"(?i)gr[ae]y", ["GREY"], ["groy"]),
    (r"(?<year>\d+)\b.*(?<!x)", ["1 a"], ["1a", "1 x"]),
    (r"\p{Script=Greek}+\u{1F600}\ud83d\ude00", ["αβ😀😀"], ["a😀😀"]),
    (r"[^]\cJ[\w-.]a{,2}", ["\n\n-a{,2}"], ["\n\n-a"]),
    (r"(a|b)*a(a|b){40}", ["ba" + "b" * 40], ["b" * 41]),
    (r"(a*b?|){3}(a|b)*a(a|b){40}", ["a" * 41], ["a" * 40]),
    (r"a{3000,5000}", ["a" * 3000], ["a" * 2999, "a" * 5001]),
    ("", [""], ["a"]),
    (re.compile(r"a . b  # any", re.X | re.S | re.I), ["A\nb"], ["a . b"]),
    (re.compile(r"\d\W"), ["٣-"], ["1é"]),
    (re.compile(r"\d\W", re.A), ["1é"], ["٣-"]),
]


@pytest.mark.parametrize(("pattern", "matches", "others"), CASES, ids=lambda case: str(case)[:20])
def test_from_regex(pattern, matches, others):
    grammar = Grammar.from_regex(pattern)
    portable = grammar.to_gbnf()
    for text in matches + others:
        assert grammar.accepts(text) == stock.accepts(portable, text) == (text in matches), text


@pytest.mark.parametrize(
    ("pattern", "column", "words"),
    [
        ("ab(c", 3, "never closed"),
        ("ab)", 3, "closes no group"),
        ("a[bc", 2, "never closed"),
        ("[z-a]", 2, "reversed"),
        ("a**", 3, "nothing to repeat"),
        ("a{3,2}", 2, "wrong order"),
        (r"a\q", 2, "not a known escape"),
        (r"\p{Nope}", 1, "no Unicode property"),
        (r"(a)\1", 4, "back-reference"),
        (r"\2", 1, "no group 2"),
        ("a++", 2, "possessive"),
        ("(" * 100_000 + ")" * 100_000, 1001, "nested"),
    ],
    ids=lambda case: str(case)[:20],
)
def test_a_mistake_names_its_place(pattern, column, words):
    with pytest.raises(GrammarError, match=words) as caught:
        Grammar.from_regex(pattern)
    assert caught.value.column == column


def test_patterns_that_cannot_be_used():
    with pytest.raises(GrammarError, match="matches nothing"):
        Grammar.from_regex("a^b")
    with pytest.raises(GrammarError, match="states"):
        Grammar.from_regex("(?!(a|b)*a(a|b){40}$).*")
    with pytest.raises(TypeError):
        Grammar.from_regex(re.compile(b"a"))


def test_an_irregular_pattern_is_still_checked_exactly():
    regex = searching(r"^(?<q>['\"])\w+\k<q>$")
    assert [regex.matches(text) for text in ("'a'", "'a\"", "'é'", "'a'\n")] == [True, False, False, False]


def test_automata_are_minimal():
    assert len(Regex("(a|b)*abb", search=False).dfa().rows) == 4
    automaton = Regex("a+b", search=True).dfa()
    assert not dfa.combine([automaton, dfa.combine([automaton], lambda a: not a)], lambda a, b: a and b)


@pytest.mark.parametrize(
    "count",
    [dfa_node, _expanded, lambda *arguments: _in_blocks(*arguments, 2)],
    ids=["short form", "singly", "blocks"],
)
def test_lengths_are_counted_exactly(count):
    for seed, rng in fuzz_runs(60):
        automaton = Regex(random_pattern(rng, 1), search=rng.random() < 0.5).dfa()
        low = rng.randint(0, 4)
        high = rng.choice([None, low + rng.randint(0, 3)])
        node = count("x", automaton, plain, low, high) if 0 < len(automaton.rows) < 12 else False
        for text in (random_text(rng) for _ in range(0 if node is False else 60)):
            fits = automaton.matches(text) and low <= len(text) <= (99 if high is None else high)
            assert (node is not None and accepts(Tree({"root": node}), text)) == fits, (seed, text)


def test_nested_counts_print_as_they_are_written():
    text = Grammar.from_regex(r"([^\n]{1,20}\n){1,10}").to_gbnf()
    assert len(text) < 60
    assert [stock.accepts(text, "a" * length + "\nb\n") for length in (20, 21)] == [True, False]
