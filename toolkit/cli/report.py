"""`speech-toolkit report`."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.analysis.gates import Gates
from toolkit.analysis.names import counted
from toolkit.cli.options import Plots, Table, with_options
from toolkit.cli.outputs import check_outputs, gate_status
from toolkit.errors import require
from toolkit.io.output import atomic_write, one_line, write_each

if TYPE_CHECKING:
    from toolkit.analysis.results import Results
    from toolkit.analysis.trace import Trace

log = logging.getLogger(__name__)


@with_options()
def report(
    files: Annotated[list[Path], typer.Argument(help="Traces, or results of bench or sweep.")],
    out: Annotated[
        Path | None,
        typer.Option(help="The HTML file to write.", show_default="report.html, unless --plots or --table"),
    ] = None,
    chrome: Annotated[
        Path | None, typer.Option(help="Also export one trace to this file, for Perfetto.")
    ] = None,
    plots: Plots = None,
    plot_width: Annotated[
        float | None,
        typer.Option(min=2.5, max=50, help="Their width in inches.", show_default="3.4, one column"),
    ] = None,
    table: Table = None,
    *,
    gates: Gates,
) -> None:
    """Turn traces or results into an HTML report, or into plots and tables for a paper."""
    from toolkit.analysis.manifest.rows import is_audio
    from toolkit.analysis.results import Results
    from toolkit.analysis.results_file import is_results, load_results
    from toolkit.analysis.trace import Trace

    out = out or (None if plots or table else Path("report.html"))
    check_report(out, table)
    require(plots or plot_width is None, "--plot-width needs --plots")
    for file in files:
        require(not is_audio(file.name), f"{one_line(file)} is a recording; use `speech-toolkit analyse`")
    check_outputs({"a report": out, "a Chrome trace": chrome, "tables": table}, files, plots)
    distinct = len({file.name for file in files}) == len(files)
    subjects: dict[str, Trace | Results] = {}
    for file in files:
        is_table = file.is_file() and is_results(file)  # a pipe can be read only once
        subjects[file.name if distinct else str(file)] = load_results(file) if is_table else Trace.load(file)
    traces = [subject for subject in subjects.values() if isinstance(subject, Trace)]
    tables = [subject for subject in subjects.values() if isinstance(subject, Results)]
    require(gates == Gates() or not traces, "--require and --baseline judge results, and a trace was given")
    require(not chrome or len(traces) == 1, f"--chrome exports one trace, and {len(traces)} were given")

    write_each(
        partial(traces[0].save_chrome, chrome) if chrome else None,
        partial(write_report, subjects, out, table, plots, plot_width),
    )
    with gate_status():
        for results in tables:
            gates.enforce(results)


def check_report(out: Path | None, table: Path | None) -> None:
    from toolkit.analysis.tables import writer

    other = out and out.suffix.lower() in (".pdf", ".svg", ".png", ".md", ".tex")
    require(not other, "--out writes HTML; use --plots FOLDER for PDF and SVG, and --table for .md and .tex")
    if table:
        writer(table)


def write_report(
    subjects: Mapping[str, Trace | Results],
    out: Path | None,
    table: Path | None,
    plots: Path | None,
    plot_width: float | None = None,
) -> None:
    from toolkit.analysis.plots.style import COLUMN
    from toolkit.analysis.report import render_report, save_plots, save_tables

    def write_page(path: Path) -> None:
        names = list(subjects)
        page = render_report(subjects, f"{names[0]} and {len(names) - 1:,} more" if names[1:] else names[0])
        with atomic_write(path) as temporary:
            temporary.write_text(page, "utf-8")
        log.info("Wrote %s", path)

    def write_tables(path: Path) -> None:
        save_tables(subjects, path)
        log.info("Wrote %s", path)

    def write_plots(folder: Path) -> None:
        written = save_plots(subjects, folder, plot_width or COLUMN)
        log.info("Wrote %s in %s", counted(len(written), "file"), folder)

    write_each(
        partial(write_page, out) if out else None,
        partial(write_tables, table) if table else None,
        partial(write_plots, plots) if plots else None,
    )
