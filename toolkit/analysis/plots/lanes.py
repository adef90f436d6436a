"""A recorded call, with a lane for each side."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.patches import Patch

from toolkit.analysis.exchanges import Span
from toolkit.analysis.plots import style
from toolkit.errors import require

if TYPE_CHECKING:
    from toolkit.analysis.calls.call import RecordedCall

MAX_LINES = 8
LANES = {"User": -0.27, "Agent": 0.27}  # heights within a line; the marks lie between them
COLOURS = {
    "User": "#A8D4F0", "Agent": "#F7D48A", "Latency (ms)": "#8FDDC0", "Overlap": "#F0906A",
    "Gap in a reply": "#E8B7D4", "Dead air": "#CCCCCC",
}  # fmt: skip


def call(recorded: RecordedCall, span: Span | None = None, ax: Axes | None = None) -> Axes:
    """Both sides' speech and words, with latencies, overlaps, gaps and dead air between them.

    It wraps as a score does. Without a `span` in seconds it shows the call's first eight lines.
    """
    length = 10.0 if style.is_narrow(ax) else 20.0
    start, stop = span or (0, min(recorded.seconds, MAX_LINES * length))
    require(0 <= start < stop, f"there is no stretch from {start:g} to {stop:g} s")
    lines = min(MAX_LINES, math.ceil((stop - start) / length - 0.25) or 1)
    length, left = (math.ceil((stop - start) / lines), 0) if lines > 1 else (stop - start, start)
    label = "Time from the line's start (s)" if lines > 1 else "Time (s)"
    cut = f", to {stop:.0f} of {recorded.seconds:.0f} s" if not span and stop < recorded.seconds else ""
    ax = style.prepare(ax, 0.8 + 0.75 * lines, label + cut)
    ax.set(xlim=(left, left + length), ylim=(lines - 0.5, -0.5))
    ticks = {line + height: name for line in range(lines) for name, height in LANES.items()}
    ticks |= {line: f"{start + line * length:g} s" for line in range(lines) if lines > 1}
    ax.set_yticks(list(ticks), list(ticks.values()), size=style.SMALL - 1)
    ax.tick_params(axis="y", length=0)
    drawn, letters = set(), style.letters(ax) / length  # that fit into a second
    for name, bars, text, free in _marks(recorded):
        (begins, _), (_, ends), words = bars[0], bars[-1], text.split()
        for line in range(lines):
            origin, height = start + line * length, line + LANES.get(name, 0)
            if (first := max(begins, origin)) >= (last := min(ends, origin + length, stop)):
                continue
            seen = [(max(a, first), min(b, last)) for a, b in bars if a < last and b > first]
            shift = left - origin
            style.bars(ax, [(a + shift, b + shift) for a, b in seen], height, 0.24, COLOURS[name])
            since, until = (round(len(words) * (time - begins) / (ends - begins)) for time in (first, last))
            room = max(12, int((min(free, origin + length) - first) * letters))
            said = style.plain(" ".join(words[since:until]), room)  # spread evenly, as they have no times
            ax.text(first + shift, height, said, size=style.SMALL - 1, va="center", clip_on=True)
            drawn.add(name)
    style.legend(ax, [Patch(color=colour, label=name) for name, colour in COLOURS.items() if name in drawn])
    return ax


def _marks(recorded: RecordedCall) -> Iterator[tuple[str, Sequence[Span], str, float]]:
    """What each is, its bars, its text, and until when its lane is free for that."""
    for name, said in zip(LANES, (recorded.user, recorded.agent), strict=True):
        for each, following in zip_longest(said, said[1:]):
            yield name, each.spans, each.words, following.start if following else math.inf
    yield from (("Dead air", [span], "", 0) for span in recorded.dead_air)
    yield from (("Gap in a reply", [span], "", 0) for span in recorded.gaps)
    for row in recorded.turn_rows():
        if row["latency_ms"]:
            yield "Latency (ms)", [(row["user_end"], row["agent_start"])], f"{row['latency_ms']:.0f}", 0
    for overlap in recorded.overlaps:
        kind = "cut-in" if (overlap.by, overlap.kind) == ("agent", "interruption") else overlap.kind
        yield "Overlap", overlap.both or [(overlap.sound.start, overlap.sound.start + 0.05)], kind, 0
