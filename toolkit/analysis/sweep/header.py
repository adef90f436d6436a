"""What a results file records of its run, and the way back from that to the same run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from toolkit.analysis.bench.options import BenchOptions
from toolkit.analysis.bench.runner import machine
from toolkit.analysis.cluster import Cluster
from toolkit.analysis.experiments import SCRIPTED
from toolkit.analysis.results import Row
from toolkit.analysis.setups import OPTIONS, Point, Setup, loads_models, shown
from toolkit.analysis.sweep.grid import Grid, check_grid, points
from toolkit.analysis.trace import hardware
from toolkit.analysis.user_code import fingerprints, own_parts
from toolkit.engine import Engine
from toolkit.errors import InputError, require
from toolkit.io.output import PathLike
from toolkit.models.options import EngineOptions
from toolkit.options import check_name
from toolkit.redaction import HIDDEN, public

LIBRARIES = ("streaming-speech-toolkit", "numpy", "onnxruntime", "onnxruntime-genai", "torch", "transformers")
MEASURED = (
    "real_time",
    "intelligibility_asr",
    "naturalness",
    "score",
    "curve",
)  # all rows must agree in these
EXTENT = ("limit", "max_seconds", "repeats")


class Recipe(NamedTuple):
    """A stored run, ready to be played again. Nothing that it names has been imported."""

    clips: Path
    grid: Grid
    setup: Setup
    options: BenchOptions

    @property
    def imports(self) -> list[str]:
        return list(dict.fromkeys(map(str, _own_code(points(self.grid, self.setup), self.options))))

    @property
    def choices(self) -> Row:
        """All that is not at today's default, whatever the file says was chosen."""
        defaults = _values(Setup(), BenchOptions())
        fixed = {n: v for n, v in _values(self.setup, self.options).items() if v != defaults.get(n, ...)}
        return fixed | {name: [shown(name, value) for value in values] for name, values in self.grid.items()}


def describe(
    base: Setup, engine: object, setups: Sequence[Point], options: BenchOptions, cluster: Cluster | None
) -> Row:
    fixed = {name: value for name, value in _values(base, options).items() if name not in setups[0].values}
    defaults, code = _values(Setup(), BenchOptions()), _own_code(setups, options)
    chosen = [name for name, value in fixed.items() if value != defaults.get(name, ...)]
    if isinstance(engine, Engine):  # how it was loaded may not be known
        fixed = {name: value for name, value in fixed.items() if not loads_models(name)} | public(engine.info)
        chosen += [name for name in engine.info if name in defaults]
        known = (
            engine.options if isinstance(engine.options, EngineOptions) else EngineOptions(tools=engine.tools)
        )
        code += own_parts(known)
    fixed |= machine()
    if cluster:
        fixed |= {"threads": cluster.threads} | ({"processor": "a Ray cluster's"} if cluster.address else {})
    versions = {}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "options": fixed,
        "chosen": chosen,
        "code": fingerprints(code),
        "versions": versions,
        "hardware": hardware(),
    }


def recipe(clips: PathLike, grid: Grid, setups: Sequence[Point], options: BenchOptions) -> Row:
    """What `read_recipe` needs beside the options. A run that was given objects cannot be written down."""
    if not all(isinstance(each, str) for each in _own_code(setups, options)):
        return {}
    run = {
        "clips": None if Path(clips) == SCRIPTED else str(clips),
        "grid": {name: [shown(name, value) for value in values] for name, values in grid.items()},
    }
    return {"run": run | {name: getattr(options, name) for name in EXTENT}}


def read_recipe(meta: Mapping[str, Any], secrets: Mapping[str, Any]) -> Recipe:
    """`secrets` are part options, in place of those that were not stored."""
    require("run" in meta, "it was made by an earlier version, or from objects in Python")
    try:
        run, values = (
            meta["run"],
            {n: v for n, v in meta["options"].items() if n not in machine()} | dict(secrets),
        )
        grid = {name: own for name, own in run["grid"].items() if name not in secrets}
        for name, value in (values | grid).items():
            if "." in name:
                require(
                    HIDDEN not in str(value), f"its secret was not stored; give --part-option {name}=VALUE"
                )
            else:
                check_name(name, (*OPTIONS, *MEASURED))
        options = BenchOptions(**{n: values[n] for n in MEASURED}, **{n: run[n] for n in EXTENT})
        return Recipe(Path(run["clips"] or SCRIPTED), check_grid(grid), Setup().updated(values), options)
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError("its header is damaged") from error


def _values(setup: Setup, options: BenchOptions) -> Row:
    values = setup.values() | {name: getattr(options, name) for name in MEASURED}
    return {name: shown(name, value) for name, value in values.items()}


def _own_code(setups: Sequence[Point], options: BenchOptions) -> list[object]:
    parts = (part for _, setup in setups for part in own_parts(setup.models, setup.conditions))
    return [*parts, *options.score]
