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


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ('[^"Verdict:"]', 'text_without("Verdict:")'),
        ("[^</think>]", 'text_without("</think>")'),
        ("[^```]", "not a phrase"),
        ("[^\\n\\n]", "not a phrase"),
        ("[^(END)]", 'text_without("END")'),
        ("[hello]", 'write "hello"'),
        ('["." word]', 'write ("." word)?'),
        ("[word]", "write (word)?"),
        ("[1-100]", "from 1 to 100"),
        ("[0-23]", "from 0 to 23"),
        ("[01-12]", "from 01 to 12"),
        ("[0..9]", "with a dash"),
        ("[yes|no]", "alternatives"),
        ("[a, b, c]", "alternatives"),
        ("[#x9#xA]", "W3C"),
        ("[:alpha:]", "POSIX"),
        ("[0-9{2}]", "after the ]"),
        ("[A-z]", "punctuation"),
        ("[+-/*]", "dash itself"),
    ],
)
def test_a_class_that_was_meant_as_something_else(written, said):
    [doubt] = lint(f'root ::= {written} word\nword ::= "w"')
    assert doubt.code == "doubtful-class"
    assert said in doubt.message + doubt.hint


@pytest.mark.parametrize(
    "written",
    [
        r'[^"\\\x00-\x1F]',
        r'["\\/bfnrt]',
        r"[aeiou]",
        r"[KQRBN]",
        r"[0-9a-fA-F]",
        r"[01-9]",
        r"[0-57-9]",
        r"[-+*/]",
        r"[+-]",
        r"[|&]",
        r"[a|]",
        r"""['"]""",
        r"[!-~]",
        r"[ -!#-\[\]-~]",
        r"[!-/:-@]",
        r"[^,|]",
        r"[\x30-\x39]",
        r"[,-.]",
        r"[(){}]",
        r"[.,;:!?]",
        r"[<>=]",
        r"[eE]",
        r"[n]",
        r"[^<>]",
        r"[^()]",
        r"[1-9_]",
        r"[a-z0-9.-]",
    ],
)
def test_a_sound_class_gets_no_warning(written):
    assert lint(f'root ::= {written} n\nn ::= "n"') == []


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ('"go" #x20 "home"', "W3C"),
        ('("a" |\n #x9 | #xA\n)', "W3C"),
        ('"a".."z"+', "[a-z]"),
        ('[a-z]+ (= ":")', "look-ahead assertion of XGrammar"),
        ('(?!"a") .', "look-around"),
        ('&"a" .', "PEG"),
        ('!"a" .', "PEG"),
        ('"a"~2..3', "Lark"),
        ('"a"i', "Lark"),
        ("/[a-z]+/", "Lark"),
        ('"a"\n%ignore " "', "Lark"),
        ("%x41-5A", "ABNF"),
        ('1*"a"', "ABNF"),
        ('"a" { "," "a" }', "EBNF"),
        ('"a" (* why *)', "EBNF"),
        ("[[:digit:]]", "POSIX"),
        ('~["]', "ANTLR"),
        ('"a"\ngrammar Json;', "ANTLR"),
    ],
)
def test_syntax_of_other_tools_is_named(body, said):
    assert any(said in item.message + item.hint for item in lint(f"root ::= {body}"))


@pytest.mark.parametrize("written", [r"[\UFFFFFFFF\UFFFFFFFF]", r"[a-\UFFFFFFFF]", r"[aa\U00110000]"])
def test_a_class_past_the_last_character_can_be_checked(written):
    assert lint(f'root ::= "a" | {written}') == []


def test_a_comment_about_a_code_is_no_mistake():
    assert lint('#x20 is the space\nroot ::= "#x20" # xylophone') == []


@pytest.mark.parametrize(
    ("rules", "is_unbounded"),
    [
        ('gap ::= (" " | "#" [a-z]* "\\n")*', True),
        ('gap ::= (s | note)*\ns ::= [ \\n]\nnote ::= "/*" [a-z]* "*/"', True),
        ('gap ::= ([ \\t] | ("--" | "//") [^\\n]* "\\n") gap | ""', True),
        ('gap ::= (" " | comment)*\ncomment ::= "REM" [a-z]* "\\n"', True),
        ('gap ::= (" " "--" [a-z]+)*', False),
        ('gap ::= (" " | "#" [a-z]{0,9} "\\n"){0,9}', False),
    ],
)
def test_whitespace_with_comments(rules, is_unbounded):
    assert [code for code, _ in found(f'root ::= "a" gap "b"\n{rules}')] == [
        "unbounded-whitespace"
    ] * is_unbounded


@pytest.mark.parametrize(
    ("rules", "readings"),
    [
        ('e ::= e "+" e | [0-9]', "‹1+1›+1 and as 1+‹1+1›"),
        ('e ::= [0-9] | sum\nsum ::= e "+" e', "‹1+1›+1 and as 1+‹1+1›"),
        ('e ::= "x" | s\ns ::= w l w "OR" w e w\nl ::= e\nw ::= " "?', "‹xORx›ORx and as xOR‹xORx›"),
        ('e ::= "x" | "NOT " e | e " IS NULL"', "‹NOT x› IS NULL and as NOT ‹x IS NULL›"),
        ('e ::= "x" ("+" e)*', "x+‹x+x›+x and as x+‹x+x+x›"),
        ('e ::= "x" | "if " e (" else " e)?', "if ‹if x› else x and as if ‹if x else x›"),
        ('e ::= "x" | "(" (e " " e | "!" e) ")"', None),
        ('e ::= e "+" t | t\nt ::= "-" t | "(" e ")" | "x"', None),
        ('e ::= "x" ("," e)?', None),
        ('e ::= "x" | "-" e " "?', None),
    ],
)
def test_recursion_at_both_ends_is_shown_by_two_readings(rules, readings):
    messages = [item.message for item in lint(f"root ::= e\n{rules}") if item.code == "ambiguous"]
    assert any(readings in message for message in messages) if readings else not messages


def test_an_ambiguous_loop_is_shown_by_two_readings():
    assert "as ‹aa› and as ‹a›‹a›" in lint('root ::= ("a" | "aa")*')[0].message
