"""Cut-ins against waiting time: the models hear the recordings once, and any patience is replayed on that."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from toolkit import events as ev
from toolkit.conversation import Conversation
from toolkit.engine import Engine
from toolkit.errors import ModelError, require
from toolkit.events import Event, FrameArray, Samples
from toolkit.generation.chat import Settings
from toolkit.session import StreamingSession
from toolkit.turn_taking import MAX_PATIENCE, TurnTaking
from toolkit.turn_taking.ending import weights_of
from toolkit.turn_taking.options import USUAL_PAUSES
from toolkit.turn_taking.weights import PauseLengths

FRAME = 0.032  # seconds
SHORTEST = 0.15  # seconds; a shorter pause is not judged, as no reply is ready by then
COUNTED = 0.2  # seconds; the field counts no shorter silence as a pause
KNOBS = ("cut_in_chance", "min_patience", "max_patience")
SILENCE_ALONE = "silence alone"


@dataclass(frozen=True)
class Hearing:
    """What the judge was given, `since` so many seconds of silence."""

    since: float
    words: str
    cues: Mapping[str, float]
    embedding: FrameArray | None = field(repr=False, compare=False)


@dataclass(frozen=True)
class Silence:
    """A pause within a turn or, if its `seconds` are infinite, the turn's end."""

    seconds: float
    verdicts: tuple[tuple[float, float], ...]  # seconds into it, and how finished the turn then seemed
    lengths: PauseLengths = USUAL_PAUSES  # that the judge expects
    start: float = 0.0  # seconds into the turn's audio
    hearings: tuple[Hearing, ...] = field(default=(), repr=False)

    def wait(self, options: TurnTaking) -> float:
        """Seconds after which the turn would be taken for over."""
        for (since, finished), (until, _) in pairwise([*self.verdicts, (math.inf, 0.0)]):
            if (wait := max(since, options.patience(finished, self.lengths))) < until:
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
        session.observers.append(lambda event: events.append(event) if _is_transcript(event) else None)
        conversation, paused = Conversation(session, TurnTaking(MAX_PATIENCE, MAX_PATIENCE)), 0.0
        for start in range(0, len(audio), size):
            now = (start + size) / rate
            events += conversation.hear(audio[start : start + size], rate)
            paused = paused + FRAME if conversation.phase == "holding" else 0.0
            while not 0 < paused < SHORTEST - FRAME and conversation.due() == 0:
                events += conversation.step()
    return _silences(events, math.inf if speech_end is None else speech_end, weights_of(engine).pauses)


def outcome(turns: Sequence[Sequence[Silence]], options: TurnTaking) -> dict[str, float]:
    """The shares of pauses and of turns that would be cut in on, and the waits after their ends."""
    require(heard := [turn for turn in turns if turn], "no speech was found in any recording")
    waits = [1000 * turn[-1].wait(options) for turn in heard]
    pauses = [p.wait(options) < p.seconds for turn in heard for p in turn[:-1] if p.seconds >= COUNTED]
    return {
        "pauses_cut": float(np.mean(pauses)) if pauses else math.nan,
        "premature": float(np.mean([any(p.wait(options) < p.seconds for p in turn[:-1]) for turn in heard])),
        "wait_ms": float(np.mean(waits)),
        "wait_p50_ms": float(np.median(waits)),
        "wait_p90_ms": float(np.percentile(waits, 90)),
    }


def cut_in_curve(judges: Mapping[str, Sequence[Sequence[Silence]]]) -> pd.DataFrame:
    """A row for each judge and `cut_in_chance`, and for silence alone. `wait_ms` is the mean wait."""
    chances = [
        TurnTaking(cut_in_chance=chance) for chance in (0.5, 0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.015)
    ]
    lines = [(name, turns, chances) for name, turns in judges.items()]
    fixed = [TurnTaking(wait, wait) for wait in (0.25, 0.35, 0.5, 0.7, 1.0, 1.3, 1.6)]
    lines.append((SILENCE_ALONE, lines[0][1], fixed))
    return pd.DataFrame(
        {"judge": name, **{knob: getattr(options, knob) for knob in KNOBS}, **outcome(turns, options)}
        for name, turns, points in lines
        for options in points
    )


def _is_transcript(event: Event) -> bool:
    """A conversation holds these back until it answers."""
    return isinstance(event, ev.Transcript) and event.final


def _silences(events: list[Event], speech_end: float, lengths: PauseLengths) -> list[Silence]:
    found: list[Silence] = []
    heard = ev.Transcript("")
    for event in events:
        match event:
            case ev.End(reason="invalid"):
                raise ModelError(event.detail)
            case ev.Transcript(final=True):
                heard = event
            case ev.Speech(active=False):
                found.append(Silence(math.inf, (), lengths, event.at))
            case ev.Speech() if found and event.at >= speech_end:
                break
            case ev.Speech() if found:
                found[-1] = replace(found[-1], seconds=event.at - found[-1].start)
            case ev.Verdict() if event.patience is not None:
                last, cues = found[-1], dict(event.evidence)
                hearing = Hearing(cues.pop("silence"), heard.text, cues, heard.embedding)
                verdicts = (*last.verdicts, (hearing.since, event.finished))
                found[-1] = replace(last, verdicts=verdicts, hearings=(*last.hearings, hearing))
    return found
