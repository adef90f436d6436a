"""Where a listener waits: before a reply, and inside it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes

from toolkit.analysis.latency import mean_stages, turn_figures
from toolkit.analysis.names import STAGE_NAMES, counted
from toolkit.analysis.plots import style
from toolkit.analysis.plots.style import Source, plain
from toolkit.analysis.trace.replies import candidates_by_turn
from toolkit.errors import require

Stages: TypeAlias = Mapping[str, float]

STAGE_COLOURS = {
    "detect": style.GREY,
    "transcribe": style.SKY,
    "prompt": style.ORANGE,
    "phrase": style.GREEN,
    "voice": style.PINK,
    "codec": style.BLUE,
    "patience": style.YELLOW,
    "tool_call": "#8C564B",
    "tool": style.RED,
    "lead_in": "#444444",
    "delivery": "#6A51A3",
}


def waterfall(
    traces: Source | Mapping[str, Source | Stages], turn: int | None = None, ax: Axes | None = None
) -> Axes:
    """Response latency by stage: of one turn, or the mean of all that were audible.

    Several traces, or several sets of ms by stage, are given by name and get a stacked row each.
    """
    named = traces if isinstance(traces, Mapping) else {"": traces}
    rows = {name: _mean_stages(trace, turn) for name, trace in named.items()}
    rows = {name: stages for name, stages in rows.items() if stages}
    height = 2.6 if len(named) == 1 else 1.1 + 0.45 * len(rows)
    ax = style.prepare(ax, height, "Time from the end of speech (ms)")
    if not rows:
        return style.nothing(ax, "no reply with a measured latency")
    measured = [stage for stage in STAGE_NAMES if any(stage in stages for stages in rows.values())]
    table = np.array([[stages.get(stage, 0.0) for stage in measured] for stages in rows.values()])
    starts, totals = np.cumsum(table, axis=1) - table, table.sum(axis=1)
    for column, stage in enumerate(measured):
        widths, colour, name = table[:, column], STAGE_COLOURS[stage], STAGE_NAMES[stage]
        if len(named) == 1:
            drawn = ax.barh(column, widths, left=starts[:, column], color=colour, height=0.7)
            ax.bar_label(drawn, fmt="%.0f", padding=3, size=style.SMALL)
        elif widths.any():
            ax.barh(range(len(rows)), widths, left=starts[:, column], color=colour, height=0.4, label=name)
    if len(named) == 1:
        style.name_rows(ax, [*(STAGE_NAMES[stage] for stage in measured), "Total"])
        total = ax.barh(len(measured), totals, color=style.INK, height=0.7)
    else:
        style.name_rows(ax, [plain(name) for name in rows])
        total = ax.barh(range(len(rows)), totals, color="none", height=0.4)
        style.legend(ax)
    ax.bar_label(total, fmt="%.0f ms", padding=3, size=style.SMALL, weight="bold")
    ax.set_xlim(0, (1.35 if style.is_narrow(ax) else 1.1) * max(totals.max(), 1))
    ax.grid(axis="x", color=style.PALE)
    return ax


def playback_buffer(trace: Source, turn: int | None = None, ax: Axes | None = None) -> Axes:
    """The seconds of audio that wait at the player. Where that is 0 inside a reply, it stutters."""
    events = [event for event in style.events_of(trace) if turn in (None, event.turn)]
    require(events or turn is None, f"the trace has no turn {turn}")
    candidates = [
        candidate for turn in candidates_by_turn(events).values() for candidate in turn if candidate.chunks
    ]
    ax = style.prepare(ax, 2.2, "Time from the first audio (s)", "Audio queued (s)")
    if not candidates:
        return style.nothing(ax, "no audio was played")
    origin = candidates[0].chunks[0].ready
    points: list[tuple[float, float]] = []
    for candidate in candidates:
        for chunk, following in zip(candidate.chunks, [*candidate.chunks[1:], None], strict=True):
            points += [(chunk.ready, chunk.start - chunk.ready), (chunk.ready, chunk.end - chunk.ready)]
            if following is None or following.ready > chunk.end:
                points.append((chunk.end, 0))
        points.append((np.nan, np.nan))
    times, queued = np.array(points).T
    ax.plot(times - origin, queued, color=style.BLUE, linewidth=1.2)
    ax.fill_between(times - origin, queued, color=style.BLUE, alpha=0.15, linewidth=0)
    if len(gaps := np.array([gap for candidate in candidates for gap in candidate.underruns]) - origin):
        top = float(np.nanmax(queued))
        style.bars(ax, gaps, top / 2, top, "#F2CFB3")
        label = f"{counted(len(gaps), 'underrun')}, {1000 * np.diff(gaps).sum():.0f} ms"
        ax.plot(gaps[:, 0], np.zeros(len(gaps)), "x", color=style.RED, clip_on=False, label=label)
        style.legend(ax)
    ax.set_ylim(bottom=0)
    ax.grid(axis="y", color=style.PALE)
    return ax


def _mean_stages(trace: Source | Stages, turn: int | None) -> Stages:
    if isinstance(trace, Mapping):
        return trace
    figures = [f for f in turn_figures(style.events_of(trace)) if turn in (None, f.turn)]
    require(figures or turn is None, f"the trace has no turn {turn}")
    return mean_stages(figure.columns() for figure in figures)
