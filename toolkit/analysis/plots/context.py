"""What each frame of a codec's context buys, and what it costs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from toolkit.analysis.plots import style

if TYPE_CHECKING:
    from toolkit.analysis.codec_context import CodecContext

PANELS = {
    "snr_db": "SNR against offline (dB)",
    "delay_ms": "First-chunk delay (ms)",
    "real_time_factor": "Real-time factor",
}
EQUAL_DB = 150  # where audio that is equal to the bit is drawn


def context_curves(measured: CodecContext, ax: Axes | None = None) -> Axes:
    """A panel each for fidelity, delay and compute. A dotted line marks the context that is enough."""
    narrow = style.is_narrow(ax)
    ax = style.prepare(ax, 6 if narrow else 2.8)
    ax.set_axis_off()
    for number, (figure, label) in enumerate(PANELS.items()):
        box = (0, 0.72 - 0.36 * number, 1, 0.26) if narrow else (0.36 * number, 0, 0.28, 0.9)
        panel = style.prepare(ax.inset_axes(box), 0, "Context (frames)", label)
        for side, least, marks, colour in (
            ("left", measured.left, "o-", style.BLUE),
            ("right", measured.right, "x--", style.ORANGE),
        ):
            values = measured.table.loc[side][figure]
            needs = f"over {measured.limit}" if least is None else least
            values = values.clip(upper=EQUAL_DB) if figure == "snr_db" else values
            panel.plot(values, marks, color=colour, markersize=4, label=f"{side}: needs {needs}")
            if least is not None:
                panel.axvline(least, color=colour, linestyle=":", linewidth=1)
        panel.set_ylim(min(0, panel.dataLim.ymin), 1.1 * panel.dataLim.ymax)
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if number == 0:
            style.legend(panel)
    return ax
