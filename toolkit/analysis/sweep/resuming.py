"""Goes on with a results file, if it and the new run are one experiment."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from toolkit.analysis.names import counted
from toolkit.analysis.results import Results, Row
from toolkit.analysis.results_file import encode, goal_of, load_results, save_results
from toolkit.analysis.setups import OPTIONS
from toolkit.errors import InputError, require
from toolkit.io.output import PathLike, cause, check_writable, one_line

# The first release did not store which options the user chose. These defaults of its have changed.
RELEASED = {"min_patience": 0.25, "max_patience": 0.9, "overlap": "stop"}
REMEDY = "write to another file, or delete this one"
log = logging.getLogger(__name__)


@contextmanager
def resume(path: PathLike, meta: dict[str, Any]) -> Iterator[tuple[Results, Callable[[Row], None]]]:
    """Yield what the file holds so far and a way to add a row. One with rows must `_reconcile`."""
    file = Path(path)
    check_writable(file)
    require(file.is_file() or not file.exists(), f"Cannot write {one_line(file)}: results need a plain file.")
    with ExitStack() as stack:
        with _writing(file):
            stack.enter_context(_locked(Path(f"{os.path.realpath(file)}.lock")))
        stored = load_results(file) if file.exists() and file.stat().st_size else Results()
        if len(stored.errors) < len(stored.rows):
            earlier, size = Results(stored.rows, _reconcile(file, stored, meta)), 0
        else:  # nothing was measured, perhaps because of the very option that has now changed
            size = _start(earlier := Results([], meta), file)

        def append(row: Row) -> None:
            nonlocal size
            size = size or _start(earlier, file)
            with _writing(file), file.open("r+b") as stream:
                stream.truncate(size)  # whatever a full disk left of the last row
                stream.seek(size)
                written = stream.write(encode(row))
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


def _reconcile(path: PathLike, stored: Results, meta: Row) -> Row:
    """The header to go on with. What the user or the machine changed is refused; what we changed is noted."""
    before, now = _mapping(stored.meta.get("options")), _mapping(meta["options"])
    if not isinstance(chosen := stored.meta.get("chosen"), list):
        before = {name: value for name, value in RELEASED.items() if name in now} | before
        chosen = [name for name, value in before.items() if value != RELEASED.get(name, ...)]
    swept = {name for values in stored.setups.values() for name in values}
    before = {name: value for name, value in before.items() if name not in swept}

    def is_ours(name: str) -> bool:
        """Whether a new option or a new default is all that differs."""
        untouched = name in now and name not in (*meta["chosen"], *chosen, *swept)
        return untouched and (name in OPTIONS or name not in before)

    changed = [name for name in before | now if before.get(name, ...) != now.get(name, ...)]
    _refuse(path, "other settings", before, now, [name for name in changed if not is_ours(name)])
    code = _mapping(stored.meta.get("code"))
    edited = [name for name, digest in meta["code"].items() if code.get(name, digest) != digest]
    require(not edited, f"{one_line(path)} was made before {', '.join(edited)} changed: {REMEDY}.")
    old, new = _mapping(stored.meta.get("versions")), meta["versions"]
    differences = _changes(before, now, [name for name in changed if name in before])
    differences += _changes(old, new, [name for name in old if old[name] != new.get(name)])
    if added := [name for name in changed if name not in before]:
        differences.append(f"{', '.join(added)} did not exist")
    if meta["code"] and "code" not in stored.meta:
        differences.append("your own code was not recorded, so it may have changed")
    notes = Results([], stored.meta).notes
    if differences:
        notes.append(
            f"An earlier version measured the first {counted(len(stored.rows), 'row')}: "
            f"{'; '.join(differences)}."
        )
    for note in notes:
        log.warning("%s may mix two versions. %s", one_line(path), note)
    kept = {"created": stored.meta.get("created"), "code": code | meta["code"]}
    return meta | kept | ({"notes": notes} if notes else {})


def require_same_models(path: PathLike, stored: Any, models: Mapping[str, Any]) -> None:
    """A fact that only one side records is no difference."""
    before, now = _mapping(stored), _mapping(models)
    _refuse(
        path, "other models", before, now, [name for name in now if before.get(name, now[name]) != now[name]]
    )


def reusable(path: PathLike, stored: Results, digests: Mapping[str, str]) -> list[Row]:
    """The rows that need not be measured again, given each clip's digest. Failed plays are tried again."""
    rows = [row for row in stored.rows if not row.get("error")]
    for row in rows:
        clip = goal_of(row) or row["clip"]
        fate = "has changed since" if clip in digests else "is not among these clips"
        require(
            digests.get(clip) == row.get("digest"),
            f"{one_line(path)} holds results for {one_line(clip)}, which {fate}: {REMEDY}.",
        )
    return rows


def _refuse(path: PathLike, what: str, before: Row, now: Row, names: list[str]) -> None:
    changes = "; ".join(_changes(before, now, names[:3]))
    require(not names, f"{one_line(path)} was made with {what} ({changes}): {REMEDY}.")


def _changes(before: Row, now: Row, names: Iterable[str]) -> list[str]:
    def shown(values: Row, name: str) -> str:
        return json.dumps(values[name])[:60] if name in values else "not fixed"

    return [f"{name} was {shown(before, name)} and is {shown(now, name)}" for name in names]


def _mapping(value: Any) -> Row:
    """As it would come back from the file."""
    return json.loads(json.dumps(value)) if isinstance(value, dict) else {}
