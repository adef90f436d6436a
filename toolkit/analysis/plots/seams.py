"""A close look at the join between two chunks."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from numpy.lib.stride_tricks import sliding_window_view

from toolkit.analysis.fidelity import Streamed, click_scores
from toolkit.analysis.plots import style
from toolkit.errors import require

WAVE_MS, SPECTRUM_MS = 8, 60  # on each side of the seam and its crossfade
WINDOW_SECONDS = 0.006  # short, so that a click is a sharp line
RANGE_DB = 80
SIDE_BY_SIDE = (0, 0, 0.5, 0.88), (0.57, 0, 0.43, 0.88)  # left, bottom, width, height
STACKED = (0, 0.58, 1, 0.34), (0, 0, 1, 0.34)


def seam(
    streamed: Streamed | Mapping[str, Streamed], index: int | None = None, ax: Axes | None = None
) -> Axes:
    """The waveform at one seam beside its spectrogram. By default it is the seam with the worst click.

    Time counts from where the two chunks' frames meet, which is where a crossfade ends. Given several
    streams of the same frames by name, it shows the first one's seam in each, on the same scales.
    """
    streams = dict(streamed) if isinstance(streamed, Mapping) else {"": streamed}
    lengths = {(len(stream.samples), stream.rate) for stream in streams.values()}
    require(len(lengths) == 1, "a seam is compared among one or more streams of the same frames")
    narrow, first = style.is_narrow(ax), next(iter(streams.values()))
    row, gap = (4.2, 0.9) if narrow else (2.2, 0.6)  # inches for each stream, and between two
    height = len(streams) * (row + gap) - gap
    ax = style.prepare(ax, height + 0.4)
    if not first.joins:
        return style.nothing(ax, "one chunk has no seam")
    index = int(np.argmax([_click(first, join) for join in first.joins])) if index is None else index
    count = len(first.joins)
    require(-count <= index < count, f"there is no seam {index} among {count}")
    at = first.joins[index][1]
    start = min(start for stream in streams.values() for start, end in stream.joins if end == at)
    ax.set_axis_off()
    for number, (name, stream) in enumerate(streams.items()):
        bottom, share = (len(streams) - 1 - number) * (row + gap) / height, row / height
        boxes = [
            (x, bottom + y * share, w, h * share) for x, y, w, h in (STACKED if narrow else SIDE_BY_SIDE)
        ]
        wave = style.prepare(ax.inset_axes(boxes[0]), 0, "Time from the seam (ms)", "Amplitude")
        spectrum = style.prepare(ax.inset_axes(boxes[1]), 0, "Time from the seam (ms)", "Frequency (kHz)")
        if number:
            wave.sharey(ax.child_axes[0])
        _wave(wave, stream, name or "streamed", start, at)
        _spectrogram(spectrum, stream, start, at)
    return ax


def _click(streamed: Streamed, join: tuple[int, int]) -> float:
    return float(click_scores(streamed.offline, streamed.samples, (join[0] or join[1],), streamed.rate)[0])


def _wave(ax: Axes, streamed: Streamed, name: str, start: int, at: int) -> None:
    per_ms = streamed.rate / 1000
    margin = round(WAVE_MS * per_ms)
    near = np.arange(max(0, start - margin), min(len(streamed.samples), at + margin))
    times = (near - at) / per_ms
    join = next((join for join in streamed.joins if join[1] == at), None)
    note = f"click score {_click(streamed, join):.1f}" if join else "no seam here"
    ax.plot(times, streamed.offline[near], color=style.GREY, linewidth=2.5, alpha=0.6, label="offline")
    ax.plot(
        times, streamed.samples[near], color=style.BLUE, linewidth=1, label=f"{style.plain(name)} ({note})"
    )
    if join:
        ax.axvline(0, color=style.RED, linestyle=":", linewidth=1)
    if join and join[0] < at:
        ax.axvspan((join[0] - at) / per_ms, 0, color=style.ORANGE, alpha=0.2, linewidth=0, label="crossfade")
    style.legend(ax)


def _spectrogram(ax: Axes, streamed: Streamed, start: int, at: int) -> None:
    rate = streamed.rate
    size = round(WINDOW_SECONDS * rate)
    margin = SPECTRUM_MS * rate // 1000 + size // 2
    near = np.pad([streamed.samples, streamed.offline], ((0, 0), (margin, margin)))[
        :, start : at + 2 * margin
    ]
    windows = sliding_window_view(near, size, axis=1)[:, :: max(1, size // 4)] * np.blackman(size)
    level, offline = 20 * np.log10(np.abs(np.fft.rfft(windows)) / (size / 4) + 1e-9)
    top = float(offline.max())  # so that all settings have one scale
    ax.imshow(
        level.T,
        origin="lower",
        aspect="auto",
        extent=(1000 * (start - at) / rate - SPECTRUM_MS, SPECTRUM_MS, 0, rate / 2000),
        cmap="magma",
        interpolation="nearest",
        vmin=top - RANGE_DB,
        vmax=top,
    )
    for begin, end in streamed.joins:
        if begin < end == at:
            ax.axvspan(1000 * (begin - at) / rate, 0, 0.96, 1, color=style.ORANGE, linewidth=0)
    ax.set_title(f"{RANGE_DB} dB from black to white", size=style.SMALL, loc="right")
