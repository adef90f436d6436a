"""Every clip in every combination of some options."""

from __future__ import annotations

import hashlib
import logging
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

from toolkit.analysis.cluster import Cluster, measure_on
from toolkit.analysis.grid import Setup, check_grid, label, points
from toolkit.analysis.manifest import Clip, read_manifest
from toolkit.analysis.measure import Job, Loader, Meter, Outcome, machine
from toolkit.analysis.plan import Play, fingerprints, plan, read_clip
from toolkit.analysis.results import Results, Row
from toolkit.analysis.results_file import key, require_same, resume
from toolkit.analysis.trace import Trace, hardware
from toolkit.engine import Engine
from toolkit.errors import InputError, require
from toolkit.generation.chat import Settings
from toolkit.models.hub import fetch
from toolkit.models.loading import FAMILIES, PRESETS, load_engine
from toolkit.models.options import EngineOptions
from toolkit.streams.output import PathLike, cause, check_writable, one_line
from toolkit.turn_taking import TurnTaking

Progress: TypeAlias = Callable[[int, int], None]  # plays done, of all

MAX_REPEATS = 1000
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BenchOptions:
    """Which clips to play, and how."""

    limit: int | None = None  # only so many clips, from the start
    max_seconds: float | None = None  # leave out longer clips
    repeats: int = 1  # plays of each clip in each setup
    real_time: bool = False  # sleep through idle time, instead of skipping it
    judge: str | None = None  # a Whisper model that transcribes each reply, for `reply_word_error`
    traces: PathLike | None = None  # a folder for each play's trace

    def __post_init__(self) -> None:
        require(self.limit is None or self.limit > 0, f"limit must be 1 or more, not {self.limit}")
        seconds = self.max_seconds
        require(seconds is None or seconds > 0, f"max_seconds must be above 0, not {seconds}")
        require(
            0 < self.repeats <= MAX_REPEATS, f"repeats must be from 1 to {MAX_REPEATS}, not {self.repeats}"
        )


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
) -> Results:
    """Play each clip as a fresh hands-free conversation, in each combination of `grid`'s values.

    `grid` names fields of `EngineOptions`, `Settings` or `TurnTaking`. `load` stands in for `load_engine`,
    and is called once for each distinct `EngineOptions`. Rows are added to `out` as they come; those
    already there are not measured again. A clip that fails gives a row with an `error`.
    """
    options, grid = options or BenchOptions(), check_grid(grid)
    models = engine if isinstance(engine, EngineOptions) else EngineOptions()
    models = EngineOptions(engine) if isinstance(engine, str) else models
    base = Setup(models, settings or Settings(), turn_taking or TurnTaking())
    setups = {label(values): (values, base.updated(values)) for values in points(grid)}
    meter = Meter(
        _loader(engine, grid, load, cluster), options.real_time, options.judge, bool(options.traces)
    )
    listed = read_manifest(clips) if isinstance(clips, str | os.PathLike) else list(clips)
    digests = fingerprints(listed, options.limit, options.max_seconds)
    plays = plan(digests, setups, options.repeats)
    meta = _describe(base, engine, grid, options, cluster)
    with ExitStack() as stack:
        earlier, append = stack.enter_context(resume(out, meta)) if out else (Results([], meta), None)
        rows = _reusable(earlier, {clip.name: digest for clip, digest in digests.items()}, out)
        todo = [play for play in plays if key(play.row) not in rows]
        revisions = {p.setup.models: rows[key(p.row)].get("models") for p in plays if key(p.row) in rows}
        _make_folder(options.traces)
        if meter.load is load_engine:
            _check_names({play.setup.models for play in todo}, local=not (cluster and cluster.address))
        report, done = progress or (lambda *_: None), len(plays) - len(todo)
        report(done, len(plays))
        for row, trace in stack.enter_context(closing(_measure(todo, meter, cluster))):
            if row.get("error"):
                log.warning("Failed on %s: %s", one_line(row["clip"]), row["error"])
            elif out and (before := revisions.get(setups[row["setup"]][1].models)) is not None:
                require_same(out, before, row["models"], "other models")
            if trace is not None and options.traces:
                row["trace"] = _save_trace(trace, row, Path(options.traces))
            if append:
                append(row)
            rows[key(row)] = row
            report(done := done + 1, len(plays))
    return Results([rows[key(play.row)] for play in plays], earlier.meta)


def _loader(engine: object, grid: Mapping[str, Any], load: Loader | None, cluster: Cluster | None) -> Loader:
    if not isinstance(engine, Engine):
        return load or load_engine
    swept = ", ".join(name for name in grid if hasattr(EngineOptions, name))
    require(not swept, f"an engine that is already loaded cannot vary in {swept}; pass its EngineOptions")
    require(not (cluster or load), "with `cluster` or `load`, pass EngineOptions and not a loaded engine")
    return lambda _: engine


def _check_names(engines: Iterable[EngineOptions], local: bool) -> None:
    """Find a wrong name now, and not hours into the sweep."""
    names = [*PRESETS, *FAMILIES]
    for options in engines:
        require(
            options.engine in names, f"there is no engine {options.engine!r}; choose from {', '.join(names)}"
        )
        if local and options.engine in PRESETS:
            for name in filter(None, (options.asr, None if options.llm_url else options.llm)):
                fetch(name)


def _describe(
    base: Setup, engine: object, grid: Mapping[str, Any], options: BenchOptions, cluster: Cluster | None
) -> Row:
    fixed = {name: value for name, value in base.values().items() if name not in grid}
    if isinstance(engine, Engine):  # how it was loaded is not known
        fixed = {name: v for name, v in fixed.items() if not hasattr(EngineOptions, name)} | dict(engine.info)
    how = {"real_time": options.real_time, "judge": options.judge, **machine()}
    if cluster:
        how |= {"threads": cluster.threads} | ({"processor": "a Ray cluster's"} if cluster.address else {})
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return {"created": created, "options": fixed | how, "hardware": hardware()}


def _reusable(earlier: Results, digests: Mapping[str, str], out: PathLike | None) -> dict[Any, Row]:
    """The rows that need not be measured again. Failed plays are tried again."""
    rows = {key(row): row for row in earlier.rows if not row.get("error")}
    for row in rows.values():
        fate = "has changed since" if row["clip"] in digests else "is not among these clips"
        require(
            digests.get(row["clip"]) == row.get("digest"),
            f"{one_line(out)} holds results for {one_line(row['clip'])}, which {fate}: "
            "write to another file, or delete this one.",
        )
    return rows


def _measure(plays: list[Play], meter: Meter, cluster: Cluster | None) -> Generator[Outcome, None, None]:
    unreadable: list[Outcome] = []

    def jobs() -> Iterator[Job]:
        for play in plays:
            try:
                yield Job(play.row, play.setup, play.clip, *read_clip(play.clip))
            except InputError as error:
                unreadable.append(Outcome({**play.row, "error": str(error)}))

    if cluster and plays:
        yield from measure_on(cluster, meter, jobs())
    else:
        yield from map(meter.measure, jobs())
    yield from unreadable


def _make_folder(folder: PathLike | None) -> None:
    if folder:
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write {one_line(folder)}: {cause(error)}.") from error
        check_writable(Path(folder) / "trace.jsonl")


def _save_trace(trace: Trace, row: Row, folder: Path) -> str:
    stem = re.sub(r"[^\w-]+", "_", Path(row["clip"]).stem)[:40]
    path = folder / f"{stem}-{hashlib.sha256(ascii(key(row)).encode()).hexdigest()[:8]}.jsonl"
    trace.meta |= {name: row[name] for name in ("setup", "clip", "repeat")}
    trace.save(path)
    return str(path)
