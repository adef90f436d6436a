import numpy as np
import pytest

from tests.analysis.benches import results_of
from toolkit.analysis.gates import GateError, Gates
from toolkit.analysis.results_file import save_results
from toolkit.errors import InputError

LATENCIES = np.array([300, 900, 450, 700, 520, 610, 380, 800, 500, 550.0])
GOOD = {"latency_ms": LATENCIES.tolist(), "reply_right": [True] * 9 + [False]}


@pytest.mark.parametrize(
    ("text", "shortfall"),
    [
        ("reply_right>=0.9", None),
        (" Reply-Right ≥ 90 % ", None),
        ("reply_right>=0.91", "reply_right>=0.91 does not hold: it is 0.9."),
        ("latency_ms<=535ms", None),
        ("latency_ms.p90<=800", "it is 810"),
        ("stop_ms<=500", "no turn has this figure"),
    ],
)
def test_a_requirement(text, shortfall):
    if shortfall:
        with pytest.raises(GateError, match=shortfall):
            Gates(text).enforce(results_of(a=GOOD))
    else:
        Gates(text).enforce(results_of(a=GOOD))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("reply_right", "in quotes"),  # what a shell leaves of it
        ("reply_right>0.9", "FIGURE>=NUMBER"),
        ("reply_right>=90", "from 0 to 1"),
        ("reply_right.p90>=1", "no percentiles"),
        ("latency_ms<=1s", "not measured in s"),
        ("speed<=1", "no figure 'speed'"),
    ],
)
def test_a_bad_requirement_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        Gates(text).enforce(results_of(a=GOOD))


def test_every_setup_is_held_to_it_and_failed_plays_never_pass():
    with pytest.raises(GateError, match="with b: it is 0"):
        Gates("reply_right>=0.5").enforce(results_of(a=GOOD, b={"reply_right": [False]}))
    with pytest.raises(InputError, match="1 of 2 rows failed"):
        Gates("reply_right>=0.5").enforce(results_of(a={"reply_right": [True, None], "error": [None, "no"]}))


@pytest.mark.parametrize(
    ("now", "worse"),
    [
        ({"latency_ms": LATENCIES + 200}, "latency_ms is worse than the baseline's 535, by \\+200"),
        ({"reply_right": [False] * 10}, "reply_right is worse"),
        ({"latency_ms": LATENCIES - 200}, None),
        ({"latency_ms": LATENCIES + 20}, None),  # clear, and too small to matter
        ({"latency_ms": LATENCIES[::-1] + 100}, None),  # large, and not clear
        ({"reply_right": [True] * 8 + [False] * 2}, None),
        ({"latency_ms": LATENCIES + 200, "busy": [True] * 10}, None),
    ],
)
def test_a_baseline_fails_only_a_clear_and_material_worsening(tmp_path, now, worse):
    save_results(results_of(bench=GOOD), tmp_path / "good")
    gates, results = Gates(baseline=tmp_path / "good"), results_of(bench=GOOD | now)
    if worse:
        with pytest.raises(GateError, match=worse):
            gates.enforce(results)
    else:
        gates.enforce(results)


@pytest.mark.parametrize(
    ("setups", "cause"),
    [
        ({"a": GOOD | {"digest": "x" * 10}}, "000 is another clip"),
        ({"a": GOOD | {"conversation": "ab" * 5}}, "has 2; add more"),
        ({"c": GOOD}, "no setup c"),
    ],
)
def test_a_baseline_that_could_not_fail_is_refused(tmp_path, setups, cause):
    save_results(results_of(a=GOOD, b=GOOD), tmp_path / "good")
    with pytest.raises(InputError, match=cause):
        Gates(baseline=tmp_path / "good").check_plan(results_of(**setups).rows, ())
