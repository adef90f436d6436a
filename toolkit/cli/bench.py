"""`speech-toolkit bench`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from toolkit.analysis.bench.options import BenchOptions
from toolkit.analysis.conditions import Conditions
from toolkit.analysis.gates import Gates
from toolkit.cli.options import AsJson, Plots, Table, typed_command, with_options
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.turn_taking import TurnTaking

Clips = Annotated[
    Path | None,
    typer.Argument(
        help="A manifest, a corpus or other folder, one file, or booking; by default a scripted set."
    ),
]
Out = Annotated[Path | None, typer.Option(help="Keep each result here as it comes. A run resumes from it.")]
Csv = Annotated[Path | None, typer.Option("--csv", help="Also write every turn's figures as CSV.")]


@with_options()
def bench(
    context: typer.Context,
    clips: Clips = None,
    out: Out = None,
    csv: Csv = None,
    table: Table = None,
    plots: Plots = None,
    as_json: AsJson = False,
    *,
    options: BenchOptions,
    gates: Gates,
    conditions: Conditions,
    models: EngineOptions,
    settings: Settings,
    turn_taking: TurnTaking,
) -> None:
    """Measure response latency, turn-taking and the quality of replies, on recordings or scripts."""
    from toolkit.analysis.experiments import SCRIPTED
    from toolkit.analysis.sweep import sweep
    from toolkit.cli.results import Outputs

    outputs = Outputs(as_json, out, csv, table, plots, options.traces, inputs=[clips, gates.baseline])
    outputs.run(
        partial(
            sweep,
            clips or SCRIPTED,
            {},
            models,
            settings,
            turn_taking,
            options=options,
            out=out,
            conditions=conditions,
            gates=gates,
            command=typed_command(context),
        )
    )
