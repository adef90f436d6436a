"""Results as JSON Lines: a header, then a row for each play, written as soon as it is measured."""

from __future__ import annotations

import functools
import json
import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from toolkit.analysis.grid import label, loads_models, numbered, shown
from toolkit.analysis.results import FIGURES, POOLED, SHARES, Results, Row
from toolkit.analysis.results.resuming import reconcile
from toolkit.errors import InputError, require
from toolkit.io.output import PathLike, atomic_write, cause, check_writable, one_line
from toolkit.redaction import public, redact, remember

FORMAT, VERSION = "speech-toolkit-results", 1
MAX_LINE = 2**24  # bytes
KEYS = {"setup": str, "values": dict, "clip": str, "repeat": int}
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
        temporary.write_bytes(b"".join(map(_encode, [header, *results.rows])))


def key(row: Mapping[str, Any]) -> tuple[str, str, int]:
    return row["setup"], row["clip"], row["repeat"]


@contextmanager
def resume(path: PathLike, meta: dict[str, Any]) -> Iterator[tuple[Results, Callable[[Row], None]]]:
    """Yield what the file holds so far and a way to add a row. One with rows must `reconcile`."""
    file = Path(path)
    check_writable(file)
    require(file.is_file() or not file.exists(), f"Cannot write {one_line(file)}: results need a plain file.")
    with ExitStack() as stack:
        with _writing(file):
            stack.enter_context(_locked(Path(f"{os.path.realpath(file)}.lock")))
        stored = load_results(file) if file.exists() and file.stat().st_size else Results()
        if len(stored.errors) < len(stored.rows):
            earlier, size = Results(stored.rows, reconcile(file, stored, meta)), 0
        else:  # nothing was measured, perhaps because of the very option that has now changed
            size = _start(earlier := Results([], meta), file)

        def append(row: Row) -> None:
            nonlocal size
            size = size or _start(earlier, file)
            with _writing(file), file.open("r+b") as stream:
                stream.truncate(size)  # whatever a full disk left of the last row
                stream.seek(size)
                written = stream.write(_encode(row))
                stream.flush()
                os.fsync(stream.fileno())
            size += written

        yield earlier, append


def _start(results: Results, file: Path) -> int:
    save_results(results, file)
    return file.stat().st_size


@contextmanager
def _locked(lock: Path) -> Iterator[None]:
    with FileLock(lock, timeout=0):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release instead
                lock.unlink()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except Timeout as error:
        raise InputError(f"Cannot write {one_line(path)}: another run is writing to it.") from error
    except OSError as error:
        raise InputError(f"Cannot write {one_line(path)}: {cause(error)}.") from error


def _parse(lines: Iterator[bytes], path: Path) -> Results:
    meta = _decode(first := next(lines, b""))
    require(meta.pop("format", None) == FORMAT and first.endswith(b"\n"), "it is not a results file")
    version = meta.pop("version", None)
    require(version == VERSION, f"it has version {version}, and this toolkit reads version {VERSION}")
    rows: dict[tuple[str, str, int], Row] = {}
    for number, line in enumerate(lines, 2):
        require(len(line) < MAX_LINE, f"line {number} is too long")
        if not line.endswith(b"\n"):
            log.warning("%s ends in the middle of line %d, which is left out", one_line(path), number)
            break
        if line.strip():
            require(_is_row(row := _decode(line)), f"line {number} is not a row of results")
            rows[key(row)] = {"premature" if name == "cut_in" else name: v for name, v in row.items()}
    return _without_secrets(list(rows.values()), meta)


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
        and all(row.get(name) in (None, False, True) for name in SHARES)
        and numbers((POOLED[name] for name in figures if name in POOLED), 1)
    )


def _decode(line: bytes) -> Row:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


def _encode(record: Row) -> bytes:
    finite = {n: None if isinstance(v, float) and not math.isfinite(v) else v for n, v in record.items()}
    return json.dumps(finite).encode() + b"\n"
