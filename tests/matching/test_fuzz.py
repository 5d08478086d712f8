"""Masks of any grammar, however ambiguous, judged by listing its texts."""

import random

import numpy as np
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from gbnf import Grammar
from gbnf.constraints.constraint import MATCHERS
from gbnf.grammar import constraint_of
from gbnf.matching.tokens import TokenTable
from tests.support.grammars import grammar_texts
from tests.support.matching import fuzz
from tests.support.reference import SMALL_TERMINALS, all_texts, language

PIECES = [text.encode() for text in all_texts(4)]
TABLE = TokenTable(PIECES, sorted(range(len(PIECES)), key=PIECES.__getitem__), frozenset(), frozenset({0}))


def test_masks_agree_with_the_listed_texts():
    def run(number):
        @seed(number)
        @settings(max_examples=120)
        @given(grammar_texts(terminals=SMALL_TERMINALS[:-1]), st.integers(0, 99))
        def check(source, walk_seed):
            grammar, rng = Grammar.from_string(source), random.Random(walk_seed)
            texts = language(constraint_of(grammar).tree, 5)
            matcher, written = MATCHERS.matcher(MATCHERS.compile(constraint_of(grammar).runnable), TABLE), ""
            for _ in range(4):
                mask = matcher.mask()
                assert mask.tolist() == [matcher.allows(token) for token in range(len(PIECES))]
                rests = [text[len(written) :] for text in texts if text.startswith(written)]
                assert all(
                    mask[PIECES.index(rest[:size].encode())] for rest in rests if rest for size in (1, 2, 4)
                )
                if len(written) <= 5:
                    assert mask[0] == (written in texts)
                if not mask[1:].any():
                    break
                token = min(rng.choices(np.flatnonzero(mask[1:]).tolist(), k=3)) + 1
                assert matcher.accept(token)
                written += PIECES[token].decode()

        check()

    fuzz(run)
