"""Every pause in some recordings, with what the judge knew there and whether the turn went on."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from toolkit.analysis.endpointing import hear_silences
from toolkit.analysis.experiments import RATE, synthesise, user_voice
from toolkit.analysis.manifest import Clip, read_manifest
from toolkit.analysis.progress import Progress
from toolkit.engine import Engine
from toolkit.errors import InputError, require
from toolkit.events import Samples
from toolkit.io.output import PathLike
from toolkit.turn_taking.ending import DefaultJudge

MARGIN = 0.4  # seconds of a call that are heard on each side of a turn
log = logging.getLogger(__name__)


def find_pauses(
    clips: PathLike | Sequence[Clip], engine: Engine, progress: Progress | None = None
) -> pd.DataFrame:
    """A row for each pause within a turn, and for each turn's end, which has no `length`.

    `time` is in seconds into the clip. `audio` is the turn up to there, at `rate`. The `words`, the
    `verdict` and the cues are those of the last hearing, and `silence` has every hearing.
    `progress` is told how many clips are done, and of how many.
    """
    listed = clips if isinstance(clips, list | tuple) else read_manifest(clips)  # type: ignore[arg-type]
    if engine.end_of_turn and not isinstance(engine.end_of_turn, DefaultJudge):  # its verdict becomes a cue
        engine = replace(engine, end_of_turn=DefaultJudge(other=engine.end_of_turn))
    require(
        not (engine.capabilities.remote or engine.capabilities.endpoint),
        "finding pauses would send a request in each of them; use a local chat model, which only adds a cue",
    )
    rows: list[dict[str, Any]] = []
    for done, clip in enumerate(listed, 1):
        try:
            rows += _pauses(clip, engine) if clip.kind is None else []
        except InputError as error:
            log.warning("%s is left out: %s", clip.name, error)
        if progress:
            progress(done, len(listed))
    require(rows, "no speech was found in any recording")
    table = pd.DataFrame(rows)
    table.attrs["recogniser"] = engine.info.get("asr", "")
    return table


def _pauses(clip: Clip, engine: Engine) -> Iterator[dict[str, Any]]:
    samples, rate = clip.read() if clip.path else (synthesise(user_voice(None, "en"), clip.text or ""), RATE)
    for number, (start, turn, end) in enumerate(_turns(clip, samples, rate), 1):
        for silence in hear_silences(engine, turn, rate, end):
            if silence.hearings and silence.hearings[-1].words:
                yield {
                    "clip": clip.name,
                    "call": clip.origin.get("call") or clip.conversation or clip.name,
                    "speaker": clip.origin.get("speaker"),
                    "turn": number,
                    "time": start + silence.start,
                    "length": silence.seconds if silence.seconds < math.inf else np.nan,
                    "went_on": silence.seconds < math.inf,
                    "words": silence.hearings[-1].words,
                    "verdict": silence.verdicts[-1][1],
                    **silence.hearings[-1].cues,
                    "audio": turn[: round(silence.start * rate)],
                    "rate": rate,
                    "silence": silence,
                }


def _turns(clip: Clip, samples: Samples, rate: int) -> Iterator[tuple[float, Samples, float | None]]:
    """Where each turn's audio begins, that audio, and where in it the speech is known to end."""
    if not clip.turns:
        yield 0.0, samples, clip.speech_end
    for turn in clip.turns:
        start = max(0.0, turn.start - MARGIN)
        yield start, samples[round(start * rate) : round((turn.end + MARGIN) * rate)], turn.end - start
