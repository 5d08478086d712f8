import json
from pathlib import Path

import pytest

import gbnf
from gbnf import limits
from gbnf.syntax.llama_cpp.elements import listing, lower
from gbnf.syntax.llama_cpp.lowering import ElementType
from gbnf.syntax.parse.parser import parse
from gbnf.syntax.printer import to_gbnf
from tests.support import stock

LINES = (Path(__file__).parents[2] / "data" / "gbnf-elements.jsonl").read_text("utf-8").split("\n")
ROWS = [json.loads(line) for line in LINES if line]


def test_elements_ids_and_listings_are_those_of_llama_cpp():
    assert len(ROWS) == 300
    for row in ROWS:
        grammar = gbnf.Grammar.from_string(row["grammar"])
        assert [[list(element) for element in rule] for rule in grammar.rules] == row["rules"]
        assert grammar.symbol_ids == row["symbol_ids"]
        assert "printed" not in row or listing(grammar._lowered) == row["printed"]


def test_printing_keeps_the_elements():
    for row in ROWS:
        tree = parse(row["grammar"])
        assert lower(parse(to_gbnf(tree))) == lower(tree)


def test_llama_cpp_loads_every_printed_grammar():
    assert all(stock.loads(gbnf.Grammar.from_string(row["grammar"]).to_gbnf()) for row in ROWS)


@pytest.mark.parametrize(
    "body", ["[\\x5Ea]", "[a\\-z]", "[\\--/]", "[+-\\-]", "[--]", "[\\]\\[\\\\]", '"\\x00\\x1B\\u2028\\""']
)
def test_awkward_characters_survive_printing(body):
    printed = to_gbnf(parse(f"root ::= {body}"))
    assert printed.strip().isprintable()
    assert stock.parsed_rules(printed) == stock.parsed_rules(f"root ::= {body}")


def test_long_rules_break_where_llama_cpp_reads_on():
    words = " | ".join(f'"word {i}"' for i in range(50))
    text = f'root ::= "a" ({words}) | {words}'
    printed = to_gbnf(parse(text))
    assert max(map(len, printed.split("\n"))) <= 102
    assert stock.parsed_rules(printed) == stock.parsed_rules(text)


def test_the_listing_shows_any_character():
    assert listing(lower(parse('root ::= "a" . "b"'))) == "root ::= [a] . [b] \n"


def test_generated_names_avoid_the_authors():
    lowered = lower(parse('root ::= ("a") root_1\nroot_1 ::= "b"'))
    assert lowered.symbol_ids == {"root": 0, "root_1_": 1, "root_1": 2}


def test_c_rules_hold_the_elements():
    grammar = gbnf.Grammar.from_string('root ::= [a-z] x\nx ::= "é"')
    pointers = grammar.c_rules()
    for rule, pointer in zip(grammar.rules, pointers, strict=True):
        assert [(element.type, element.value) for element in pointer[: len(rule)]] == list(rule)
    assert grammar.rules[0][1].type is ElementType.CHAR_RNG_UPPER


def test_a_spelled_token_has_no_element_without_a_vocabulary():
    with pytest.raises(gbnf.GrammarError, match="<think> depends on the vocabulary"):
        lower(parse("root ::= <think>"))


def test_too_many_elements(monkeypatch):
    monkeypatch.setattr(limits, "GRAMMAR_ELEMENTS", 1000)
    with pytest.raises(gbnf.GrammarError, match="limit of 1,000 rule elements"):
        lower(parse('root ::= "a"{0,500}'))
