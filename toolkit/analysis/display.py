"""Pieces of HTML for Jupyter and for reports. Whatever a user or a model said is escaped."""

from __future__ import annotations

import base64
import functools
import io
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
import soundfile
from markupsafe import Markup

from toolkit.analysis.latency import turn_figures
from toolkit.events import Event
from toolkit.streams.audio import check_rate, resample, to_mono

PLAYER_RATE = 24_000
PLAYER_SECONDS = 120  # the rest of a longer sound is left out, with a note
SUMMARY_TURNS = 20


class Html(str):
    """Safe HTML, which Jupyter shows as such."""

    def _repr_html_(self) -> str:
        return str(self)

    def __html__(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return f"<{len(self):,} characters of HTML>"


def player(samples: object, rate: int, label: str = "") -> Html:
    """An audio player that holds its sound as MP3, at its true level."""
    sound, limit = to_mono(samples), PLAYER_SECONDS * check_rate(rate)
    kept, source = resample(sound[:limit], rate, PLAYER_RATE).clip(-1, 1), ""
    if len(kept):
        encoded = io.BytesIO()
        soundfile.write(
            encoded, kept, PLAYER_RATE, format="MP3", compression_level=0.7, bitrate_mode="CONSTANT"
        )
        source = base64.b64encode(encoded.getvalue()).decode()
    return Html(_macros().player(source, label, PLAYER_SECONDS if len(sound) > limit else None))


def picture(draw: Callable[[Any], object], height: float, description: str) -> Html:
    """What `draw(ax)` plots, as an image. It leaves pyplot alone, so any thread may call it."""
    from matplotlib.figure import Figure

    from toolkit.analysis.plots.style import WIDTH

    figure, encoded = Figure(figsize=(WIDTH, height), layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    figure.savefig(encoded, format="png", dpi=130, metadata={"Software": None})
    return Html(_macros().picture(base64.b64encode(encoded.getvalue()).decode(), description))


def summary(events: Sequence[Event], meta: Mapping[str, Any]) -> Html:
    """A trace at a glance: its latest turns, and the facts of its run."""
    turns = turn_figures(events)
    return Html(_macros().summary(len(events), len(turns), turns[-SUMMARY_TURNS:], meta))


@functools.cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("toolkit.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_unicode,
    )
    environment.filters |= {"number": number, "facts": _facts}
    return environment


def number(value: Any) -> str:
    """Three significant digits, or whole numbers from 100. A figure that is missing is a dash."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"


def _macros() -> Any:
    return templates().get_template("parts.html").module


def _unicode(value: object) -> object:
    """Half a surrogate pair, which JSON can hold, could not be written to a file."""
    return value if isinstance(value, Html | Markup) else str(value).encode(errors="replace").decode()


def _facts(values: Mapping[str, Any], depth: int = 2) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping) and depth:
            yield from ((f"{name}.{inner}", leaf) for inner, leaf in _facts(value, depth - 1))
        else:
            yield name, value
