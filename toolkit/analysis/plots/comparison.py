"""Figures from many turns, side by side."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from toolkit.analysis.figures import FIGURES
from toolkit.analysis.plots import style
from toolkit.analysis.plots.style import plain
from toolkit.analysis.results.statistics import pareto_front
from toolkit.analysis.tables import cell
from toolkit.errors import require

if TYPE_CHECKING:
    import pandas as pd

MAX_LABELS = 24


def distributions(
    groups: Mapping[str, Iterable[float | None]], label: str = "Time (ms)", ax: Axes | None = None
) -> Axes:
    """A row of dots for each name, with its median and 90th percentile. None and NaN are left out."""
    arrays = {name: np.array(list(values), float) for name, values in groups.items()}
    arrays = {name: values[np.isfinite(values)] for name, values in arrays.items()}
    ax = style.prepare(ax, 0.9 + 0.5 * len(arrays), label)
    if not any(map(len, arrays.values())):
        return style.nothing(ax, "no values")
    random = np.random.default_rng(0)
    for row, values in enumerate(arrays.values()):
        if len(values):
            heights, opacity = row + random.uniform(-0.14, 0.14, len(values)), max(0.05, len(values) ** -0.15)
            ax.plot(values, heights, "o", color=style.BLUE, alpha=opacity, markersize=4, markeredgewidth=0)
            middle, high = np.percentile(values, [50, 90])
            ax.vlines(
                [high, middle], row - 0.2, row + 0.2, colors=[style.ORANGE, style.INK], linewidth=2, zorder=3
            )
            note = f"p50 {cell(middle)}\np90 {cell(high)}"
            ax.text(1.01, row, note, transform=ax.get_yaxis_transform(), va="center", size=style.SMALL)
    style.name_rows(ax, [f"{plain(name)} (n={len(values):,})" for name, values in arrays.items()])
    ax.set_xlim(left=min(0, *(values.min(initial=0) for values in arrays.values())))
    ax.grid(axis="x", color=style.PALE)
    keys = {"p50": style.INK, "p90": style.ORANGE}
    style.legend(ax, [Line2D([], [], color=colour, linewidth=2, label=name) for name, colour in keys.items()])
    return ax


def trade_off(
    table: pd.DataFrame, x: str = "latency_ms", y: str = "word_error", ax: Axes | None = None
) -> Axes:
    """Two columns of a table against each other, a point for each row, with the Pareto front joined.

    Lower is better, except for figures such as `reply_right`. Columns such as `{x}_low` and `{x}_high` are
    drawn as intervals. Points are named by the column `setup`, as in `Results.pareto()`, or by the index.
    """
    for name in (x, y):
        require(name in table, f"there is no column {name!r}; choose from {', '.join(map(str, table))}")
    ax = style.prepare(ax, 2.8 if style.is_narrow(ax) else 4.0)
    style.name_axis(ax.xaxis, x)
    style.name_axis(ax.yaxis, y)
    table = table.set_index("setup") if "setup" in table else table
    table = table[np.isfinite(table[[x, y]].to_numpy(float)).all(axis=1)].sort_values([x, y])
    if table.empty:
        return style.nothing(ax, f"no row has both {plain(x)} and {plain(y)}")
    points = table[[x, y]].to_numpy(float)
    for name, draw, places in ((x, ax.hlines, points[:, 1]), (y, ax.vlines, points[:, 0])):
        if f"{name}_low" in table and f"{name}_high" in table:
            low, high = table[f"{name}_low"], table[f"{name}_high"]
            draw(places, low, high, color=style.GREY, linewidth=0.7, alpha=0.7)
    front = pareto_front(
        points * [-1 if n in FIGURES and FIGURES[n].better == "higher" else 1 for n in (x, y)]
    )
    ax.plot(*points[front].T, "o-", color=style.BLUE, drawstyle="steps-post", zorder=3, label="Pareto front")
    if not front.all():
        ax.plot(*points[~front].T, "s", color=style.ORANGE, markersize=5, zorder=3, label="dominated")
    ax.update_datalim([(points[0, 0], 0)])  # so that a small difference in quality looks small
    ax.margins(x=0.15, y=0.12)
    named = front if len(table) > MAX_LABELS else np.ones(len(table), bool)
    names = [plain(name) for name in table.index[named]][:MAX_LABELS]
    if max(map(len, names)) > (14 if style.is_narrow(ax) else 60):
        style.key(ax, names)
        names = [str(number) for number in range(1, len(names) + 1)]
    ax.grid(color=style.PALE)
    style.legend(ax)
    _name_points(ax, names, points[named][:MAX_LABELS])
    return ax


def _name_points(ax: Axes, names: list[str], points: np.ndarray) -> None:
    """Each name goes on the nearest line above or below its point that is still free."""
    ax.autoscale_view()
    style.settle(ax)
    scale, line = 72 / ax.figure.dpi, style.SMALL + 1
    taken = [(x - 4, x + 4, y) for x, y in ax.transData.transform(points) * scale]  # left, right, height
    for name, point in zip(names, points, strict=True):
        (across, up), width = ax.transData.transform(point) * scale, style.LETTER * len(name)
        left = across + 5 if across + 5 + width < ax.bbox.x1 * scale else across - 5 - width
        for shift in (sign * step * (line + 1) for step in range(1, MAX_LABELS) for sign in (1, -1)):
            if not any(a < left + width and left < b and abs(up + shift - at) < line for a, b, at in taken):
                break
        taken.append((left, left + width, up + shift))
        side = 1 if left > across else -1
        thread = {"arrowstyle": "-", "color": style.GREY, "linewidth": 0.5, "relpos": (side < 0, 0.5)}
        ax.annotate(
            name, point, (5 * side, shift), textcoords="offset points", size=style.SMALL, va="center",
            ha="left" if side > 0 else "right", arrowprops=thread if abs(shift) > line + 1 else None,
        )  # fmt: skip
