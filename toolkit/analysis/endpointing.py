"""Cut-ins against waiting time: the models hear the recordings once, and any patience is replayed on that."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from toolkit import events as ev
from toolkit.conversation import Conversation
from toolkit.engine import Engine
from toolkit.errors import ModelError, require
from toolkit.events import Event, Samples
from toolkit.generation.chat import Settings
from toolkit.session import StreamingSession
from toolkit.turn_taking import MAX_PATIENCE, TurnTaking

FRAME = 0.032  # seconds
SHORTEST = 0.15  # seconds; a shorter pause is not judged, as no reply is ready by then
SILENCE_ALONE = "silence alone"


@dataclass(frozen=True)
class Silence:
    """A pause within a turn or, if its `seconds` are infinite, the turn's end."""

    seconds: float
    verdicts: tuple[tuple[float, float], ...]  # seconds into it, and how finished the turn then seemed

    def wait(self, options: TurnTaking) -> float:
        """Seconds after which the turn would be taken for over."""
        for (since, finished), (until, _) in pairwise([*self.verdicts, (math.inf, 0.0)]):
            if (wait := max(since, options.patience(finished))) < until:
                return wait
        return options.patience(None)


def hear_silences(
    engine: Engine, samples: Samples, rate: int, speech_end: float | None = None
) -> list[Silence]:
    """One turn's pauses and then its end, with the judge's verdicts. Empty if it has no speech."""
    require(
        not engine.capabilities.duplex, "a duplex model takes its own turns, so it has no verdicts to replay"
    )
    audio, size, now = np.pad(samples, (0, int(MAX_PATIENCE * rate))), round(FRAME * rate), 0.0
    settings = Settings(mode="text", max_new_tokens=1, prefill=False)
    events: list[Event] = []
    with StreamingSession(engine, settings, clock=lambda: now, tools=()) as session:
        conversation, paused = Conversation(session, TurnTaking(MAX_PATIENCE, MAX_PATIENCE)), 0.0
        for start in range(0, len(audio), size):
            now = (start + size) / rate
            events += conversation.hear(audio[start : start + size], rate)
            paused = paused + FRAME if conversation.phase == "holding" else 0.0
            while not 0 < paused < SHORTEST - FRAME and conversation.due() == 0:
                events += conversation.step()
    return _silences(events, math.inf if speech_end is None else speech_end)


def outcome(turns: Sequence[Sequence[Silence]], options: TurnTaking) -> dict[str, float]:
    """The share of turns that would be cut in on, and the waits after their ends."""
    require(heard := [turn for turn in turns if turn], "no speech was found in any recording")
    waits = [1000 * turn[-1].wait(options) for turn in heard]
    return {
        "premature": float(np.mean([any(p.wait(options) < p.seconds for p in turn[:-1]) for turn in heard])),
        "wait_ms": float(np.mean(waits)),
        "wait_p50_ms": float(np.median(waits)),
        "wait_p90_ms": float(np.percentile(waits, 90)),
    }


def cut_in_curve(judges: Mapping[str, Sequence[Sequence[Silence]]]) -> pd.DataFrame:
    """A row for each judge and patience, and for silence alone. `wait_ms` is the mean wait after an end."""
    least = TurnTaking().min_patience
    steps = np.arange(least, MAX_PATIENCE + 0.01, 0.25).tolist()
    spans = [(least, most) for most in steps] + [(low, MAX_PATIENCE) for low in (0.4, 0.6, 0.8, 1.0)]
    lines = [(name, turns, spans) for name, turns in judges.items()]
    lines.append(
        (SILENCE_ALONE, lines[0][1], [(wait, wait) for wait in (0.25, 0.35, 0.5, 0.7, 1.0, 1.3, 1.6)])
    )
    return pd.DataFrame(
        {"judge": name, "min_patience": low, "max_patience": high, **outcome(turns, TurnTaking(low, high))}
        for name, turns, points in lines
        for low, high in points
    )


def _silences(events: list[Event], speech_end: float) -> list[Silence]:
    found, began = [], 0.0
    for event in events:
        if isinstance(event, ev.End) and event.reason == "invalid":
            raise ModelError(event.detail)
        if isinstance(event, ev.Speech) and not event.active:
            found.append(Silence(math.inf, ()))
            began = event.at
        elif isinstance(event, ev.Speech) and found:
            if event.at >= speech_end:
                break
            found[-1] = replace(found[-1], seconds=event.at - began)
        elif isinstance(event, ev.Verdict) and event.patience is not None:
            verdict = event.evidence["silence"], event.finished
            found[-1] = replace(found[-1], verdicts=(*found[-1].verdicts, verdict))
    return found
