"""Which clips a benchmark plays, and what it measures of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from toolkit.errors import require
from toolkit.io.output import PathLike
from toolkit.options import Options, option

MAX_REPEATS = 1000


@dataclass(frozen=True)
class BenchOptions(Options):
    PANEL = "Measuring"

    limit: int | None = option(None, "Play only so many rows, from the start.", least=1)
    max_seconds: float | None = option(
        None,
        "Leave out longer clips, and the conversations that hold them.",
        flag="max_clip_seconds",
        above=0,
    )
    repeats: int = option(1, "Plays of each clip in each setup.", least=1, most=MAX_REPEATS)
    real_time: bool = option(False, "Play the audio at a microphone's pace, by the clock.")
    replay_busy: bool = option(True, "Play a conversation again if other programs took the cores.")
    intelligibility_asr: str | None = option(
        None, "Measure each reply's intelligibility with this recogniser, such as openai/whisper-small."
    )
    traces: PathLike | None = option(None, "A folder for each play's trace, with its audio.")
    naturalness: bool = option(False, "Predict each spoken reply's mean opinion score, with Distill-MOS.")
    score: tuple[Any, ...] = option(
        (), "Your own figures of each reply, as module:function. Repeat it for more."
    )
    curve: bool = option(False, "Only judge the silences, and replay cut-ins against waiting time from that.")

    def __post_init__(self) -> None:
        super().__post_init__()
        one = isinstance(self.score, str) or callable(self.score)
        object.__setattr__(self, "score", (self.score,) if one else tuple(self.score))
        for name in (
            ("intelligibility_asr", "naturalness", "score", "traces", "real_time") if self.curve else ()
        ):
            flag = name.replace("_", "-")
            require(not getattr(self, name), f"--curve plays no replies, so it takes no --{flag}")
