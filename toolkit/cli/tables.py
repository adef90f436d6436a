"""What `bench` and `sweep` print."""

from __future__ import annotations

import json
import logging
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

from rich import progress as bars
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table

from toolkit.analysis.results import FIGURES, Results, describe
from toolkit.analysis.results.statistics import MIN_CLIPS
from toolkit.analysis.sweep import Progress
from toolkit.analysis.tables import writer
from toolkit.cli.outputs import check_outputs
from toolkit.errors import InputError
from toolkit.io.output import PathLike, one_line, write_each

Cells: TypeAlias = list[list[str]]  # a table, with its header first

CHANGES = "Changes on the same clips; * marks an interval that excludes 0."
CURVE = "Cut-ins against waiting time, replayed at each patience."
NAME_WIDTH = 21
PIPE_WIDTH = 240  # characters; a file has no edge to wrap at
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outputs:
    """Where a run's figures go. With `objectives`, even none, they are shown as a sweep's."""

    as_json: bool
    out: Path | None
    csv: Path | None
    table: Path | None
    plots: Path | None
    traces: PathLike | None
    inputs: Sequence[PathLike | None]
    objectives: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.table:
            writer(self.table)
        check_outputs(
            {"results": self.out, "figures": self.csv, "tables": self.table},
            self.inputs,
            self.plots,
            self.traces,
        )

    def run(self, sweep: Callable[..., Results]) -> None:
        """Show what finished, however the run ends. One in which every play failed is an error."""
        finished: list[Results] = []
        try:
            with progress_bar() as progress:
                finished.append(results := sweep(progress=progress, stopped=finished.append))
        finally:
            for whole_or_part in finished:
                self._show(whole_or_part)
        if len(results.errors) == len(results.rows):
            raise InputError(f"every play failed; the first with: {results.errors[0]['error']}")

    def _show(self, results: Results) -> None:
        objectives = [name for name in self.objectives or () if name in (*FIGURES, *results.figures)]
        for name in set(self.objectives or ()) - set(objectives):
            log.warning("No score is named %s, so it is not among the objectives", name)
        results = Results(results.rows, results.meta | {"objectives": objectives}) if objectives else results
        measured, swept = len(results.errors) < len(results.rows), self.objectives is not None
        show = _print_json if self.as_json else _print_tables if measured else None
        write_each(
            partial(show, results, swept) if show else None,
            partial(results.save_csv, self.csv) if self.csv else None,
            partial(_save_tables, results, self.table) if measured and self.table else None,
            partial(_save_plots, results, self.plots) if measured and self.plots else None,
        )


def _save_tables(results: Results, path: Path) -> None:
    from toolkit.analysis.report import save_tables  # it loads Matplotlib

    save_tables(results, path)


def _save_plots(results: Results, folder: Path) -> None:
    from toolkit.analysis.report import save_plots

    log.info("Wrote %d files in %s", len(save_plots(results, folder)), one_line(folder))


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


def _print_tables(results: Results, swept: bool) -> None:
    tables = _front(results) if swept else {"": _summary(results)}
    for title, cells in (tables | ({CURVE: _curve(results)} if "wait_ms" in results.figures else {})).items():
        print(title and f"\n{title}\n", end="")
        _print(cells)
    print(
        f"\nPlays: {len(results.rows)}. Failed: {len(results.errors)}.",
        f"Brackets hold 95% intervals; a bootstrap needs {MIN_CLIPS} clips.",
        *results.meta.get("notes", ()),
    )


def _summary(results: Results) -> Cells:
    table = [["figure", "p50", "p90", "mean", "clips"]]
    for figure, rows in results.summary().groupby("figure", sort=False):
        cells = {row.statistic: _interval(figure, row.value, row.low, row.high) for row in rows.itertuples()}
        table.append([figure, *(cells.get(column, "") for column in table[0][1:4]), str(rows.clips.max())])
    return table


def _front(results: Results) -> dict[str, Cells]:
    """Each setup's objectives, and then the changes between pairs, if there are any."""
    front, pairs = results.pareto(), results.compare()
    figures = [column for column in front.columns if f"{column}_low" in front]
    table, changes = [["setup", *figures, "front"]], [["change", *figures]]
    for row in front.to_dict("records"):
        cells = (
            _interval(figure, row[figure], row[f"{figure}_low"], row[f"{figure}_high"]) for figure in figures
        )
        table.append([row["setup"], *cells, "*" if row["pareto"] else ""])
    for setups, rows in pairs.groupby(["first", "second"], sort=False):
        cells = (_interval(r.figure, r.value, r.low, r.high, "+") + "*" * r.clear for r in rows.itertuples())
        changes.append([" -> ".join(setups), *cells])
    return {"": table, CHANGES: changes} if changes[1:] else {"": table}


def _curve(results: Results) -> Cells:
    table = [["judge", "patience (s)", "turns cut in on", "mean wait (ms)", "p50", "p90"]]
    for row in results.curve().itertuples():
        patience = " to ".join(dict.fromkeys(f"{s:g}" for s in (row.min_patience, row.max_patience)))
        waits = (f"{ms:.0f}" for ms in (row.wait_ms, row.wait_p50_ms, row.wait_p90_ms))
        table.append([row.judge, patience, f"{row.premature:.1%}", *waits])
    return table


def _print_json(results: Results, swept: bool) -> None:
    tables = {"summary": results.summary()} | (
        {"curve": results.curve()} if "wait_ms" in results.figures else {}
    )
    if swept:
        tables = {"pareto": results.pareto(), "comparisons": results.compare(), **tables}
    record = {
        "plays": len(results.rows),
        "errors": [{name: row[name] for name in ("setup", "clip", "error")} for row in results.errors],
        **{name: json.loads(table.to_json(orient="records")) for name, table in tables.items()},
        "models": {row["setup"]: row["models"] for row in results.rows if "models" in row},
        "meta": results.meta,
    }
    print(json.dumps(record))


def _interval(figure: str, value: float, low: float, high: float, sign: str = "") -> str:
    unit = describe(figure).unit
    form = ".1%" if unit == "%" else ".0f" if unit in ("ms", "bytes", "tokens") else ".2f"
    middle, *bounds = (format(number, sign + form) for number in (value, low, high))
    return "-" if math.isnan(value) else middle if math.isnan(low) else f"{middle} [{', '.join(bounds)}]"


def _print(cells: Cells) -> None:
    """On a narrow terminal the figures wrap, and the names stay whole."""
    width = None if sys.stdout.isatty() else PIPE_WIDTH
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    first = Column(cells[0][0], overflow="fold", width=NAME_WIDTH if console.width < 120 else None)
    columns = (Column(header, overflow="fold") for header in cells[0][1:])
    table = Table(first, *columns, box=SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for row in cells[1:]:
        table.add_row(*row)
    console.print(table)
