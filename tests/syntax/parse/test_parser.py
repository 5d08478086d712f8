import json
import pickle
from pathlib import Path

import pytest

import gbnf
from gbnf import limits
from gbnf.syntax.parse.parser import parse
from tests.support import stock

LINES = (Path(__file__).parents[2] / "data" / "field-cases.jsonl").read_text("utf-8").split("\n")
FIELD_CASES = [json.loads(line) for line in LINES if line]


def field_cases(kind):
    return [pytest.param(case, id=case["id"]) for case in FIELD_CASES if case["kind"] == kind]


def error_of(text, **options):
    with pytest.raises(gbnf.GrammarError) as caught:
        parse(text, **options)
    return caught.value


@pytest.mark.parametrize("case", field_cases("gbnf"))
def test_grammars_from_the_field(case):
    grammar = gbnf.Grammar.from_string(case["grammar"])
    texts = case["accept"] + case["reject"]
    assert [text for text in texts if grammar.accepts(text)] == case["accept"]
    short = [text for text in texts if len(text) < 12]  # llama.cpp is slow on the ambiguous case.
    assert [stock.accepts(grammar.to_gbnf(), text) for text in short] == list(map(grammar.accepts, short))


@pytest.mark.parametrize("engine", ["numpy", "llama.cpp"])
@pytest.mark.parametrize("case", field_cases("gbnf"))
def test_grammars_from_the_field_run_on_both_engines(case, engine, vocab):
    grammar = gbnf.Grammar.from_string(case["grammar"])
    for text in filter(lambda text: len(text) < 12, case["accept"] + case["reject"]):
        matcher = grammar.matcher(vocab, engine=engine)
        matched = all(map(matcher.accept, vocab.tokenize(text))) and matcher.is_complete
        assert matched == (text in case["accept"])


@pytest.mark.parametrize("case", field_cases("gbnf-error"))
def test_mistakes_from_the_field(case):
    said = {
        "undefined-rule-typo": "did you mean 'drink'",
        "missing-root": "root ::= verdict",
        "json-schema-given-as-grammar": "Grammar.from_json_schema",
        "file-path-given-as-grammar": "Grammar.from_file",
        "single-quoted-literal": "double quotes",
        "rule-with-empty-body": "'root' has an empty body",
    }
    error = error_of(case["grammar"])
    assert error.line == case["line"]
    assert said[case["id"]] in str(error)


def test_an_error_shows_file_line_caret_and_hint():
    error = error_of('root ::= x\r\nx ::= "日本"\tdrnk\r\ndrink ::= "tea"', file="menu.gbnf")
    assert (error.line, error.column) == (2, 12)
    assert str(error).split("\n") == [
        "rule 'drnk' is not defined",
        " --> menu.gbnf:2:12",
        '2 | x ::= "日本"    drnk',
        "  |                 ^^^^",
        "  = hint: did you mean 'drink'?",
    ]


@pytest.mark.parametrize(
    ("text", "place", "said"),
    [
        ('root = "a"', (1, 6), "::=, not with =\n"),
        ('root := "a"', (1, 6), "not with :=\n"),
        ('root: "a"', (1, 5), "not with :\n"),
        ('root -> "a"', (1, 6), "not with ->\n"),
        ('<root> ::= "a"', (1, 1), "angle brackets"),
        ("root ::= “a”", (1, 10), 'curly quotes.*write "a"'),
        ("root ::= ‘a’", (1, 10), "curly quotes"),
        ('root ::= "a”', (1, 10), "curly quote"),
        ("root ::= \\d+", (1, 10), r"\[0-9\]"),
        ('root ::= "a" [\\w-]', (1, 15), r"\[A-Za-z0-9_\]"),
        ('root ::= "\\."', (1, 11), "without the backslash"),
        ('root ::= "\\u12"', (1, 11), "exactly 4"),
        ('root ::= "\\U00110000"', (1, 11), "no character"),
        ('root ::= "a\nx ::= "b"', (1, 10), "not closed on its line"),
        ("root ::= [a-z", (1, 10), "never closed"),
        ('root ::= ("a" ("b")\nx ::= "c"', (1, 10), "never closed"),
        ('root ::= "a")', (1, 13), "closes nothing"),
        ('root ::= "a" |\nx ::= "b"', (1, 14), r"ends in \|"),
        ('root ::= "a"\n  "b"', (2, 3), r"in \( \)"),
        ('root ::= "a" x ::= "b"', (1, 16), "line of its own"),
        ('root ::= "a";', (1, 13), "semicolon"),
        ('root ::= "a" // why', (1, 14), "start with #"),
        ('root ::= "a"{,3}', (1, 13), r"\{0,n\}"),
        ('root ::= "a"{3,1}', (1, 13), r"\{1,3\}"),
        ('root ::= * "a"', (1, 10), "follows nothing"),
        ("root ::= <[1, 2]>", (1, 10), "no spaces"),
        ("root ::= <[9-1]>", (1, 10), "reversed"),
        ('root ::= !"a"', (1, 10), "only a token"),
        ('root ::=\xa0"a"', (1, 9), "NO-BREAK SPACE"),
        ('root ::= "a" - "z"', (1, 14), r"\[a-z\]"),
        ('```gbnf\nroot ::= "a"\n```', (1, 1), "Markdown"),
        ('Root ::= "a"', (1, 1), "root ::= Root"),
        ("C:\\rules\\menu", (1, 1), "path of a file"),
        ("r\0o\0", (1, 2), "UTF-8"),
        ("", (1, 1), "empty"),
        ("# only a comment\n", (1, 1), "empty"),
    ],
)
def test_usual_mistakes_are_named(text, place, said):
    with pytest.raises(gbnf.GrammarError, match=f"(?s){said}") as caught:
        parse(text)
    assert (caught.value.line, caught.value.column) == place


def test_an_error_in_a_long_line_shows_a_window_and_no_terminal_escape():
    message = str(error_of("root ::= " + '"a" ' * 5000 + '"\x1b[2J" oops' + ' "b"' * 5000))
    assert len(message) < 500
    assert "\x1b" not in message
    line, carets = message.split("\n")[2:4]
    assert line[carets.index("^") :].startswith("oops")


@pytest.mark.parametrize(
    ("text", "said"),
    [('root ::= "a"\nroot ::= "b"', "defined again"), ("root ::= [z-ab]", "reversed")],
)
def test_slips_that_llama_cpp_loads_warn_and_keep_its_elements(text, said):
    with pytest.warns(UserWarning, match=said):
        grammar = gbnf.Grammar.from_string(text)
    assert [list(rule) for rule in grammar.rules] == stock.parsed_rules(text)
    assert grammar.accepts("b")


def test_continuation_lines_may_have_comments_and_blank_lines_between():
    tree = parse('\ufeffroot ::= "a" # first\n\n  # more\n  | "b"\n')
    assert tree.rules == parse('root ::= "a" | "b"').rules


def test_a_tree_pickles_with_its_text():
    tree = pickle.loads(pickle.dumps(parse("root ::= [a-a]")))
    assert tree.source.text == "root ::= [a-a]"


@pytest.mark.parametrize(
    "text",
    [
        "root ::= " + "(" * 100_000 + '"a"' + ")" * 100_000,
        'root ::= "a"' + "*" * 2000,
        'root ::= ((("a"{999}){999}){999}){999}',
        'root ::= "a"{0,999}{0,999}{0,999}{0,999}',
        'root ::= a{999}\na ::= b{999}\nb ::= c{999}\nc ::= "x"{999}',
        'root ::= "a"{' + "9" * 5000 + "}",
        "root ::= r0\n" + "".join(f"r{i} ::= r{i + 1} r{i + 1}\n" for i in range(99)) + 'r99 ::= "a"',
        " " * (limits.GRAMMAR_CHARACTERS + 1),
        "root ::= " + "." * limits.GRAMMAR_PARTS,
    ],
    ids=[
        "groups",
        "stars",
        "product",
        "optional product",
        "through rules",
        "digits",
        "doubling",
        "length",
        "parts",
    ],
)
def test_limits(text):
    assert "limit of" in str(error_of(text))


def test_the_deepest_nesting_works_throughout():
    depth = limits.GRAMMAR_NESTING
    grammar = gbnf.Grammar.from_string("root ::= " + '("b" ' * depth + '"a"' + ")?" * depth)
    assert stock.accepts(grammar.to_gbnf(), "b" * depth + "a")
    assert grammar.accepts(grammar.example(seed=0))
    assert len(grammar.rules) > depth
