"""Drives matchers in tests."""

import random

import numpy as np

from gbnf.constraints.constraint import Constraint
from gbnf.vocabulary import tokenizer_of
from tests.support.patterns import fuzz_runs


def fuzz(run_once):
    """Run a hypothesis test with a fixed seed, or with new seeds for GBNF_FUZZ_SECONDS."""
    for seed, _ in fuzz_runs(1):
        run_once(seed)


def accepts(tree, text):
    return Constraint(tree).accepts(text)


def feed(matcher, vocab, text):
    for token in tokenizer_of(vocab).tokenize_continuation(text.encode()):
        assert matcher.accept(token), vocab.piece(token)
    return matcher


def allowed_pieces(matcher, vocab):
    return {vocab.piece(token) for token in np.flatnonzero(matcher.mask())}


def without_nul(vocab):
    return np.array([0 not in piece for piece in tokenizer_of(vocab).table.pieces])


def pick(mask, vocab, rng):
    """An allowed text token, often a short one, so that characters get split. None if there is none."""
    tokens = np.flatnonzero(mask)
    sample = [
        int(tokens[rng.randrange(len(tokens))]) for _ in range(rng.choice((1, 1, 30)) if len(tokens) else 0)
    ]
    sample = [token for token in sample if token not in tokenizer_of(vocab).table.end]
    return min(sample, key=lambda token: len(vocab.piece(token)), default=None)


def assert_engines_agree(grammar, vocab, seed, steps=8):
    """Walk both engines along random tokens. Returns the tokens."""
    rng = random.Random(seed)
    readable = without_nul(vocab)
    ours, theirs = grammar.matcher(vocab), grammar.matcher(vocab, engine="llama.cpp")
    tokens = []
    for _ in range(steps):
        mask = ours.mask() & readable
        differing = np.flatnonzero(mask != theirs.mask())
        assert not len(differing), (vocab.detokenize(tokens), [vocab.piece(token) for token in differing[:5]])
        assert mask[sorted(tokenizer_of(vocab).table.end)].tolist() == [ours.is_complete] * len(
            tokenizer_of(vocab).table.end
        )
        for token in rng.sample(range(len(vocab)), 40):
            assert ours.copy().accept(token) == ours.mask()[token], vocab.piece(token)
        token = pick(mask, vocab, rng)
        if token is None:
            break
        assert ours.accept(token) and theirs.accept(token)
        tokens.append(token)
    return tokens
