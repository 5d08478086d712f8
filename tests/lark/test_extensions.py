"""llguidance is the judge of its own dialect, in both directions."""

import random
import re

import pytest

import gbnf
from gbnf.constraints.loading import ConstraintText
from gbnf.debug.lint import lint, lint_lark
from tests.support import stock

llguidance = pytest.importorskip("llguidance")

TEXT = "\nTEXT: /(.|\\n)*/"
CALLS = 'call: head "=" /[0-9]+/ ">"\nhead[lazy]: TEXT "<f"' + TEXT
PERSON = '%json {\n "type": "object",\n "properties": {"n": {"type": "integer"}}, "required": ["n"]\n}'


def judge(text):
    start = llguidance.LLMatcher(llguidance.LLTokenizer("byte"), text, log_level=0)
    assert not start.is_error(), start.get_error()

    def accepts(sample):
        matcher, tokens = start.deep_copy(), list(sample.encode())
        return matcher.try_consume_tokens(tokens) == len(tokens) and matcher.is_accepting()

    return accepts


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ('%llguidance {}\nstart: ("" | "-") d{1,3}\nd: /[0-9]/', "- 1 2"),
        ('start: "a"{2} "b"{,2} ("c" | ""){1,} A\nA: "d"{ 0 , 1 } "" "e"{2,}', "aa a b c d e ee"),
        ('start: a-b a_b A-1\na-b: "x"\na_b: "y" | a-b -> c\nA-1: "z" A_1\nA_1: "w"?', "x y z w"),
        ("start: /<|<=/ /[0-9]|[1-9][0-9]|100/", "< = 1 0 4"),
        ('start: A "!"\nA: "a" | /a|ab/ "c"?', "a b c !"),
        ('start: A\nA: /(?i)a/ | /b|c/ "d" "e".."f"', "a A b B c d e"),
        ("start: /[[:digit:][:upper:]]+[[:^alnum:]]/", "1 A d ] :"),
        (r"start: /[a-z&&[^aeiou]][\p{Greek}--α]?\x{41}?/", "a b & α β A"),
        (r"start: /[a-z]+?/ /\d++/ /\w/?", "a b 1 ٣"),
        ('start: /a b # c\n/x "é"i /./s', "ab É é \n ."),
        (r'start: "\/" "\b"? "\ud83d\ude00"? "\x41" /\//', "/ \\ b \b 😀 A"),
        (f'start: "A" body "B"\nbody: {PERSON}', 'A{"n":1 A{ "n":\t2 ,"m":[] }B } B \t'),
        ('start: %json {"type": "null"} ("," %json {"enum": ["}", 1]})*', 'null , "}" 1 ,1'),
        ('start: %json {"type": "array", "x-guidance": {"whitespace_flexible": false}}', "[1 ] , ,1 \t"),
        ('start: a "c"\na[lazy]: /[ab]*b/', "a b c"),
        ('start: a "c"?\na[capture="x", suffix="ab"]: /.*/', "a b c"),
        ('start: a\na[suffix=END]: /[a-c]*/\nEND: "b" | "cc"', "a b c"),
        (f"start: call* tail\ntail: TEXT\n{CALLS}", "a < <f <f=1> = 1 >"),
        (f"start: calls TEXT\ncalls: call+\n{CALLS}", "a <f <f=1> >"),
        (f"start: call? TEXT\n{CALLS}", "a <f <f=1> >"),
        (f"start: call{{0,2}} TEXT\n{CALLS}", "a <f <f=1> >"),
        (f"start: call | tail\ntail: TEXT\n{CALLS}", "a <f <f=1>"),
        ('start: a "x" | b "y"\na[lazy]: TEXT "<"\nb[lazy]: TEXT ">"' + TEXT, "< > x y"),
        ('%llguidance {"ignore_once": true}\n%ignore /\\t{1,2}/\nstart: "a" "b"', "a\t \tb \t a b"),
    ],
)
def test_random_texts_get_the_verdict_of_llguidance(text, pieces):
    grammar, accepts, rng = gbnf.Grammar.from_lark(text), judge(text), random.Random(0)
    samples = {"".join(rng.choices(pieces.split(" "), k=rng.randint(0, 6))) for _ in range(500)}
    if "%json" not in text:  # llguidance has fewer escapes in JSON's strings.
        samples |= {grammar.example(seed=seed) for seed in range(15)}
    if "%ignore" in text:  # Unlike llguidance, lark also ignores at both ends.
        samples = {sample.strip() for sample in samples}
    if "%json" in text:  # Our JSON has no tabs within a line.
        samples = {sample.replace("\t", " ") for sample in samples if " ," not in sample.replace("\t", " ")}
    accepted = set(filter(accepts, samples))
    assert accepted and accepted != samples
    assert set(filter(grammar.accepts, samples)) == accepted
    assert stock.accepts(grammar.to_gbnf(), min(accepted))


@pytest.mark.parametrize(
    ("pattern", "accepted", "refused"),
    [
        ('".*?"', '"a"', '"a"b"'),
        (r"[^[\]]+", "a", "["),
        (r"\<a{,2}\>", "<aa>", "<aaa>"),
        (r"[\w-.]\N{EM DASH}", "-—", "+—"),
        ("(?!0)[[:digit:]]+", "10", "01"),
    ],
)
def test_what_only_lark_reads_keeps_its_meaning(pattern, accepted, refused):
    grammar = gbnf.Grammar.from_lark(f"start: /{pattern}/")
    assert grammar.accepts(accepted) and not grammar.accepts(refused)


def test_special_tokens_are_those_of_gbnf():
    grammar = gbnf.Grammar.from_lark("start: <think> <[1,5-9]>+ <[^7]> </think>")
    assert grammar.to_gbnf() == "root ::= <think> <[1,5-9]>+ !<[7]> </think>\n"


def test_a_model_writes_tokens_and_json(model):
    grammar = gbnf.Grammar.from_lark('start: <[^0]> "a" <|im_start|> n\nn: %json {"enum": [7]}')
    assert model.generate("Hi", output=grammar).captures == {"n-json": [7]}


def test_another_grammar_is_bound_by_its_name():
    grammar = gbnf.Grammar.from_lark('start: @my-age "!" a-b\na-b: "x"', rules={"my-age": int})
    assert grammar.accepts("3!x")
    assert gbnf.Grammar.from_lark('a-b: "x"', start="a-b").accepts("x")


def test_a_keyword_of_an_inline_schema_is_not_dropped():
    with pytest.raises(gbnf.SchemaError, match="start-json"):
        gbnf.Grammar.from_lark('start: %json {"type": "array", "uniqueItems": true}')


BROKEN = r"""%llguidance {"allow_invalid_utf8": true}
start: a b-c d e f g h i j k NUMBER
a: ("x"
b-c: 'y' "z"
d[max_tokens=5, stop="x"]: /.*/
e: %regex {"substring_chars": "ab"}
f: %json {"type": "object",}
g: %json {"type": "strnig"}
h: /(/ | H
H: /a/ & /b/
i: b-d "a"{3,1}
j: <[x]>
k[lazy]: a
"""


def test_all_errors_of_a_file_come_at_once():
    found = lint_lark(ConstraintText(BROKEN, "lark"), start=None, bound=())
    expected = [
        (1, "allow_invalid_utf8"),
        (2, "%import common.NUMBER"),
        (3, "unclosed parenthesis"),
        (4, 'write "y"'),
        (5, "max_tokens"),
        (5, "suffix="),
        (6, "%regex is not supported"),
        (7, "trailing comma"),
        (8, "strnig"),
        (9, "never closed"),
        (10, "operators & and ~"),
        (11, "did you mean 'b-c'"),
        (11, "{1,3}"),
        (12, "token ids"),
        (13, "only strings"),
    ]
    assert [BROKEN.count("\n", 0, each.span.start) + 1 for each in found] == [line for line, _ in expected]
    assert all(said in each.message + each.hint for each, (_, said) in zip(found, expected, strict=True))
    with pytest.raises(gbnf.GrammarError) as raised:
        gbnf.Grammar.from_lark(BROKEN)
    assert (raised.value.line, str(raised.value).count("-->")) == (1, len(expected))


def test_a_mutated_grammar_loads_or_gets_an_error():
    whole = f'%llguidance {{}}\nstart: call{{0,2}} a-b | <x>\na-b[suffix="!"]: /a/\nj: {PERSON}\n{CALLS}'
    parts, rng, loaded = re.findall(r"\w+|.|\n", whole), random.Random(0), 0
    for _ in range(120):
        mutated = list(parts)
        for _ in range(rng.randint(1, 3)):
            mutated[rng.randrange(len(parts))] = rng.choice(["", *parts])
        try:
            loaded += bool(gbnf.Grammar.from_lark("".join(mutated)))
        except gbnf.GrammarError as error:
            assert error.line or "no rule 'start'" in str(error)
    assert loaded


@pytest.mark.parametrize("text", ['start: "a"\nb: "c"', '%llguidance {}\nroot: "a"'])
def test_lark_in_a_gbnf_file_is_named(text):
    [found] = lint(text)
    assert found.message == "this is Lark, not GBNF"
