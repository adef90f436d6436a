"""`speech-toolkit bench`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from toolkit.analysis.bench.options import BenchOptions
from toolkit.analysis.conditions import Conditions
from toolkit.cli.options import AsJson, Plots, RealTime, Table, with_options
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.turn_taking import TurnTaking

Clips = Annotated[
    Path | None,
    typer.Argument(help="A manifest, a corpus or other folder, or one file; by default a scripted set."),
]
Out = Annotated[Path | None, typer.Option(help="Keep each result here as it comes. A run resumes from it.")]
Csv = Annotated[Path | None, typer.Option("--csv", help="Also write every play's figures as CSV.")]


@with_options()
def bench(
    clips: Clips = None,
    out: Out = None,
    csv: Csv = None,
    table: Table = None,
    plots: Plots = None,
    as_json: AsJson = False,
    real_time: RealTime = False,
    *,
    options: BenchOptions,
    conditions: Conditions,
    models: EngineOptions,
    settings: Settings,
    turn_taking: TurnTaking,
) -> None:
    """Measure response latency, turn-taking and the quality of replies, on recordings or scripts."""
    from toolkit.analysis.experiments import SCRIPTED
    from toolkit.analysis.sweep import sweep
    from toolkit.cli.tables import Outputs

    outputs = Outputs(as_json, out, csv, table, plots, options.traces, inputs=[clips])
    how = replace(options, real_time=real_time)
    outputs.run(
        partial(
            sweep,
            clips or SCRIPTED,
            {},
            models,
            settings,
            turn_taking,
            options=how,
            out=out,
            conditions=conditions,
        )
    )
