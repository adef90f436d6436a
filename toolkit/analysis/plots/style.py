"""The look that all plots share. It changes none of matplotlib's global settings."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import FuncFormatter

from toolkit.analysis.figures import describe
from toolkit.analysis.trace import Trace
from toolkit.errors import require
from toolkit.events import Event

Source: TypeAlias = Trace | Iterable[Event]

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442",
)  # fmt: skip
INK, GREY, PALE = "#222222", "#999999", "#E6E6E6"
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW, GREY)
WIDTH, COLUMN = 10.0, 3.4  # inches: a screen, and one column of a paper or a phone
SMALL = 8  # points
LETTER = 0.58 * SMALL  # points across, on average
LINE = 1.3 * SMALL / 72  # inches
_FITTED = "fitted"  # the label of axes whose figure is as tall as the plot needs


def column(width: float = COLUMN) -> Axes:
    """Axes to draw one plot on, `width` inches wide. They leave pyplot alone, so any thread may use them."""
    require(2.5 <= width <= 50, f"a plot's width must be from 2.5 to 50 inches, not {width}")
    return Figure(figsize=(width, width), layout="constrained").add_subplot(label=_FITTED)


def prepare(ax: Axes | None, height: float, xlabel: str = "", ylabel: str = "") -> Axes:
    """Style `ax`, or the axes of a new figure. That, or a `column`, becomes `height` inches tall."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(WIDTH, height), layout="constrained").add_subplot(label=_FITTED)
    _grow(ax, height - ax.figure.bbox.height / ax.figure.dpi)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=SMALL if is_narrow(ax) else 9)
    ax.set_xlabel(plain(xlabel), color=INK, fontsize=9)
    ax.set_ylabel(plain(ylabel), color=INK, fontsize=9)
    ax.set_axisbelow(True)
    return ax


def events_of(source: Source) -> list[Event]:
    return list(source.events if isinstance(source, Trace) else source)


def plain(text: object, limit: int = 90) -> str:
    """Anybody's text as a label: one line, no mathematics, and a dot for what the font cannot draw."""
    words = " ".join(str(text)[: 4 * limit].split())
    words = words if len(words) <= limit else f"{words[: limit - 1]}…"
    font = get_font(findfont(FontProperties()))
    return "".join(c if font.get_char_index(ord(c)) else "·" for c in words).replace("$", r"\$")


def is_narrow(ax: Axes | None) -> bool:
    return ax is not None and letters(ax) < 85


def name_axis(axis: Axis, figure: str) -> None:
    """Label an axis with a figure's words and unit."""
    label, scale = describe(figure).heading, describe(figure).scale
    axis.set_label_text(_wrapped(plain(label), 45 if isinstance(axis, XAxis) else 30))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{scale * value:,.10g}"))


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Rows from the top down. On a narrow plot, long names go above their rows and take no width."""
    above = is_narrow(ax) and max(map(len, names)) > 16
    ax.set_ylim(len(names) - 0.5, -0.9 if above else -0.5)
    if not above:
        ax.set_yticks(range(len(names)), [_wrapped(name, 45) for name in names])
        return
    ax.set_yticks([])
    wrapped = [_wrapped(name, letters(ax) - 6) for name in names]
    _grow(ax, 1.8 * LINE * len(names) * max(name.count("\n") for name in wrapped))
    for row, name in enumerate(wrapped):
        ax.text(0.01, row - 0.22, name, transform=ax.get_yaxis_transform(), size=SMALL - 1, va="bottom")


def legend(ax: Axes, handles: Sequence[Any] | None = None) -> None:
    """Above the axes, where it hides nothing, in as few rows as fit."""
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    if not handles:
        return
    labels = [_wrapped(str(handle.get_label()).strip(), letters(ax) - 14) for handle in handles]
    for columns in range(len(labels), 0, -1):
        groups = np.array_split(labels, columns)
        if sum(max(map(len, group)) + 5 for group in groups) <= letters(ax):
            break
    _grow(ax, LINE * (1.3 * (len(groups[0]) - 1) + "".join(groups[0]).count("\n")))
    ax.legend(
        handles, labels, loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False,
        fontsize=SMALL, borderaxespad=0.2, handlelength=1.2, handletextpad=0.4, columnspacing=1.1,
    )  # fmt: skip


def key(ax: Axes, entries: Sequence[str]) -> None:
    """What the numbers on a plot stand for, below it."""
    lines = [
        line
        for number, entry in enumerate(entries, 1)
        for line in textwrap.wrap(f"{number}  {entry}", letters(ax), subsequent_indent="    ")
    ]
    _grow(ax, LINE * len(lines))
    left = ax.figure if ax.get_label() == _FITTED else ax
    ax.annotate(
        "\n".join(lines), (0, 0), (6, -4), xycoords=(left, ax.xaxis.label), textcoords="offset points",
        size=SMALL - 0.5, va="top", linespacing=1.3, annotation_clip=False,
    )  # fmt: skip


def settle(ax: Axes) -> None:
    """Lay the figure out now, so that what is placed next knows how much room there is."""
    if ax.get_label() == _FITTED and (figure := ax.get_figure(root=True)):
        figure.draw_without_rendering()


def nothing(ax: Axes, message: str) -> Axes:
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", color=GREY, wrap=True)
    ax.set(xticks=[], yticks=[])
    return ax


def bars(ax: Axes, spans: Any, centre: Any, height: Any, colour: str, edge: str | None = None) -> None:
    """Boxes from spans[N, 2], in one collection, so that 100,000 draw quickly. The briefest still shows."""
    if not len(spans):
        return
    left, right = np.asarray(spans, float).T
    low, high = (np.broadcast_to(centre + sign * np.asarray(height) / 2, left.shape) for sign in (-1, 1))
    corners = np.stack([left, low, left, high, right, high, right, low], axis=1).reshape(-1, 4, 2)
    boxes = PolyCollection(list(corners), facecolors=colour, edgecolors=edge or colour, linewidths=0.4)
    ax.add_collection(boxes, autolim=False)


def letters(ax: Axes) -> int:
    """How many small letters fit across the plot, with its labels."""
    across = ax.figure.bbox.width if ax.get_label() == _FITTED else 1.15 * ax.bbox.width
    return max(30, int(72 * across / ax.figure.dpi / LETTER) - 2)


def _wrapped(text: str, width: int) -> str:
    return "\n".join(textwrap.wrap(text, width))


def _grow(ax: Axes, inches: float) -> None:
    if ax.get_label() == _FITTED and (figure := ax.get_figure(root=True)):
        figure.set_figheight(figure.get_figheight() + inches)
