"""`speech-toolkit rerun`."""

from __future__ import annotations

import json
import logging
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from toolkit.analysis.gates import Gates
from toolkit.cli.bench import Csv, Out
from toolkit.cli.options import AsJson, Plots, Table, typed_command, with_options
from toolkit.errors import InputError, require
from toolkit.io.output import one_line
from toolkit.models.options import EngineOptions

log = logging.getLogger(__name__)


@with_options(only=("part_options", "require", "baseline"))
def rerun(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="Results of bench or sweep.")],
    clips: Annotated[Path | None, typer.Argument(help="Its clips, if they have moved.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first; for a file that you trust.")] = False,
    out: Out = None,
    csv: Csv = None,
    table: Table = None,
    plots: Plots = None,
    as_json: AsJson = False,
    *,
    models: EngineOptions,
    gates: Gates,
) -> None:
    """Repeat the run that a results file records, after showing what it would import and use."""
    from toolkit.analysis.results_file import load_results
    from toolkit.analysis.sweep import sweep
    from toolkit.analysis.sweep.header import read_recipe
    from toolkit.cli.results import Outputs

    stored = load_results(file)
    try:
        recipe = read_recipe(stored.meta, dict(models.part_options))
    except InputError as error:
        raise InputError(f"Cannot repeat {one_line(file)}: {error}.") from error
    clips, setup = clips or recipe.clips, recipe.setup
    inputs = [file, clips, gates.baseline]
    outputs = Outputs(as_json, out, csv, table, plots, None, inputs, [] if recipe.grid else None)
    log.warning("This plays %s with:", one_line(clips))
    for name, value in recipe.choices.items():
        log.warning("  %s = %s", one_line(name), json.dumps(value))
    log.warning("It imports and runs: %s", ", ".join(map(json.dumps, recipe.imports)) or "no code of yours")
    if not yes:
        print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
        require(
            sys.stdin.readline().strip().lower() in ("y", "yes"), "nothing was run; answer y, or give --yes"
        )
    run = partial(sweep, clips, recipe.grid, setup.models, setup.settings, setup.turn_taking)
    results = outputs.run(
        partial(
            run,
            options=recipe.options,
            conditions=setup.conditions,
            out=out,
            gates=gates,
            command=typed_command(context),
        )
    )
    parts = {"your code": "code", "the libraries' versions": "versions", "the hardware": "hardware"}
    changed = [words for words, name in parts.items() if stored.meta.get(name) != results.meta[name]]
    for words, name in (("the clips", "digest"), ("the models", "models")):
        before, now = ({str(row.get(name)) for row in each.rows} for each in (stored, results))
        changed += [words] * bool(before - now)
    if changed:
        log.warning("These differ from the first run: %s.", ", ".join(changed))
