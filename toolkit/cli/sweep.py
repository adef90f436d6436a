"""`speech-toolkit sweep`."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from toolkit.analysis.bench.options import BenchOptions
from toolkit.analysis.conditions import Conditions
from toolkit.analysis.figures import check_figures, describe
from toolkit.analysis.gates import Gates
from toolkit.cli.bench import Clips, Csv, Out
from toolkit.cli.options import AsJson, Plots, Table, typed_command, with_options
from toolkit.errors import require
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.turn_taking import TurnTaking

if TYPE_CHECKING:
    from toolkit.analysis.cluster import Cluster

ADDRESS = re.compile(r"auto|local|.+://.+|.+:\d+")


class SweepCommand(TyperCommand):
    """Lets `--ray` go without its address, which Typer has no way to declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        pairs = zip(args, [*args[1:], ""], strict=False)
        filled = [
            "--ray=local" if arg == "--ray" and not ADDRESS.fullmatch(then) else arg for arg, then in pairs
        ]
        return super().parse_args(ctx, filled)


def _ray_option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Ray")


Ray = Annotated[
    str | None,
    _ray_option("Run on Ray: on this machine, at ray://HOST:PORT, or auto on a node.", "[ADDRESS]"),
]
Workers = Annotated[int | None, _ray_option("As many as there are cores for, by default.")]
Threads = Annotated[int | None, _ray_option("Cores that each worker reserves; 2 by default.")]
Gpus = Annotated[
    float | None, _ray_option("GPUs that each worker reserves; one if its models would use one.")
]


def choose_cluster(ray: Ray, workers: Workers, threads: Threads, gpus: Gpus) -> Cluster | None:
    from toolkit.analysis.cluster import Cluster

    require(
        ray or (workers, threads, gpus or None) == (None,) * 3, "--workers, --threads and --gpus need --ray"
    )
    address, cores = None if ray == "local" else ray, Cluster.threads if threads is None else threads
    return Cluster(address, workers, cores, gpus) if ray else None


@with_options()
def sweep(
    context: typer.Context,
    clips: Clips = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="NAME=A,B", help="An option and its values.")
    ] = None,
    grid: Annotated[
        Path | None, typer.Option(help="A TOML, JSON or YAML file of options and values.")
    ] = None,
    objective: Annotated[
        list[str] | None, typer.Option(help="A figure to set against latency; repeat it for more.")
    ] = None,
    out: Out = None,
    csv: Csv = None,
    table: Table = None,
    plots: Plots = None,
    as_json: AsJson = False,
    ray: Ray = None,
    workers: Workers = None,
    threads: Threads = None,
    gpus: Gpus = None,
    *,
    options: BenchOptions,
    gates: Gates,
    conditions: Conditions,
    models: EngineOptions,
    settings: Settings,
    turn_taking: TurnTaking,
) -> None:
    """Run the benchmark on a grid of options, mark the Pareto front, and compare pairs."""
    from toolkit.analysis.experiments import SCRIPTED
    from toolkit.analysis.sweep import sweep as run
    from toolkit.analysis.sweep.grid import parse_grid, read_grid
    from toolkit.cli.results import Outputs

    values = (read_grid(grid) if grid else {}) | parse_grid(vary or [])
    require(values, "there is nothing to sweep; give --vary NAME=A,B or --grid FILE")
    scores = objective if objective and options.score else ()  # their names are known only once they have run
    always = ["wait_ms", "premature"] if options.curve else ["latency_ms", "premature"]
    chosen = check_figures([*always, *objective], scores) if objective else []
    for figure in map(describe, chosen):
        require(
            vars(options).get(figure.needs, True), f"{figure.name} needs --{figure.needs.replace('_', '-')}"
        )
    cluster = choose_cluster(ray, workers, threads, gpus)
    Outputs(
        as_json,
        out,
        csv,
        table,
        plots,
        options.traces,
        inputs=[clips, grid, gates.baseline],
        objectives=chosen,
    ).run(
        partial(
            run,
            clips or SCRIPTED,
            values,
            models,
            settings,
            turn_taking,
            options=options,
            out=out,
            cluster=cluster,
            conditions=conditions,
            gates=gates,
            command=typed_command(context),
        )
    )
