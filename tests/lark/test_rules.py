"""lark's Earley parser is the judge, in both directions."""

import itertools
import pickle
import random
import re
from pathlib import Path

import lark
import pytest

import gbnf
from gbnf.lark import ignored
from tests.support import stock

LET = r"""
?start: stmt+
stmt: "let"i NAME "=" expr ";" -> assign
    | "print" listed{expr, ","} ";"
?expr.2: expr ("+" | "-") atom | atom
atom: SIGNED_NUMBER | NAME | ESCAPED_STRING | "(" [expr] ")"
listed{item, comma}: item (comma item)~0..2
%import common (SIGNED_NUMBER, WS, ESCAPED_STRING, SH_COMMENT, C_COMMENT)
%import common.CNAME -> NAME
%ignore WS
%ignore SH_COMMENT
%ignore C_COMMENT
"""


def judge(text, lexer="dynamic_complete"):
    parser = lark.Lark(text, lexer=lexer, ambiguity="forest")

    def accepts(sample):
        try:
            parser.parse(sample)
        except lark.UnexpectedInput:
            return False
        return True

    return accepts


@pytest.mark.parametrize(
    ("text", "alphabet"),
    [
        ('start: "a"~2..3 ["b" "a"] "b"~1', "ab"),
        ('start: "ab"i /[a-b]/i? "a".."b"', "aBA"),
        ("start: /a.b/s | /b.a/ | /a a #c\n a/x", "ab\n"),
        ('start: pair{twice{"a"}, B}\npair{x, y}: x y | y\ntwice{x}: x x?\nB: "b"+', "ab"),
        ('start: apply{twice, "a"} "b"\napply{f, x}: f{x}\ntwice{x}: x x', "ab"),
        ('start: a\na: "a"\n%extend a: "b" a\nB: "a"\n%override B: "b"', "ab"),
        ("start: ESCAPED_STRING\n%import common.ESCAPED_STRING", '"\\a'),
        ("start: /a.*?b+/", "abc"),
        (r"start: /\/(\\\/|\\\\|[^\/])*?\/a?/", "/\\a"),
        ('start: A+\nA: "a" | "ab" | "a" "b"~2', "ab"),
        ('start: "a" "b"*\n%ignore " "', "ab "),
        ('start: "a"+\n%ignore /#[^\\n]*/\n%ignore /\\s+/', "a#\n"),
        ('start: ("a" NL)+ "a"?\nNL: /\\n+/\n%ignore /#[^\\n]*/\n%ignore " "', "a#\n "),
        ('start: "a" "\\n" "a"\n%ignore /\\s+/', "a\n "),
        ('start: "a" /[ b]+/\n%ignore / +/\n%ignore "-"', "ab -"),
        ('start: "a"*\n%ignore /<.*?>/', "a<>"),
    ],
)
def test_every_short_text_gets_the_verdict_of_lark(text, alphabet):
    grammar, accepts = gbnf.Grammar.from_lark(text), judge(text)
    lengths = range(6 if len(alphabet) < 4 else 5)
    samples = ["".join(each) for length in lengths for each in itertools.product(alphabet, repeat=length)]
    accepted = [sample for sample in samples if accepts(sample)]
    assert accepted
    assert [sample for sample in samples if grammar.accepts(sample)] == accepted


def test_examples_and_their_mutations_get_the_verdict_of_lark():
    grammar, accepts, rng = gbnf.Grammar.from_lark(LET), judge(LET), random.Random(0)
    with_lexer, exported = judge(LET, "dynamic"), grammar.to_gbnf()
    verdicts = set()
    for text in [text for seed in range(25) if len(text := grammar.example(seed=seed)) < 50]:
        assert with_lexer(text) and stock.accepts(exported, text)
        for insert in ("", "#", " # c\n", "/* c */", '"', "\n"):
            at = rng.randrange(len(text))
            mutated = text[:at] + insert + text[at + (not insert) :]
            verdicts.add(verdict := accepts(mutated))
            assert grammar.accepts(mutated) == verdict, mutated
    assert verdicts == {True, False}


def test_ignored_text_is_bounded():
    grammar = gbnf.Grammar.from_lark(LET)
    for gap, bound in [
        (lambda n: " " * n, ignored.BLANK_CHARACTERS),
        (lambda n: "#" * n + "\n", ignored.COMMENT_CHARACTERS),
        (lambda n: "/**/" * n, ignored.COMMENTS),
    ]:
        for place in ("{}print 1;", "print 1{};", "print 1;{}"):
            assert grammar.accepts(place.format(gap(bound)))
            assert not grammar.accepts(place.format(gap(bound + 2)))


def test_a_terminal_may_be_empty_as_in_llguidance():
    grammar = gbnf.Grammar.from_lark('start: "+" /(.*)/ LF\n%import common.LF')
    assert grammar.accepts("+\n") and grammar.accepts("+a b\n") and not grammar.accepts("+a\nb\n")


def test_larks_own_grammar_reads_itself():
    path = Path(lark.__file__).parent / "grammars" / "lark.lark"
    with pytest.warns(UserWarning, match="'OP' looks at the text around it"):
        grammar = gbnf.Grammar.from_file(path)
    assert grammar.accepts(path.read_text("utf-8"))


def test_another_start_and_pickling():
    grammar = pickle.loads(pickle.dumps(gbnf.Grammar.from_lark(LET, start="expr")))
    assert grammar.accepts(" 1 + x") and not grammar.accepts("print 1;")


@pytest.mark.parametrize(
    ("text", "said", "line"),
    [
        ('start: "a" _INDENT\n%declare _INDENT', "%declare has no meaning here.*_INDENT", 2),
        ('start: "a"\nb: wrod\nword: "w"', "did you mean 'word'", 2),
        ("start: NUMBER", "%import common.NUMBER", 1),
        ('start: "a"\nb: ("x"', "unclosed parenthesis", 2),
        ('start:\xa0"a"', "U.00A0 is an invisible", 1),
        ("start: " + "(" * 1001 + '"a"' + ")" * 1001, "nested deeper", None),
        ("start: 'a'", "single quotes", 1),
        ('start: "a"\nstart: "b"', "more than once", 2),
        ('start: %lark {\n start: "a"\n}', "%lark is not supported.*rules=", 1),
        ('start: a::0\na::_: "a"', "parametric rules", 1),
        ("start: A\nA: <|end|>", "only strings", 2),
        (r'start: "\u12"', "malformed escape", 1),
        ('start: Foo\nFoo: "a"', "write foo for a rule", 1),
        ('start: "a"{1-3}', "count is malformed", 1),
        ("start: digits\ndigits: digit+", "define it", 2),
        ('root ::= "a"', "this is GBNF", 1),
        (r"start: /(a)\1/", "back-reference", 1),
        ("start: A\nA: /(/", "terminal 'A'", 2),
        ('start: A\nA: "a" A', "Recursion", 2),
        ('start: "ab".."z"', "range", 1),
        ('start: "a"~5..2', "bad count", 1),
        ('start: "a"~3000000', "limit", 1),
        ('start: t{"a"}\nt{x}: x | t{t{x}}', "template 't'", 2),
        (
            "start: A0\n" + "".join(f"A{n}: A{n + 1} A{n + 1}\n" for n in range(40)) + 'A40: "a"',
            "limit of 5,000 terminals",
            29,
        ),
        ("%import common.NOPE\nstart: NOPE", "'NOPE' is not defined", 1),
        ('other: "a"', "no rule 'start'.*'other'", None),
        ("", "no rule 'start'", None),
    ],
)
def test_mistakes_are_named_and_placed(text, said, line):
    with pytest.raises(gbnf.GrammarError, match=re.compile(said, re.DOTALL)) as raised:
        gbnf.Grammar.from_lark(text)
    assert raised.value.line == line


@pytest.mark.parametrize("statement", ["%import .words.WORD", "%import words.WORD"])
def test_a_string_imports_no_file(statement, tmp_path, monkeypatch):
    (tmp_path / "words.lark").write_text('WORD: "w"')
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gbnf.GrammarError, match=r"words\.lark"):
        gbnf.Grammar.from_lark(f"start: WORD\n{statement}")


def test_a_file_imports_its_neighbours(tmp_path):
    main, words = tmp_path / "main.lark", tmp_path / "words.lark"
    main.write_bytes("start: word+\r\n%import .words.word\r\n".encode("utf-8-sig"))
    words.write_text('word: "é" INT\n%import common.INT', encoding="utf-8")
    assert gbnf.Grammar.from_file(main).accepts("é1é22")
    words.write_text('// words\nword: ("a"')
    with pytest.raises(gbnf.GrammarError, match=r"words\.lark:2 is not valid Lark"):
        gbnf.Grammar.from_file(main)
    words.write_text("word: start\n%import .main.start")
    with pytest.raises(gbnf.GrammarError, match="circle"):
        gbnf.Grammar.from_file(main)
