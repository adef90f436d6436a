"""Every clip in every combination of some options."""

from __future__ import annotations

import functools
import hashlib
import logging
import os
import re
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from toolkit.analysis import booking
from toolkit.analysis.bench.options import BenchOptions
from toolkit.analysis.bench.playing import Play
from toolkit.analysis.bench.runner import Loader, Runner
from toolkit.analysis.cluster import Cluster
from toolkit.analysis.conditions import Conditions
from toolkit.analysis.gates import Gates
from toolkit.analysis.manifest import Clip, read_manifest
from toolkit.analysis.progress import Progress
from toolkit.analysis.results import Results, Row
from toolkit.analysis.results_file import is_results, key, stored_scripts, with_earlier_turns
from toolkit.analysis.setups import Setup, label, loads_models
from toolkit.analysis.sweep import header, resuming
from toolkit.analysis.sweep.checks import check_plays, check_tasks, provided
from toolkit.analysis.sweep.duplex_outputs import check_places, save_output, withdraw_output
from toolkit.analysis.sweep.grid import check_grid, points
from toolkit.analysis.sweep.plan import plan, read_scripts
from toolkit.analysis.sweep.schedule import measure
from toolkit.engine import Engine
from toolkit.errors import ToolkitError, require
from toolkit.generation.chat import Settings
from toolkit.io.output import PathLike, make_folder, one_line, write_each
from toolkit.models.loading import load_engine
from toolkit.models.options import DEFAULT_ENGINE, EngineOptions
from toolkit.redaction import redact
from toolkit.turn_taking import TurnTaking

__all__ = ["BenchOptions", "sweep"]

log = logging.getLogger(__name__)


def sweep(
    clips: PathLike | Iterable[Clip],
    grid: Mapping[str, Any],
    engine: Engine | EngineOptions | str = DEFAULT_ENGINE,
    settings: Settings | None = None,
    turn_taking: TurnTaking | None = None,
    *,
    options: BenchOptions | None = None,
    out: PathLike | None = None,
    cluster: Cluster | None = None,
    load: Loader | None = None,
    progress: Progress | None = None,
    conditions: Conditions | None = None,
    stopped: Callable[[Results], None] | None = None,
    gates: Gates | None = None,
    command: str | None = None,
) -> Results:
    """Play each clip or conversation hands-free, in each combination of `grid`'s values.

    `grid` names fields of `EngineOptions`, `Settings`, `TurnTaking` or `Conditions`, or a part's option.
    `load` stands in for `load_engine`, and is called once for each distinct `EngineOptions`. Rows are added
    to `out` as they come; those already there are not measured again. A clip that fails gives a row with an
    `error`. An engine that cannot be loaded raises, once the others have been measured. Before anything is
    raised, `stopped` is given what has finished. `gates` are checked first and enforced last. `command` is
    what the user typed, for the record.
    """
    options, grid = options or BenchOptions(), check_grid(grid)
    models = engine if isinstance(engine, EngineOptions) else EngineOptions()
    models = EngineOptions(engine) if isinstance(engine, str) else models
    base = Setup(models, settings or Settings(), turn_taking or TurnTaking(), conditions or Conditions())
    if isinstance(clips, str | os.PathLike):
        source, base = booking.stand_in(clips, base)
        listed = stored_scripts(source) if source.is_file() and is_results(source) else read_manifest(source)
    else:
        listed = list(clips)
    setups, runner = points(grid, base), Runner(_loader(engine, grid, load, cluster), options)
    plays = plan(read_scripts(listed, options.limit, options.max_seconds), setups, options.repeats)
    order = [row for play in plays for row in play.rows]
    gates = gates or Gates()
    gates.check_plan(order, provided(plays, options))
    meta = header.describe(base, engine, setups, options, cluster) | (
        {"command": redact(command)} if command else {}
    )
    if isinstance(clips, str | os.PathLike) and not (load or isinstance(engine, Engine)):
        meta |= header.recipe(clips, grid, setups, options)
    with ExitStack() as stack:
        earlier, append = (
            stack.enter_context(resuming.resume(out, meta)) if out else (Results([], meta), None)
        )
        digests = {row["clip"]: row["digest"] for row in order}
        planned = {key(row): row for row in order}
        rows = {
            key(row): planned.get(key(row), {}) | row
            for row in resuming.reusable(out or "", earlier, digests)
        }
        todo = [play for play in plays if any(key(row) not in rows for row in play.rows)]
        engines = {label(point.values): label(point.engine) for point in setups}
        revisions = {engines.get(row["setup"]): row.get("models") for row in rows.values()}
        outputs = {} if options.curve else _outputs(todo, len(setups) > 1)
        check_places(outputs.values())
        local, by_name = not (cluster and cluster.address), runner.load is load_engine
        check_tasks(todo, runner, local, by_name)
        check_plays(todo, runner, local, by_name)
        traces = options.traces or (Path(out).with_name(f"{Path(out).stem}-traces") if out else None)

        def results() -> Results:
            done = (rows[key(row)] for row in order if key(row) in rows)
            return Results([turn for row in done for turn in with_earlier_turns(row, rows)], earlier.meta)

        report, left = progress or (lambda *_: None), {key(row) for play in todo for row in play.rows}
        report(len(order) - len(left), len(order))
        try:
            for row in stack.enter_context(closing(_rows(todo, runner, cluster, outputs, traces))):
                if row.get("error"):
                    log.warning("Failed on %s: %s", one_line(row["clip"]), row["error"])
                elif out:
                    resuming.require_same_models(out, revisions.get(engines[row["setup"]]), row["models"])
                rows[key(row)] = row
                if append:
                    append(row)
                if key(row) in left:
                    left.remove(key(row))
                    report(len(order) - len(left), len(order))
            gates.enforce(results())
        except BaseException:
            if stopped and rows:
                stopped(results())
            raise
    return results()


def _loader(engine: object, grid: Mapping[str, Any], load: Loader | None, cluster: Cluster | None) -> Loader:
    if not isinstance(engine, Engine):
        return load or load_engine
    swept = ", ".join(filter(loads_models, grid))
    require(not swept, f"an engine that is already loaded cannot vary in {swept}; pass its EngineOptions")
    require(not (cluster or load), "with `cluster` or `load`, pass EngineOptions and not a loaded engine")
    return lambda _: engine


def _outputs(plays: list[Play], several: bool) -> dict[object, Path]:
    """Where the system's side goes, by the key of a play's first row. Plays that share a clip get a tag."""
    return {
        key(row): path.with_stem(f"{path.stem}-{_tag(row)}") if several or row["repeat"] else path
        for (row, *_), _, (clip, *_) in plays
        if (path := clip.output)
    }


def _rows(
    plays: list[Play],
    runner: Runner,
    cluster: Cluster | None,
    outputs: Mapping[object, Path],
    traces: PathLike | None,
) -> Generator[Row, None, None]:
    """Each as it is measured, once its trace and its sound are on the disk."""
    unloaded: ToolkitError | None = None
    tasks = {key(rows[-1]) for rows, _, clips in plays if any(clip.expects for clip in clips)}
    with closing(measure(plays, runner, cluster)) as outcomes:
        for rows, trace, sound, error in outcomes:
            unloaded, files, writers = unloaded or error, {}, []
            if rows and rows[-1].get("error") and key(rows[-1]) in tasks and not runner.options.curve:
                rows[-1]["task_right"] = False  # else an agent would gain by failing where it is wrong
            if trace is not None and traces:
                make_folder(traces)
                first = rows[0]
                stem = re.sub(r"[^\w-]+", "_", Path(first.get("conversation") or first["clip"]).stem)[:40]
                trace.meta |= {name: first[name] for name in ("setup", "clip", "repeat")}
                files["trace"] = str(Path(traces, f"{stem}-{_tag(first)}.jsonl"))
                writers.append(functools.partial(trace.save, files["trace"]))
            path = outputs.get(key(rows[0])) if rows else None
            if path and sound:
                files["output"] = str(path)
                writers.append(functools.partial(save_output, path, *sound))
            elif path:
                writers.append(functools.partial(withdraw_output, path))
            write_each(*writers)
            yield from (row | files for row in rows)
    if unloaded:
        raise unloaded


def _tag(row: Row) -> str:
    return hashlib.sha256(ascii(key(row)).encode()).hexdigest()[:8]
