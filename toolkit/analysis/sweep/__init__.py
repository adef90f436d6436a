"""Every clip in every combination of some options."""

from __future__ import annotations

import functools
import hashlib
import logging
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, TypeAlias

from toolkit.analysis.bench.options import BenchOptions
from toolkit.analysis.bench.plan import Play, plan, read_scripts
from toolkit.analysis.bench.runner import Loader, Outcome, Runner, Trial, machine
from toolkit.analysis.cluster import Cluster, measure_on
from toolkit.analysis.conditions import Conditions
from toolkit.analysis.grid import Setup, check_grid, label, loads_models, points, shown
from toolkit.analysis.manifest import Clip, read_manifest
from toolkit.analysis.results import Results, Row, resuming
from toolkit.analysis.results_file import key, resume
from toolkit.analysis.sweep.checks import check_plays
from toolkit.analysis.sweep.duplex_outputs import check_places, save_output, withdraw_output
from toolkit.analysis.trace import hardware
from toolkit.engine import Engine
from toolkit.errors import InputError, ToolkitError, require
from toolkit.generation.chat import Settings
from toolkit.io.audio_files import read_audio
from toolkit.io.output import PathLike, one_line, write_each
from toolkit.models.loading import load_engine
from toolkit.models.options import EngineOptions
from toolkit.redaction import public
from toolkit.turn_taking import TurnTaking

__all__ = ["BenchOptions", "Progress", "sweep"]

Progress: TypeAlias = Callable[[int, int], None]  # plays done, of all

LIBRARIES = ("streaming-speech-toolkit", "numpy", "onnxruntime", "onnxruntime-genai", "torch", "transformers")
MEASURED = ("real_time", "judge", "naturalness", "score", "curve")  # a file's rows must agree in these
log = logging.getLogger(__name__)


def sweep(
    clips: PathLike | Iterable[Clip],
    grid: Mapping[str, Any],
    engine: Engine | EngineOptions | str = "fast",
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
) -> Results:
    """Play each clip or conversation hands-free, in each combination of `grid`'s values.

    `grid` names fields of `EngineOptions`, `Settings`, `TurnTaking` or `Conditions`, or a part's option.
    `load` stands in for `load_engine`, and is called once for each distinct `EngineOptions`. Rows are added
    to `out` as they come; those already there are not measured again. A clip that fails gives a row with an
    `error`. An engine that cannot be loaded raises, once the others have been measured. Before anything is
    raised, `stopped` is given what has finished.
    """
    options, grid = options or BenchOptions(), check_grid(grid)
    models = engine if isinstance(engine, EngineOptions) else EngineOptions()
    models = EngineOptions(engine) if isinstance(engine, str) else models
    base = Setup(models, settings or Settings(), turn_taking or TurnTaking(), conditions or Conditions())
    setups, runner = points(grid, base), Runner(_loader(engine, grid, load, cluster), options)
    listed = read_manifest(clips) if isinstance(clips, str | os.PathLike) else clips
    plays = plan(read_scripts(listed, options.limit, options.max_seconds), setups, options.repeats)
    order = [row for play in plays for row in play.rows]
    meta = _describe(base, engine, grid, options, cluster)
    with ExitStack() as stack:
        earlier, append = stack.enter_context(resume(out, meta)) if out else (Results([], meta), None)
        digests = {row["clip"]: row["digest"] for row in order}
        rows = {key(row): row for row in resuming.reusable(out or "", earlier, digests)}
        todo = [play for play in plays if any(key(row) not in rows for row in play.rows)]
        engines = {label(point.values): label(point.engine) for point in setups}
        revisions = {engines.get(row["setup"]): row.get("models") for row in rows.values()}
        outputs = {} if options.curve else _outputs(todo, len(setups) > 1)
        check_places(outputs.values())
        check_plays(todo, runner, local=not (cluster and cluster.address), by_name=runner.load is load_engine)

        def results() -> Results:
            return Results([rows[key(row)] for row in order if key(row) in rows], earlier.meta)

        report, done = progress or (lambda *_: None), len(order) - sum(len(play.rows) for play in todo)
        report(done, len(order))
        try:
            for row in stack.enter_context(closing(_rows(todo, runner, cluster, outputs))):
                if row.get("error"):
                    log.warning("Failed on %s: %s", one_line(row["clip"]), row["error"])
                elif out:
                    resuming.require_same_models(out, revisions.get(engines[row["setup"]]), row["models"])
                rows[key(row)] = row
                if append:
                    append(row)
                report(done := done + 1, len(order))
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


def _describe(
    base: Setup, engine: object, grid: Mapping[str, Any], options: BenchOptions, cluster: Cluster | None
) -> Row:
    def values(setup: Setup, how: BenchOptions) -> Row:
        measured = {name: getattr(how, name) for name in MEASURED}
        return {name: shown(name, v) for name, v in (setup.values() | measured).items() if name not in grid}

    fixed, defaults = values(base, options), values(Setup(), BenchOptions())
    chosen = [name for name, value in fixed.items() if value != defaults.get(name, ...)]
    if isinstance(engine, Engine):  # how it was loaded is not known
        fixed = {name: value for name, value in fixed.items() if not loads_models(name)} | public(engine.info)
        chosen += [name for name in engine.info if name in defaults]
    fixed |= machine()
    if cluster:
        fixed |= {"threads": cluster.threads} | ({"processor": "a Ray cluster's"} if cluster.address else {})
    versions = {}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return {
        "created": created,
        "options": fixed,
        "chosen": chosen,
        "versions": versions,
        "hardware": hardware(),
    }


def _outputs(plays: list[Play], several: bool) -> dict[object, Path]:
    """Where the system's side goes, by the key of a play's first row. Plays that share a clip get a tag."""
    return {
        key(row): path.with_stem(f"{path.stem}-{_tag(row)}") if several or row["repeat"] else path
        for (row, *_), _, (clip, *_) in plays
        if (path := clip.output)
    }


def _rows(
    plays: list[Play], runner: Runner, cluster: Cluster | None, outputs: Mapping[object, Path]
) -> Generator[Row, None, None]:
    """Each as it is measured, once its trace and its sound are on the disk."""
    unloaded: ToolkitError | None = None
    with closing(_measure(plays, runner, cluster)) as outcomes:
        for rows, trace, sound, error in outcomes:
            unloaded, files, writers = unloaded or error, {}, []
            if trace is not None and runner.options.traces:
                first = rows[0]
                stem = re.sub(r"[^\w-]+", "_", Path(first.get("conversation") or first["clip"]).stem)[:40]
                trace.meta |= {name: first[name] for name in ("setup", "clip", "repeat")}
                files["trace"] = str(Path(runner.options.traces, f"{stem}-{_tag(first)}.jsonl"))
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


def _measure(plays: list[Play], runner: Runner, cluster: Cluster | None) -> Generator[Outcome, None, None]:
    unreadable: list[Outcome] = []
    read_noise = functools.cache(read_audio)

    def trials() -> Iterator[Trial]:
        for play in plays:
            call, noise = play.clips[0], play.point.setup.conditions.noise
            agent = [replace(call, channel=0 if call.channel else 1)] if call.turns else []
            try:
                sounds = [clip.read() if clip.path else None for clip in (*play.clips, *agent)]
                yield Trial(play, sounds, read_noise(noise) if noise else None)
            except InputError as error:
                unreadable.append(Outcome([row | {"error": str(error)} for row in play.rows]))

    if cluster and plays:
        setups = {play.rows[0]["setup"]: play.point.setup for play in plays}
        yield from measure_on(cluster, runner, trials(), list(setups.values()))
    else:
        yield from map(runner.measure, trials())
    yield from unreadable


def _tag(row: Row) -> str:
    return hashlib.sha256(ascii(key(row)).encode()).hexdigest()[:8]
