"""What a report is made of. Nothing is drawn or encoded until it is written."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from toolkit.analysis import plots
from toolkit.analysis.figures import FIGURES
from toolkit.analysis.latency import mean_stages
from toolkit.analysis.tables import Table
from toolkit.events import Samples

Side = tuple[str, str, tuple[Samples, int]]  # who spoke, their words, and their sound

MAX_ROWS = 1000  # in a table
MAX_SETUPS = 24  # in a plot or a table of intervals


@dataclass(frozen=True)
class Block:
    heading: str
    note: str = ""
    plots: Mapping[str, Callable[..., Axes]] = field(default_factory=dict)  # by name; each takes `ax=`
    rows: Sequence[Sequence[object]] = ()  # a table, with its header first
    sides: Sequence[Side] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, plots: Mapping[str, Callable[..., Axes]] | None = None) -> list[Block]:
        """One, if the table has any rows."""
        return [cls(table.title, table.note, plots or {}, table.rows)] if table.rows else []


@dataclass(frozen=True)
class Section:
    name: str
    blocks: Sequence[Block]
    tiles: Mapping[str, float | None]
    meta: Mapping[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()


def table(heading: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[Block]:
    """A block if there are any rows."""
    note = f"The last {MAX_ROWS:,} of {len(rows):,}." if len(rows) > MAX_ROWS else ""
    return [Block(heading, note, rows=[header, *rows[-MAX_ROWS:]])] if rows else []


def latency_block(rows: Mapping[str, Sequence[Mapping[str, Any]]], note: str) -> Block:
    """From the rows of each setup or trace."""
    latencies = {name: [row.get("latency_ms") for row in own] for name, own in rows.items()}
    stages = {name: mean_stages(own) for name, own in rows.items()}
    drawn = {
        "Latency": partial(plots.distributions, latencies, FIGURES["latency_ms"].heading),
        "Latency by stage": partial(plots.waterfall, stages),
    }
    return Block("Response latency", f"Stages are means, so that they add up. {note}", drawn)


def by_turn_block(source: Any, rows: Sequence[Mapping[str, Any]]) -> list[Block]:
    """A block if the rows, which are those of `source`, reach a second turn."""
    later = [row for row in rows if (row.get("turn") or 0) > 1]
    drawn = {
        name: partial(plots.by_turn, source, figure)
        for name, figure in (("Latency by turn", "latency_ms"), ("Cache by turn", "context_tokens"))
        if any(row.get(figure) for row in later)
    }
    return [Block("Turn by turn", plots=drawn)] if drawn else []
