"""Which clips a run plays, and in what order."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from toolkit.analysis.bench.playing import Play
from toolkit.analysis.manifest import Clip
from toolkit.analysis.results import Row
from toolkit.analysis.setups import Point, label
from toolkit.errors import InputError, require
from toolkit.io.output import one_line

MAX_PLAYS = 1_000_000
MAX_TOGETHER = 8  # conversations that are open at once, each with its cache
log = logging.getLogger(__name__)


class Script(NamedTuple):
    """The clips of one conversation."""

    clips: list[Clip]
    turns: list[Row]  # each one's name, and a digest of all that has been played up to its end


def read_scripts(clips: Iterable[Clip], limit: int | None, max_seconds: float | None) -> list[Script]:
    """Read the clips to be played. A bad one has an empty digest. Raises `InputError` if none is good."""
    scripts: list[Script] = []
    errors, groups, room = [], _conversations(clips), limit or MAX_PLAYS
    for whole in groups:
        if not (group := whole[:room]):
            break
        try:
            digests, longest = _digests(group)
        except InputError as error:
            digests, longest = [""] * len(group), 0.0
            errors.append(error)
        if max_seconds is None or longest <= max_seconds:
            scripts.append(Script(group, _turns(group, digests)))
            room -= len(group)
    require(scripts, f"there is no clip of at most {max_seconds} s" if groups else "there are no clips")
    if len(errors) == len(scripts):
        raise InputError(f"{errors[0]}{' No other clip can be used either.' if errors[1:] else ''}")
    if errors:
        log.warning("%d of %d clips cannot be used; each is named at the end", len(errors), len(scripts))
    return scripts


def plan(scripts: Sequence[Script], points: Sequence[Point], repeats: int) -> list[Play]:
    """Every play, engine by engine."""
    count = sum(len(script.turns) for script in scripts) * len(points) * repeats
    require(count <= MAX_PLAYS, f"that makes {count:,} plays; the limit is {MAX_PLAYS:,}")
    engines: dict[str, list[Point]] = {}
    for point in points:
        engines.setdefault(label(point.engine), []).append(point)
    return [
        Play(
            [
                {"setup": label(point.values), "values": point.values, **turn, "repeat": repeat}
                for turn in script.turns
            ],
            point,
            script.clips,
        )
        for sharing in engines.values()
        for repeat in range(repeats)
        for script in scripts
        for point in sharing
    ]


def rounds(plays: Sequence[Play]) -> list[list[Play]]:
    """The plays that take turns: those of one conversation and repeat, in several setups."""
    same: dict[tuple[int, str], list[Play]] = {}
    for play in plays:
        same.setdefault((play.rows[0]["repeat"], play.rows[0]["clip"]), []).append(play)
    return [own[at : at + MAX_TOGETHER] for own in same.values() for at in range(0, len(own), MAX_TOGETHER)]


def _conversations(clips: Iterable[Clip]) -> list[list[Clip]]:
    groups: dict[tuple[bool, str], list[Clip]] = {}
    names = set()
    for clip in clips:
        require(clip.name not in names, f"two clips are named {one_line(clip.name)}")
        names.add(clip.name)
        group = groups.setdefault((clip.conversation is None, clip.conversation or clip.name), [])
        group.append(clip)
        alone = any(one.kind or one.turns or one.goal for one in (group[0], clip))
        require(
            not (alone and group[1:]),
            f"{one_line(clip.name)} shares its conversation, as a call, an overlap or a goal cannot",
        )
    return list(groups.values())


def _digests(clips: Sequence[Clip]) -> tuple[list[str], float]:
    """With the seconds that the longest lasts."""
    digests, longest, played = [], 0.0, hashlib.sha256()
    for clip in clips:
        samples, rate = clip.read() if clip.path else (np.zeros(0, np.float32), 1)
        played.update(ascii((rate, *clip.labels)).encode() + samples.tobytes())
        digests.append(played.hexdigest()[:16])
        longest = max(longest, len(samples) / rate)
    return digests, longest


def _turns(clips: Sequence[Clip], digests: Sequence[str]) -> list[Row]:
    first = clips[0]
    rows: list[Row] = [
        {"clip": clip.name, "digest": digest, **clip.origin}
        for clip, digest in zip(clips, digests, strict=True)
    ]
    if first.turns:
        rows = [rows[0] | {"clip": f"{first.name}#{number}"} for number, _ in enumerate(first.turns, 1)]
    elif first.goal:  # its earlier turns are not known yet
        name = first.conversation or first.name
        return [rows[0] | {"clip": name, "conversation": name, "turn": 1, "goal": first.goal}]
    elif not first.conversation:
        return rows
    name = first.conversation or first.name
    return [row | {"conversation": name, "turn": number} for number, row in enumerate(rows, 1)]
