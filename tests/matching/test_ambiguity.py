"""Ambiguous grammars as people write them: exact masks, and states that stay small."""

import pytest

from gbnf import Grammar, limits
from gbnf.constraints.constraint import MATCHERS
from tests.support.matching import feed

OPERATORS = """
root ::= e
e ::= name | sum | "-" e | "(" e ")" | e "." name
sum ::= e " "* ("+" | "-" | "or") " "* e
name ::= [a-z]+
"""
COMMENTS = r"""
root ::= (ws [a-z]+ ws "=" ws [0-9]+ ";")*
ws ::= ([ \n] | "#" [^\n]* "\n"?)*
"""
LINES = r'root ::= ([^\n]{1,6} "\n"?){1,900} "END"?'
CASES = [(OPERATORS, "a + -bor.c-"), (COMMENTS, "# a = 1\n b = 2;"), (LINES, "some words\nmore ")]


@pytest.mark.parametrize(("source", "text"), CASES, ids=["operators", "comments", "lines"])
def test_a_mask_holds_the_tokens_that_are_accepted(vocab, source, text):
    matcher = Grammar.from_string(source).matcher(vocab)
    odd = [token for token in range(len(vocab)) if not vocab.piece(token).strip().isalpha()]
    judged = [token for token in (*odd, *range(0, len(vocab), 50)) if len(vocab.piece(token)) < 14]
    for token in vocab.tokenize(text):
        assert matcher.mask()[judged].tolist() == [matcher.allows(each) for each in judged]
        assert matcher.accept(token)


@pytest.mark.parametrize(("source", "text"), CASES, ids=["operators", "comments", "lines"])
def test_the_work_of_a_step_does_not_grow_with_the_text(spm, monkeypatch, source, text):
    matcher = Grammar.from_string(source).matcher(spm)
    MATCHERS.caches.clear()
    monkeypatch.setattr(limits, "STEP_WORK", 10_000)
    for _ in range(100):
        assert feed(matcher, spm, text).mask().any()
