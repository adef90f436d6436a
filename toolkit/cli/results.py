"""What `bench`, `sweep` and `rerun` print and write."""

from __future__ import annotations

import json
import logging
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich import progress as bars
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table

from toolkit.analysis import tables
from toolkit.analysis.figures import FIGURES
from toolkit.analysis.progress import Progress
from toolkit.analysis.results import Results, views
from toolkit.cli.outputs import check_outputs, gate_status
from toolkit.errors import InputError
from toolkit.io.output import PathLike, one_line, write_each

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
            tables.writer(self.table)
        check_outputs(
            {"results": self.out, "figures": self.csv, "tables": self.table},
            self.inputs,
            self.plots,
            self.traces,
        )

    def run(self, sweep: Callable[..., Results]) -> Results:
        """Show what finished, however the run ends. One in which every play failed is an error."""
        finished: list[Results] = []
        with gate_status():
            try:
                with progress_bar() as progress:
                    finished.append(results := sweep(progress=progress, stopped=finished.append))
            finally:
                for whole_or_part in finished:
                    self._show(whole_or_part)
        if len(results.errors) == len(results.rows):
            raise InputError(f"every play failed; the first with: {results.errors[0]['error']}")
        return results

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
def progress_bar(things: str = "plays") -> Iterator[Progress]:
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
            log.info("%d of %d %s", done, total, things)

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()


def _print_tables(results: Results, swept: bool) -> None:
    shown = (views.headline, views.differences) if swept else (views.every_figure,)
    for table in (view(results, views.by_name) for view in (*shown, views.curve, views.failures)):
        if table.rows:
            print_table(table)
    print(f"Plays: {len(results.rows)}. Failed: {len(results.errors)}.")


def _print_json(results: Results, swept: bool) -> None:
    frames = {"summary": results.summary()} | (
        {"curve": results.curve()} if "wait_ms" in results.figures else {}
    )
    if swept:
        frames = {"pareto": results.pareto(), "comparisons": results.compare(), **frames}
    record = {
        "plays": len(results.rows),
        **{name: sum(bool(row.get(name)) for row in results.rows) for name in ("busy", "replayed")},
        "errors": [{name: row[name] for name in ("setup", "clip", "error")} for row in results.errors],
        **{name: json.loads(table.to_json(orient="records")) for name, table in frames.items()},
        "models": {row["setup"]: row["models"] for row in results.rows if "models" in row},
        "meta": results.meta,
    }
    print(json.dumps(record))


def print_table(table: tables.Table) -> None:
    """On a narrow terminal the figures wrap, and the names stay whole. No text can steer the terminal."""
    header, *rows = (
        [re.sub(r"[\x00-\x1f\x7f-\xa0]", " ", one_line(tables.cell(value))) for value in row]
        for row in table.rows
    )
    width = None if sys.stdout.isatty() else PIPE_WIDTH
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    first = Column(header[0], overflow="fold", width=NAME_WIDTH if console.width < 120 else None)
    columns = (Column(name, overflow="fold") for name in header[1:])
    shown = Table(first, *columns, box=SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for row in rows:
        shown.add_row(*row)
    console.print(shown)
    print(table.note, end="\n\n")
