"""Analyses a file, a folder or a manifest of recorded calls."""

from __future__ import annotations

import logging
import re
from dataclasses import replace
from pathlib import Path

from toolkit.analysis.calls.call import RecordedCall
from toolkit.analysis.calls.hearing import CallListener
from toolkit.analysis.calls.options import CallOptions
from toolkit.analysis.calls.results import Calls, call_rows
from toolkit.analysis.cluster import Cluster, map_on
from toolkit.analysis.gates import Gates
from toolkit.analysis.manifest import Clip
from toolkit.analysis.manifest.folders import read_source
from toolkit.analysis.progress import Progress
from toolkit.analysis.results import Row
from toolkit.analysis.setups import label, shown
from toolkit.analysis.user_code import own_parts
from toolkit.engine import Recogniser
from toolkit.errors import InputError, ToolkitError, require
from toolkit.io.output import PathLike, one_line
from toolkit.io.typed_text import field_name
from toolkit.models.options import EngineOptions

log = logging.getLogger(__name__)


def analyse_calls(
    source: PathLike,
    *,
    channel: int | None = None,
    asr: str | Recogniser | None = None,
    language: str = "en",
    by: str | None = None,
    corrected: PathLike | None = None,
    cluster: Cluster | None = None,
    progress: Progress | None = None,
    gates: Gates | None = None,
) -> Calls:
    """The turns, overlaps and figures of recordings with the user on `channel` and the agent on the other.

    `asr` adds the words, `by` groups the calls by a manifest's column, and `corrected` is a folder of labels.
    A recording that cannot be used is in `errors`, unless none can. `gates` are only checked here, so that a
    mistake in one shows before the work; `gates.enforce(calls)` judges the result.
    """
    options = CallOptions(channel, asr, language, by, corrected)
    require(not corrected or Path(corrected).is_dir(), f"{one_line(corrected)} is not a folder of labels")
    clips, models = list_calls(source), EngineOptions(asr=asr, language=language)
    known = {clip.name: _known(clip, by) for clip in clips}
    require(not by or any(any(row["values"].values()) for row in known.values()), f"no call has a {by!r}")
    (gates or Gates()).check_plan(list(known.values()), ["kind", *["asr"] * bool(asr)])
    listen, report, done = (
        CallListener(options),
        progress or (lambda *_: None),
        dict[str, RecordedCall | ToolkitError](),
    )
    report(0, len(clips))
    for clip, outcome in (
        map_on(cluster, listen, iter(clips), [models], list(own_parts(models)))
        if cluster
        else ((clip, listen(clip)) for clip in clips)
    ):
        done[clip.name] = outcome
        if isinstance(outcome, ToolkitError) and clips[1:]:
            log.warning("Left out: %s", outcome)
        report(len(done), len(clips))
    calls = {name: call for name in known if isinstance(call := done[name], RecordedCall)}
    if not calls:
        raise InputError(f"{done[clips[0].name]}{' No other call can be used either.' if clips[1:] else ''}")
    rows = [
        row | own
        for name, row in known.items()
        for own in (call_rows(calls[name]) if name in calls else [{"error": str(done[name])}])
    ]
    notes = [
        f"No speech of the {side}'s was found in {name}."
        for name, call in calls.items()
        for side in ("user", "agent")
        if not getattr(call, side)
    ]
    meta = {"options": {name: shown(name, value) for name, value in vars(options).items()}, "notes": notes}
    return Calls(rows, meta, calls)


def list_calls(source: PathLike) -> list[Clip]:
    """Each recording once, though a manifest may have a row for each sound in it."""
    calls: dict[object, Clip] = {}
    for clip in read_source(Path(source), sidecars=False):
        name = re.sub(r"@[\d.]+$", "", clip.name) if clip.onset and not clip.offset else clip.name
        calls.setdefault((clip.path or name, clip.channel), replace(clip, name=name))
    return list(calls.values())


def _known(clip: Clip, by: str | None) -> Row:
    cells = {field_name(name): "" if cell is None else str(cell).strip() for name, cell in clip.row.items()}
    values = {field_name(by): cells.get(field_name(by), "")} if by else {}
    setup = label(values) if by else "calls"
    return {
        "setup": setup,
        "values": values,
        "clip": clip.name,
        "repeat": 0,
        "call": clip.name,
        "recorded": True,
    }
