"""95% intervals. Turns of one conversation, call or speaker are alike, so whole such units are resampled."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from toolkit.analysis.figures import Figure

Numbers: TypeAlias = NDArray[np.float64]
Statistic: TypeAlias = Literal["p50", "p90", "mean"]

MIN_UNITS = 6  # five all fall on one side of their median more often than 5% of the time
RESAMPLES = 2000
BLOCK = 2**21  # values resampled at once
Z = 1.959964


class Estimate(NamedTuple):
    """The bounds are NaN with fewer than `MIN_UNITS`, and the value too with none."""

    value: float
    low: float
    high: float
    clips: int


class Observations(NamedTuple):
    """One figure in one setup. Each array has an entry for each play that has the figure."""

    values: Numbers
    weights: Numbers  # in a mean
    clips: NDArray[np.intp]  # numbered
    units: NDArray[np.intp]

    def of(self, clips: Collection[int]) -> Observations:
        kept = np.isin(self.clips, list(clips))
        return Observations(self.values[kept], self.weights[kept], self.clips[kept], self.units[kept])


def estimate(seen: Observations, figure: Figure, statistic: Statistic) -> Estimate:
    """A share gets Wilson's interval, as a bootstrap would call 0 of 10 certain."""
    clips, units = len(np.unique(seen.clips)), len(np.unique(seen.units))
    (value,), (draws,) = _bootstrap([seen], statistic)
    if units < MIN_UNITS:
        return Estimate(value, math.nan, math.nan, clips)
    if figure.is_share:
        n = _effective_clips(value * (1 - value), draws, units, clips)
        centre = (value + Z**2 / (2 * n)) / (1 + Z**2 / n)
        half = Z * math.sqrt(value * (1 - value) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
        return Estimate(
            value, max(0.0, min(value, centre - half)), min(1.0, max(value, centre + half)), clips
        )
    tail = scipy.special.ndtr(
        -_widening(units) * Z
    )  # Hesterberg's expanded percentiles; the plain ones are too narrow
    low, high = np.quantile(draws, [tail, 1 - tail]).tolist()
    if figure.per:
        low, high = max(0.0, min(low, value - _resolution(seen))), max(high, value + _resolution(seen))
    return Estimate(value, low, high, clips)


def difference(first: Observations, second: Observations, figure: Figure) -> tuple[Estimate, float]:
    """The second less the first, which hold the same clips, and its p-value: NaN if there is no test."""
    changes = _by_clip(second) - _by_clip(first)
    change, p = (_median_change if figure.pooling == "p50" else _mean_change)(first, second, changes, figure)
    return change, p if changes.any() and not math.isnan(change.low) else math.nan


def unpaired(first: Observations, second: Observations, figure: Figure) -> tuple[Estimate, float]:
    """The same for other clips on each side. The two intervals are combined as Newcombe does."""
    before, after = (estimate(side, figure, figure.pooling) for side in (first, second))
    value = after.value - before.value
    below = math.hypot(after.value - after.low, before.high - before.value)
    above = math.hypot(after.high - after.value, before.value - before.low)
    error = (below if value > 0 else above) / Z
    p = math.erfc(abs(value) / error / math.sqrt(2)) if error else float(not value)
    return Estimate(value, value - below, value + above, before.clips + after.clips), p


def holm(p_values: Sequence[float]) -> NDArray[np.bool_]:
    """Which are clear, with a chance of at most 5% that any is so by luck. NaN is no test."""
    p = np.array(p_values, float)
    order, clear = np.argsort(p)[: np.count_nonzero(~np.isnan(p))], np.zeros(len(p), bool)
    clear[order] = np.logical_and.accumulate(p[order] * np.arange(len(order), 0, -1) < 0.05)
    return clear


def pareto_front(costs: Numbers) -> NDArray[np.bool_]:
    """Which rows of `[setups, figures]` no other row beats. Lower is better, and NaN is worst."""
    worst = np.where(np.isnan(costs), np.inf, costs)
    beaten = [((worst <= row).all(axis=1) & (worst < row).any(axis=1)).any() for row in worst]
    return ~np.array(beaten, dtype=bool)


def _median_change(
    first: Observations, second: Observations, changes: Numbers, figure: Figure
) -> tuple[Estimate, float]:
    """The change of the medians would hang on a clip or two, and need far more clips to be clear.

    Student's test is on each unit's relative change, since a slow turn changes by more.
    """
    clips, places = np.unique(first.clips, return_index=True)
    change = estimate(Observations(changes, np.ones(len(clips)), clips, first.units[places]), figure, "p50")
    if math.isnan(change.low):
        return change, math.nan
    sizes = np.abs(_by_clip(first)) + np.abs(_by_clip(second))
    relative = _means(changes / sizes.clip(1e-12), first.units[places])
    return change, _student(relative.mean(), relative.std(ddof=1) / math.sqrt(len(relative)), len(relative))


def _mean_change(
    first: Observations, second: Observations, changes: Numbers, figure: Figure
) -> tuple[Estimate, float]:
    (before, after), sides = _bootstrap([first, second], "mean")
    value, draws, clips, units = (
        after - before,
        sides[1] - sides[0],
        len(changes),
        len(np.unique(first.units)),
    )
    if units < MIN_UNITS:
        return Estimate(value, math.nan, math.nan, clips), math.nan
    if not figure.is_share:  # Student's interval, with the bootstrap's standard error
        half = max(_widening(units) * Z * float(np.std(draws)), _resolution(first) if figure.per else 0.0)
        return Estimate(value, value - half, value + half, clips), _student(value, half / _t(units), units)
    changed = max(abs(value), float(np.abs(changes).mean()))  # Bonett and Price's interval, McNemar's test
    n = _effective_clips(changed - value**2, draws, units, clips)
    centre = n * value / (n + 2)
    half = Z * math.sqrt(((n * changed + 2) / (n + 2) - centre**2) / (n + 2))
    low, high = max(-1.0, min(value, centre - half)), min(1.0, max(value, centre + half))
    p = math.erfc(abs(value) * math.sqrt(n / changed / 2)) if changed else 1.0
    return Estimate(value, low, high, clips), p


def _student(value: float, error: float, units: int) -> float:
    return float(2 * scipy.special.stdtr(units - 1, -abs(value) / error) if error else not value)


def _t(units: int) -> float:
    return float(scipy.special.stdtrit(units - 1, 0.975))


def _widening(units: int) -> float:
    """By how much the spread of so few units is to be distrusted."""
    return _t(units) / Z * math.sqrt(units / (units - 1))


def _effective_clips(variance: float, draws: Numbers, units: int, clips: int) -> float:
    """How many independent clips, each with this variance, would give the spread of the draws."""
    spread = (_widening(units) * float(np.std(draws))) ** 2
    return min(max(variance / spread, units), clips) if spread > 1e-12 else units


def _resolution(seen: Observations) -> float:
    """The highest error rate that could still give no error in so many words."""
    words = np.bincount(seen.clips, seen.weights) / np.bincount(seen.clips).clip(1)
    return float(Z**2 / (words.sum() + Z**2))


def _by_clip(seen: Observations) -> Numbers:
    return _means(seen.values, seen.clips)


def _means(values: Numbers, groups: NDArray[np.intp]) -> Numbers:
    _, index = np.unique(groups, return_inverse=True)
    return np.bincount(index, values) / np.bincount(index)


def _bootstrap(sides: Sequence[Observations], statistic: Statistic) -> tuple[list[float], Numbers]:
    """Each side's statistic, and `[sides, draws]` of it. All sides get the same draws of their units."""
    units = np.unique(sides[0].units)
    if not (n := len(units)):
        return [math.nan] * len(sides), np.empty((len(sides), 0))

    def compute(counts: NDArray[Any]) -> Numbers:
        return np.array(
            [_pool(side, counts[:, np.searchsorted(units, side.units)], statistic) for side in sides]
        )

    random, block = np.random.default_rng(0), max(1, min(RESAMPLES, BLOCK // len(sides[0].values)))
    blocks = range(0, RESAMPLES if n >= MIN_UNITS else 0, block)
    draws = [compute(random.multinomial(n, np.full(n, 1 / n), block)) for _ in blocks]
    pooled = np.hstack([compute(np.ones((1, n), int)), *draws])
    return pooled[:, 0].tolist(), pooled[:, 1:]


def _pool(seen: Observations, counts: NDArray[Any], statistic: Statistic) -> Numbers:
    """The statistic for each row of `counts[draws, plays]`, which says how often each play was drawn."""
    if statistic == "mean":
        return np.asarray(counts @ (seen.values * seen.weights) / (counts @ seen.weights))
    order = np.argsort(seen.values)
    reached = counts[:, order].cumsum(axis=1)
    rank = (reached[:, -1:] - 1) * int(statistic[1:]) / 100
    below, above = (seen.values[order][(reached <= r).sum(axis=1)] for r in (np.floor(rank), np.ceil(rank)))
    return np.asarray(below + (above - below) * (rank[:, 0] % 1))
