"""Pieces of HTML for Jupyter and for reports. Whatever a user or a model said is escaped."""

from __future__ import annotations

import base64
import functools
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import jinja2
import soundfile
from markupsafe import Markup

from toolkit.analysis.figures import FIGURES
from toolkit.analysis.latency import TurnFigures, turn_figures
from toolkit.analysis.names import counted
from toolkit.analysis.tables import cell, holds_figures
from toolkit.analysis.trace.inspection import dropped_turns
from toolkit.events import Event
from toolkit.streams.audio import check_rate, resample, to_mono

PLAYER_RATE = 24_000
PLAYER_SECONDS = 120  # the rest of a longer sound is left out, with a note
SUMMARY_TURNS = 20
TURN_COLUMNS = (
    "latency_ms", "first_token_ms", "token_gap_ms", "real_time_factor", "underrun_ms", "premature",
    "prefilled_tokens", "wasted_ms", "context_tokens",
)  # fmt: skip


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


def summary(events: Sequence[Event], meta: Mapping[str, Any]) -> Html:
    """A trace at a glance: its latest turns, and the facts of its run."""
    turns = turn_figures(events)
    size = f"{counted(len(events), 'event')} and {counted(len(turns), 'turn')}"
    size += ", of which these are the last" if len(turns) > SUMMARY_TURNS else ""
    rows = turn_rows([(turn.turn, turn) for turn in turns[-SUMMARY_TURNS:]], dropped_turns(events))
    return Html(_macros().summary(size, rows if turns else (), meta))


def turn_rows(turns: Iterable[tuple[int, TurnFigures]], dropped: Mapping[int, str]) -> list[Sequence[object]]:
    """A header, and a row for each turn, which is given with the number to show."""
    figures = [FIGURES[name] for name in TURN_COLUMNS]
    header = ("Turn", "User", "Reply", *(each.label if each.is_share else each.heading for each in figures))
    rows: list[Sequence[object]] = [header]
    for number, turn in turns:
        ended = "interrupted" if turn.interrupted else turn.reason or "unfinished"
        said, reply = (
            text if len(text) <= 120 else f"{text[:119]}…" for text in (turn.transcript, turn.reply)
        )
        rows.append(
            (
                f"{number} ({dropped[turn.turn]})" if turn.turn in dropped else number,
                said,
                reply if ended == "finished" else f"{reply} ({ended})",
                *(getattr(turn, name) for name in TURN_COLUMNS),
            )
        )
    return rows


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
    environment.filters |= {"cell": cell, "facts": _facts, "sides": _sides}
    return environment


def _sides(rows: Sequence[Sequence[object]]) -> list[str]:
    return ["right" if holds_figures(map(cell, column[1:])) else "left" for column in zip(*rows, strict=True)]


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
