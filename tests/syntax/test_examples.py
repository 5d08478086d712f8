import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnf
from gbnf.grammar import constraint_of
from gbnf.syntax import tree as t
from gbnf.syntax.examples import example
from gbnf.syntax.parse.parser import parse
from tests.support.grammars import grammar_texts


@given(grammar_texts(), st.integers(0, 99))
def test_examples_match(text, seed):
    grammar = gbnf.Grammar.from_string(text)
    assert grammar.accepts(example(constraint_of(grammar).tree, seed, fuel=6))


def test_examples_are_varied_and_repeatable():
    grammar = gbnf.Grammar.from_file("arithmetic")
    texts = [grammar.example(seed=seed) for seed in range(50)]
    assert len(set(texts)) > 45
    assert texts == [grammar.example(seed=seed) for seed in range(50)]


def test_examples_of_an_explosive_grammar_end():
    tree = parse('root ::= root root root root root | x\nx ::= root | "a"')
    assert max(len(example(tree, seed)) for seed in range(50)) < 1000


def test_examples_hold_no_surrogates():
    tree = parse("root ::= [\\uD7FF-\\uE000]{20}")
    assert set(example(tree, 0)) == {"\ud7ff", "\ue000"}


def test_an_excepted_word_never_comes():
    word = t.Sequence((t.Repeat(t.Literal("a"), 0, None), t.Literal(".")))
    tree = t.Tree({"root": t.Except(word, frozenset({".", "a.", "aa."}))})
    assert min(len(example(tree, seed)) for seed in range(50)) == 4


def test_distinct_items_differ_even_when_all_are_needed():
    item = t.Choice(tuple(t.Literal(str(number)) for number in range(20)))
    more = t.Repeat(t.Sequence((t.Literal(", "), item)), 19, None)
    tree = t.Tree({"root": t.Distinct(t.Sequence((t.Literal("["), item, more, t.Literal("]"))))})
    assert all(sorted(json.loads(example(tree, seed))) == list(range(20)) for seed in range(10))


def test_tokens_are_written_as_they_are_spelled():
    assert example(parse('root ::= <think> "a" <[7]>')) == "<think>a<[7]>"


def test_no_example_of_nothing():
    with pytest.raises(gbnf.GrammarError, match="matches nothing"):
        example(parse('root ::= "a" root'))


def test_no_example_past_the_limit():
    with pytest.raises(gbnf.GrammarError, match="limit"):
        example(t.Tree({"root": t.Repeat(t.Literal("a"), 10**9, None)}))
