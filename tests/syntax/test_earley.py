import pytest

import gbnf
from gbnf import limits
from gbnf.syntax.earley import Parser
from gbnf.syntax.parse.parser import parse


def read(grammar, text):
    return Parser(parse(grammar)).read(text)


def shape(part, text):
    inside = " ".join(shape(child, text) for child in part.children) or text[part.start : part.end]
    return f"{part.rule}({inside})"


@pytest.mark.parametrize(
    ("grammar", "expected"),
    [
        ('root ::= root "-" n | n', "root(root(root(n(1)) n(2)) n(3))"),
        ('root ::= n "-" root | n', "root(n(1) root(n(2) root(n(3))))"),
        ('root ::= n ("-" n)*', "root(n(1) n(2) n(3))"),
        ('root ::= (n? "-"?){0,1000000000}', "root(n(1) n(2) n(3))"),
    ],
)
def test_the_parse_has_the_shape_that_the_author_wrote(grammar, expected):
    assert shape(read(f"{grammar}\nn ::= [0-9]", "1-2-3").parse(), "1-2-3") == expected


def test_the_furthest_position_with_what_was_expected_and_the_open_rules():
    chart = read('root ::= "[" item "]"\nitem ::= flag | [0-9]+\nflag ::= "true" | "trap"', "[trx]")
    assert chart.offset == 3
    assert [str(each) for each, _ in chart.expected()] == ['"ue" (of "true")', '"ap" (of "trap")']
    assert [frame.rule for frame in chart.stack()] == ["root", "item", "flag"]


def test_a_dead_end_is_never_expected():
    assert read('root ::= "a" | "b" x\nx ::= "c" x', "bc").offset == 0


def test_forced_text_stops_at_a_choice_or_a_possible_end():
    assert read('root ::= "héllo " ("world" | "wide")', "h").read_forced() == "éllo w"
    assert read('root ::= "ab" "c"?', "").read_forced() == "ab"


def test_right_recursion_takes_linear_steps(monkeypatch):
    monkeypatch.setattr(limits, "EXPLAINING_STEPS", 30_000)
    chart = read('root ::= "a" root | ""', "a" * 3000)
    assert chart.accepted
    assert chart.parse().children[0].start == 1


def test_a_very_ambiguous_text_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "EXPLAINING_STEPS", 30_000)
    with pytest.raises(gbnf.GrammarError, match="less ambiguous"):
        read('root ::= root root | "a"', "a" * 3000)
