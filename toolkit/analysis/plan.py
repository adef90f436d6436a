"""Which clips a run plays, and in what order."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from toolkit.analysis.grid import Setup
from toolkit.analysis.manifest import Clip
from toolkit.analysis.results import Row
from toolkit.errors import InputError, require
from toolkit.events import Samples
from toolkit.models.options import EngineOptions
from toolkit.streams.files import read_audio
from toolkit.streams.output import one_line

MAX_PLAYS = 1_000_000
END_SLACK = 0.1  # seconds; decoders of lossy files differ on their length
log = logging.getLogger(__name__)


class Play(NamedTuple):
    row: Row  # what it is known by
    setup: Setup
    clip: Clip


def read_clip(clip: Clip) -> tuple[Samples, int]:
    samples, rate = read_audio(clip.path)
    seconds = len(samples) / rate
    require(
        (clip.speech_end or 0) <= seconds + END_SLACK,
        f"{one_line(clip.name)} lasts {seconds:.2f} s, but its speech_end is {clip.speech_end} s.",
    )
    return samples, rate


def fingerprints(clips: Iterable[Clip], limit: int | None, max_seconds: float | None) -> dict[Clip, str]:
    """Read the clips to be played, and digest each with its labels. A bad one has an empty digest.

    Raises `InputError` if none is good.
    """
    digests: dict[Clip, str] = {}
    names, errors = set(), []
    for clip in clips:
        if len(digests) == limit:
            break
        require(clip.name not in names, f"two clips are named {one_line(clip.name)}")
        names.add(clip.name)
        try:
            samples, rate = read_clip(clip)
        except InputError as error:
            digests[clip] = ""
            errors.append(error)
            continue
        if max_seconds is None or len(samples) / rate <= max_seconds:
            labels = ascii((rate, clip.text, clip.speech_end)).encode()
            digests[clip] = hashlib.sha256(labels + samples.tobytes()).hexdigest()[:16]
    require(digests, f"there is no clip of at most {max_seconds} s" if names else "there are no clips")
    if len(errors) == len(digests):
        raise InputError(f"{errors[0]}{' No other clip can be used either.' if errors[1:] else ''}")
    if errors:
        log.warning("%d of %d clips cannot be used; each is named at the end", len(errors), len(digests))
    return digests


def plan(
    digests: Mapping[Clip, str], setups: Mapping[str, tuple[dict[str, Any], Setup]], repeats: int
) -> list[Play]:
    """Engine by engine. Its setups take turns on each clip, so that a slow minute hits them alike."""
    count = len(digests) * len(setups) * repeats
    require(count <= MAX_PLAYS, f"that makes {count:,} plays; the limit is {MAX_PLAYS:,}")
    engines: dict[EngineOptions, list[str]] = {}
    for name, (_, setup) in setups.items():
        engines.setdefault(setup.models, []).append(name)
    return [
        Play(
            {"setup": name, "values": setups[name][0], "clip": clip.name, "repeat": repeat, "digest": digest},
            setups[name][1],
            clip,
        )
        for names in engines.values()
        for repeat in range(repeats)
        for clip, digest in digests.items()
        for name in names
    ]
