"""Python's `re` judges random patterns. GBNF_FUZZ_SECONDS makes each test run that long."""

import re
import warnings

from gbnf import Grammar, GrammarError
from gbnf.regular.dfa import TooLarge
from gbnf.regular.regex import Regex
from tests.support.patterns import ALPHABET, fuzz_runs, random_pattern, random_text

FLAGS = [0, 0, 0, re.I, re.S, re.M, re.X, re.A, re.I | re.A]
SYNTAX = [
    *"ab1(()[[]]{}|*+?^$\\.,-:=!<>#P",
    "(?",
    "{2",
    r"\p{L}",
    r"\u00e9",
    r"\1",
    "é",
    "\ud800",
    "\n",
    "(?i)",
]


def compiled(pattern, flags=0):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return re.compile(pattern, flags)
        except (re.error, OverflowError):
            return None


def check_full_match(judge, rng, seed):
    texts = [random_text(rng, ALPHABET + "\né") for _ in range(40)]
    try:
        grammar = Grammar.from_regex(judge)
    except GrammarError as error:
        if "matches nothing" in str(error):
            assert not any(map(judge.fullmatch, texts)), (seed, judge)
        else:
            assert re.search("cannot hold|needs an automaton|not supported", str(error)), (seed, judge, error)
        return
    examples = [text for text in (grammar.example(seed=n) for n in range(4)) if len(text) < 12]
    for text in texts + examples + [example[1:] for example in examples]:
        assert grammar.accepts(text) == bool(judge.fullmatch(text)), (seed, judge, text)


def test_a_compiled_pattern_matches_what_python_matches():
    for seed, rng in fuzz_runs(150):
        if judge := compiled(random_pattern(rng, 2), rng.choice(FLAGS)):
            check_full_match(judge, rng, seed)


def test_a_schema_pattern_finds_what_python_finds():
    for seed, rng in fuzz_runs(200):
        pattern = random_pattern(rng, 2)
        try:
            automaton = Regex(pattern, search=True).dfa()
        except TooLarge:
            continue
        for text in (random_text(rng) for _ in range(40)):
            if text or r"\B" not in pattern:  # Python before 3.14 finds no \B in the empty text.
                assert automaton.matches(text) == bool(re.search(pattern, text)), (seed, pattern, text)


def test_any_text_gives_a_grammar_or_a_grammar_error():
    for seed, rng in fuzz_runs(600):
        pattern = "".join(rng.choices(SYNTAX, k=rng.randint(1, 9)))
        try:
            grammar = Grammar.from_regex(pattern)
        except GrammarError as error:
            assert str(error)
        else:
            assert grammar.accepts(grammar.example(seed=0)), (seed, pattern)
        if judge := compiled(pattern):
            check_full_match(judge, rng, seed)
