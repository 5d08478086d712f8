"""Pydantic, which runs Rust's `regex` crate, is the judge of the Rust dialect."""

import random
import re

import pytest
from pydantic_core import SchemaError, SchemaValidator, core_schema

from gbnf import GrammarError
from gbnf.regular.regex import searching

ALPHABET = "abkAK\u212aiI\u0131ëα7\u0663_\u0301 \n\r\a-]&:"
ATOMS = r"""
    a k i ë . \w \W \d \D \s \S \a \n \- \pL \pl \PL \p{Greek} \p{sc:Greek} \P{Lu} \p{gc=Ll} \x{eb} \U{eb} ] &
    [a-k] [^a] []a] [^]a] [-a] [a-] [--a] [\w-] [a[b7]] [^a[^b]] [[:alpha:]] [[:^digit:]&&\w] [[:upper:]_]
    [:alpha:] [\w--\d] [\w&&[^a]] [a-k~~b-z] [\pL--a&&\p{Ll}] [[:punct:][:space:]] (?-u:\w) (?-u:\b)
    ^ $ \A \z \b \B \< \> \b{start} \b{end} \b{start-half} \b{end-half} (?i) (?-i) (?s) (?m) (?U)
""".split()  # noqa: SIM905
ATOMS += [" ", "(?x: a [ a - k ] # note\n )", "(?R:.)"]
QUANTIFIERS = ["", "", "", "*", "+", "?", "++", "+?", "{2}", "{ 1, 2 }", "{1,}", "{2}{2}"]


def random_pattern(rng, depth=0):
    parts = []
    for _ in range(rng.randint(1, 3)):
        atom = rng.choice(ATOMS)
        if depth < 1 and rng.random() < 0.3:
            opening = rng.choice(["(", "(?:", "(?i:", f"(?<g.{rng.getrandbits(30)}>"])
            atom = f"{opening}{random_pattern(rng, 1)}|{random_pattern(rng, 1)})"
        parts.append(atom + rng.choice(QUANTIFIERS))
    return "".join(parts)


def test_rust_patterns_match_what_pydantic_matches():
    rng, compared = random.Random(0), 0
    for pattern in [*(f"^{flag}{atom}$" for atom in ATOMS for flag in ("", "(?i)"))] + [
        rng.choice(["{}", "^(?:{})$"]).format(random_pattern(rng)) for _ in range(100)
    ]:
        try:
            judge = SchemaValidator(core_schema.str_schema(pattern=pattern))
        except SchemaError:
            continue
        compared += 1
        for text in [*ALPHABET, *("".join(rng.choices(ALPHABET, k=rng.randint(0, 4))) for _ in range(30))]:
            assert searching(pattern, "rust").matches(text) == judge.isinstance_python(text), (pattern, text)
    assert compared > 180


@pytest.mark.parametrize("pattern", [r"^\w+$", r"(?a)^\w+$", r"(?x) ^ a {,2} $", r"(?i)^\N{KELVIN SIGN}"])
def test_python_patterns_match_what_re_matches(pattern):
    for text in ("", "aa", "aaa", "Zoë", "k", "a{,2}"):
        assert searching(pattern, "python").matches(text) == bool(re.search(pattern, text))


@pytest.mark.parametrize(
    ("pattern", "dialect"),
    [("[a", "rust"), ("[z-a]", "rust"), ("(?=a)", "rust"), (r"\N{NO}", "python"), ("a", "perl")],
)
def test_a_malformed_pattern_or_an_unknown_dialect_is_refused(pattern, dialect):
    with pytest.raises(GrammarError):
        searching(pattern, dialect)
