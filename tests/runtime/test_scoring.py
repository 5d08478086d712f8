"""The pruned search, judged by scoring every text in full."""

import itertools
import math
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbnf.decoding.attempt import Setup
from gbnf.decoding.jump_forward import JumpForward
from gbnf.model import runner_of
from gbnf.options import checked
from gbnf.runtime.scoring import score_texts
from gbnf.vocabulary import tokenizer_of
from tests.support.chats import family
from tests.support.scripted import random_logits, scripted_model

PROMPT = [1, 300, 301, 302, 303, 304, 305]


def scores_of(texts, script, **backend):
    tokenizer = tokenizer_of(family("plain"))
    model = scripted_model(family("plain"), script, **backend)
    setup = Setup(checked({}), tokenizer, JumpForward(tokenizer), model.n_ctx)
    rounds = score_texts(PROMPT, texts, setup)
    try:
        while True:
            sequences = next(rounds)
            while sequences := [each for each in sequences if not each.is_finished]:
                news = threading.Event()
                runner_of(model).engine.run(sequences, news.set)
                news.wait()
    except StopIteration as end:
        return end.value.probabilities, model.backend


def in_full(texts, script):
    paths = [tuple(tokenizer_of(family("plain")).tokenize_continuation(text.encode())) for text in texts]

    def chances(path):
        weights = np.exp(script(PROMPT, list(path)).astype(float))
        return weights / weights.sum()

    def joint(path):
        longer = {other[len(path)] for other in paths if other[: len(path)] == path != other}
        stops = 1 - chances(path)[list(longer)].sum()
        return math.prod(chances(path[:at])[token] for at, token in enumerate(path)) * stops

    weights = np.array([joint(path) for path in paths])
    return dict(zip(texts, weights / weights.sum(), strict=True))


@settings(max_examples=40)
@given(
    st.lists(st.text("xyz", min_size=1, max_size=4), unique=True, max_size=12),
    st.integers(0, 99),
    st.booleans(),
)
def test_the_probabilities_are_those_of_whole_texts(texts, seed, can_rewind):
    texts = [*texts, "q", "qq", "w"]
    noise = random_logits(family("plain"), seed, scale=2)
    liked = tokenizer_of(family("plain")).tokenize_continuation(b"xyzqw")

    def script(prompt, reply):
        logits = noise(prompt, reply).copy()
        logits[liked] += 8
        return logits

    found, _ = scores_of(texts, script, can_rewind=can_rewind, n_batch=5)
    expected = in_full(texts, script)
    assert found == pytest.approx(expected, abs=0.005)
    assert max(found, key=found.get) == max(expected, key=expected.get)


def test_unlikely_branches_and_shared_ends_are_not_decoded():
    [x] = tokenizer_of(family("plain")).tokenize_continuation(b"x")
    logits = np.zeros(len(family("plain")))
    logits[x] = 20
    found, backend = scores_of([f"[{letter * 3}]" for letter in "xyzqw"], lambda *_: logits)
    assert found["[xxx]"] == pytest.approx(1)
    assert backend.decoded_tokens == len(PROMPT) + len("[xx")


def test_one_text_needs_no_decode():
    found, backend = scores_of(["only"], random_logits(family("plain")))
    assert (found, backend.decodes) == ({"only": 1.0}, [])


@pytest.mark.parametrize(("can_rewind", "parallel"), [(True, 8), (True, 3), (False, 2)])
def test_a_batch_decodes_each_prompt_once_and_scores_as_single_calls_do(can_rewind, parallel):
    vocabulary = family("plain")
    labels = {"enum": ["".join(letters) for letters in itertools.product("xyz", repeat=2)]}
    prompts = [f"{number} is the start of a text that is worth keeping #" for number in range(8)]

    def flat(*_):
        return np.linspace(0, 1, len(vocabulary))

    model = scripted_model(vocabulary, flat, can_rewind=can_rewind, n_ctx=8192)
    results = model.batch(prompts, output=labels, probabilities=True, parallel=parallel)
    [mark] = tokenizer_of(vocabulary).tokenize_continuation(b"#")
    assert sum(span.tokens.count(mark) for spans in model.backend.decodes for span in spans) == len(prompts)
    alone = model.generate(prompts[0], output=labels, probabilities=True)
    assert results[0].probabilities == pytest.approx(alone.probabilities)
