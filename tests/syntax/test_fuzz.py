"""Mutated grammars, judged by llama.cpp's parser. GBNF_FUZZ_SECONDS makes the run long and unseeded."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

import gbnf
from gbnf.debug.lint import lint
from gbnf.syntax.earley import Parser
from gbnf.syntax.examples import example
from gbnf.syntax.llama_cpp.compatibility import stock_tree
from gbnf.syntax.llama_cpp.elements import lower
from gbnf.syntax.parse.parser import parse
from gbnf.syntax.printer import to_gbnf
from gbnf.syntax.rewrite.runnable import resolve_tokens
from tests.support import stock
from tests.support.patterns import fuzz_runs
from tests.support.rewriting import check_rewriting

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = (Path(__file__).parents[1] / "data" / "gbnf-elements.jsonl").read_text("utf-8").split("\n")
SEEDS = sorted((json.loads(row)["grammar"] for row in ROWS if row), key=len)[:150]
PIECES = [
    *"\"[]()|*+?{},.#\\^-<>!_=: \t\n\r'0129aZéж日😀\x7f\x1b\u2028\x0c\xa0",
    *(" ::= ", "root", " x ", " y ", "\nx ::= ", "\ny ::= ", "\nroot ::= ", "\r\n", "\n|", "|\n", "# c\n"),
    *('""', '"a"', "[]", "[^]", "[a-a]", "[z-a]", "[a-]", "[--a]", "[^^]", "()", "(|)", " . "),
    *("{0}", "{1}", "{2,}", "{0,3}", "{3,2}", "{45}", "{0,2000}", "{2001}", "{0,2001}", "{ 1 ,\n2 }"),
    *("\\x4", "\\x00", "\\u00e9", "\\uD800", "\\U0010FFFF", "\\UFFFFFFFF", "\\d", "\\-", "\\]", '\\"'),
    *("<[1]>", "<[1,2]>", "!<[1-1]>", "<[2-1]>", "<[4294967296]>", "<t>"),
]
# What llama.cpp's parser lets pass and we refuse on purpose.
OUR_REFUSALS = ("no rule 'root'", "the grammar is empty", "limit of", "is not defined")
PAST_UNICODE = re.compile(r"\\U(?!000|0010)")
OUR_EXTENSIONS = {"stock-name", "stock-line-break", "stock-repetition", "stock-bound", "stock-nesting"}


def mutated(rng):
    text = rng.choice(SEEDS) if rng.random() < 0.6 else 'x ::= "a" y?\ny ::= x | "b"\nroot ::= x y'
    for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
        start = rng.randint(0, len(text))
        other = rng.choice(SEEDS)
        borrowed = other[rng.randrange(len(other)) :][: rng.randint(1, 30)]
        piece = rng.choice([rng.choice(PIECES)] * 4 + ["", borrowed])
        text = text[:start] + piece + text[start + rng.choice([0, 0, 0, 1, 2, 9]) :]
    return text


def judge(text):
    theirs = stock.parsed_rules(text)
    codes = {diagnostic.code for diagnostic in lint(text)}
    try:
        written = parse(text)
    except gbnf.GrammarError as error:
        assert error.line and error.column and codes
        assert str(error).replace("\n", "").isprintable()
        assert (
            theirs is None
            or PAST_UNICODE.search(text)
            or any(reason in str(error) for reason in OUR_REFUSALS)
        )
        return "refused"
    tree = resolve_tokens(written, lambda spelling: 7)
    if tree is not written:
        assert theirs is None  # It has no vocabulary here.
    elif codes & OUR_EXTENSIONS:
        assert theirs is None or "stock-bound" in codes
    else:
        assert [list(rule) for rule in lower(tree).rules] == theirs
    printed = to_gbnf(stock_tree(tree))
    assert stock.loads(printed)
    if not any(code.startswith("stock-") for code in codes) and tree is written:
        assert stock.loads(text)
    if (
        "matches-nothing" not in codes
        and "<[" not in printed
        and len(sample := example(tree, 1, fuel=8)) < 25
    ):
        assert Parser(tree).read(sample).accepted
        assert gbnf.Grammar.from_string(printed).accepts(sample)
    return "read"


def tangled(rng):
    """A small grammar that is full of recursion and of parts that may be empty."""

    def item(depth):
        if depth < 2 and rng.random() < 0.15:
            text = f"({options(depth + 1)})"
        else:
            text = rng.choice(["root", "x", "y", "x", "y", '"a"', '"b"', '"c"', '""', "[ab]"])
        return text + rng.choice(["", "", "", "", "?", "?", "*", "+", "{2}", "{0,2}", "{0}"])

    def options(depth):
        return " | ".join(
            " ".join(item(depth) for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 2))
        )

    return "".join(f"{name} ::= {options(0)}\n" for name in ("root", "x", "y"))


def fuzz(write, check, quick_rounds):
    outcomes = Counter()
    for _, rng in fuzz_runs(quick_rounds):
        text = write(rng)
        try:
            outcomes[check(text)] += 1
        except Exception as error:
            raise AssertionError(f"failed on {text!r}") from error
    print(dict(outcomes))
    return outcomes


def test_the_parser_agrees_with_llama_cpp():
    outcomes = fuzz(mutated, judge, 1000)
    assert min(outcomes["read"], outcomes["refused"]) > 100


def test_rewriting_keeps_the_language():
    assert fuzz(tangled, lambda text: check_rewriting(text, native_length=0), 150).total() >= 150


@pytest.mark.parametrize(
    "text",
    [
        'root ::= "a" [] [^] [a-a] <[3-3]>',
        'root ::= "a"{0}*',
        'root ::= "\\UFFFFFFFF\nx ::= "',
        'x ::= "a"\nroote\n .',
        'x ::= "a"? y?\ny ::= x | "b"\nroot ::= x y',
    ],
)
def test_earlier_finds(text):
    judge(text)
