"""`speech-toolkit report`."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Annotated

import typer

from toolkit.errors import require

log = logging.getLogger(__name__)


def report(
    files: Annotated[list[Path], typer.Argument(help="Traces, or results of bench or sweep.")],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    chrome: Annotated[
        Path | None, typer.Option(help="Also export one trace to this file, for Perfetto.")
    ] = None,
) -> None:
    """Turn traces or results into one HTML file, with plots and audio."""
    from toolkit.analysis.results import Results
    from toolkit.analysis.results_file import is_results, load_results
    from toolkit.analysis.trace import Trace
    from toolkit.streams.output import atomic_write, check_writable

    taken = {file.resolve() for file in files}
    for path in filter(None, (out, chrome)):
        check_writable(path)
        require(path.resolve() not in taken, f"{path} is named twice; it would be overwritten")
        taken.add(path.resolve())
    distinct = len({file.name for file in files}) == len(files)
    subjects: dict[str, Trace | Results] = {}
    for file in files:
        is_table = file.is_file() and is_results(file)  # a pipe can be read only once
        subjects[file.name if distinct else str(file)] = load_results(file) if is_table else Trace.load(file)
    if chrome:
        traces = [subject for subject in subjects.values() if isinstance(subject, Trace)]
        require(len(traces) == 1, f"--chrome exports one trace, and {len(traces)} were given")
        traces[0].save_chrome(chrome)

    from toolkit.analysis.report import render_report

    page = render_report(subjects)
    with atomic_write(out) as temporary:
        temporary.write_text(page, "utf-8")
    log.info("Wrote %s", out)
