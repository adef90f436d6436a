"""`speech-toolkit bench`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from toolkit.cli.options import with_options
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.turn_taking import TurnTaking

Clips = Annotated[
    Path, typer.Argument(help="A manifest (JSON Lines or CSV), a folder of audio, or one file.")
]
Out = Annotated[Path | None, typer.Option(help="Keep each result here as it comes. A run resumes from it.")]
Csv = Annotated[Path | None, typer.Option("--csv", help="Also write every play's figures as CSV.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as one JSON object.")]
Limit = Annotated[int | None, typer.Option(help="Play only so many clips.")]
MaxSeconds = Annotated[float | None, typer.Option(help="Leave out longer clips.")]
Repeats = Annotated[int, typer.Option(help="Plays of each clip.")]
RealTime = Annotated[
    bool, typer.Option("--real-time", help="Sleep through idle time instead of skipping it.")
]
Judge = Annotated[
    str | None,
    typer.Option(
        help="Measure each reply's intelligibility with this Whisper, such as openai/whisper-small."
    ),
]
Traces = Annotated[Path | None, typer.Option(help="A folder for each play's trace, with its audio.")]


@with_options()
def bench(
    clips: Clips,
    out: Out = None,
    csv: Csv = None,
    as_json: AsJson = False,
    limit: Limit = None,
    max_seconds: MaxSeconds = None,
    repeats: Repeats = 1,
    real_time: RealTime = False,
    judge: Judge = None,
    traces: Traces = None,
    *,
    models: EngineOptions,
    settings: Settings,
    turn_taking: TurnTaking,
) -> None:
    """Measure response latency and quality on recordings, each played as a fresh conversation."""
    from toolkit.analysis.bench import bench as run
    from toolkit.analysis.sweep import BenchOptions
    from toolkit.cli import tables

    options = BenchOptions(limit, max_seconds, repeats, real_time, judge, traces)
    tables.check_csv(csv, clips, out)
    with tables.progress_bar() as progress:
        results = run(clips, models, settings, turn_taking, options=options, out=out, progress=progress)
    tables.show_bench(results, as_json)
    tables.finish(results, csv)
