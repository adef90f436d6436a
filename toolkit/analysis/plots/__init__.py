"""Plots in one colour-blind-safe style. Each draws on `ax`, or on a new figure, and returns the axes.

For a paper, draw on `ax=column()` and `save` the result as PDF or SVG.
"""

from toolkit.analysis.plots.cache import cache_growth
from toolkit.analysis.plots.comparison import distributions, trade_off
from toolkit.analysis.plots.curves import by_turn, cut_in_curve
from toolkit.analysis.plots.files import save
from toolkit.analysis.plots.lanes import call
from toolkit.analysis.plots.seams import seam
from toolkit.analysis.plots.style import column, key, legend, name_axis, prepare
from toolkit.analysis.plots.timeline import timeline
from toolkit.analysis.plots.waiting import playback_buffer, waterfall

__all__ = [
    "by_turn", "cache_growth", "call", "column", "cut_in_curve", "distributions", "key", "legend",
    "name_axis", "playback_buffer", "prepare", "save", "seam", "timeline", "trade_off", "waterfall",
]  # fmt: skip
