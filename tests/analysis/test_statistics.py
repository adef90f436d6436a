import math

import numpy as np
import pytest

from toolkit.analysis.results.statistics import difference, estimate, pareto_front, proportion


@pytest.mark.parametrize("percent", [50, 90])
def test_percentiles_are_numpys_and_pass_over_gaps(percent):
    values = np.random.default_rng(0).normal(size=(30, 3))
    values[::4, 1] = values[7] = np.nan
    value, low, high, clips = estimate(values, f"p{percent}")
    assert value == pytest.approx(np.nanpercentile(values, percent)) and low < value < high and clips == 29


def test_intervals_cover_the_true_median_about_95_times_in_100():
    random = np.random.default_rng(0)
    estimates = [estimate(random.lognormal(size=(30, 1)), "p50") for _ in range(200)]
    assert 0.90 <= np.mean([e.low <= 1 <= e.high for e in estimates]) <= 0.985


def test_repeats_of_a_clip_do_not_count_as_more_clips():
    values = np.random.default_rng(0).normal(size=(20, 1))
    assert estimate(values.repeat(10, axis=1), "mean") == pytest.approx(estimate(values, "mean"))


def test_a_few_clips_get_no_interval():
    value, low, high, _ = estimate(np.arange(5.0)[:, None], "p50")
    assert value == 2 and math.isnan(low) and math.isnan(high)
    assert math.isnan(estimate(np.full((3, 1), np.nan), "p50").value)


def test_pairing_finds_a_small_change_among_large_differences_between_clips():
    random = np.random.default_rng(0)
    first = random.normal(500, 200, (40, 1))
    second = first + random.normal(10, 3, (40, 1))
    second[0] = np.nan
    change = difference((first, second), "mean")
    assert change.value == pytest.approx(np.nanmean(second - first)) and change.clips == 39
    assert change.value - 1.5 < change.low < change.high < change.value + 1.5


def test_wilsons_interval():
    assert proportion(np.zeros((10, 1))) == pytest.approx((0, 0, 0.2775, 10), abs=1e-4)
    assert proportion(np.array([[0.0], [1.0]] * 5)) == pytest.approx((0.5, 0.2366, 0.7634, 10), abs=1e-4)


def test_the_front_keeps_ties_and_counts_a_missing_figure_as_worst():
    costs = np.array([[1, 5], [1, 5], [2, 2], [2, 3], [np.nan, 2], [np.nan, 0]])
    assert pareto_front(costs).tolist() == [True, True, True, False, False, True]
