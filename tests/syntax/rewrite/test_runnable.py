import pytest
from hypothesis import given, settings

import gbnf
from gbnf.syntax.analysis import walk
from gbnf.syntax.llama_cpp.compatibility import stock_tree
from gbnf.syntax.parse.parser import parse
from gbnf.syntax.printer import to_gbnf
from gbnf.syntax.rewrite.runnable import resolve_tokens, runnable
from gbnf.syntax.tree import Tokens
from tests.support.grammars import grammar_texts
from tests.support.reference import SMALL_TERMINALS
from tests.support.rewriting import check_rewriting

pytestmark = pytest.mark.filterwarnings("ignore:the range")


@settings(max_examples=200)
@given(grammar_texts(terminals=SMALL_TERMINALS))
def test_rewriting_keeps_the_language_and_llama_cpp_runs_the_result(text):
    check_rewriting(text)


@pytest.mark.parametrize(
    "text",
    [
        'root ::= root "a" | "b"',
        'root ::= root | "a"',
        'root ::= root root | "a" | ""',
        'root ::= x root "c" | "b"\nx ::= y\ny ::= "a" | ""',
        'root ::= x | "a"\nx ::= y "b"? | "c"\ny ::= root "c"?',
        'root ::= (root "a")* "b"',
        'root ::= (root{2,3} | "a")? "b"?',
        'root ::= (("a"? "b"?)* "c"?){2,3}',
        'root ::= x y\nx ::= "a"? y?\ny ::= x | "b"',
        'root ::= x{3}\nx ::= ""',
        'root ::= "a" | "b" dead\ndead ::= "c" dead',
    ],
)
def test_hard_cases(text):
    check_rewriting(text)


def test_direct_left_recursion_becomes_a_loop():
    tree = parse('root ::= root "+" n | root "-" n | n\nn ::= [0-9]')
    assert to_gbnf(stock_tree(tree)) == 'root ::= n ("+" n | "-" n)*\nn ::= [0-9]\n'


def test_nested_loops_over_optional_parts_stay_small():
    text = '"a"?'
    for _ in range(40):
        text = f'("b"? {text})*'
    assert len(to_gbnf(runnable(parse(f"root ::= {text}")))) < 20_000


def test_a_root_that_matches_nothing_is_an_error_with_its_place():
    with pytest.raises(gbnf.GrammarError, match="'root' matches nothing") as caught:
        runnable(parse('x ::= "a" x\nroot ::= x'))
    assert caught.value.line == 2


def test_spelled_tokens_get_their_ids():
    tree = resolve_tokens(parse("root ::= <think> (!</think>)*"), {"<think>": 5, "</think>": 6}.get)
    tokens = [node for node in walk(tree.rules["root"]) if isinstance(node, Tokens)]
    assert tokens == [Tokens(((5, 5),)), Tokens(((6, 6),), negated=True)]
    assert resolve_tokens(tree, {}.get) is tree


def test_an_unknown_token_is_an_error_with_its_place():
    with pytest.raises(gbnf.GrammarError, match="<nope> is not a single token") as caught:
        resolve_tokens(parse('root ::= "a" <nope>'), {}.get)
    assert (caught.value.line, caught.value.column) == (1, 14)
