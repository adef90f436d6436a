"""Plots as files, and as images inside a page."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes

from toolkit.analysis.plots import style
from toolkit.errors import require
from toolkit.io.output import PathLike, atomic_write, one_line

FORMATS = (".pdf", ".svg", ".png")


def save(ax: Axes, path: PathLike) -> None:
    """Write a plot's figure as PDF, SVG or PNG. A PDF's fonts are TrueType, as publishers ask."""
    known = ", ".join(FORMATS)
    require(Path(path).suffix.lower() in FORMATS, f"Cannot write {one_line(path)}: a plot is one of {known}.")
    figure = ax.get_figure(root=True)
    assert figure
    with atomic_write(path) as temporary, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(temporary, dpi=300)


def picture(draw: Callable[..., Axes], narrow: bool = False) -> str:
    """What `draw(ax=ax)` plots, as the data URL of an image for a wide page or for a phone."""
    encoded = io.BytesIO()
    figure = draw(ax=style.column(style.COLUMN if narrow else style.WIDTH)).get_figure(root=True)
    assert figure
    figure.savefig(encoded, format="png", dpi=200 if narrow else 130, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"
