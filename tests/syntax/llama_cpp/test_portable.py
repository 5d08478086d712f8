import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbnf.support.recursion import deep
from gbnf.syntax import tree as t
from gbnf.syntax.earley import Parser
from gbnf.syntax.llama_cpp import limits as stock_limits
from gbnf.syntax.llama_cpp.compatibility import stock_tree
from gbnf.syntax.llama_cpp.elements import lower
from gbnf.syntax.parse.parser import parse
from gbnf.syntax.printer import to_gbnf
from tests.support import stock
from tests.support.reference import all_texts, language

A, B, C = map(t.Literal, "abc")
AB = t.Chars(((97, 98),))


def converted(grammar):
    return to_gbnf(stock_tree(parse(grammar) if isinstance(grammar, str) else grammar))


def check_language(tree):
    wanted = language(tree, 4)
    text = converted(tree)
    assert {each for each in all_texts(4) if stock.accepts(text, each)} == wanted
    parser = Parser(tree)
    assert {each for each in all_texts(4) if parser.read(each).accepted} == wanted
    assert lower(parse(text)) == lower(stock_tree(tree))


@st.composite
def automata(draw):
    size = draw(st.integers(1, 5))
    label = st.sampled_from([A, B, C, AB, t.Literal("ab"), t.Choice((A, t.Sequence((C, C))))])
    edges = [draw(st.lists(st.tuples(label, st.integers(0, size - 1)), max_size=2)) for _ in range(size)]
    for state in range(size - 1):
        edges[state].append((draw(label), state + 1))
    accepting = draw(st.frozensets(st.integers(0, size - 1))) | {size - 1}
    return t.Automaton("some name", tuple(map(tuple, edges)), accepting)


@given(automata(), st.booleans())
def test_automata(automaton, repeat):
    check_language(t.Tree({"root": t.Repeat(automaton, 0, 2) if repeat else automaton}))


@given(st.frozensets(st.text("ab", max_size=3).map(lambda word: word + "c")), st.integers(0, 2))
def test_excepted_words(words, shape):
    loop = t.Automaton("key", (((AB, 0), (C, 1)), ()), frozenset({1}))
    letters = [t.Ref("letter"), t.Choice((A, t.Literal("ba"), t.Literal("bb")))]
    item = [*(t.Sequence((t.Repeat(letter, 0, None), C)) for letter in letters), loop][shape]
    check_language(t.Tree({"root": t.Distinct(t.Except(item, words)), "letter": AB}))


@pytest.mark.parametrize(("low", "high"), [(0, 2001), (2001, 2001), (2500, None), (7, 12345), (2100, 2150)])
def test_large_bounds_are_kept_exactly(low, high):
    text = converted(f'root ::= "a"{{{low},{high or ""}}} "b"')
    for count in {
        max(low - 1, 0),
        low,
        low + 1,
        *([high - 100, high - 1, high, high + 1] if high else [9999]),
    }:
        assert stock.accepts(text, "a" * count + "b") == (low <= count <= (high or count))


def test_every_count_under_a_large_bound(monkeypatch):
    monkeypatch.setattr(stock_limits, "REPETITIONS", 100)
    text = converted('root ::= "a"{3,317}')
    assert "317" not in text
    assert [count for count in range(420) if stock.accepts(text, "a" * count)] == list(range(3, 318))


def test_huge_bounds_give_small_grammars():
    text = converted("root ::= [a-z]{0,2147483647}")
    assert len(text) < 2000
    assert stock.accepts(text, "x" * 300)


@pytest.mark.parametrize(
    ("grammar", "accepted", "refused"),
    [
        ('root ::= ("a"{0,100} "b"){0,100}', "aab" * 100, "b" * 101),
        ('root ::= "a"{50}{50}', "a" * 2500, "a" * 2499),
        ("root ::= " + "(" * 400 + '"a"' + ' "b"?)' * 400, "ab", "ba"),
        ('root ::= ""* "a"', "a", ""),
        ('root ::= a_b a-b\na_b ::= "x"\na-b ::= "y"', "xy", "yx"),
        (
            "root ::= r0\n" + "".join(f'r{i} ::= "<{i}>" | r{i + 1}\n' for i in range(700)) + 'r700 ::= "z"',
            "<699>",
            "<700>",
        ),
        (
            "root ::= r0\n" + "".join(f"r{i} ::= r{i + 1} | r{i + 1}\n" for i in range(60)) + 'r60 ::= "z"',
            "z",
            "",
        ),
    ],
    ids=["product", "stacked", "deep", "empty", "names", "chain", "diamonds"],
)
@deep
def test_what_llama_cpp_refuses_is_rewritten(grammar, accepted, refused):
    text = converted(grammar)
    assert stock.accepts(text, accepted)
    assert not stock.accepts(text, refused)


def test_another_start_rule_becomes_root():
    text = to_gbnf(stock_tree(parse('root ::= "a"\npair ::= root root', root="pair")))
    assert text == 'root ::= root-2 root-2\nroot-2 ::= "a"\n'


def test_token_sets_with_one_start_do_not_abort_llama_cpp():
    text = converted("root ::= <[1,2]> | <[1,3]> | <[1,4]> | <[1]>")
    assert "((<[1,2]>))" in text
    assert stock.loads(text)


def test_dead_ends_are_removed():
    assert converted('root ::= "a" | "b" x\nx ::= "c" x') == 'root ::= "a"\n'


def test_a_grammar_that_llama_cpp_runs_is_left_alone():
    tree = parse('root ::= ("a" | x){2,5}\nx ::= [0-9]+\nunused ::= "u"')
    assert stock_tree(tree) is tree
