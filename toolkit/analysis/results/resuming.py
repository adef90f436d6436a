"""Whether stored results and a new run are one experiment."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from toolkit.analysis.grid import OPTIONS
from toolkit.analysis.names import counted
from toolkit.analysis.results import Results, Row
from toolkit.errors import require
from toolkit.io.output import PathLike, one_line

# The first release did not store which options the user chose. These defaults of its have changed.
RELEASED = {"min_patience": 0.25, "max_patience": 0.9, "overlap": "stop"}
REMEDY = "write to another file, or delete this one"
log = logging.getLogger(__name__)


def reconcile(path: PathLike, stored: Results, meta: Row) -> Row:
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
    old, new = _mapping(stored.meta.get("versions")), meta["versions"]
    differences = _changes(before, now, [name for name in changed if name in before])
    differences += _changes(old, new, [name for name in old if old[name] != new.get(name)])
    if added := [name for name in changed if name not in before]:
        differences.append(f"{', '.join(added)} did not exist")
    notes = list(map(str, notes)) if isinstance(notes := stored.meta.get("notes"), list) else []
    if differences:
        notes.append(
            f"An earlier version measured the first {counted(len(stored.rows), 'row')}: "
            f"{'; '.join(differences)}."
        )
    for note in notes:
        log.warning("%s may mix two versions. %s", one_line(path), note)
    return meta | {"created": stored.meta.get("created")} | ({"notes": notes} if notes else {})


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
        fate = "has changed since" if row["clip"] in digests else "is not among these clips"
        require(
            digests.get(row["clip"]) == row.get("digest"),
            f"{one_line(path)} holds results for {one_line(row['clip'])}, which {fate}: {REMEDY}.",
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
