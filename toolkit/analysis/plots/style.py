"""The look that all plots share. It changes none of matplotlib's global settings."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.font_manager import FontProperties, findfont, get_font

from toolkit.analysis.trace import Trace
from toolkit.events import Event

Source: TypeAlias = Trace | Iterable[Event]

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442",
)  # fmt: skip
INK, GREY, PALE = "#222222", "#999999", "#E6E6E6"
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW, GREY)
WIDTH = 10.0  # inches
SMALL = 8  # points


def prepare(ax: Axes | None, height: float, xlabel: str = "", ylabel: str = "") -> Axes:
    """Style `ax`, or the axes of a new figure that is `height` inches tall."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(WIDTH, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=9)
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


def legend(ax: Axes, handles: Sequence[Any] | None = None) -> None:
    """One row above the axes, where it hides nothing."""
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    if handles:
        ax.legend(
            handles=handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=8, frameon=False, fontsize=SMALL,
            borderaxespad=0.2, handlelength=1.2, handletextpad=0.4, columnspacing=1.1,
        )  # fmt: skip


def nothing(ax: Axes, message: str) -> Axes:
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", color=GREY)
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
