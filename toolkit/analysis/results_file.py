"""Results as JSON Lines: a header, then a row for each play, written as soon as it is measured."""

from __future__ import annotations

import functools
import json
import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from toolkit.analysis.figures import FIGURES, STAGES, describe
from toolkit.analysis.manifest import Clip
from toolkit.analysis.manifest.columns import to_clips
from toolkit.analysis.results import KEYS, Results, Row, play_name
from toolkit.analysis.setups import label, loads_models, numbered, shown
from toolkit.errors import InputError, require
from toolkit.io.output import PathLike, atomic_write, cause, one_line
from toolkit.redaction import public, redact, remember

FORMAT, VERSION = "speech-toolkit-results", 2
MAX_LINE = 2**24  # bytes
RENAMED = {  # since version 1
    "cut_in": "premature",
    "judge": "intelligibility_asr",
    **{f"{stage}_stage_ms": figure.name for stage, figure in STAGES.items()},
}
log = logging.getLogger(__name__)


def is_results(path: PathLike) -> bool:
    """Whether a file begins as results do."""
    try:
        with Path(path).open("rb") as file:
            return bool(json.loads(file.readline(MAX_LINE))["format"] == FORMAT)
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False


def load_results(path: PathLike) -> Results:
    """Read up to the last whole row. A play that was tried again has its latest row."""
    try:
        with Path(path).open("rb") as file:
            return _parse(iter(lambda: file.readline(MAX_LINE), b""), Path(path))
    except (OSError, InputError) as error:
        raise InputError(f"Cannot read {one_line(path)}: {cause(error)}.") from error


def save_results(results: Results, path: PathLike) -> None:
    """Write results whole or not at all."""
    header = {"format": FORMAT, "version": VERSION, **results.meta}
    with atomic_write(path) as temporary:
        temporary.write_bytes(b"".join(map(encode, [header, *results.rows])))


def key(row: Mapping[str, Any]) -> tuple[str, str, int]:
    return row["setup"], row["clip"], row["repeat"]


def goal_of(row: Row) -> str | None:
    """The name of the simulated call that a row is from. Only its last turn has that as its `clip`."""
    return row.get("conversation") if isinstance(row.get("goal"), str) else None


def with_earlier_turns(row: Row, rows: Mapping[tuple[str, str, int], Row]) -> list[Row]:
    """Those that lead up to a simulated caller's last. An earlier, longer play may have left more."""
    turns = range(1, min(row["turn"], len(rows))) if goal_of(row) and isinstance(row.get("turn"), int) else ()
    keys = (key(row | {"clip": f"{row['clip']}#{turn}"}) for turn in turns)
    return [*(rows[each] for each in keys if each in rows), row]


def stored_scripts(path: PathLike) -> list[Clip]:
    """What the simulated callers of a run said, to be said again."""
    scripts, names = [], ("goal", "script", "repeat", "typed", "language", "expect", "expect_calls")
    for row in load_results(path).rows:
        if goal_of(row) and row.get("script"):
            scripts.append({column: row.get(column) for column in names} | {"conversation": play_name(row)})
    require(scripts, f"{one_line(path)} holds results with no script; `rerun` repeats a run")
    return to_clips(list(enumerate(scripts, 1)), Path(path).parent)


def _parse(lines: Iterator[bytes], path: Path) -> Results:
    meta = _decode(first := next(lines, b""))
    require(meta.pop("format", None) == FORMAT and first.endswith(b"\n"), "it is not a results file")
    version = meta.pop("version", None)
    require(
        version in (1, VERSION), f"it has version {version}, and this toolkit reads up to version {VERSION}"
    )
    rows: dict[tuple[str, str, int], Row] = {}
    for number, line in enumerate(lines, 2):
        require(len(line) < MAX_LINE, f"line {number} is too long")
        if not line.endswith(b"\n"):
            log.warning("%s ends in the middle of line %d, which is left out", one_line(path), number)
            break
        if line.strip():
            row = _upgraded_row(_decode(line)) if version == 1 else _decode(line)
            require(_is_row(row), f"line {number} is not a row of results")
            rows[key(row)] = row
            if isinstance(trace := row.get("trace"), str):  # the file may have moved, with its traces
                beside = Path(path.parent, *Path(trace).parts[-2:])
                row["trace"] = str(beside) if os.path.isfile(beside) else trace  # noqa: PTH113 (never raises)
    last = (row for row in rows.values() if goal_of(row) in (None, row["clip"]))
    kept = [turn for row in last for turn in with_earlier_turns(row, rows)]
    return _without_secrets(kept, _upgraded_header(meta) if version == 1 else meta)


def _upgraded_header(meta: Row) -> Row:
    if isinstance(options := meta.get("options"), dict):
        meta["options"] = {RENAMED.get(name, name): value for name, value in options.items()}
    if isinstance(chosen := meta.get("chosen"), list):
        meta["chosen"] = [RENAMED.get(str(name), name) for name in chosen]
    return meta


def _upgraded_row(row: Row) -> Row:
    """A user's score keeps its name, unless one of our figures has taken that since."""
    if not isinstance(scores := row.get("scores"), list):
        return {RENAMED.get(name, name): value for name, value in row.items()}
    names = RENAMED | {name: f"{name}_score" if name in FIGURES else name for name in map(str, scores)}
    return {names.get(name, name): v for name, v in row.items()} | {"scores": [names[str(s)] for s in scores]}


def _without_secrets(rows: list[Row], meta: Row) -> Results:
    """Earlier releases stored some. Setups that differ only in a secret are numbered, and so stay apart."""
    fixed = meta["options"] if isinstance(meta.get("options"), dict) else {}
    axes: dict[str, dict[str, Any]] = {}
    for values in (fixed, *{row["setup"]: row["values"] for row in rows}.values()):
        remember({name: value for name, value in values.items() if loads_models(name)})
    for row in rows:
        for name, value in row["values"].items():
            axes.setdefault(name, {})[repr(value)] = value
    seen = {(n, repr(value)): new for n, axis in axes.items() for _, new, value in numbered(n, axis.values())}
    models = functools.cache(lambda stored: public(json.loads(stored)))
    for row in rows:
        if (values := {name: seen[name, repr(v)] for name, v in row["values"].items()}) != row["values"]:
            row |= {"setup": label(values), "values": values}
        if "models" in row:
            row["models"] = models(json.dumps(row["models"]))
        if isinstance(row.get("error"), str):
            row["error"] = redact(row["error"])
    fixed |= {name: shown(name, value) for name, value in fixed.items()}
    return Results(rows, meta)


def _is_row(row: Row) -> bool:
    def numbers(names: Iterable[str], least: float) -> bool:
        return all(isinstance(row.get(name), int | float) and least <= row[name] < 1e18 for name in names)

    scores = row.get("scores", [])
    if not (isinstance(scores, list) and all(isinstance(name, str) for name in scores)):
        return False
    figures = [name for name in (*FIGURES, *scores) if row.get(name) is not None]
    return (
        all(isinstance(row.get(name), kind) for name, kind in KEYS.items())
        and numbers(figures, -1e18)
        and all(row.get(name) in (None, False, True) for name in FIGURES if FIGURES[name].is_share)
        and numbers(filter(None, (describe(name).per for name in figures)), 1)
    )


def _decode(line: bytes) -> Row:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


def encode(record: Row) -> bytes:
    finite = {n: None if isinstance(v, float) and not math.isfinite(v) else v for n, v in record.items()}
    return json.dumps(finite).encode() + b"\n"
