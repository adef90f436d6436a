"""What `bench` and `sweep` print."""

from __future__ import annotations

import json
import logging
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import progress as bars
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table

from toolkit.analysis.results import FIGURES, POOLED, SHARES, Results
from toolkit.analysis.statistics import MIN_CLIPS
from toolkit.analysis.sweep import Progress
from toolkit.errors import require
from toolkit.streams.output import check_writable, one_line

NAME_WIDTH = 21
PIPE_WIDTH = 240  # characters; a file has no edge to wrap at
log = logging.getLogger(__name__)


def check_csv(csv: Path | None, *others: Path | None) -> None:
    if csv:
        check_writable(csv)
        clash = csv.resolve() in [other.resolve() for other in others if other]
        require(not clash, f"--csv would overwrite {one_line(csv)}, which this run needs")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal, and elsewhere a line for each tenth. It is drawn only between plays."""
    columns = (
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
    )
    bar = bars.Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True)
    task = bar.add_task("")

    def report(done: int, total: int) -> None:
        if sys.stderr.isatty():
            bar.update(task, completed=done, total=total, refresh=True)
            bar.start()
        elif done and 10 * done // total > 10 * (done - 1) // total:
            log.info("%d of %d plays", done, total)

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()


def show_bench(results: Results, as_json: bool) -> None:
    summary = results.summary()
    if as_json:
        _print_json(results, {"summary": summary})
        return
    table = _table("figure", "p50", "p90", "mean", "clips")
    for figure, rows in summary.groupby("figure", sort=False):
        cells = {row.statistic: _interval(figure, row.value, row.low, row.high) for row in rows.itertuples()}
        table.add_row(
            figure, *(cells.get(name, "") for name in ("p50", "p90", "mean")), str(rows.clips.max())
        )
    _print(table, results)


def show_sweep(results: Results, objectives: Sequence[str] | None, as_json: bool) -> None:
    front, pairs = results.pareto(objectives), results.compare(objectives)
    if as_json:
        _print_json(results, {"pareto": front, "comparisons": pairs, "summary": results.summary()})
        return
    figures = [name for name in front.columns if name in FIGURES]
    table = _table("setup", *figures, "front")
    for row in front.to_dict("records"):
        cells = (_interval(name, row[name], row[f"{name}_low"], row[f"{name}_high"]) for name in figures)
        table.add_row(row["setup"], *cells, "*" if row["pareto"] else "")
    changes = _table("change", *figures)
    for names, rows in pairs.groupby(["first", "second"], sort=False):
        cells = (_interval(r.figure, r.value, r.low, r.high, "+") + "*" * r.clear for r in rows.itertuples())
        changes.add_row(" -> ".join(names), *cells)
    if len(pairs):
        _console().print(table, "\nChanges on the same clips; * marks an interval that excludes 0.")
    _print(changes if len(pairs) else table, results)


def finish(results: Results, csv: Path | None) -> None:
    """Write the CSV file, once the figures are printed. A run in which every play failed is an error."""
    if csv:
        results.save_csv(csv)
    if len(results.errors) == len(results.rows):
        require(False, f"every play failed; the first with: {results.errors[0]['error']}")


def _interval(figure: str, value: float, low: float, high: float, sign: str = "") -> str:
    def shown(number: float) -> str:
        if figure in (*SHARES, *POOLED):
            return f"{number:{sign}.1%}"
        return f"{number:{sign}.{0 if figure.endswith(('_ms', '_bytes', 'tokens')) else 2}f}"

    if math.isnan(value):
        return "-"
    return shown(value) if math.isnan(low) else f"{shown(value)} [{shown(low)}, {shown(high)}]"


def _table(names: str, *headers: str) -> Table:
    """On a narrow terminal the figures wrap, and the names stay whole."""
    columns = (Column(header, overflow="fold") for header in headers)
    first = Column(names, overflow="fold", width=NAME_WIDTH if _console().width < 120 else None)
    return Table(first, *columns, box=SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)


def _console() -> Console:
    return Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else PIPE_WIDTH
    )


def _print(table: Table, results: Results) -> None:
    if len(results.errors) < len(results.rows):
        _console().print(table)
        print(f"\nPlays: {len(results.rows)}. Failed: {len(results.errors)}.", end=" ")
        print(f"Brackets hold 95% intervals; a bootstrap needs {MIN_CLIPS} clips.")


def _print_json(results: Results, tables: dict[str, Any]) -> None:
    errors = [{name: row[name] for name in ("setup", "clip", "error")} for row in results.errors]
    records = {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}
    print(json.dumps({"plays": len(results.rows), "errors": errors, **records}))
