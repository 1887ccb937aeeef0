import numpy as np
import pytest

import stylekit
from stylekit.evaluation.scoring import examples_of
from stylekit.evaluation.significance import interval, over_seeds, p_value, resample


def paired(first, second):
    difference = resample(first, np.mean) - resample(second, np.mean)
    return p_value(first.mean() - second.mean(), difference, (first != second).sum())


def test_an_interval_is_as_wide_as_the_standard_error_says():
    scores = np.random.default_rng(0).normal(50, 10, 400)
    margin = 1.96 * scores.std() / 20
    expected = scores.mean() - margin, scores.mean() + margin
    assert interval(resample(scores, np.mean)) == pytest.approx(expected, abs=0.12)


def test_pairing_finds_a_small_steady_gain():
    random = np.random.default_rng(0)
    scores = random.normal(50, 10, 100)
    assert paired(scores + random.normal(0.3, 0.5, 100), scores) < 0.01


@pytest.mark.slow
def test_equal_systems_differ_about_one_time_in_twenty():
    random = np.random.default_rng(0)
    assert 1 <= sum(paired(*random.normal(size=(2, 60))) < 0.05 for _ in range(100)) <= 11


def test_identical_systems_never_differ_and_three_sentences_prove_nothing():
    scores = np.arange(50.0)
    assert paired(scores, scores) == 1
    assert paired(scores[:3] + 1, scores[:3]) == 0.25


def test_an_interval_covers_the_luck_of_the_seeds():
    runs = [np.full(1000, score) for score in (10.0, 20.0, 30.0)]
    margin = 4.303 * 10 / 3**0.5  # Student's t with two degrees of freedom
    assert interval(over_seeds(runs)) == pytest.approx((20 - margin, 20 + margin), abs=4)


@pytest.mark.parametrize("seeds", [2, 3])
def test_the_luck_of_a_few_seeds_is_seldom_called_a_difference(seeds):
    random, alarms = np.random.default_rng(0), 0
    for _ in range(400):
        scores = random.normal(0, 0.5, (2, seeds, 1))
        first, second = scores + random.normal(0, 0.05, (2, seeds, 1000))
        resampled = over_seeds(first) - over_seeds(second, stream=1)
        alarms += p_value(scores[0].mean() - scores[1].mean(), resampled, 100) < 0.05
    assert alarms <= 20


def test_both_directions_of_a_pair_are_one_piece_of_evidence():
    plain, formal = [f"a{n}" for n in range(50)], [f"b{n}" for n in range(50)]
    tasks = [
        stylekit.Task(stylekit.Direction("a", "b"), sources, [[text] for text in answers])
        for sources, answers in ((plain, formal), (formal, plain))
    ]
    scores = np.random.default_rng(0).normal(size=50)
    pooled = resample(np.tile(scores, 2), np.mean, examples_of(tasks))
    assert pooled == pytest.approx(resample(scores, np.mean))
