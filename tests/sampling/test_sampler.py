import math
import warnings
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbnf import Sampler
from gbnf.options import checked
from gbnf.sampling.chain import SamplerChain

CHANCES = [0.1, 0.4, 0.05, 0.25, 0.15, 0.05]
LOGITS = np.log(CHANCES)


def exact(logits, mask, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0, min_keep=1):
    """The distribution, computed one plain step after another."""
    ranked = sorted((t for t in range(len(logits)) if mask[t]), key=lambda t: -logits[t])
    if top_k > 0:
        ranked = ranked[: max(top_k, min_keep)]
    weights = [math.exp((float(logits[t]) - float(logits[ranked[0]])) / temperature) for t in ranked]
    kept, mass, goal = 0, 0.0, top_p * sum(weights) * (1 - 1e-9)
    while kept < len(ranked) and (kept < min_keep or (mass < goal and weights[kept] >= min_p)):
        mass += weights[kept]
        kept += 1
    return {token: weight / mass for token, weight in zip(ranked[:kept], weights, strict=False)}


def assert_follows(draws, expected):
    counts = Counter(draws)
    assert set(counts) <= set(expected)
    for token, chance in expected.items():
        spread = math.sqrt(len(draws) * chance * (1 - min(chance, 1)))
        assert abs(counts[token] - len(draws) * chance) <= 4.5 * spread + 3, token


class MaskGuide:
    def __init__(self, mask):
        self._mask = mask
        self.masks_made = 0

    def allows(self, token):
        return bool(self._mask[token])

    def mask(self):
        self.masks_made += 1
        return self._mask


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, dict(enumerate(CHANCES))),
        ({"top_k": -1}, dict(enumerate(CHANCES))),
        ({"temperature": 0.5}, {token: chance**2 for token, chance in enumerate(CHANCES)}),
        ({"top_k": 2}, {1: 0.4, 3: 0.25}),
        ({"top_p": 0.65}, {1: 0.4, 3: 0.25}),
        ({"top_p": 0.66}, {1: 0.4, 3: 0.25, 4: 0.15}),
        ({"top_p": 0}, {1: 1}),
        ({"top_k": 3, "top_p": 0.8}, {1: 0.4, 3: 0.25}),
        ({"temperature": 0.5, "top_p": 0.6}, {1: 1}),
        ({"min_p": 0.25}, {1: 0.4, 3: 0.25, 4: 0.15, 0: 0.1}),
        ({"top_k": 1, "top_p": 0.1, "min_p": 0.9, "min_keep": 3}, {1: 0.4, 3: 0.25, 4: 0.15}),
        ({"min_p": 1, "min_keep": 2}, {1: 0.4, 3: 0.25}),
    ],
)
def test_distribution(options, weights):
    draws = Sampler(seed=1, **options).sample(np.tile(LOGITS, (5000, 1))).tolist()
    assert_follows(draws, {token: weight / sum(weights.values()) for token, weight in weights.items()})


FILTERS = st.fixed_dictionaries(
    {
        "temperature": st.sampled_from([0.3, 1.0, 2.0]),
        "top_k": st.sampled_from([0, 1, 5, 40]),
        "top_p": st.sampled_from([1.0, 0.95, 0.5]),
        "min_p": st.sampled_from([0.0, 0.1]),
        "min_keep": st.sampled_from([1, 3]),
    }
)


def random_case(seed, size, density):
    random = np.random.default_rng(seed)
    mask = random.random(size) < density
    mask[random.integers(size)] = True
    return random.normal(0, 4, size).astype(np.float32), mask


@settings(max_examples=40)
@given(st.integers(0, 99), st.sampled_from([7, 900, 17000]), st.sampled_from([0.001, 0.2, 0.97]), FILTERS)
def test_masked_distribution_is_exact(seed, size, density, options):
    logits, mask = random_case(seed, size, density)
    sampler = Sampler(seed=seed, **options)
    assert_follows([sampler.sample(logits, mask) for _ in range(300)], exact(logits, mask, **options))


def chain(**options):
    return SamplerChain(checked({"temperature": 1.0, **options}))


@given(st.integers(0, 99), st.sampled_from([0.001, 0.2, 0.97]), FILTERS, st.booleans())
def test_a_guide_gives_the_same_tokens_as_its_mask(seed, density, options, penalise):
    logits, mask = random_case(seed, 5000, density)
    if penalise:
        options = {**options, "repetition_penalty": 1.5, "no_repeat_ngram_size": 2}
    masked, guided = Sampler(seed=seed, **options), chain(seed=seed, **options)
    history = []
    for _ in range(10):
        token = masked.sample(logits, mask, history)
        assert guided.sample_guided(logits, MaskGuide(mask), history) == token
        history.append(token)


@pytest.mark.parametrize("options", [{"temperature": 0}, {"top_k": 40, "top_p": 0.95}])
def test_no_mask_is_made_when_the_best_token_decides(options):
    logits = np.zeros(1000)
    logits[7] = 20
    guide = MaskGuide(np.ones(1000, dtype=bool))
    assert chain(**options).sample_guided(logits, guide) == 7
    assert guide.masks_made == 0


def test_greedy():
    assert Sampler(temperature=1e-5).sample(LOGITS) == 1
    assert Sampler(temperature=0).sample([3, 9, 9]) == 1
    assert type(Sampler().sample(LOGITS)) is int


def test_the_penalty_divides_positive_logits_and_multiplies_negative_ones_once():
    sampler = Sampler(temperature=0, repetition_penalty=2)
    assert sampler.sample([3.0, 1.6], history=[0]) == 1
    assert sampler.sample([3.0, 1.4], history=[0, 0, 0]) == 0
    assert sampler.sample([-1.0, -1.9], history=[0]) == 1
    assert sampler.sample([-1.0, -2.1], history=[0]) == 0


def test_ngram_ban():
    logits = [0.0, 1.0, 2.0, 3.0]
    assert Sampler(temperature=0, no_repeat_ngram_size=3).sample(logits, history=[0, 1, 3, 0, 1]) == 2
    assert Sampler(temperature=0, no_repeat_ngram_size=3).sample(logits, history=[2, 1, 3, 0, 1]) == 3
    assert Sampler(temperature=0, no_repeat_ngram_size=1).sample(logits, history=[3, 2]) == 1


def test_the_mask_wins_over_the_ban():
    sampler = Sampler(no_repeat_ngram_size=2)
    assert sampler.sample([0.0, 9.0, 0.0], np.array([False, False, True]), history=[1, 2, 1]) == 2


def test_a_batch_has_a_mask_and_a_history_for_each_row():
    sampler = Sampler(temperature=0, no_repeat_ngram_size=1)
    logits = np.tile([1.0, 2.0, 3.0], (2, 1))
    assert sampler.sample(logits, history=[[2], [2, 1]]).tolist() == [1, 0]
    assert sampler.sample(logits, np.array([[True, False, False], [True, True, False]])).tolist() == [0, 1]
    assert sampler.sample(logits, np.array([True, True, False])).tolist() == [1, 1]


def test_a_seed_reproduces_a_run():
    rows = np.zeros((30, 50))
    first, second, other = (Sampler(seed=seed).sample(rows).tolist() for seed in (4, 4, 5))
    assert first == second != other


def test_the_logits_are_left_alone():
    logits = LOGITS.copy()
    Sampler(repetition_penalty=2, no_repeat_ngram_size=1, top_k=2).sample(logits, history=[1])
    assert (logits == LOGITS).all()


def test_a_logit_of_minus_infinity_is_never_chosen():
    rows = np.tile([-np.inf, 0.0, -np.inf], (50, 1))
    assert set(Sampler(min_keep=3, top_k=3, temperature=100).sample(rows)) == {1}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((np.zeros((2, 2, 2)),), ValueError, "shape"),
        (([],), ValueError, "shape"),
        ((["a"],), TypeError, "real numbers"),
        (([0.0, math.nan], [True, False]), ValueError, "token 1 is nan"),
        (([0.0, math.inf],), ValueError, "token 1 is inf"),
        (([0.0, 1.0], [True]), ValueError, "shape"),
        (([0.0, 1.0], [0, 1]), TypeError, "bool"),
        (([0.0, 1.0], [False, False]), ValueError, "no token is left"),
        (([0.0, 1.0], None, [2]), ValueError, "outside the vocabulary"),
        (([0.0, 1.0], None, [0.5]), TypeError, "token ids"),
        ((np.zeros((2, 3)), None, [[1]]), ValueError, "each of the 2 rows"),
        ((np.zeros((2, 3)), None, [1, 1]), ValueError, "one such list for each row"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        Sampler().sample(*arguments)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("temperature", -1, ValueError),
        ("temperature", math.nan, ValueError),
        ("temperature", "1", TypeError),
        ("top_k", -2, ValueError),
        ("top_k", 1.5, TypeError),
        ("top_p", 1.1, ValueError),
        ("min_p", -0.1, ValueError),
        ("min_keep", 0, ValueError),
        ("repetition_penalty", 0, ValueError),
        ("no_repeat_ngram_size", -1, ValueError),
        ("seed", True, TypeError),
    ],
)
def test_bad_options(name, value, error):
    with pytest.raises(error, match=name):
        Sampler(**{name: value})


def test_a_filter_with_greedy_decoding_warns():
    with pytest.warns(UserWarning, match="top_k and top_p will have no effect"):
        Sampler(temperature=0, top_k=5, top_p=0.5)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        Sampler(temperature=0, top_k=-1, repetition_penalty=1.2)


def test_a_token_that_the_guide_refuses_is_not_drawn_from_its_mask():
    guide = MaskGuide(np.ones(6, np.bool_))
    guide.allows = lambda token: token not in (1, 3)
    assert SamplerChain(checked({})).sample_guided(LOGITS, guide) == 4
