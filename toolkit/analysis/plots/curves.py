"""A line for each system: a figure over the turns of a conversation, and cut-ins against waiting."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from statistics import median
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from toolkit.analysis.figures import FIGURES
from toolkit.analysis.latency import spoken_turns
from toolkit.analysis.plots import style
from toolkit.analysis.plots.style import Source
from toolkit.analysis.results import Results
from toolkit.errors import require

if TYPE_CHECKING:
    import pandas as pd

MARKERS = "os^Dv"  # so that lines differ in black and white too
CURVE_COLUMNS = ("judge", "wait_ms", "premature")


def by_turn(
    source: Results | Source | Mapping[str, Source], figure: str = "latency_ms", ax: Axes | None = None
) -> Axes:
    """A figure, such as `context_tokens`, against the turn's number, for results or for named traces.

    Each setup or trace has a line, through the medians where there are several conversations.
    """
    series = _series(source, figure)
    ax = style.prepare(ax, 2.4, "Turn")
    if not series:
        return style.nothing(ax, "no turn has this figure")
    style.name_axis(ax.yaxis, figure)
    for index, (name, turns) in enumerate(series.items()):
        order = sorted(turns)
        colour = _line(ax, order, [median(turns[turn]) for turn in order], name, index)
        if dots := [(turn, value) for turn in order if turns[turn][1:] for value in turns[turn]]:
            ax.plot(*zip(*dots, strict=True), ".", color=colour, alpha=0.35, markeredgewidth=0)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    return _finish(ax)


def cut_in_curve(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """For each `judge`, the share of turns cut in on (`premature`, from 0 to 1) against `wait_ms`."""
    missing = [name for name in CURVE_COLUMNS if name not in table]
    require(not missing, f"the table needs {', '.join(CURVE_COLUMNS)}, and lacks {', '.join(missing)}")
    table = table.dropna(subset=list(CURVE_COLUMNS))
    require(table["premature"].between(0, 1).all(), "premature must be a share from 0 to 1")
    ax = style.prepare(ax, 2.6 if style.is_narrow(ax) else 4.0, FIGURES["wait_ms"].heading)
    if table.empty:
        return style.nothing(ax, "no values")
    style.name_axis(ax.yaxis, "premature")
    for index, (judge, rows) in enumerate(table.groupby("judge", sort=False)):
        points = rows.sort_values(["wait_ms", "premature"], ascending=[True, False])
        _line(ax, list(points["wait_ms"]), list(points["premature"]), str(judge), index)
    return _finish(ax)


def _series(
    source: Results | Source | Mapping[str, Source], figure: str
) -> dict[str, dict[int, list[float]]]:
    if isinstance(source, Results):
        rows = [row for row in source.rows if row.get("turn") and not row.get("error")]
    else:
        traces = source if isinstance(source, Mapping) else {"": source}
        rows = [
            {"setup": name, **turn.columns(), "turn": number}
            for name, trace in traces.items()
            for number, turn in spoken_turns(style.events_of(trace)).items()
        ]
    require(not rows or any(figure in row for row in rows), f"there is no figure {figure!r}")
    series: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row.get(figure) is not None:
            series[row["setup"]][row["turn"]].append(float(row[figure]))
    return series


def _line(ax: Axes, across: list[int] | list[float], up: list[float], name: str, index: int) -> str:
    colour, marker = style.COLOURS[index % len(style.COLOURS)], MARKERS[index % len(MARKERS)]
    label = name and f" {style.plain(name)}"  # a legend leaves out names that begin with an underscore
    ax.plot(across, up, marker=marker, markevery=len(up) // 25 + 1, markersize=4, color=colour, label=label)
    return colour


def _finish(ax: Axes) -> Axes:
    ax.update_datalim([(ax.dataLim.x0, 0)])
    ax.autoscale_view()
    ax.grid(color=style.PALE)
    style.legend(ax)
    return ax
