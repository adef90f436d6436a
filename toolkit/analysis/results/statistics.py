"""95% intervals. Figures come as `[clips, repeats]` with NaN for none, and whole clips are resampled."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Table: TypeAlias = NDArray[np.float64]
Statistic: TypeAlias = Literal["p50", "p90", "mean"]

MIN_CLIPS = 6  # five all fall on one side of their median more often than 5% of the time
RESAMPLES = 2000
BLOCK = 2**21  # values resampled at once
Z = 1.959964


class Estimate(NamedTuple):
    """A bootstrap's bounds are NaN with fewer than `MIN_CLIPS`, and its value too with none."""

    value: float
    low: float
    high: float
    clips: int


def estimate(values: Table, statistic: Statistic, weights: Table | None = None) -> Estimate:
    """A statistic with its percentile-bootstrap interval. `weights` apply to the mean."""
    clips = np.flatnonzero(_present(values))
    return _bootstrap(lambda picks: _compute(values, picks, statistic, weights), clips, values.shape[1])


def difference(
    tables: tuple[Table, Table],
    statistic: Statistic,
    weights: tuple[Table | None, Table | None] = (None, None),
) -> Estimate:
    """The statistic of the second table less that of the first, on the clips in both, resampled in pairs."""

    def compute(picks: NDArray[np.intp]) -> Table:
        first, second = (_compute(t, picks, statistic, w) for t, w in zip(tables, weights, strict=True))
        return second - first

    return _bootstrap(compute, np.flatnonzero(_present(tables[0]) & _present(tables[1])), tables[0].shape[1])


def proportion(values: Table) -> Estimate:
    """The share of ones, with Wilson's interval: a bootstrap would call 0 of 10 certain."""
    if not (n := int(_present(values).sum())):
        return Estimate(math.nan, math.nan, math.nan, 0)
    share = float(np.nanmean(values))
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return Estimate(share, max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half)), n)


def pareto_front(costs: Table) -> NDArray[np.bool_]:
    """Which rows of `[setups, figures]` no other row beats. Lower is better, and NaN is worst."""
    worst = np.where(np.isnan(costs), np.inf, costs)
    beaten = [((worst <= row).all(axis=1) & (worst < row).any(axis=1)).any() for row in worst]
    return ~np.array(beaten, dtype=bool)


def _present(values: Table) -> NDArray[np.bool_]:
    return np.asarray((~np.isnan(values)).any(axis=1))


def _bootstrap(
    compute: Callable[[NDArray[np.intp]], Table], clips: NDArray[np.intp], repeats: int
) -> Estimate:
    count = len(clips)
    value = float(compute(clips[None])[0]) if count else math.nan
    if count < MIN_CLIPS:
        return Estimate(value, math.nan, math.nan, count)
    random, block = np.random.default_rng(0), max(1, min(RESAMPLES, BLOCK // (count * repeats)))
    draws = [compute(random.choice(clips, (block, count))) for _ in range(0, RESAMPLES, block)]
    low, high = np.percentile(np.concatenate(draws), [2.5, 97.5])
    return Estimate(value, float(low), float(high), count)


def _compute(values: Table, picks: NDArray[np.intp], statistic: Statistic, weights: Table | None) -> Table:
    """One result for each row of `picks[draws, clips]`."""
    drawn = values[picks].reshape(len(picks), -1)
    present = ~np.isnan(drawn)
    if statistic == "mean":
        weight = present * (1.0 if weights is None else weights[picks].reshape(drawn.shape))
        return np.asarray(np.nansum(drawn * weight, axis=1) / np.nansum(weight, axis=1))
    drawn.sort(axis=1)  # NaN goes last; numpy's nanpercentile would loop over the draws in Python
    rank, rows = (present.sum(axis=1) - 1) * int(statistic[1:]) / 100, np.arange(len(picks))
    below, above = drawn[rows, np.floor(rank).astype(int)], drawn[rows, np.ceil(rank).astype(int)]
    return np.asarray(below + (above - below) * (rank % 1))
