"""Masks that share a walk of the vocabulary, judged token by token and by the expanded automaton."""

import dataclasses
import json
import random

import numpy as np
import pytest

from gbnf import Grammar
from gbnf.constraints.constraint import MATCHERS, Constraint
from gbnf.matching.masks import shapes, walk
from gbnf.regular.nodes import plain
from gbnf.regular.regex import Regex
from gbnf.syntax.tree import Literal, Sequence, Tree
from gbnf.vocabulary import tokenizer_of
from tests.support.matching import pick

WORDS = r"^(\S+\s+){0,49}\S+$"


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"pattern": r"^(\S+\s+){0,4}\S+$", "maxLength": 19}, 'déjà "vu"\n日本 again'),
        ({"pattern": r"^(\S+\s+){0,4}\S+$", "minLength": 9}, "one two three"),
        ({"pattern": r"/v1/\d+"}, "a/v1/23 é"),
        ({"pattern": r"\.js$", "maxLength": 12}, "the index.js"),
        ({"pattern": r"^[a-z]+(é|xyz)$", "maxLength": 8}, "abcdefgé"),
        ({"format": "uri", "maxLength": 21}, "http://a.org/path?q=1"),
    ],
)
def test_a_mask_holds_the_tokens_that_are_accepted(vocab, schema, text):
    grammar = Grammar.from_json_schema({"type": "array", "items": {"type": "string", **schema}})
    matcher = grammar.matcher(vocab)
    odd = [token for token in range(len(vocab)) if not vocab.piece(token).strip().isalpha()]
    judged = [*odd[::2], *range(0, len(vocab), 97)]
    for token in vocab.tokenize(json.dumps([text], ensure_ascii=False)):
        assert matcher.mask()[judged].tolist() == [matcher.allows(each) for each in judged]
        assert matcher.accept(token)
    assert matcher.is_complete


@pytest.mark.parametrize("after", ['"', "s."])
@pytest.mark.parametrize(
    ("pattern", "low", "high"),
    [
        (r"(\S+\s+){0,3}\S+", 0, 14),
        (r"([a-z][a-z])*é", 4, 9),
        (r"[a-z]+ [^x]*", 6, None),
        (r"(日本|[a-z]+ )+", 0, 7),
    ],
)
def test_the_short_form_of_a_count_is_the_expanded_one(vocab, pattern, low, high, after):
    node = Regex(pattern, search=False).node(plain, low, high)
    assert node.counted
    short, expanded = (
        Constraint(Tree({"root": Sequence((each, Literal(after)))})).matcher(tokenizer_of(vocab))
        for each in (node, dataclasses.replace(node, counted=None))
    )
    rng = random.Random(0)
    for _ in range(12):
        assert np.array_equal(short.mask(), expanded.mask())
        assert short.ending_bound() == expanded.ending_bound()
        twin = expanded.copy()
        assert all(map(twin.accept, short.ending())) and twin.is_complete
        if (token := pick(short.mask(), vocab, rng)) is None:
            break
        assert short.accept(token) and expanded.accept(token)


@pytest.mark.parametrize("schema", [{"pattern": WORDS, "maxLength": 220}, {"pattern": "[a-z ]{150}"}])
def test_states_that_differ_in_their_counts_share_one_walk(vocab, monkeypatch, schema):
    def counted(kind, name):
        method = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *args, **kwargs: walks.append(name) or method(*args, **kwargs))

    walks = []
    counted(walk.Walker, "walk_trie")
    counted(shapes.Shapes, "__init__")
    MATCHERS.caches.clear()
    matcher = Grammar.from_json_schema({"type": "string", **schema}).matcher(vocab)
    for token in vocab.tokenize(json.dumps(" ".join(["some", "more", "words"] * 13))):
        assert matcher.mask()[token] and matcher.accept(token)
    assert len(walks) == 1
