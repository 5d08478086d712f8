import pytest

from gbnf.debug.lint import lint
from gbnf.syntax.diagnostics import Source


def found(text):
    return [(item.code, text[slice(*item.span)]) for item in lint(text)]


def test_all_errors_come_at_once():
    text = "\n".join(
        [
            "start ::= order ws",
            'order = size " " drink',
            "size ::= 'small'",
            'name ::= "open',
            'drink ::= "tea" | cofee | [z-a]',
            'coffee ::= "a" coffee',
            'ws ::= "x"',
            'ws ::= "y"',
        ]
    )
    assert [(item.code, Source(text).locate(item.span.start)[0]) for item in lint(text)] == [
        ("no-root", 1),
        ("wrong-define", 2),
        ("wrong-quotes", 3),
        ("unclosed", 4),
        ("undefined-rule", 5),
        ("reversed-range", 5),
        ("matches-nothing", 6),
        ("duplicate-rule", 8),
    ]
    assert all(item.hint and item.severity == "error" for item in lint(text))


def test_one_rule_can_have_several_errors():
    assert found("root ::= \"\\d\" 'a' oops [\\s]") == [
        ("bad-escape", "\\d"),
        ("wrong-quotes", "'a'"),
        ("undefined-rule", "oops"),
        ("bad-escape", "\\s"),
    ]


def test_only_the_cause_is_reported():
    assert found('root ::= a\na ::= b\nb ::= "x" b') == [("matches-nothing", "b")]
    assert found('root ::= drnk\ndrink ::= tea\ntea ::= "t"') == [("undefined-rule", "drnk")]


@pytest.mark.parametrize(
    ("text", "code", "marked"),
    [
        ('root ::= "a"\nspare ::= "b"', "unused-rule", "spare"),
        ('root ::= "a" [ \\t\\n]* "b"', "unbounded-whitespace", "[ \\t\\n]*"),
        ('root ::= "a" s+\ns ::= " " | "\\n"', "unbounded-whitespace", "s+"),
        ('root ::= "a" ws\nws ::= ([ \\n] ws)?', "unbounded-whitespace", "ws"),
        ('root ::= "b" "a"? "a"? "a"?', "optional-chain", '"a"? "a"? "a"?'),
        ("root ::= [0-9]* [0-9]+", "optional-chain", "[0-9]* [0-9]+"),
        ('root ::= ("a" | "aa")*', "ambiguous", '("a" | "aa")*'),
        ('root ::= word+\nword ::= [a-z]+ " "?', "ambiguous", "word+"),
        ('root ::= "(" root ")" "x" | "(" root ")" "y" | ""', "ambiguous", '"(" root'),
        ('root ::= "a" | "b" | "a"', "duplicate-alternative", '"a"'),
        ('root ::= a_b\na_b ::= "a"', "stock-name", "a_b"),
        ('root ::= "a"\n | "b"', "stock-line-break", "|"),
        ('root ::= root "a" | root "b" | "c"', "stock-left-recursion", "root"),
        ('root ::= "a"{0,2001}', "stock-bound", '"a"{0,2001}'),
        ('root ::= ("a"{0,50} "b"){50}', "stock-repetition", '("a"{0,50} "b"){50}'),
        ('root ::= ("a"?)*', "stock-empty-loop", '("a"?)*'),
        ('root ::= "a" [^]', "empty-class", "[^]"),
        ("root ::=", "empty-body", "root"),
    ],
)
def test_warnings(text, code, marked):
    assert found(text) == [(code, marked)]
    assert lint(text)[0].severity == "warning"


def test_a_chain_gets_its_repetition_as_the_fix():
    assert lint('root ::= "a"? "a"? "a"?')[0].hint == 'write "a"{0,3}'


def test_a_rule_in_angle_brackets_is_taken_for_a_token():
    assert ("token-for-rule", "<item>") in found('root ::= <item>\nitem ::= "a"')


@pytest.mark.parametrize(
    "text",
    [
        'root ::= "\\"" [^"]* "\\""',
        'root ::= ([a-z] | " ")+',
        'root ::= word (" " word)*\nword ::= [a-z]+',
        'root ::= "a" [ \\n]{0,20} "b"?  "b"?',
        'root ::= "(" root ")" | "[" root "]" | "x"',
        "root ::= <think> think </think>\nthink ::= [a-z]*",
    ],
)
def test_sound_grammars_get_no_warning(text):
    assert lint(text) == []


@pytest.mark.parametrize("define", ["=", ":=", "->"])
def test_a_wrong_define_hides_no_other_error(define):
    assert found(f"root {define} 'a' oops [z-a] [\\d]\nroot ::= \"b\"") == [
        ("wrong-define", define),
        ("wrong-quotes", "'a'"),
        ("undefined-rule", "oops"),
        ("reversed-range", "z-a"),
        ("bad-escape", "\\d"),
        ("duplicate-rule", "root"),
    ]


def test_an_empty_body_does_not_swallow_a_rule_with_a_wrong_define():
    assert found('root ::= a b\na ::=\nb = "x"') == [("empty-body", "a"), ("wrong-define", "=")]


def test_the_root_to_add_may_be_a_rule_with_errors():
    assert lint("start = word\nword ::= [a-z]")[0].hint == "add the line root ::= start"


def test_a_counted_optional_is_a_chain():
    [chain] = lint('root ::= ("a"?){30}')
    assert (chain.code, chain.hint) == ("optional-chain", 'write "a"{0,30}')
    assert found('root ::= ("a"? "b"?){0,9} ("c"?){2}') == [("optional-chain", '("a"? "b"?){0,9}')]
