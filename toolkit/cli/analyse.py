"""`speech-toolkit analyse`."""

from __future__ import annotations

import json
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from toolkit.analysis.calls.options import CallOptions
from toolkit.analysis.gates import Gates
from toolkit.cli.bench import Csv
from toolkit.cli.options import AsJson, Plots, Table, with_options
from toolkit.cli.outputs import check_outputs, gate_status
from toolkit.cli.report import check_report, write_report
from toolkit.cli.sweep import Gpus, Ray, Threads, Workers, choose_cluster
from toolkit.errors import require

if TYPE_CHECKING:
    from toolkit.analysis.calls.results import Calls


@with_options()
def analyse(
    source: Annotated[Path, typer.Argument(help="A two-channel recording, a folder or a manifest.")],
    out: Annotated[Path | None, typer.Option(help="Write a report to this HTML file.")] = None,
    csv: Csv = None,
    as_json: AsJson = False,
    table: Table = None,
    plots: Plots = None,
    results: Annotated[Path | None, typer.Option(help="Keep the figures here, for a --baseline.")] = None,
    manifest: Annotated[
        Path | None, typer.Option(help="Write the user's turns and pauses as a manifest (.jsonl).")
    ] = None,
    labels: Annotated[Path | None, typer.Option(help="Write who spoke when to this folder.")] = None,
    label_format: Annotated[
        Literal["textgrid", "audacity"], typer.Option(help="For Praat or for Audacity.", case_sensitive=False)
    ] = "textgrid",
    ray: Ray = None,
    workers: Workers = None,
    threads: Threads = None,
    gpus: Gpus = None,
    *,
    options: CallOptions,
    gates: Gates,
) -> None:
    """Measure how an agent converses, from recordings of its calls. --asr adds the words."""
    from toolkit.analysis.calls.analysing import analyse_calls, list_calls
    from toolkit.analysis.calls.labels import label_paths
    from toolkit.analysis.results_file import save_results
    from toolkit.cli.results import progress_bar
    from toolkit.io.output import write_each

    cluster = choose_cluster(ray, workers, threads, gpus)
    check_report(out, table)
    require(not manifest or manifest.suffix.lower() == ".jsonl", "--manifest writes JSON Lines, as .jsonl")
    require(labels or label_format == "textgrid", "--label-format needs --labels")
    check_outputs(
        {"a report": out, "figures": csv, "tables": table, "results": results, "a call's turns": manifest},
        [source, gates.baseline],
        plots,
    )
    names = [clip.name for clip in list_calls(source)]
    if labels:
        label_paths(labels, names, label_format)
    with progress_bar("calls") if names[1:] else nullcontext() as progress:
        calls = analyse_calls(source, **vars(options), cluster=cluster, progress=progress, gates=gates)
    write_each(
        partial(_print_json if as_json else _print_tables, calls),
        partial(calls.save_csv, csv) if csv else None,
        partial(save_results, calls, results) if results else None,
        partial(calls.save_manifest, manifest) if manifest else None,
        partial(calls.save_labels, labels, label_format) if labels else None,
        partial(write_report, {source.resolve().name: calls}, out, table, plots)
        if out or table or plots
        else None,
    )
    with gate_status():
        gates.enforce(calls)


def _print_tables(calls: Calls) -> None:
    from toolkit.analysis.results import views
    from toolkit.cli.results import print_table

    for table in (view(calls, views.by_name) for view in (views.every_figure, views.differences)):
        if table.rows:
            print_table(table)
    print(f"Calls: {len(calls.calls)}. Left out: {len(calls.errors)}.")


def _print_json(calls: Calls) -> None:
    frames = {"summary": calls.summary(), "turns": calls.turns(), "overlaps": calls.overlaps()}
    frames |= {"comparisons": calls.compare()} if len(calls.setups) > 1 else {}
    record = {
        "calls": [call.totals() for call in calls.calls.values()],
        "errors": [{name: row[name] for name in ("call", "error")} for row in calls.errors],
        **{name: json.loads(table.to_json(orient="records")) for name, table in frames.items()},
        "meta": calls.meta,
    }
    print(json.dumps(record))
