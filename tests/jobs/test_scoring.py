import random

import pytest

from gbnf.jobs.scoring import Judged, comparison, curve, figures, interval, same, threshold


@pytest.mark.parametrize(
    ("found", "expected", "is_same"),
    [
        ("Paris", " paris ", True),
        ("Le Café", "Le\xa0Cafe\u0301", True),
        (36, "36.0", True),
        (True, "TRUE", True),
        (None, "", True),
        (None, "null", True),
        (["b", "a"], '["A", "B"]', True),
        ([{"n": 1, "x": None}], '[{"n": 1.0}]', True),
        (True, 1, False),
        (0, None, False),
        (False, None, False),
        ("00731", 731, False),
        ("NaN", "nan", True),
        (2**64, str(2**64 + 1), False),
        (["a", "a"], ["a"], False),
    ],
)
def test_what_counts_as_the_same_answer(found, expected, is_same):
    assert same(found, expected) == same(expected, found) == is_same


@pytest.mark.parametrize(
    ("right", "total", "ends"), [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))]
)
def test_intervals_are_wilsons(right, total, ends):
    assert interval(right, total) == pytest.approx(ends, abs=1e-4)


def test_equal_confidences_are_kept_together_and_a_failed_row_never():
    answers = [Judged(True, 0.9), Judged(False, 0.5), Judged(True, 0.5), Judged(False)]
    assert curve(answers) == [(0.9, 1, 1), (0.5, 3, 2)]
    assert figures(answers)["kept"][0] == {"precision": 0.8, "kept": 0.25, "threshold": 0.9}


def test_a_threshold_reaches_its_precision_on_rows_that_were_never_seen():
    """An answer is right as often as its confidence says, so above t the precision is (1 + t) / 2."""
    found = []
    for seed in range(100):
        draw = random.Random(seed).random
        answers = [Judged(draw() < confidence, confidence) for confidence in [draw() for _ in range(1000)]]
        found.append(threshold(answers, 0.85)["value"])
    given = [value for value in found if value is not None]
    assert len(given) > 70
    assert sum((1 + value) / 2 >= 0.85 for value in given) >= 0.9 * len(given)
    assert max(given) < 0.97


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ([Judged(True, 0.9)] * 100, "too few; it takes 104"),
        ([Judged(number % 2 == 0, 0.9) for number in range(400)], "wrong too often"),
        ([Judged(True)] * 400, "no confidence"),
    ],
)
def test_no_threshold_is_made_up(answers, words):
    found = threshold(answers, 0.95)
    assert (found["value"], words in found["reason"]) == (None, True)


def test_a_threshold_is_checked_on_rows_that_did_not_choose_it():
    chosen_on = set(random.Random(0).sample(range(400), 400)[::2])
    found = threshold([Judged(number in chosen_on, 0.9) for number in range(400)], 0.95)
    assert (found["value"], found["check"]["right"], "failed on the others" in found["reason"]) == (
        None,
        0,
        True,
    )


def test_two_runs_are_compared_by_the_rows_in_which_they_differ():
    first, second = [False] * 8 + [True] * 12, [True] * 8 + [False] * 2 + [True] * 10
    assert comparison(first, second) == {"difference": 0.3, "gained": 8, "lost": 2, "p": 2 * 56 / 1024}
    assert comparison(first, first)["p"] == 1
