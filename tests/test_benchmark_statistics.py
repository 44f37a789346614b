"""The benchmark's comparisons."""

import random

import pytest

from benchmark import paired


def test_drift_that_both_share_cancels():
    speeds = [1, 4, 2, 8, 1, 16]
    assert paired.ratio([3 * s for s in speeds], speeds) == (3, (3, 3))
    assert paired.difference([s - 2 for s in speeds], speeds) == (-2, (-2, -2))


@pytest.mark.parametrize(
    ("count", "ranks"), [(5, None), (6, (1, 6)), (9, (2, 8)), (12, (3, 10)), (100, (40, 61))]
)
def test_the_interval_has_the_sign_tests_ranks(count, ranks):
    assert paired.estimate(range(count, 0, -1)).interval == ranks


def test_the_interval_holds_the_true_median_of_skewed_samples():
    draw = random.Random(1).lognormvariate
    intervals = [paired.estimate([draw(0, 1) for _ in range(12)]).interval for _ in range(2000)]
    assert 0.95 <= sum(low <= 1 <= high for low, high in intervals) / 2000 < 0.98


def test_too_few_rounds_are_not_shown_as_an_interval():
    assert f"{paired.estimate([1, 2, 3]):.1f}" == "2.0 (too few rounds)"
    assert f"{paired.estimate(range(6)):+.1f}" == "+2.5 (+0.0 to +5.0)"
