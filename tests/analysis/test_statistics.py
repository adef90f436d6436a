import math

import numpy as np
import pytest

from tests.analysis.benches import results_of
from toolkit.analysis.results.statistics import holm, pareto_front


def change(figure, first, second, **labels):
    results = results_of(a={figure: first, **labels}, b={figure: second, **labels})
    return next(results.compare([figure]).itertuples())


@pytest.mark.parametrize("percent", [50, 90])
def test_percentiles_are_numpys_and_pass_over_gaps(percent):
    values = np.random.default_rng(0).normal(size=30).tolist()
    results = results_of(a={"latency_ms": [*values, None]})
    value, low, high, clips = results.estimate("latency_ms", statistic=f"p{percent}")
    assert value == pytest.approx(np.percentile(values, percent)) and low < value < high and clips == 30


def test_intervals_cover_the_true_median_of_a_few_conversations_that_differ():
    random, covered = np.random.default_rng(0), []
    for _ in range(200):
        values = np.exp(random.normal(size=(8, 1)) + random.normal(0, 0.3, (8, 4))).ravel()
        rows = {"latency_ms": values, "conversation": np.arange(32) // 4}
        _, low, high, _ = results_of(a=rows).estimate("latency_ms")
        covered.append(low <= 1 <= high)
    assert 0.92 <= np.mean(covered) < 1


@pytest.mark.parametrize("unit", ["conversation", "call", "speaker"])
@pytest.mark.parametrize(("figure", "values"), [("latency_ms", range(20)), ("missed", [0, 1] * 10)])
def test_too_few_units_give_no_interval_however_many_turns_they_have(unit, figure, values):
    labels = {unit: [turn % 5 for turn in range(20)]}
    assert math.isnan(results_of(a={figure: values, **labels}).estimate(figure).low)
    found = change(figure, values, [1] * 20, **labels)
    assert found.value and math.isnan(found.low) and not found.clear


def test_repeats_of_a_clip_do_not_count_as_more_clips():
    once = results_of(a={"underrun_ms": np.random.default_rng(0).normal(size=20)})
    often = type(once)([row | {"repeat": repeat} for row in once.rows for repeat in range(10)])
    assert often.estimate("underrun_ms") == pytest.approx(once.estimate("underrun_ms"))


def test_pairing_finds_a_small_change_among_large_differences_between_clips():
    random = np.random.default_rng(0)
    first, added = random.normal(500, 200, 40), random.normal(10, 3, 40)
    found = change("underrun_ms", first, [None, *(first + added)[1:]])
    assert found.value == pytest.approx(added[1:].mean()) and found.clips == 39 and found.clear
    assert found.value - 1.5 < found.low < found.high < found.value + 1.5


def test_wilsons_interval():
    none, half = (results_of(a={"missed": values}).estimate("missed") for values in ([0] * 10, [0, 1] * 5))
    assert [*none, *half] == pytest.approx([0, 0, 0.2775, 10, 0.5, 0.2366, 0.7634, 10], abs=1e-4)


def test_no_difference_in_six_clips_is_no_certainty():
    share, rate = change("missed", [0] * 6, [0] * 6), change("word_error", [0] * 6, [0] * 6, words=[5] * 6)
    assert (share.low, share.high, rate.low, rate.high) == pytest.approx((-0.35, 0.35, -0.11, 0.11), abs=0.01)


def test_paired_shares_match_the_published_interval():
    """Bentur's 21 children, with Bonett and Price's interval as Fagerland, Lydersen and Laake give it."""
    found = change("missed", [1, 1] + [0] * 19, [1, 0] + [1] * 7 + [0] * 12)
    assert (found.value, found.low, found.high) == pytest.approx((0.286, 0.013, 0.508), abs=1e-3)


def test_a_difference_must_be_clearer_among_many():
    assert holm([0.03]).tolist() == holm([0.03, math.nan])[:1].tolist() == [True]
    assert holm([0.04, 0.001, 0.03]).tolist() == [False, True, False]


def test_times_are_not_compared_between_a_quiet_machine_and_a_busy_one():
    quiet, busy = {"latency_ms": [300] * 8}, {"latency_ms": [300] * 2 + [900] * 6, "busy": [0] * 2 + [1] * 6}
    (found,) = results_of(a=quiet, b=busy).compare().itertuples()
    assert (found.value, found.clips, found.clear) == (0, 2, False)


def test_the_front_keeps_ties_and_counts_a_missing_figure_as_worst():
    costs = np.array([[1, 5], [1, 5], [2, 2], [2, 3], [np.nan, 2], [np.nan, 0]])
    assert pareto_front(costs).tolist() == [True, True, True, False, False, True]
