"""`speech-toolkit fit`."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from toolkit.cli.options import Plots, with_options
from toolkit.cli.outputs import check_outputs
from toolkit.errors import require
from toolkit.io.output import check_writable, one_line, write_each
from toolkit.models.options import EngineOptions
from toolkit.turn_taking import TurnTaking
from toolkit.turn_taking.weights import JudgeWeights

MODELS = ("engine", "asr", "llm", "end_of_turn", "language", "part_options", "backend", "device")
log = logging.getLogger(__name__)


@with_options(only=(*MODELS, "trust_remote_code", "min_patience", "max_patience", "cut_in_chance"))
def fit(
    clips: Annotated[
        Path, typer.Argument(help="Whole turns or recorded calls: a manifest, a folder or one file.")
    ],
    out: Annotated[Path, typer.Option(help="The file to write, which --end-of-turn takes.")] = Path(
        "judge.json"
    ),
    plots: Plots = None,
    *,
    models: EngineOptions,
    turn_taking: TurnTaking,
) -> None:
    """Fit the judge of a turn's end to the pauses in your recordings."""
    from toolkit import find_pauses, fit_judge
    from toolkit import plots as draw
    from toolkit.analysis.manifest import read_manifest
    from toolkit.analysis.tables import markdown
    from toolkit.cli.results import progress_bar
    from toolkit.models.loading import load_engine

    require(out.suffix == ".json", f"a judge's file ends in .json, unlike {one_line(out)}")
    check_outputs({}, [clips], plots)
    check_writable(out)
    if out.exists():
        JudgeWeights.load(out)  # only an earlier judge may be overwritten
    listed = read_manifest(clips)
    engine = load_engine(replace(models, voice="none", warm=False))
    with progress_bar("clips") as progress:
        pauses = find_pauses(listed, engine, progress)
    fitted = fit_judge(pauses)
    summary = fitted.summary(turn_taking).rename_axis("judge")
    summary[["pauses_cut", "premature"]] *= 100
    note = f"Shares are in per cent. Fitting and trying were kept apart by {fitted.split_by}."
    write_each(
        partial(fitted.weights.save, out),
        partial(print, markdown(summary, note=note)),
        (lambda: draw.save(draw.cut_in_curve(fitted.curve()), plots / "cut_in_curve.pdf")) if plots else None,
    )
    joined = f"+{models.end_of_turn.removeprefix('default+')}" if isinstance(models.end_of_turn, str) else ""
    log.info(
        "Use it with --end-of-turn %s%s", one_line(out), joined if "judge" in fitted.weights.weights else ""
    )
