"""`speech-toolkit sweep`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from toolkit.cli.bench import AsJson, Clips, Csv, Judge, Limit, MaxSeconds, Out, RealTime, Repeats, Traces
from toolkit.cli.options import with_options
from toolkit.errors import require
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.turn_taking import TurnTaking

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


@with_options()
def sweep(
    clips: Clips,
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
    as_json: AsJson = False,
    limit: Limit = None,
    max_seconds: MaxSeconds = None,
    repeats: Repeats = 1,
    real_time: RealTime = False,
    judge: Judge = None,
    traces: Traces = None,
    ray: Annotated[
        str | None, _ray_option("Run on Ray: on this machine, at HOST:PORT, or auto.", "[ADDRESS]")
    ] = None,
    workers: Annotated[int | None, _ray_option("As many as there are cores for, by default.")] = None,
    threads: Annotated[int | None, _ray_option("Cores that each worker reserves; 2 by default.")] = None,
    gpus: Annotated[float, _ray_option("GPUs that each worker reserves.")] = 0,
    *,
    models: EngineOptions,
    settings: Settings,
    turn_taking: TurnTaking,
) -> None:
    """Run the benchmark on a grid of options, mark the Pareto front, and compare pairs."""
    from toolkit.analysis.cluster import Cluster
    from toolkit.analysis.grid import parse_grid, read_grid
    from toolkit.analysis.results import check_figures
    from toolkit.analysis.sweep import BenchOptions
    from toolkit.analysis.sweep import sweep as run
    from toolkit.cli import tables

    values = (read_grid(grid) if grid else {}) | parse_grid(vary or [])
    require(values, "there is nothing to sweep; give --vary NAME=A,B or --grid FILE")
    chosen = check_figures(["latency_ms", "premature", *objective]) if objective else None
    require(judge or "reply_word_error" not in (chosen or ()), "reply_word_error needs --judge")
    require(ray or (workers, threads, gpus) == (None, None, 0), "--workers, --threads and --gpus need --ray")
    address, cores = None if ray == "local" else ray, Cluster.threads if threads is None else threads
    cluster = Cluster(address, workers, cores, gpus) if ray else None
    options = BenchOptions(limit, max_seconds, repeats, real_time, judge, traces)
    tables.check_csv(csv, clips, out, grid)
    with tables.progress_bar() as progress:
        results = run(
            clips,
            values,
            models,
            settings,
            turn_taking,
            options=options,
            out=out,
            cluster=cluster,
            progress=progress,
        )
    tables.show_sweep(results, chosen, as_json)
    tables.finish(results, csv)
