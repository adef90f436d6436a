"""Plots in one colour-blind-safe style. Each draws on `ax`, or on a new figure, and returns the axes."""

from toolkit.analysis.plots.cache import cache_growth
from toolkit.analysis.plots.comparison import distributions, trade_off
from toolkit.analysis.plots.seams import seam
from toolkit.analysis.plots.timeline import timeline
from toolkit.analysis.plots.waiting import playback_buffer, waterfall

__all__ = ["cache_growth", "distributions", "playback_buffer", "seam", "timeline", "trade_off", "waterfall"]
