import math

import numpy as np
import pytest

from gbnf import Sampler
from gbnf.options import checked
from gbnf.sampling.chain import SamplerChain
from tests.sampling.test_sampler import LOGITS, assert_follows, exact

HISTORY = [1, 3, 1, 1]


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ({"presence_penalty": 1.5}, [0, -1.5, 0, -1.5, 0, 0]),
        ({"frequency_penalty": 0.5}, [0, -1.5, 0, -0.5, 0, 0]),
        ({"presence_penalty": -1, "frequency_penalty": 1}, [0, -2, 0, 0, 0, 0]),
        ({"logit_bias": {0: 2, 1: -math.inf}}, [2, -math.inf, 0, 0, 0, 0]),
        ({"logit_bias": {3: 1.0}, "presence_penalty": 2}, [0, -2, 0, -1, 0, 0]),
    ],
)
def test_the_distribution_is_that_of_the_changed_logits(options, change):
    sampler, logits = Sampler(seed=0, **options), LOGITS.copy()
    draws = [sampler.sample(logits, history=HISTORY) for _ in range(2000)]
    assert_follows(draws, exact(LOGITS + change, np.isfinite(change)))
    assert np.array_equal(logits, LOGITS)


def test_decoding_counts_the_tokens_written():
    chain = SamplerChain(checked({"frequency_penalty": 0.3}))
    assert [chain.sample_guided(LOGITS, None, [1] * count) for count in range(3)] == [1, 1, 3]


def test_a_bias_does_not_lift_the_mask():
    assert Sampler(temperature=0, logit_bias={0: 100}).sample(LOGITS, np.arange(6) > 1) == 3


@pytest.mark.parametrize(
    "bias", [[1], {"a": 1}, {-1: 1}, {6: 1}, {1: "1"}, {1: math.inf}, {1: math.nan}, {1.5: 1}, {2**70: 1}]
)
def test_a_wrong_bias_is_named(bias):
    with pytest.raises((TypeError, ValueError), match="logit_bias"):
        Sampler(logit_bias=bias).sample(LOGITS)
